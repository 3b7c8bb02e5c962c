//! Notices when the host's launches begin to repeat.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use halocline_plan::BufferId;
use rustc_hash::FxHasher;

use crate::engine::Shaped;

const MAX_PERIOD: usize = 64;
/// A launch that comes twice in a row is not yet a loop.
const LEAST_MATCHES: i16 = 3;
/// A loop that the host does not observe, and that ends before so many launches, is likely to be
/// one part of a longer step. Groups can join its ends to the other parts.
const LONG_RUN: usize = 256;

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

/// A loop that it finds is only a guess, which each launch is held against.
pub struct Finder {
    /// The newest first.
    recent: VecDeque<Arc<Shaped>>,
    digests: [u16; MAX_PERIOD],
    /// For each distance, how many launches in a row were like the one that far before.
    matches: [i16; MAX_PERIOD],
}

impl Finder {
    pub fn new() -> Finder {
        Finder { recent: VecDeque::new(), digests: [0; MAX_PERIOD], matches: [0; MAX_PERIOD] }
    }

    pub fn see(&mut self, shaped: &Arc<Shaped>) {
        // Launches of such a shape differ in their bounds, so no period holds one.
        if shaped.shape.is_ranging {
            return *self = Finder::new();
        }
        let mut hasher = FxHasher::default();
        shaped.shape.id.hash(&mut hasher);
        touched(shaped).for_each(|buffer| buffer.hash(&mut hasher));
        let digest = hasher.finish() as u16;
        for (matches, earlier) in self.matches.iter_mut().zip(self.digests) {
            *matches = if earlier == digest { matches.saturating_add(1) } else { 0 };
        }
        self.matches[self.recent.len()..].fill(0);
        self.digests.copy_within(..MAX_PERIOD - 1, 1);
        self.digests[0] = digest;
        self.recent.truncate(MAX_PERIOD - 1);
        self.recent.push_front(shaped.clone());
    }

    /// No period may reach back to a launch that uses this buffer.
    pub fn forget(&mut self, buffer: BufferId) {
        let uses = |shaped: &Arc<Shaped>| touched(shaped).any(|used| used == buffer);
        if let Some(age) = self.recent.iter().position(uses) {
            self.recent.truncate(age);
            self.matches[age..].fill(0);
        }
    }

    /// The shortest run of launches that has just repeated, in the order in which it comes next. The
    /// host has not observed the last `waiting`.
    pub fn period(&self, waiting: usize) -> Option<Vec<Shaped>> {
        let least_run = (waiting + 1).min(LONG_RUN) as i16;
        // This is asked at nearly every launch, and plain arithmetic on an array becomes vector code.
        let lacking: [i16; MAX_PERIOD] = std::array::from_fn(|at| {
            let length = at as i16 + 1;
            length.max(LEAST_MATCHES).max(least_run - length) - self.matches[at]
        });
        (lacking.into_iter().min()? <= 0).then_some(())?;
        let length = lacking.iter().position(|&it| it <= 0)? + 1;
        Some(self.recent.iter().take(length).rev().map(|it| Shaped::clone(it)).collect())
    }
}
