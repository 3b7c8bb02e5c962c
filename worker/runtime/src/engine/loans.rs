//! Moves the cells that the planner lends to the ranks whose passes tap them.

use std::sync::Arc;

use anyhow::Result;
use halocline_plan::{BufferId, Lending, Plan, Tap, Transfer, Work};

use super::Engine;

impl Engine {
    /// Plans a launch or a pass, once the cells of its buffers are at their homes.
    pub(super) fn plan(&mut self, work: Work) -> Result<Arc<Plan>> {
        work.buffers.iter().try_for_each(|&buffer| self.recall(buffer))?;
        Ok(self.directory.plan(work))
    }

    /// Brings the cells that taps have written to their homes.
    pub(super) fn recall(&mut self, buffer: BufferId) -> Result<()> {
        let Some(row) = self.lent.remove(&buffer) else { return Ok(()) };
        let returns = self.directory.recall(buffer);
        self.carry(returns, row)
    }

    /// Makes ready for the taps of the pass with this row in the profile.
    pub(super) fn lend(&mut self, taps: &[Tap], row: usize) -> Result<()> {
        let Lending { returns, advances, holds } = self.directory.lend(taps);
        self.carry(returns, row)?;
        self.carry(advances, row)?;
        for Tap { buffer, .. } in taps {
            self.lent.insert(*buffer, row);
            self.inspections.note_write(*buffer);
        }
        self.hold_all(&holds)
    }

    fn carry(&mut self, returns: Vec<Transfer>, row: usize) -> Result<()> {
        returns.iter().try_for_each(|it| self.hold(it.buffer, &[it.piece]))?;
        let plan = Plan { returns, ..Plan::default() };
        self.count_sent(&plan, row);
        self.exchange_now(&plan.returns, row)
    }
}
