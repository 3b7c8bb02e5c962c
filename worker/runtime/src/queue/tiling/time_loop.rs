//! A loop that the host is in: when to defer its launches, when to run ahead of them, and how to
//! catch up when the host wants to look.

use std::sync::Arc;

use anyhow::Result;
use halocline_codegen::Machine;
use halocline_codegen::reduce::foresee;
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use super::fusion::{Fusions, Goal, Shared};
use super::habits::{Habits, Trend};
use super::period::{alike, step_of, touched};
use super::window::{Answer, Sums, Window};
use crate::engine::Shaped;
use crate::profile::reasons;
use crate::queue::Context;

/// A pass of up to this many cell updates is short enough that the gap between two would show,
/// so the next is started before the results of this one are read. That takes one more spare.
/// Between ranks the gap always shows.
const SHORT_PASS: u64 = 3 << 30;
/// The most batches that run ahead of the host. Each has spares of its own.
const MAX_IN_DOUBT: usize = 4;
/// The depths, in steps, of the passes that catch up after a deep one.
const LADDER: [usize; 2] = [4, 1];

pub struct TimeLoop {
    /// The latest launch at each place in the period. A time step starts at the first.
    period: Vec<Shaped>,
    /// For each place, how its scalars change.
    trends: Vec<Trend>,
    /// The reductions in a row that the host has read while some could not be foreseen.
    unsteady_reads: usize,
    /// For each place, the size of its last floating sums, if a pass can take such.
    sums: Vec<Option<Sums>>,
    /// The launches of one time step, and its cell updates.
    step: usize,
    step_cells: u64,
    /// Whether it takes its launches, or leaves them to the groups, which it does for good once the
    /// device has had no room for its spares.
    is_engaged: bool,
    lacks_room: bool,
    /// For each place, once it is known: the fusion that starts there, and its buffers.
    starts: Vec<Option<(Option<Shared>, Vec<BufferId>)>>,
    fusions: Fusions,
    window: Window,
    /// Whether deep passes are to be had. Until then, launches run as they come.
    fusing: bool,
    ladder_started: bool,
    /// The passes that share the last exchange, and how many of them are still to come.
    batch: usize,
    followers: usize,

    habits: Habits,
    last_clock: Option<usize>,
    /// The last two places at which the host has changed one of its arrays, the later one last.
    writes: [Option<usize>; 2],
    /// How often each number of launches was left over.
    leftovers: FxHashMap<usize, u32>,
}

impl TimeLoop {
    /// `period` begins with the launch that comes next.
    pub fn new(mut period: Vec<Shaped>, fusions: Fusions) -> TimeLoop {
        let (length, step) = (period.len(), step_of(&period));
        // The same start in every run of the program, so that the same code is wanted.
        let first = (0..length).min_by_key(|&at| period[at].shape.id).unwrap_or(0);
        period.rotate_left(first);
        let next = (length - first) % length;
        TimeLoop {
            trends: vec![Trend::default(); length],
            unsteady_reads: 0,
            sums: period
                .iter()
                .map(|shaped| {
                    (!shaped.shape.slots.iter().any(|slot| slot.is_binned())).then(Vec::new)
                })
                .collect(),
            step,
            is_engaged: false,
            lacks_room: false,
            fusions,
            step_cells: period[..step].iter().map(|shaped| shaped.shape.cells).sum(),
            starts: vec![None; length],
            window: Window::starting_at(next),
            fusing: false,
            ladder_started: false,
            batch: 1,
            followers: 0,
            habits: Habits::starting_at(next),
            last_clock: None,
            writes: [None; 2],
            leftovers: FxHashMap::default(),
            period,
        }
    }

    /// Whether this is the loop with that period, from whichever launch on.
    pub fn is(&self, period: &[Shaped]) -> bool {
        let length = self.period.len();
        length == period.len()
            && (0..length).any(|first| {
                (0..length).all(|at| alike(&self.period[(first + at) % length], &period[at]))
            })
    }

    pub fn is_engaged(&self) -> bool {
        self.is_engaged
    }

    pub fn expects(&self, shaped: &Shaped) -> bool {
        alike(&self.period[self.window.next() % self.period.len()], shaped)
    }

    /// Goes on after other work, if this launch has a place in the period.
    pub fn resumes_with(&mut self, shaped: &Shaped) -> bool {
        let (next, length) = (self.window.next(), self.period.len());
        let found =
            (next..next + length).find(|number| alike(&self.period[number % length], shaped));
        found
            .map(|number| {
                (self.window, self.habits.run_start) = (Window::starting_at(number), number)
            })
            .is_some()
    }

    /// Whether fused code counts on this buffer.
    pub fn touches(&self, buffer: BufferId) -> bool {
        self.period.iter().flat_map(touched).any(|used| used == buffer)
    }

    pub fn has_launches_with(&self, buffer: BufferId) -> bool {
        self.window.uses(buffer)
    }

    pub fn concerns(&self, buffer: BufferId) -> bool {
        self.touches(buffer) || self.has_launches_with(buffer)
    }

    pub fn is_deferring(&self) -> bool {
        self.window.uncovered() > 0
    }

    /// Whether the loop takes the host's next launch. It changes its mind only between two steps.
    pub fn accepts(&mut self, cx: &mut Context, shaped: &Shaped) -> bool {
        let place = self.window.next() % self.period.len();
        self.trends[place].see(&self.period[place].words, &shaped.words);
        self.period[place].words.clone_from(&shaped.words);
        if self.window.is_empty() && place.is_multiple_of(self.step) && !self.fusing {
            let has_results = || self.period.iter().any(|it| !it.shape.slots.is_empty());
            let can_be_foreseen = self.is_steady() || !has_results();
            let was_engaged = self.is_engaged;
            self.is_engaged = can_be_foreseen
                && !self.lacks_room
                && !self.is_changed_at_every_step()
                && self.depth(cx) > 0;
            if self.is_engaged && !was_engaged {
                self.habits = Habits::starting_at(self.window.next());
            }
        }
        self.is_engaged
    }

    /// As by a program's own halos. No pass could then hold more than a group does.
    fn is_changed_at_every_step(&self) -> bool {
        let [Some(before), Some(last)] = self.writes else { return false };
        (last - before).max(self.window.next() - last) <= self.step
    }

    fn is_steady(&self) -> bool {
        self.trends.iter().all(|trend| trend.is_steady)
    }

    /// A launch that it has not accepted has had these results.
    pub fn passed_by(&mut self, words: &[u64]) {
        let next = self.window.next();
        self.learn(next % self.period.len(), words);
        self.window = Window::starting_at(next + 1);
    }

    /// Takes a launch that it has accepted. Returns the words of its reductions.
    pub fn launch(&mut self, cx: &mut Context, shaped: Arc<Shaped>) -> Result<Vec<u64>> {
        let place = self.window.next() % self.period.len();
        let words = self.take(cx, shaped, place)?;
        self.learn(place, &words);
        Ok(words)
    }

    fn learn(&mut self, place: usize, words: &[u64]) {
        self.sums[place] = foresee(&self.period[place].shape.slots, words);
    }

    fn take(&mut self, cx: &mut Context, shaped: Arc<Shaped>, place: usize) -> Result<Vec<u64>> {
        let observed = !shaped.shape.slots.is_empty();
        let starts_step = place.is_multiple_of(self.step);
        if self.window.is_empty() && starts_step && !self.fusing {
            let ready =
                self.fusion(cx).map(|it| it.get().is_ready(cx, Goal::Deep, self.step_cells));
            self.fusing = ready.transpose()?.unwrap_or(false);
        }
        if self.window.is_empty() && !(self.fusing && starts_step) {
            self.window = Window::starting_at(self.window.next() + 1);
            return cx.run_alone(&shaped, self.why_alone().into());
        }

        if self.window.push(shaped, &mut cx.engine, &mut cx.buffers)? {
            self.note(cx, "ran ahead in vain: a scalar changed");
            self.back_off(cx);
        }
        if observed {
            return self.observe(cx);
        }

        let depth = self.depth(cx);
        if self.window.uncovered() >= depth + self.period.len() && !self.start(cx, Goal::Deep)? {
            self.fusing = false;
            self.catch_up(cx, false)?;
        }
        Ok(Vec::new())
    }

    fn back_off(&mut self, cx: &mut Context) {
        let depth = self.depth(cx);
        self.habits.guessed_wrong(self.window.next(), depth);
    }

    /// The results of the host's last launch, if a pass has them.
    fn results(&mut self, cx: &mut Context) -> Result<Option<Vec<u64>>> {
        let Some(Answer { words, holds }) = self.window.answer(&mut cx.engine, &mut cx.buffers)?
        else {
            return Ok(None);
        };
        if !holds {
            self.learn((self.window.next() - 1) % self.period.len(), &words);
            self.back_off(cx);
        }
        Ok(holds.then_some(words))
    }

    /// The host wants the results of its last launch.
    fn observe(&mut self, cx: &mut Context) -> Result<Vec<u64>> {
        self.unsteady_reads = if self.is_steady() { 0 } else { self.unsteady_reads + 1 };
        let is_erratic = self.unsteady_reads >= 4 * self.period.len();
        if self.window.uncovered() > 0 && (is_erratic || self.lacks_room || self.depth(cx) == 0) {
            self.fusing = false;
            return self.catch_up(cx, true);
        }
        if self.window.uncovered() > 0 && !self.run_ahead(cx)? {
            return self.catch_up(cx, true);
        }
        let depth = self.depth(cx);
        let short = matches!(cx.engine.machine(), Machine::Gpu { .. })
            && (self.step_cells * (depth / self.step) as u64 <= SHORT_PASS
                || cx.engine.options.ranks > 1);
        let proven = self.habits.run(self.window.next()) > depth
            || self.habits.next_stop(self.window.next()).is_some();
        let reach = self.window.next() + self.batch * depth;
        while short
            && proven
            && self.window.covered() < reach
            && self.window.passes() + 1 < MAX_IN_DOUBT
            && self.run_ahead(cx)?
        {}

        match self.results(cx)? {
            Some(results) => Ok(results),
            None => self.catch_up(cx, true),
        }
    }

    /// The host reads a clock, so all that it has issued must be under way.
    pub fn before_clock(&mut self, cx: &mut Context) -> Result<()> {
        let next = self.window.next();
        let times_steps =
            self.last_clock.replace(next).is_some_and(|last| next - last <= self.period.len());
        if self.window.uncovered() > 0
            && !(times_steps && self.run_ahead(cx)? && self.window.uncovered() == 0)
        {
            self.catch_up(cx, false)?;
        }
        Ok(())
    }

    /// Starts passes for the launches that are not covered and those that are expected, at least
    /// one. Returns whether it did.
    fn run_ahead(&mut self, cx: &mut Context) -> Result<bool> {
        let mut joins = false;
        loop {
            let (from, next, depth) = (self.window.covered(), self.window.next(), self.depth(cx));
            let foreseen = (next..next + self.period.len())
                .take_while(|number| self.trends[number % self.period.len()].is_steady);
            let foreseen = foreseen.count();
            let end = self.habits.stop_after(next, from, self.step);
            let rest_of_step = next.next_multiple_of(self.step);
            let started = match end {
                _ if self.window.passes() >= MAX_IN_DOUBT => false,
                _ if foreseen < self.period.len() || self.habits.is_backing_off(next) => {
                    from < next
                        && rest_of_step <= next + foreseen
                        && self.start(cx, Goal::Part(rest_of_step - from))?
                }
                Some(end) if end < from + depth + self.period.len() => {
                    end > from
                        && (self.start(cx, self.goal_for_stop(end))?
                            || self.start_short(cx, end - from)?)
                }
                _ => self.start(cx, Goal::Deep)?,
            };
            if started && joins {
                self.window.join_last(&mut cx.buffers);
            }
            if !started || (self.window.uncovered() == 0 && self.followers == 0) {
                return Ok(started || (joins && self.window.uncovered() == 0));
            }
            joins = self.followers > 0;
        }
    }

    /// A host that only reads what a pass stores anyway needs no complete one.
    fn goal_for_stop(&self, stop: usize) -> Goal {
        let launches = stop - self.window.covered();
        match self.habits.only_looks() && stop.is_multiple_of(self.step) {
            true => Goal::Part(launches),
            false => Goal::Whole(launches),
        }
    }

    /// The host is about to read a buffer. Returns the one that then holds its contents, and
    /// whether the work on those is over.
    pub fn look_at(&mut self, cx: &mut Context, buffer: BufferId) -> Result<(BufferId, bool)> {
        let (next, depth) = (self.window.next(), self.depth(cx));
        let left = self.window.uncovered();
        if self.habits.next_stop(next) == Some(next)
            && (1..depth + self.period.len()).contains(&left)
            && let goal @ Goal::Part(_) = self.goal_for_stop(next)
        {
            self.start(cx, goal)?;
        }
        let (is_level, is_stale) = (self.window.is_level(), self.window.is_stale(buffer));
        self.habits.looked(next, is_level && is_stale);
        if is_level && !is_stale {
            self.habits.stopped(next, false, depth);
        } else {
            self.stop(cx)?;
        }
        Ok((self.window.holder(buffer, &cx.buffers), self.window.is_settled()))
    }

    /// The host is about to change one of its arrays.
    pub fn before_write(&mut self, cx: &mut Context) -> Result<()> {
        if self.is_engaged {
            self.interrupt(cx)?;
        }
        let now = Some(self.window.next());
        if self.writes[1] != now {
            self.writes = [self.writes[1], now];
        }
        self.fusing &= !self.is_changed_at_every_step();
        Ok(())
    }

    /// The host is about to change an array, or to do something else.
    pub fn interrupt(&mut self, cx: &mut Context) -> Result<()> {
        self.habits.changed_something();
        self.stop(cx)
    }

    fn stop(&mut self, cx: &mut Context) -> Result<()> {
        let next = self.window.next();
        if self.habits.run(next) == 0 && self.window.is_empty() {
            return Ok(());
        }
        let depth = self.depth(cx);
        let wasted = self.window.retreat(&mut cx.engine, &mut cx.buffers)?;
        self.habits.stopped(next, wasted, depth);
        self.catch_up(cx, false).map(drop)
    }

    /// Brings the buffers up to date. With `observed`, returns the results of the last launch.
    fn catch_up(&mut self, cx: &mut Context, observed: bool) -> Result<Vec<u64>> {
        let mut results = Vec::new();
        loop {
            self.window.retreat(&mut cx.engine, &mut cx.buffers)?;
            let (left, depth) = (self.window.uncovered(), self.depth(cx));
            if left == 0 {
                return Ok(results);
            }
            // Code for just this many launches is only worth building if they come again.
            let seen = self.leftovers.entry(left).or_default();
            *seen += 1;
            if (*seen > 1 || cx.switches.wait_for_code)
                && left < depth + self.period.len()
                && self.start(cx, Goal::Whole(left))?
            {
                if observed {
                    results = self.results(cx)?.unwrap_or_default();
                }
            } else if !((left >= depth + self.period.len() && self.start(cx, Goal::Deep)?)
                || self.start_short(cx, left)?)
            {
                while let Some(shaped) = self.window.pop() {
                    results = cx.run_alone(&shaped, self.why_alone().into())?;
                }
            }
        }
    }

    /// Starts a pass from the ladder that leaves at least a period of these launches after it.
    fn start_short(&mut self, cx: &mut Context, launches: usize) -> Result<bool> {
        for count in self.ladder(cx) {
            if count + self.period.len() <= launches && self.start(cx, Goal::Part(count))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn ladder(&mut self, cx: &mut Context) -> Vec<usize> {
        let depth = self.depth(cx);
        LADDER.map(|steps| steps * self.step).into_iter().filter(|&count| count < depth).collect()
    }

    /// The fusion from the first launch that is not covered.
    fn fusion(&mut self, cx: &mut Context) -> Option<Shared> {
        let place = self.window.covered() % self.period.len();
        let rotated = self.period[place..].iter().chain(&self.period[..place]);
        self.starts[place].get_or_insert_with(|| self.fusions.of(cx, rotated, self.step)).0.clone()
    }

    fn any_fusion(&self) -> Option<Shared> {
        self.starts.iter().flatten().find_map(|start| start.0.clone())
    }

    /// The most launches that a deep pass may take.
    fn depth(&mut self, cx: &mut Context) -> usize {
        let at_step = self.window.covered().is_multiple_of(self.step);
        let fusion = if at_step { self.fusion(cx) } else { self.any_fusion() };
        fusion.map_or(0, |fusion| fusion.get().depth(cx))
    }

    /// Returns whether the pass could be started.
    fn start(&mut self, cx: &mut Context, goal: Goal) -> Result<bool> {
        let Some(fusion) = self.fusion(cx) else { return Ok(false) };
        let launches = match goal {
            Goal::Deep => self.depth(cx),
            Goal::Part(launches) | Goal::Whole(launches) => launches,
        };
        let cells = self.step_cells * launches.div_ceil(self.step) as u64;
        let has_sums = self.sums.iter().all(Option::is_some);
        let ready = if has_sums { fusion.get().pick(cx, goal, cells)? } else { None };
        let (Some(ready), Some((_, numbered))) =
            (ready, &self.starts[self.window.covered() % self.period.len()])
        else {
            return Ok(false);
        };
        let (period, settled) = (&self.period, goal == Goal::Deep && ready.trial.is_none());
        if self.followers == 0 || ready.batch == 1 {
            // What is run ahead in vain must stay a small part of the run.
            let earned = 1 + self.habits.since_last_miss(self.window.next()) / (4 * ready.launches);
            self.batch =
                if cx.switches.batch.is_some() { ready.batch } else { ready.batch.min(earned) };
            self.followers = self.batch;
        }
        self.followers -= 1;
        let sums = self.sums.iter().flatten().cycle().skip(self.window.covered() % period.len());
        let foreseen = sums.take(ready.launches).cloned().collect();
        let (next, trends) = (self.window.next(), &self.trends);
        let expected = |number: usize| {
            let (place, turns) = (number % period.len(), (number - next) / period.len() + 1);
            (&*period[place].shape, trends[place].after(&period[place].words, turns as u64))
        };
        if !self.window.start_pass(
            (ready, self.followers as u8),
            numbered,
            expected,
            foreseen,
            &mut cx.engine,
            &mut cx.buffers,
        )? {
            self.note(cx, &format!("not fused over time: {}", reasons::NO_ROOM));
            self.lacks_room |= goal == Goal::Deep && self.window.passes() == 0;
            return Ok(false);
        }
        // The short passes are needed when the loop ends, and then it is too late to build them.
        if settled && !std::mem::replace(&mut self.ladder_started, true) {
            for count in self.ladder(cx) {
                fusion.get().is_ready(cx, Goal::Part(count), cells)?;
            }
        }
        Ok(true)
    }

    fn why_alone(&self) -> &'static str {
        match self.any_fusion().and_then(|fusion| fusion.get().why_no_deep_pass()) {
            _ if self.lacks_room => reasons::NO_ROOM,
            Some(why) => why,
            None if self.sums.contains(&None) => reasons::SUMS,
            None => reasons::INTERRUPTED,
        }
    }

    fn note(&mut self, cx: &mut Context, message: &str) {
        if let Some(fusion) = self.any_fusion() {
            cx.engine.profile.notes.add(fusion.get().at(), message.into());
        }
    }
}
