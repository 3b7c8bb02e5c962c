//! Shuffles and votes: the instructions in which the lanes of a warp see each other.

use super::number::Type;
use super::{Action, Decoded, Decoder, unknown};
use crate::syntax::Operand;
use crate::warp::{Mask, POISON, Warp, ballot, lanes};

impl Decoder<'_> {
    pub(super) fn shuffle(&mut self) -> Decoded {
        let (ty, [to, value, distance, limits, members]) = (self.ty()?, self.operands()?);
        let (to, in_range) = match *to {
            Operand::Pair(to, in_range) => (Operand::Name(to), Some(Operand::Name(in_range))),
            _ => (to.clone(), None),
        };
        let to = self.register(&to, ty)?;
        let in_range = in_range.map(|name| self.register(&name, Type::Pred)).transpose()?;
        let (value, distance) = (self.source(value, ty)?, self.source(distance, ty)?);
        let (limits, members) = (self.source(limits, ty)?, self.source(members, ty)?);
        // From the lane, the distance, the segment mask and the bound: the lane to read, if any.
        let choose: fn(i64, i64, i64, i64) -> Option<i64> =
            match self.one_of(&["up", "down", "bfly", "idx"]) {
                _ if ty != Type::U32 => return Err(unknown()),
                Some("up") => |lane, by, _, bound| Some(lane - by).filter(|&from| from >= bound),
                Some("down") => |lane, by, _, bound| Some(lane + by).filter(|&from| from <= bound),
                Some("bfly") => |lane, by, _, bound| Some(lane ^ by).filter(|&from| from <= bound),
                Some(_) => |lane, by, segment, bound| {
                    Some(lane & segment | by & !segment).filter(|&from| from <= bound)
                },
                None => return Err(unknown()),
            };
        let run = move |warp: &mut Warp, mask: Mask| {
            let values = warp.rows[value];
            for lane in lanes(mask) {
                let [by, limits, members] =
                    [distance, limits, members].map(|row| warp.rows[row][lane] as i64);
                let (own, segment) = (lane as i64, limits >> 8 & 31);
                let from = choose(own, by & 31, segment, own & segment | limits & 31 & !segment);
                let source = from.unwrap_or(own);
                warp.rows[to][lane] =
                    if members >> source & 1 != 0 { values[source as usize] } else { POISON };
                if let Some(in_range) = in_range {
                    warp.rows[in_range][lane] = from.is_some().into();
                }
            }
        };
        Ok(Action::Exchange { members, run: Box::new(run) })
    }

    pub(super) fn vote(&mut self) -> Decoded {
        let (ty, [to, opinion, members]) = (self.ty()?, self.operands()?);
        let (to, (opinion, flip)) = (self.register(to, ty)?, self.predicate(opinion)?);
        let members = self.source(members, Type::U32)?;
        let count: fn(Mask, Mask) -> Mask =
            match (self.one_of(&["all", "any", "uni", "ballot"]), ty) {
                (Some("all"), Type::Pred) => |ayes, all| (ayes == all).into(),
                (Some("any"), Type::Pred) => |ayes, _| (ayes != 0).into(),
                (Some("uni"), Type::Pred) => |ayes, all| (ayes == 0 || ayes == all).into(),
                (Some("ballot"), Type::U32) => |ayes, _| ayes,
                _ => return Err(unknown()),
            };
        let run = move |warp: &mut Warp, mask: Mask| {
            let ayes = ballot(&warp.rows[opinion]) ^ flip;
            warp.map(mask, to, [members], |[all]| count(ayes & all as Mask, all as Mask).into());
        };
        Ok(Action::Exchange { members, run: Box::new(run) })
    }
}
