//! Notices when the host's launches begin to repeat.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use halocline_plan::BufferId;
use rustc_hash::FxHasher;

use crate::engine::Shaped;

const MAX_PERIOD: usize = 64;
/// A launch that comes twice in a row is not yet a loop.
const LEAST_MATCHES: usize = 3;

/// The buffers that a launch's code uses. A table whose cells became parameters is not among them.
pub fn touched(shaped: &Shaped) -> impl Iterator<Item = BufferId> {
    shaped
        .launch
        .buffers
        .iter()
        .zip(&shaped.shape.uses)
        .filter(|(_, used)| used.touched)
        .map(|(&buffer, _)| buffer)
}

/// Whether two launches differ at most in the values of their scalars.
pub fn alike(a: &Shaped, b: &Shaped) -> bool {
    a.shape.id == b.shape.id && touched(a).eq(touched(b))
}

/// The launches of one time step: the shortest run of kernels that fills the period.
pub fn step_of(period: &[Shaped]) -> usize {
    let length = period.len();
    let repeats = |&step: &usize| {
        length.is_multiple_of(step)
            && (step..length).all(|at| period[at].launch.kernel == period[at - step].launch.kernel)
    };
    (1..length).find(repeats).unwrap_or(length)
}

/// How often a step goes round a loop of its own, as when the residual is taken at every tenth
/// sweep. One kernel that is applied to several fields is no such loop.
pub fn inner_turns(step: &[Shaped]) -> usize {
    let length = step.len();
    if !(0..length).any(|at| step[..at].iter().any(|earlier| alike(earlier, &step[at]))) {
        return 1;
    }
    let turns = |inner: usize| {
        let same = |at: usize| {
            step[at % length].launch.kernel == step[(at + inner) % length].launch.kernel
        };
        let runs = (0..length)
            .map(|first| (first..first + length - inner).take_while(|&at| same(at)).count());
        runs.max().unwrap_or(0) / inner + 1
    };
    (1..=length / 2).map(turns).max().unwrap_or(1)
}

pub struct Finder {
    /// The newest first.
    recent: VecDeque<Shaped>,
    digests: [u64; MAX_PERIOD],
    /// For each distance, how many launches in a row were like the one that far before.
    matches: [usize; MAX_PERIOD],
}

impl Finder {
    pub fn new() -> Finder {
        Finder { recent: VecDeque::new(), digests: [0; MAX_PERIOD], matches: [0; MAX_PERIOD] }
    }

    pub fn see(&mut self, shaped: Shaped) {
        let mut hasher = FxHasher::default();
        shaped.shape.id.hash(&mut hasher);
        touched(&shaped).for_each(|buffer| buffer.hash(&mut hasher));
        let digest = hasher.finish();
        let earlier = &self.digests[..self.recent.len()];
        for (matches, &earlier) in self.matches.iter_mut().zip(earlier) {
            *matches = if earlier == digest { *matches + 1 } else { 0 };
        }
        self.digests.copy_within(..MAX_PERIOD - 1, 1);
        self.digests[0] = digest;
        self.recent.truncate(MAX_PERIOD - 1);
        self.recent.push_front(shaped);
    }

    /// No period may reach back to a launch that uses this buffer.
    pub fn forget(&mut self, buffer: BufferId) {
        let uses = |shaped: &Shaped| touched(shaped).any(|used| used == buffer);
        if let Some(age) = self.recent.iter().position(uses) {
            self.recent.truncate(age);
            self.matches[age..].fill(0);
        }
    }

    /// The shortest run of launches that has just repeated, in the order in which it comes next.
    pub fn period(&self) -> Option<Vec<Shaped>> {
        let length = (1..=MAX_PERIOD)
            .find(|&length| self.matches[length - 1] >= length.max(LEAST_MATCHES))?;
        Some(self.recent.iter().take(length).rev().cloned().collect())
    }
}
