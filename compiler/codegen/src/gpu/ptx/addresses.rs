//! The state space and the address of a load or a store.

use std::fmt::Write;

use halocline_ir::{BinOp, Expr, Space, Ty};

use super::{SHARED, Writer, emit, small};

/// An address as a pointer and the constant that an instruction can add to it.
fn displaced(addr: &Expr) -> (&Expr, i32) {
    match addr {
        Expr::Offset(base, bytes) | Expr::Binary(BinOp::Add, base, bytes) => {
            small(bytes).map_or((addr, 0), |bytes| (&**base, bytes))
        }
        _ => (addr, 0),
    }
}

impl Writer<'_> {
    pub(super) fn space(&self, space: Space) -> &'static str {
        match space {
            Space::Any if self.has_locals => "",
            Space::Any | Space::Global => ".global",
            Space::ReadOnly => ".global.nc",
            Space::Shared => ".shared",
        }
    }

    /// The space and the address for a load or store. The assembler moves no other access past one
    /// with a generic address, so a private array is named as local wherever that is known.
    pub(super) fn cell(&mut self, addr: &Expr, space: Space) -> (&'static str, String) {
        let (base, bytes) = displaced(addr);
        match self.private_address(base) {
            Some(base) => (".local", format!("[{base}+{bytes}]")),
            None => (self.space(space), self.address(addr, space)),
        }
    }

    /// A register with the address in the local space, if the pointer surely leads there.
    pub(super) fn private_address(&mut self, pointer: &Expr) -> Option<String> {
        match pointer {
            Expr::Var(var, _) => self.private.get(var).cloned(),
            Expr::Local(local) if !self.function.frame.locals[local.index()].is_shared => {
                let to = self.fresh(Ty::Ptr);
                emit!(self, "mov.u64 {to}, local{}", local.0);
                Some(to)
            }
            Expr::Offset(base, bytes) => {
                let base = self.private_address(base)?;
                let (bytes, to) = (self.operand(bytes), self.fresh(Ty::Ptr));
                emit!(self, "add.s64 {to}, {base}, {bytes}");
                Some(to)
            }
            _ => None,
        }
    }

    pub(super) fn address(&mut self, addr: &Expr, space: Space) -> String {
        let (base, bytes) = displaced(addr);
        let mut base = self.register(base);
        if space == Space::Shared {
            let (start, sum) = (self.fresh(Ty::U32), self.fresh(Ty::U32));
            emit!(self, "mov.u32 {start}, {SHARED}");
            emit!(self, "add.u32 {sum}, {start}, {base}");
            base = sum;
        }
        if bytes == 0 { format!("[{base}]") } else { format!("[{base}+{bytes}]") }
    }
}
