//! Loads, stores and atomics.

use super::number::{Number, Type, with_type};
use super::{Action, Decoded, Decoder, Fixed, unknown};
use crate::syntax::Operand;
use crate::warp::{Mask, Space, Warp, lanes};

/// Cache hints and memory orders: none matters where one access ends before the next begins.
const IGNORED: &[&str] = &[
    "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "volatile", "weak", "relaxed", "acquire",
    "release", "acq_rel", "cta", "gpu", "sys",
];

#[derive(Clone, Copy)]
struct Address {
    space: Space,
    base: usize,
    offset: u64,
    /// Keeps the bits that the base register has.
    width: u64,
}

impl Address {
    #[inline(always)]
    fn locate(self, warp: &mut Warp, lane: usize, bytes: usize) -> Result<*mut u8, String> {
        let address = warp.rows[self.base][lane].wrapping_add(self.offset) & self.width;
        warp.locate(self.space, lane, address, bytes as u64)
    }
}

impl<'a> Decoder<'a> {
    fn address(&mut self, operand: &Operand<'a>) -> Decoded<Address> {
        self.modifiers.retain(|each| {
            !IGNORED.contains(each) && !each.starts_with("L1::") && !each.starts_with("L2::")
        });
        let space = match self.one_of(&["global", "shared", "local"]) {
            Some("global") => Space::Global,
            Some("shared") => Space::Shared,
            Some(_) => Space::Local,
            None => Space::Generic,
        };
        let Operand::Address(base, offset) = operand else {
            return Err("expected an address".into());
        };
        let is_narrow = matches!(**base, Operand::Name(name) if self.bits(name) == Some(32));
        let ty = if is_narrow { Type::U32 } else { Type::U64 };
        Ok(Address { space, base: self.source(base, ty)?, offset: *offset, width: ty.extend(!0) })
    }

    /// The one, two or four values that a load or store moves.
    fn cells(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<&'a [Operand<'a>]> {
        match (self.one_of(&["v2", "v4"]), operand) {
            (None, _) => Ok(std::slice::from_ref(operand)),
            (Some("v2"), Operand::Vector(cells)) if cells.len() == 2 => Ok(cells),
            (Some("v4"), Operand::Vector(cells)) if cells.len() == 4 && ty.bits() <= 32 => {
                Ok(cells)
            }
            _ => Err("the vector does not fit the instruction".into()),
        }
    }

    pub(super) fn load(&mut self) -> Decoded {
        let (ty, [to, from]) = (self.ty()?, self.operands()?);
        if self.has("param") {
            return self.load_param(ty, to, from);
        }
        let address = self.address(from)?;
        let cells = self.cells(to, ty)?.iter().map(|cell| self.register(cell, ty));
        let rows: Vec<usize> = cells.collect::<Decoded<_>>()?;
        with_type!(as_integer(ty), T in [u8 u16 u32 u64 i8 i16 i32 i64], Ok(Action::Access(Box::new(move |warp, mask| {
            lanes(mask).try_for_each(|lane| {
                let place = address.locate(warp, lane, rows.len() * size_of::<T>())?.cast::<T>();
                for (cell, &row) in rows.iter().enumerate() {
                    // SAFETY: `locate` found all the cells inside the warp's own memory, or inside
                    // a range that the caller of `launch` vouches for.
                    warp.rows[row][lane] = unsafe { place.add(cell).read_unaligned() }.word();
                }
                Ok(())
            })
        }))))
    }

    fn load_param(&mut self, ty: Type, to: &Operand<'a>, from: &Operand<'a>) -> Decoded {
        let Operand::Address(name, offset) = from else { return Err("expected an address".into()) };
        let index = self.entry.params.iter().position(|&param| **name == Operand::Name(param));
        let bytes = u64::from(ty.bits().div_ceil(8));
        let index =
            index.filter(|_| *offset < 8 && offset % bytes == 0).ok_or("no such parameter")?;
        let (to, from, shift) =
            (self.register(to, ty)?, self.fixed(Fixed::Param(index)), offset * 8);
        Ok(Action::Compute(Box::new(move |warp, mask| {
            warp.map(mask, to, [from], |[word]| ty.extend(word >> shift))
        })))
    }

    pub(super) fn store(&mut self) -> Decoded {
        let (ty, [to, from]) = (self.ty()?, self.operands()?);
        let address = self.address(to)?;
        let cells = self.cells(from, ty)?.iter().map(|cell| self.source(cell, ty));
        let rows: Vec<usize> = cells.collect::<Decoded<_>>()?;
        with_type!(as_integer(ty), T in [u8 u16 u32 u64 i8 i16 i32 i64], Ok(Action::Access(Box::new(move |warp, mask| {
            lanes(mask).try_for_each(|lane| {
                let place = address.locate(warp, lane, rows.len() * size_of::<T>())?.cast::<T>();
                for (cell, &row) in rows.iter().enumerate() {
                    // SAFETY: as for a load.
                    unsafe { place.add(cell).write_unaligned(T::of(warp.rows[row][lane])) };
                }
                Ok(())
            })
        }))))
    }

    pub(super) fn copy(&mut self) -> Decoded {
        let together = |step: fn(&mut Warp, usize), count: usize| {
            Ok(Action::Access(Box::new(move |warp: &mut Warp, mask| match mask {
                Mask::MAX => {
                    step(warp, count);
                    Ok(())
                }
                _ => Err("only a whole warp's groups of copies are simulated".into()),
            })))
        };
        if self.has("commit_group") {
            return together(|warp, _| warp.copies.commit(), 0);
        }
        if self.has("wait_group") {
            let [Operand::Int(left)] = self.operands()? else {
                return Err("expected a number".into());
            };
            // SAFETY: `locate` has found both ends of each copy, and they last as long as the block.
            return together(|warp, left| unsafe { warp.copies.wait(left) }, *left as usize);
        }
        let [to, from, Operand::Int(bytes @ (4 | 8 | 16))] = self.operands()? else {
            return Err("expected a size of 4, 8 or 16".into());
        };
        let (to, from, bytes) = (self.address(to)?, self.address(from)?, *bytes as usize);
        if (to.space, from.space) != (Space::Shared, Space::Global) {
            return Err(unknown());
        }
        Ok(Action::Access(Box::new(move |warp, mask| {
            lanes(mask).try_for_each(|lane| {
                let (to, from) = (to.locate(warp, lane, bytes)?, from.locate(warp, lane, bytes)?);
                // Warps take turns only at barriers here, so the answer would not show this race.
                let word = (to.addr() - warp.shared.as_ptr().addr()) / 4;
                let mut copiers = warp.copiers[word..][..bytes / 4].iter_mut();
                if copiers.any(|it| it.replace(warp.number).is_some_and(|it| it != warp.number)) {
                    return Err("another warp copies there too, with no barrier between".into());
                }
                // SAFETY: as for a load.
                unsafe { warp.copies.start(to, from, bytes) };
                Ok(())
            })
        })))
    }

    pub(super) fn atomic(&mut self, returns: bool) -> Decoded {
        let ty = self.ty()?;
        let name = self
            .one_of(&["add", "min", "max", "and", "or", "xor", "exch", "cas"])
            .ok_or_else(unknown)?;
        let first = usize::from(returns);
        if self.operands.len() != first + 2 + usize::from(name == "cas") {
            return Err("the wrong number of operands".into());
        }
        let operands = self.operands;
        let to = returns.then(|| self.register(&operands[0], ty)).transpose()?;
        let address = self.address(&operands[first])?;
        let (b, c) = (
            self.source(&operands[first + 1], ty)?,
            self.source(&operands[operands.len() - 1], ty)?,
        );
        let update: fn(Type, u64, u64, u64) -> u64 = match (name, ty) {
            ("add", Type::F32) if address.space == Space::Shared => {
                |_, a, b, _| (f32::of(a) + f32::of(b)).word()
            }
            ("add", Type::F32) => |_, a, b, _| flush(flush(f32::of(a)) + flush(f32::of(b))).word(),
            ("add", Type::F64) => |_, a, b, _| (f64::of(a) + f64::of(b)).word(),
            (_, Type::F32 | Type::F64) => return Err(unknown()),
            ("add", _) => |_, a, b, _| a.wrapping_add(b),
            ("min", _) => |ty, a, b, _| ty.integer(a).min(ty.integer(b)) as u64,
            ("max", _) => |ty, a, b, _| ty.integer(a).max(ty.integer(b)) as u64,
            ("and", _) => |_, a, b, _| a & b,
            ("or", _) => |_, a, b, _| a | b,
            ("xor", _) => |_, a, b, _| a ^ b,
            ("exch", _) => |_, _, b, _| b,
            _ => |ty, a, b, c| if ty.extend(a) == ty.extend(b) { c } else { a },
        };
        with_type!(as_integer(ty), T in [u32 u64 i32 i64], Ok(Action::Access(Box::new(move |warp, mask| {
            lanes(mask).try_for_each(|lane| {
                let place = address.locate(warp, lane, size_of::<T>())?.cast::<T>();
                // SAFETY: as for a load.
                let old = unsafe { place.read_unaligned() }.word();
                let new = update(ty, old, warp.rows[b][lane], warp.rows[c][lane]);
                // SAFETY: the same cell.
                unsafe { place.write_unaligned(T::of(new)) };
                if let Some(to) = to {
                    warp.rows[to][lane] = old;
                }
                Ok(())
            })
        }))))
    }
}

/// Memory keeps the bits of a NaN as they are.
fn as_integer(ty: Type) -> Type {
    match ty {
        Type::F32 => Type::U32,
        Type::F64 => Type::U64,
        _ => ty,
    }
}

/// A single-precision atomic on global memory takes subnormal numbers for zero.
fn flush(number: f32) -> f32 {
    if number.is_subnormal() { 0f32.copysign(number) } else { number }
}
