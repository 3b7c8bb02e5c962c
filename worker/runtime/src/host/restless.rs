//! Gives one shape to the launches of a kernel whose bounds keep changing.
//!
//! An elimination launches its kernel for each pivot, and a wavefront for each diagonal. With those
//! numbers filled in, every launch is specialised anew, and each that comes again gets code of its
//! own. The kernel is then *restless*: the parameters that change are passed at run time, and one
//! piece of code serves all their values up to a bound, which grows as it has to.

use anyhow::Result;
use halocline_ir::{KernelId, Value};

use super::Host;
use super::construct::Visit;
use super::launches::Backing;
use crate::command::{Arg, Few};
use crate::engine::{MANY_SHAPES, Shaped};

/// A kernel that is launched so often in a row with the same numbers has come to rest.
const REPEATS_AT_REST: usize = 16;
/// A smaller bound would soon be outgrown.
const LEAST_BOUND: u32 = 255;

/// Of one kernel.
#[derive(Default)]
pub struct Unrest {
    /// The arguments of its last launch, and how many before that had the same.
    last: Few<Arg>,
    repeats: usize,
    /// The number of the last new shape that it had.
    newest: usize,
    /// Each new shape adds two, and each launch of a known one takes one away.
    score: usize,
    /// The parameters that have changed since the score was last zero, and a bound for each.
    changing: Vec<(usize, u32)>,
    is_restless: bool,
    /// Only the exact numbers show that its iterations are independent, or what memory it needs.
    needs_exact: bool,
}

/// How to pass a value that is a natural number. If it is over the bound, it gets room to double.
fn ranging(value: Value, bound: &mut u32) -> Option<Arg> {
    let most = value.ty().is_int().then(|| value.ty().int_range().1.min(i32::MAX.into()) as u32)?;
    let number = u32::try_from(value.as_i128()).ok().filter(|number| *number <= most)?;
    if number > *bound {
        *bound = (2 * number).checked_next_power_of_two().map_or(most, |room| room - 1);
    }
    Some(Arg::Ranging(number, most.min(*bound)))
}

impl Unrest {
    /// Takes note of a launch, and says whether the kernel has just begun or ceased to be restless.
    pub fn see(&mut self, Shaped { launch, shape, .. }: &Shaped) -> bool {
        let was_restless = self.is_restless;
        if !was_restless {
            let is_new = shape.id > self.newest && !shape.parallel.contains(&false);
            self.newest = self.newest.max(shape.id);
            self.score = if is_new { self.score + 2 } else { self.score.saturating_sub(1) };
            self.is_restless = self.score >= 2 * MANY_SHAPES;
            if self.score == 0 {
                self.changing.clear();
                self.last.clear();
                return false;
            }
        }
        self.repeats += 1;
        for (param, (&now, &before)) in launch.args.iter().zip(&self.last).enumerate() {
            if matches!(now, Arg::Free(_)) || now == before {
                continue;
            }
            self.repeats = 0;
            if self.changing.iter().all(|known| known.0 != param) {
                self.changing.push((param, LEAST_BOUND));
            }
        }
        self.last.clone_from(&launch.args);
        if self.is_restless && self.repeats >= REPEATS_AT_REST {
            *self = Unrest { newest: self.newest, ..Unrest::default() };
        }
        self.is_restless != was_restless
    }
}

impl Host {
    /// As `map_launch`, if the kernel is restless and less exact knowledge of it will do.
    pub fn with_ranges(
        &mut self,
        visit: &Visit,
        id: KernelId,
    ) -> Result<Option<(Shaped, Few<Backing>)>> {
        let (kernel, params) = (self.kernels[id.index()], &mut self.params[id.index()]);
        // Ranks need the exact cells to know what to send, and the checker wants to know them too.
        let needs_exact = self.queue.engine().options.ranks > 1 || self.checks;
        if !params.unrest.is_restless || params.unrest.needs_exact || needs_exact {
            return Ok(None);
        }
        let args =
            Few::from_iter(params.unrest.changing.iter_mut().filter_map(|(param, bound)| {
                Some((*param, ranging(visit.vars[kernel.params[*param].index()], bound)?))
            }));
        let (shaped, backings) = self.shape(visit, id, true, &args)?;
        let mut locals = shaped.shape.specialised.kernel.frame.locals.iter();
        let suits = !shaped.shape.parallel.contains(&false)
            && locals.all(|local| local.bytes.as_const().is_some())
            && !self.lacks_data(&shaped.shape, &backings);
        self.params[id.index()].unrest.needs_exact = !suits;
        Ok(suits.then_some((shaped, backings)))
    }
}
