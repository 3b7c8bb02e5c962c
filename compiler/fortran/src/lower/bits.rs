//! The intrinsics that work on the bits of integers.

use halocline_ir::{self as ir, CmpOp, Ty, UnOp};

use super::arithmetic::folded;
use super::intrinsics::Request;
use super::operand::{Operand, Parts};
use super::{Lowered, Lowerer, Type, compare, convert};
use crate::ast::{Expr, ExprKind};

/// Shifts by up to the whole width, which the IR's own shifts do not take.
fn shift(value: &ir::Expr, count: ir::Expr, is_left: bool) -> ir::Expr {
    let width = i64::from(value.ty().bytes()) * 8;
    let (is_within, count) = (compare(&count, CmpOp::Lt, width), convert(count, value.ty()));
    let moved = if is_left { value.clone() << count } else { value.clone() >> count };
    folded(is_within.select(moved, ir::Expr::int(value.ty(), 0)))
}

/// The lowest `count` bits.
fn ones(ty: Ty, count: ir::Expr) -> ir::Expr {
    !shift(&ir::Expr::int(ty, -1), count, true)
}

impl<'a> Lowerer<'a> {
    pub(super) fn bit_function(&mut self, request: Request<'a>) -> Lowered<Option<Operand<'a>>> {
        let Request { name, args, at } = request;
        let operands = match name {
            "not" | "popcnt" | "poppar" | "leadz" | "trailz" => self.operands(request, ["i"])?,
            "iand" | "ior" | "ieor" => self.operands(request, ["i", "j"])?,
            "ishftc" if args.len() == 3 => self.operands(request, ["i", "shift", "size"])?,
            "ishft" | "ishftc" | "shiftl" | "shiftr" | "shifta" => {
                self.operands(request, ["i", "shift"])?
            }
            "ibset" | "ibclr" | "btest" => self.operands(request, ["i", "pos"])?,
            "ibits" => self.operands(request, ["i", "pos", "len"])?,
            _ => return Ok(None),
        };
        if operands.iter().any(|it| !matches!(it.ty, Type::Integer(_))) {
            return Err(self.wrong_type(request));
        }
        let is_bits = |arg: &Expr| matches!(arg.kind, ExprKind::Bits(_));
        let own = operands[usize::from(operands.len() > 1 && is_bits(&args[0]))].ty;
        let ty = match name {
            "btest" => self.logical(),
            "popcnt" | "poppar" | "leadz" | "trailz" => Type::Integer(self.default_integer()),
            _ => own,
        };
        let rule = move |this: &mut Self, elements: Vec<Parts>| {
            let mut args: Parts =
                elements.into_iter().flatten().map(|it| this.reusable(it)).collect();
            args[0] = convert(args[0].clone(), own.parts()[0]);
            Ok(vec![folded(this.on_bits(name, &args).cast(ty.parts()[0]))])
        };
        self.elemental(ty, operands, at, rule).map(Some)
    }

    fn on_bits(&mut self, name: &str, args: &[ir::Expr]) -> ir::Expr {
        let (value, second) = (args[0].clone(), args[args.len().min(2) - 1].clone());
        let (ty, width) = (value.ty().unsigned(), i64::from(value.ty().bytes()) * 8);
        let (bits, count) = (convert(value.clone(), ty), convert(second.clone(), Ty::I32));
        let is_left = compare(&count, CmpOp::Ge, 0);
        let bit = shift(&ir::Expr::int(ty, 1), count.clone(), true);
        match name {
            "not" => !value,
            "iand" => bits & convert(second, ty),
            "ior" => bits | convert(second, ty),
            "ieor" => bits ^ convert(second, ty),
            "ibset" => bits | bit,
            "ibclr" => bits & !bit,
            "btest" => compare(&(bits & bit), CmpOp::Ne, 0),
            "ibits" => shift(&bits, count, false) & ones(ty, args[2].clone()),
            "shiftl" | "shiftr" => shift(&bits, count, name == "shiftl"),
            "shifta" => {
                value.clone()
                    >> convert(
                        count.binary(ir::BinOp::Min, ir::Expr::int(Ty::I32, width - 1)),
                        value.ty(),
                    )
            }
            "ishft" => is_left.select(
                shift(&bits, count.clone(), true),
                shift(&bits, count.unary(UnOp::Neg), false),
            ),
            "ishftc" => {
                let size = args
                    .get(2)
                    .map_or(ir::Expr::int(Ty::I32, width), |it| convert(it.clone(), Ty::I32));
                let left =
                    self.temporary(folded(is_left.select(count.clone(), count + size.clone())));
                let mask = self.temporary(folded(ones(ty, size.clone())));
                let field = bits.clone() & mask.clone();
                let turned =
                    shift(&field, left.clone(), true) | shift(&field, folded(size - left), false);
                (turned & mask.clone()) | (bits & !mask)
            }
            "poppar" => self.population(bits) & 1,
            "trailz" => self.population(!bits.clone() & (bits - 1)),
            "leadz" => {
                let smear = |bits: ir::Expr, step: u32| {
                    self.temporary(folded(bits.clone() | (bits >> (1 << step))))
                };
                let smeared = (0..width.ilog2()).fold(bits, smear);
                self.population(!smeared)
            }
            _ => self.population(bits),
        }
    }

    /// Counts the set bits in pairs, then nibbles, then bytes.
    fn population(&mut self, bits: ir::Expr) -> ir::Expr {
        let pattern = |byte: u8| i64::from_le_bytes([byte; 8]);
        let all = self.temporary(folded(bits.cast(Ty::U64)));
        let pairs = self.temporary(folded(all.clone() - ((all >> 1) & pattern(0x55))));
        let nibbles = self
            .temporary(folded((pairs.clone() & pattern(0x33)) + ((pairs >> 2) & pattern(0x33))));
        (((nibbles.clone() + (nibbles >> 4)) & pattern(0x0f)) * pattern(1)) >> 56
    }
}
