//! The generic kernels for a debugger: at the user's lines, and with the user's names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use halocline_ir::{Expr, Kernel, Stmt, Ty, walk, walk_exprs};

use super::c::{self, PRELUDE};

/// The words of C, and those that the writer and its prelude use.
const RESERVED: &str = "auto break case const continue default do else enum extern for goto if \
    inline int long register restrict short signed sizeof struct switch typeof asm unsigned void \
    volatile while char float double static return union typedef linux unix \
    words ptr i8 u8 i16 u16 i32 u32 i64 u64 f32 f64 ATOMIC FENCE INLINE SHORT INDEPENDENT";

/// As [`super::generic_c`].
pub fn debuggable_c(kernels: &[Kernel]) -> String {
    kernels.iter().fold(PRELUDE.into(), |file, kernel| file + &function(kernel))
}

/// The names that are left for one function.
struct Names(BTreeSet<String>);

impl Names {
    /// The user's name if C can spell it and it is free, else that with `_` for the rest.
    fn take(&mut self, wanted: &str) -> Option<String> {
        let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        name.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(())?;
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_generated = stem != name && ["v", "local", "count", "after"].contains(&stem);
        name.extend(is_generated.then_some('_'));
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        Some(name)
    }
}

fn function(kernel: &Kernel) -> String {
    let mut names = Names(RESERVED.split_whitespace().map(String::from).collect());

    // Each variable that is used, and the cells of each array.
    let (mut vars, mut cells) = (BTreeSet::new(), BTreeMap::new());
    let mut note = |ty: Ty, mut addr: &Expr| {
        while let Expr::Offset(base, _) = addr {
            addr = base;
        }
        match addr {
            Expr::Var(var, _) if kernel.params.contains(var) => {
                cells.insert(format!("v{}", var.0), (kernel.frame.name(*var), ty))
            }
            Expr::Local(id) => cells
                .insert(format!("local{}", id.0), (&kernel.frame.locals[id.index()].name[..], ty)),
            _ => None,
        };
    };
    walk(&kernel.body, &mut |stmt| {
        if matches!(stmt, Stmt::Atomic { .. }) {
            names.0.extend(["cell", "value", "old", "next"].map(String::from));
        }
        if let Stmt::Store { addr, value, .. } | Stmt::Atomic { addr, value, .. } = stmt {
            note(value.ty(), addr);
        }
    });
    walk_exprs(&kernel.body, &mut |expr| match expr {
        Expr::Load { ty, addr, .. } => note(*ty, addr),
        Expr::Var(var, _) => _ = vars.insert(*var),
        _ => {}
    });

    // gdb goes by the file's name, and in Fortran takes a subscript only after a whole array.
    let extension = kernel.at.file.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_fortran = extension.starts_with('f');
    let (mut arrays, mut before, mut after) = (String::new(), String::new(), String::new());
    for (own, (name, ty)) in &cells {
        if let Some(name) = names.take(name) {
            let cell = c::name(*ty);
            let _ = match is_fortran {
                true => {
                    writeln!(arrays, "{cell} (*{name})[1ul << 32] = (void *)(({cell} *){own} - 1);")
                }
                false => writeln!(arrays, "{cell} *{name} = ({cell} *){own};"),
            };
        }
    }
    for var in vars.into_iter().filter(|var| !cells.contains_key(&format!("v{}", var.0))) {
        if let Some(name) = names.take(kernel.frame.name(var)) {
            let _ = writeln!(before, "#define v{} {name}", var.0);
            let _ = writeln!(after, "#undef v{}", var.0);
        }
    }
    let (function, at) = (super::generic(kernel), Some(kernel.at.clone()));
    before + &c::write_from(&function, &mut Default::default(), at, &arrays) + &after
}
