//! CUDA Fortran's explicit kernels: a launch, and what only the threads of a grid can do.

use std::collections::BTreeSet;

use halocline_ir::{self as ir, BinOp, Builtin, CmpOp, ThreadIndex, Ty, UnOp};

use super::arithmetic::real;
use super::calls::{arrange, keyworded};
use super::intrinsics::Request;
use super::operand::Operand;
use super::place::{Axis, Memory, Place, Root, Sharing};
use super::{Lowered, Lowerer, Type, compare, convert, fold, long};
use crate::ast::*;
use crate::program::Entity;

const WARP: i64 = 32;

/// What is known of the explicit kernel in hand.
#[derive(Default)]
pub struct Grid {
    /// The host's scalars, by their code, that threads write: each is memory that they share.
    pub cells: BTreeSet<String>,
}

impl<'a> Lowerer<'a> {
    /// The first six words are the sizes of the grid and of a block.
    pub fn launch(&mut self, call: &'a Call, cells: BTreeSet<String>, at: At) -> Lowered {
        let configuration = call.launch.iter().flatten().map(keyworded);
        let slots = arrange(&["grid", "block", "bytes", "stream"], configuration);
        let Some([Some(grid), Some(block), bytes, _]) = slots.as_deref() else {
            return Err(self.error(
                at,
                "a launch takes a grid and a block, and perhaps shared bytes and a stream",
            ));
        };
        let mut sizes = Vec::new();
        for (size, what) in [(grid, "blocks"), (block, "threads")] {
            let constant = Lowerer::new(self.program, self.scope, self.region).constant(size).ok();
            for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
                // The last term keeps equal sizes from becoming one word.
                let code =
                    format!("hc_extent({},{axis}_8)+0*{}", self.program.text(size.at), sizes.len());
                let var = self.word(&format!("{what}%{name}"), Ty::I64, code, &[]);
                sizes.push(
                    constant
                        .map_or(self.frame.read(var), |it| long(if axis == 0 { it } else { 1 })),
                );
            }
        }
        sizes.push(bytes.map_or(long(0), |it| self.host_integer(it, &[])));
        self.builtin(Builtin::Grid, sizes, None, at);
        self.grid = Some(Grid { cells });

        let name = call
            .callee
            .name()
            .ok_or_else(|| self.unsupported(at, "a launch through a component"))?;
        let kernel = match self.nested(|this| this.generic(name, &call.args, at))?.1 {
            Some((specific, _)) => specific,
            None => self.procedure(name, call.callee.at)?,
        };
        let declared = &self.program.scopes[kernel];
        if !declared.is(Prefix::Global) && !declared.is(Prefix::GridGlobal) {
            let error = self.error(at, format!("`{name}` is not a kernel"));
            return Err(error.help("only an `attributes(global)` subroutine can be launched"));
        }
        let mut args = Vec::new();
        for (position, (keyword, actual)) in call.args.iter().map(keyworded).enumerate() {
            let dummy = keyword.or(declared.members.get(position).map(|it| &it[..]));
            let dummy = dummy
                .map(|it| self.program.entity(kernel, it))
                .filter(|it| it.symbol.is(Attribute::Value));
            let place = match dummy.map(|it| self.type_of(it, at)).transpose()? {
                Some(ty) if ty.parts().len() == 1 => self.passed_value(actual, ty),
                _ => self.actual(actual)?,
            };
            args.push((keyword, place));
        }
        self.expand(kernel, args, at).map(drop)
    }

    /// The host evaluates it, since it may use anything that host code can.
    fn passed_value(&mut self, actual: &'a Expr, ty: Type) -> Place<'a> {
        let constant = Lowerer::new(self.program, self.scope, self.region).scalar(actual, ty).ok();
        let value = constant.filter(|it| it.as_const().is_some()).unwrap_or_else(|| {
            let code = self.program.text(actual.at);
            let var = self.word(code, ty.parts()[0], format!("({code})"), &[]);
            self.frame.read(var)
        });
        Place::of_value(Operand::scalar(ty, vec![value]))
    }

    fn builtin(
        &mut self,
        builtin: Builtin,
        args: Vec<ir::Expr>,
        result: Option<Ty>,
        at: At,
    ) -> ir::Expr {
        let result = result.map(|ty| self.frame.new_var("", ty));
        self.emit(ir::Stmt::Call { symbol: builtin.symbol(), args, result, at: self.span(at) });
        result.map_or(long(0), |var| self.frame.read(var))
    }

    /// `threadIdx%x` and its kin. Fortran counts from 1.
    pub(super) fn thread_variable(&mut self, expr: &'a Expr) -> Option<ir::Expr> {
        let name = expr
            .root()
            .filter(|name| self.grid.is_some() && self.program.find(self.scope, name).is_none())?;
        let (index, first) = match name {
            "warpsize" => return Some(ir::Expr::int(Ty::I32, WARP)),
            "threadidx" => (ThreadIndex::Thread, 1),
            "blockidx" => (ThreadIndex::Block, 1),
            "blockdim" => (ThreadIndex::BlockSize, 0),
            "griddim" => (ThreadIndex::GridSize, 0),
            _ => return None,
        };
        let ExprKind::Member(_, axis) = &expr.kind else { return None };
        let axis = ["x", "y", "z"].iter().position(|it| it == axis)?;
        Some(fold(
            self.builtin(Builtin::Index(index, axis as u8), Vec::new(), Some(Ty::I32), expr.at)
                + first,
        ))
    }

    pub(super) fn shared(&mut self, entity: Entity<'a>, ty: Type, at: At) -> Lowered<Place<'a>> {
        if self.grid.is_none() {
            return Err(
                self.error(at, format!("the shared `{}` outside an explicit kernel", entity.name))
            );
        }
        let (mut bounds, element) = (self.declared_bounds(entity)?, self.bytes(ty, at)?);
        self.pin_bounds(&mut bounds);
        let bytes = bounds
            .iter()
            .try_fold(element.clone(), |bytes, it| Some(fold(bytes * it.extent.clone()?)));
        let builtin = if bytes.is_some() { Builtin::Shared } else { Builtin::SharedOfLaunch };
        let base =
            ir::Expr::Local(self.frame.new_local(entity.name, bytes.unwrap_or(element.clone())));
        self.builtin(builtin, vec![base.clone()], None, at);
        Ok(Place::new(
            ty,
            Root::Memory(Memory { base, offset: 0, sharing: Sharing::Never }),
            Axis::packed(bounds, element),
        ))
    }

    /// Says whether there is such a subroutine.
    pub(super) fn builtin_subroutine(
        &mut self,
        name: &str,
        args: &'a [Expr],
        at: At,
    ) -> Lowered<bool> {
        match name {
            "syncthreads" | "syncwarp" if self.grid.is_some() => {
                _ = self.builtin(Builtin::Barrier, Vec::new(), None, at)
            }
            "threadfence" | "threadfence_block" | "threadfence_system" if self.grid.is_some() => {
                _ = self.builtin(Builtin::Fence, Vec::new(), None, at)
            }
            "mvbits" if let [from, first, length, to, position] = args => {
                let (place, bits) = (self.place(to)?, Type::Integer(Ty::I64));
                let [from, first, length, to, position] =
                    [from, first, length, to, position].map(|it| self.scalar(it, bits));
                let (length, position) = (length?, position?);
                let mask =
                    compare(&length, CmpOp::Lt, 64).select((long(1) << length) - 1, long(-1));
                let moved = (to? & !(mask.clone() << position.clone()))
                    | (((from? >> first?) & mask) << position);
                self.assign_to(&place, Operand::number(moved), at)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn cuda_function(&mut self, request: Request<'a>) -> Lowered<Option<Operand<'a>>> {
        let Request { name, args, at } = request;
        if let Some(operation) = name.strip_prefix("atomic") {
            return self.atomic_function(operation, request);
        }
        let name = name.trim_start_matches('_');
        let (name, args) = match (name.strip_suffix("_sync"), args) {
            (Some(name), [_mask, rest @ ..]) => (name, rest),
            _ => (name, args),
        };
        let value = match (name, args) {
            ("rsqrt" | "rsqrtf", [x]) => {
                let x = self.expr(x)?.number_at(self, &[])?;
                real(x.ty(), 1.0) / x.unary(UnOp::Sqrt)
            }
            _ if self.grid.is_none() => return Ok(None),
            ("shfl" | "shfl_up" | "shfl_down" | "shfl_xor", [value, lane, width @ ..]) => {
                let (value, word) = (self.expr(value)?, Type::Integer(Ty::I32));
                let width = width
                    .first()
                    .map_or(Ok(ir::Expr::int(Ty::I32, WARP)), |it| self.scalar(it, word))?;
                let (builtin, first) = match name {
                    "shfl" => (Builtin::Shuffle(ir::ShuffleMode::Lane), 1),
                    "shfl_up" => (Builtin::Shuffle(ir::ShuffleMode::Up), 0),
                    "shfl_down" => (Builtin::Shuffle(ir::ShuffleMode::Down), 0),
                    _ => (Builtin::Shuffle(ir::ShuffleMode::Xor), 0),
                };
                let lane = fold(self.scalar(lane, word)? - first);
                let parts = value.at(self, &[])?.into_iter().map(|part| {
                    let ty = part.ty();
                    self.builtin(builtin, vec![part, lane.clone(), width.clone()], Some(ty), at)
                });
                return Ok(Some(Operand::scalar(value.ty, parts.collect())));
            }
            ("ballot", [truth]) => {
                let truth = self.condition(truth)?;
                self.builtin(Builtin::Ballot, vec![truth], Some(Ty::I32), at)
            }
            (
                "anythread" | "allthreads" | "syncthreads_count" | "syncthreads_or"
                | "syncthreads_and",
                [truth],
            ) => {
                let (truth, is_all) =
                    (self.condition(truth)?, matches!(name, "allthreads" | "syncthreads_and"));
                let builtin =
                    if name.starts_with("sync") { Builtin::Count } else { Builtin::Ballot };
                let found = self.builtin(
                    builtin,
                    vec![if is_all { !truth } else { truth }],
                    Some(Ty::I32),
                    at,
                );
                match name {
                    "syncthreads_count" => found,
                    _ => convert(
                        compare(&found, if is_all { CmpOp::Eq } else { CmpOp::Ne }, 0),
                        Ty::I32,
                    ),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(Operand::number(value)))
    }

    fn atomic_function(
        &mut self,
        operation: &str,
        request: Request<'a>,
    ) -> Lowered<Option<Operand<'a>>> {
        let simple = [
            ("add", BinOp::Add),
            ("sub", BinOp::Sub),
            ("max", BinOp::Max),
            ("min", BinOp::Min),
            ("and", BinOp::And),
            ("or", BinOp::Or),
            ("xor", BinOp::Xor),
        ];
        let simple = simple.iter().find(|it| it.0 == operation).map(|it| it.1);
        let ([cell, operands @ ..], true) =
            (request.args, simple.is_some() || ["exch", "cas", "inc", "dec"].contains(&operation))
        else {
            return Ok(None);
        };
        if operands.len() != 1 + usize::from(operation == "cas") {
            return Err(self.error(request.at, format!("`{}` takes other arguments", request.name)));
        }
        let place = self.actual(cell)?;
        let operands =
            operands.iter().map(|it| self.scalar(it, place.ty).map(|it| self.temporary(it)));
        let operands = operands.collect::<Lowered<Vec<_>>>()?;
        let change = |old: ir::Expr| {
            let (value, zero) = (operands[0].clone(), ir::Expr::int(old.ty(), 0));
            match (simple, operation) {
                (Some(op), _) => old.binary(op, value),
                (_, "cas") => {
                    old.clone().compare(CmpOp::Eq, value).select(operands[1].clone(), old)
                }
                (_, "inc") => old.clone().compare(CmpOp::Ge, value).select(zero, old + 1),
                (_, "dec") => (compare(&old, CmpOp::Eq, 0)
                    | old.clone().compare(CmpOp::Gt, value.clone()))
                .select(value, old - 1),
                _ => value,
            }
        };
        let ([ty], 0) = (&place.ty.parts()[..], place.rank()) else {
            return Err(self.wrong_type(request));
        };
        let var = self.frame.new_var("", *ty);
        let old = self.frame.read(var);
        self.indivisibly(false, cell.at, |this| {
            let held = this.load(&place, cell.at)?.remove(0);
            this.assign(var, held);
            this.store(&place, vec![change(old.clone())], cell.at)
        })?;
        Ok(Some(Operand::scalar(place.ty, vec![old])))
    }
}
