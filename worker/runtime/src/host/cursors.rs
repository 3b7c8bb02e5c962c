//! Gives a probe one shape for all steps.
//!
//! With `t` filled in, `trace[t] = u[k]` is new code at every step. A *cursor* is such a parameter:
//! it keeps rising, and decides only where a small launch stores. Its code is instead made for all
//! the values that keep the store inside its array.

use anyhow::Result;
use halocline_codegen::specialise::Role;
use halocline_ir::KernelId;

use super::Host;
use super::construct::Visit;
use super::launches::Backing;
use crate::command::{Arg, Few};
use crate::engine::{Shape, Shaped};

/// A parameter that has risen so often in a row is taken for a cursor.
const RISES: u32 = 4;
/// A larger launch is worth code of its own, with exact subscripts.
const MAX_CELLS: u64 = 1 << 16;

/// Of one kernel.
pub enum Cursor {
    /// Each parameter that could be one, with its last value and its rises.
    Sought(Vec<(usize, u64, u32)>),
    /// The parameter, and its least and greatest value.
    Found(usize, [u32; 2]),
}

impl Cursor {
    pub fn among(roles: &[Role]) -> Cursor {
        let params = (0..roles.len()).filter(|&param| roles[param] == Role::Cursor);
        Cursor::Sought(params.map(|param| (param, 0, 0)).collect())
    }
}

impl Host {
    /// As `map_launch`, if the launch has a cursor.
    pub fn with_cursor(
        &mut self,
        visit: &Visit,
        id: KernelId,
    ) -> Result<Option<(Shaped, Few<Backing>)>> {
        let params = &self.kernels[id.index()].params;
        let value = |param: usize| visit.vars[params[param].index()].bits();
        if let Cursor::Sought(known) = &mut self.params[id.index()].cursor {
            for (param, last, rises) in known.iter_mut() {
                *rises = if value(*param) < *last {
                    0
                } else {
                    *rises + u32::from(value(*param) > *last)
                };
                *last = value(*param);
            }
            let Some(&(param, now, _)) = known.iter().find(|it| it.2 >= RISES) else {
                return Ok(None);
            };
            known.clear();
            let is_natural = i128::from(now)
                <= visit.construct.frame.ty(params[param]).int_range().1.min(i32::MAX.into());
            // The checker wants to know each cell that is stored.
            if self.checks || !is_natural {
                return Ok(None);
            }
            let Some(ends) = self.ends(visit, id, param, now as u32)? else { return Ok(None) };
            self.params[id.index()].cursor = Cursor::Found(param, ends);
        }
        let Cursor::Found(param, ends) = self.params[id.index()].cursor else { return Ok(None) };
        let Some(now) =
            u32::try_from(value(param)).ok().filter(|it| (ends[0]..=ends[1]).contains(it))
        else {
            return Ok(None);
        };
        let (shaped, backings) = self.shape(visit, id, true, &[(param, Arg::Within(now, ends))])?;
        let suits = !self.lacks_data(&shaped.shape, &backings)
            && self.stays_inside(&shaped.shape, &backings);
        if !suits {
            self.params[id.index()].cursor = Cursor::Sought(Vec::new());
        }
        Ok(suits.then_some((shaped, backings)))
    }

    /// The values at which the launch's stores stay inside their arrays, going by how they move.
    fn ends(
        &mut self,
        visit: &Visit,
        id: KernelId,
        param: usize,
        now: u32,
    ) -> Result<Option<[u32; 2]>> {
        let (shaped, backings) =
            self.shape(visit, id, true, &[(param, Arg::Within(now, [now - 1, now]))])?;
        let (now, kernel) = (i128::from(now), self.kernels[id.index()]);
        let (mut least, mut most) =
            (0, kernel.frame.ty(kernel.params[param]).int_range().1.min(i32::MAX.into()));
        for store in
            shaped.shape.specialised.accesses.iter().filter(|it| it.writes && !it.spread.is_empty())
        {
            let ([step], Some(Backing::Mapped(start))) =
                (&store.spread[..], store.buffer.map(|it| backings[it]))
            else {
                return Ok(None);
            };
            if step.bounds != (now - 1, now) || step.stride <= 0 {
                return Ok(None);
            }
            let (stride, hull, bytes) =
                (i128::from(step.stride), store.hull(), self.present.at(start).bytes());
            least = least.max(now - 1 - hull.start.div_euclid(stride));
            most = most.min(now + (i128::from(bytes) - hull.end).div_euclid(stride));
        }
        Ok((least <= now && now < most).then_some([least as u32, most as u32]))
    }

    /// Whether it is a small, parallel launch that writes only cells of its mappings.
    fn stays_inside(&self, shape: &Shape, backings: &[Backing]) -> bool {
        let mut stores = shape.specialised.accesses.iter().filter(|it| it.writes);
        shape.cells <= MAX_CELLS
            && !shape.parallel.contains(&false)
            && stores.all(|store| {
                let Some(Backing::Mapped(start)) = store.buffer.map(|it| backings[it]) else {
                    return false;
                };
                let hull = store.hull();
                hull.start >= 0 && hull.end <= self.present.by_start[&start].bytes().into()
            })
    }
}
