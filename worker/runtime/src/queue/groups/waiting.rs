//! Which launches wait, and when they are due. It is pure: it takes events, and returns what to run.

use halocline_plan::BufferId;

/// With this many launches waiting, the first of them run. The others show what is scratch.
pub const FULL: usize = 768;
/// No more launches than this stay behind when a result is wanted that does not need them.
const MAX_LEFT_BEHIND: usize = 8;

/// What the policy has to know of a launch.
pub trait Issued {
    /// Equal for launches that run the same code, and least for the code that came first.
    fn rank(&self) -> usize;
    /// Each buffer that it names, and whether it writes it.
    fn buffers(&self) -> impl Iterator<Item = (BufferId, bool)>;
    fn has_results(&self) -> bool;

    fn names(&self, buffer: BufferId) -> bool {
        self.buffers().any(|it| it.0 == buffer)
    }
}

pub enum Event<L> {
    Launch(L),
    /// A launch with results, and another that is to be run along with it.
    Pair(L, L),
    /// The host is about to copy from a buffer, or to it.
    Read(BufferId),
    Write(BufferId),
    /// Nothing is to wait any longer.
    Drain,
}

/// The first `due` launches are to run now. The first `related` are all that use their buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub due: usize,
    pub related: usize,
}

pub struct Waiting<L> {
    launches: Vec<L>,
    in_a_row: usize,
}

impl<L: Issued> Waiting<L> {
    pub fn new() -> Waiting<L> {
        Waiting { launches: Vec::new(), in_a_row: 0 }
    }

    /// In an order in which they may run.
    pub fn launches(&self) -> &[L] {
        &self.launches
    }

    /// The last of those, as far as they are the last that the host has issued.
    pub fn in_a_row(&self) -> &[L] {
        &self.launches[self.launches.len() - self.in_a_row..]
    }

    /// The caller must carry out the run, and then `retire` it.
    pub fn on(&mut self, event: Event<L>) -> Option<Run> {
        let uses = || self.launches.iter().flat_map(L::buffers);
        let is_due = match event {
            Event::Launch(launch) => return self.push(launch),
            Event::Pair(launch, follower) => {
                self.launches.push(launch);
                return self.push(follower);
            }
            Event::Read(buffer) => uses().any(|it| it == (buffer, true)),
            Event::Write(buffer) => uses().any(|it| it.0 == buffer),
            Event::Drain => !self.launches.is_empty(),
        };
        is_due.then_some(Run { due: self.launches.len(), related: self.launches.len() })
    }

    fn push(&mut self, launch: L) -> Option<Run> {
        let has_results = launch.has_results();
        self.launches.push(launch);
        self.in_a_row += 1;
        if has_results {
            let due = self.put_the_unrelated_last();
            self.in_a_row = 0;
            return Some(Run { due, related: due });
        }
        // The launch that came first in the program starts a step, or failing that a sweep. So a
        // loop is cut at the same place every time, and where no group would have gone across.
        let starts = (FULL / 3..=FULL * 2 / 3).rev();
        let is_full = self.launches.len() >= FULL;
        let due = is_full.then(|| starts.min_by_key(|&at| self.launches[at].rank()))??;
        Some(Run { due, related: self.launches.len() })
    }

    /// A launch that shares no buffer with those before a result, such as the update of the solution
    /// in conjugate gradients, may share some with those after it. Returns how many are related.
    fn put_the_unrelated_last(&mut self) -> usize {
        let count = self.launches.len();
        let first_result = self.launches.iter().position(L::has_results).unwrap_or(count);
        let mut unrelated = Vec::from_iter(0..first_result);
        let results = self.launches[first_result..].iter();
        let mut shared = Vec::from_iter(results.flat_map(L::buffers).map(|it| it.0));
        loop {
            let before = unrelated.len();
            for position in (0..before).rev() {
                let launch = &self.launches[unrelated[position]];
                if launch.buffers().any(|it| shared.contains(&it.0)) {
                    unrelated.remove(position);
                    for (buffer, _) in launch.buffers() {
                        shared.extend((!shared.contains(&buffer)).then_some(buffer));
                    }
                }
            }
            if unrelated.len() == before {
                break;
            }
        }
        if unrelated.len() > MAX_LEFT_BEHIND {
            return count;
        }
        for (moved, at) in unrelated.iter().enumerate() {
            self.launches[at - moved..].rotate_left(1);
        }
        count - unrelated.len()
    }

    pub fn retire(&mut self, run: Run) {
        self.launches.drain(..run.due);
        self.in_a_row = self.in_a_row.min(self.launches.len());
    }

    /// Takes out the last launches, of those that are in a row.
    pub fn take_back(&mut self, count: usize) -> Vec<L> {
        self.in_a_row -= count;
        self.launches.split_off(self.launches.len() - count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A launch as `x=xp` for one that writes `x` and reads `x` and `p`. It has results if it writes nothing.
    impl Issued for (usize, &'static str) {
        fn rank(&self) -> usize {
            self.0
        }

        fn buffers(&self) -> impl Iterator<Item = (BufferId, bool)> {
            let (written, read) = self.1.split_once('=').unwrap();
            let names =
                written.bytes().map(|it| (it, true)).chain(read.bytes().map(|it| (it, false)));
            names.map(|(name, writes)| (BufferId(name.into()), writes))
        }

        fn has_results(&self) -> bool {
            self.1.starts_with('=')
        }
    }

    /// The launches of each run, when the host takes this step so many times.
    fn runs(step: &[&'static str], times: usize) -> Vec<Vec<&'static str>> {
        let (mut waiting, mut runs) = (Waiting::new(), Vec::new());
        for launch in step.iter().copied().enumerate().cycle().take(times * step.len()) {
            if let Some(run) = waiting.on(Event::Launch(launch)) {
                runs.push(waiting.launches()[..run.due].iter().map(|it| it.1).collect());
                waiting.retire(run);
            }
        }
        runs
    }

    #[test]
    fn a_result_runs_only_the_launches_that_share_its_buffers() {
        let runs = runs(&["q=p", "=pq", "x=xp", "r=rq", "=r", "p=rp"], 2);
        assert_eq!(
            runs[..3],
            [&["q=p", "=pq"][..], &["r=rq", "=r"], &["x=xp", "p=rp", "q=p", "=pq"]]
        );
    }

    #[test]
    fn a_loop_that_nothing_observes_is_cut_where_its_step_starts() {
        let runs = runs(&["a=b", "c=a", "d=c", "e=d", "f=e", "g=f", "b=g"], 600);
        assert!(runs.len() > 5 && runs.iter().all(|run| run == &runs[0] && run[0] == "a=b"));
    }

    #[test]
    fn a_step_of_thousands_of_launches_is_cut_alike_every_time() {
        let runs = runs(&["a=b"; 2001], 4);
        let starts = runs.iter().scan(0, |at, run| Some(std::mem::replace(at, *at + run.len())));
        let [second, third] = [1, 2].map(|step| {
            let own = starts.clone().filter(|start| start / 2001 == step);
            Vec::from_iter(own.map(|start| start % 2001))
        });
        assert!(second.len() > 3 && second == third, "{second:?} {third:?}");
    }

    #[test]
    fn a_copy_waits_only_for_the_launches_that_it_conflicts_with() {
        let mut waiting = Waiting::new();
        assert_eq!(waiting.on(Event::Launch((0, "a=b"))), None);
        let [a, b, c] = b"abc".map(|name| BufferId(name.into()));
        let events =
            [Event::Read(a), Event::Read(b), Event::Write(b), Event::Write(c), Event::Drain];
        assert_eq!(
            events.map(|event| waiting.on(event).is_some()),
            [true, false, true, false, true]
        );
    }
}
