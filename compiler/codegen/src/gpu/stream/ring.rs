//! Rows of the inputs that wait in shared memory.
//!
//! A load holds its registers from its start, and the assembler often waits for it long before it is
//! needed. A copy to shared memory holds none, and may start several rows ahead. Each thread reads only
//! what it has copied, so no barrier is needed.

use std::collections::BTreeMap;

use halocline_ir::{Expr, Simt, Space, Stmt, Ty};

use super::memory::Landing;
use super::{Cells, Stream, load_cells};
use crate::code::{Reg, ge};
use crate::fuse::{Field, Pipeline};

/// The least that can be copied.
const LEAST_BYTES: i64 = 4;

/// Each has a slot for the front's row, and one for each row that is on its way.
pub(super) struct Rings {
    ahead: i64,
    /// Where each plane's starts for the block's first warp, and how far on the next warp's do.
    starts: BTreeMap<usize, i64>,
    warp_bytes: i64,
    /// The slot of the front's row at the top of the loop.
    first: Reg,
}

impl Stream<'_> {
    /// Returns the end of the shared memory used.
    pub(super) fn place_rings(&mut self, ahead: i64, start: i64) -> i64 {
        let (mut starts, mut end) = (BTreeMap::new(), 0);
        for plane in self.flow.inputs() {
            if self.vector_bytes(plane) >= LEAST_BYTES {
                starts.insert(plane, start + end);
                end += (ahead + 1) * self.slot_bytes(self.field(plane));
            }
        }
        // A block may have core tiles and guarded ones, so a warp's part must be the same for both.
        let Pipeline { flow, core_flow, fields, .. } = self.pipeline;
        let slots = [flow, core_flow].map(|flow| {
            let inputs = flow.inputs().into_iter();
            inputs.map(|it| self.slot_bytes(&fields[flow.planes[it].field])).sum::<i64>()
        });
        let warp_bytes = (ahead + 1) * slots[0].max(slots[1]);
        if !starts.is_empty() {
            let first = self.code.var(Expr::int(Ty::I32, 0));
            self.rings = Some(Rings { ahead, starts, warp_bytes, first });
        }
        start + self.share.threads / 32 * warp_bytes
    }

    pub(super) fn has_ring(&self, plane: usize) -> bool {
        self.rings.as_ref().is_some_and(|it| it.starts.contains_key(&plane))
    }

    fn rings(&self) -> &Rings {
        self.rings.as_ref().expect("they have been placed")
    }

    fn vector_bytes(&self, plane: usize) -> i64 {
        let field = self.field(plane);
        self.vector_width(field) * i64::from(field.ty.bytes())
    }

    /// Of one warp.
    fn slot_bytes(&self, field: &Field) -> i64 {
        32 * self.share.rows * self.share.columns * i64::from(field.ty.bytes())
    }

    fn start_copies(&mut self, ahead: i64) {
        for plane in Vec::from_iter(self.rings().starts.keys().copied()) {
            self.load_row(plane, ahead, Landing::Ring);
        }
        self.code.push(Stmt::Simt(Simt::CommitCopies));
    }

    /// Starts the copies that the steps before the first would have started.
    pub(super) fn fill_rings(&mut self) {
        (0..self.rings.as_ref().map_or(0, |it| it.ahead)).for_each(|it| self.start_copies(it));
    }

    /// Starts the next row of each ring, and waits for the front's.
    pub(super) fn advance_rings(&mut self) {
        let Some(Rings { ahead, .. }) = self.rings else { return };
        self.start_copies(ahead);
        self.code.push(Stmt::Simt(Simt::AwaitCopies(ahead as u32)));
    }

    /// Takes the rows that only later steps need, since the next fills their slots again.
    pub(super) fn save_rows(&mut self) {
        for plane in self.flow.inputs() {
            if self.needs.schedule.windows[plane] > 1 {
                self.row(plane, 0);
            }
        }
    }

    /// At the end of the loop's turn.
    pub(super) fn turn_rings(&mut self, steps: i64) {
        let Some(Rings { first, .. }) = self.rings else { return };
        let slot = self.slot(steps);
        self.code.set(first, slot);
    }

    /// No copy may outlive its block.
    pub(super) fn drain_rings(&mut self) {
        if self.rings.is_some() {
            self.code.push(Stmt::Simt(Simt::AwaitCopies(0)));
        }
    }

    /// The slot of the row that is so many after the front's at the top of the loop.
    fn slot(&mut self, later: i64) -> Expr {
        let (slots, first) = (self.rings().ahead + 1, self.rings().first);
        if self.needs.steps_per_turn(self.colours) % slots == 0 {
            return Expr::int(Ty::I32, later % slots);
        }
        let slot = first + later % slots;
        match (later % slots, slots.count_ones()) {
            (0, _) => first.get(),
            (_, 1) => self.value(slot & (slots - 1)),
            _ => self.value(ge(slot.clone(), slots).select(slot.clone() - slots, slot)),
        }
    }

    /// The place of one of the thread's vectors, in the row that is so many after the front's.
    pub(super) fn in_ring(&mut self, plane: usize, later: i64, vector: i64) -> Expr {
        let (start, bytes) = (self.rings().starts[&plane], self.vector_bytes(plane));
        let own = self.value((self.thread >> 5) * self.rings().warp_bytes + self.lane * bytes);
        let slot = self.slot(self.step + later) * self.slot_bytes(self.field(plane));
        self.value((slot.folded() + own).cast(Ty::U32)) + (start + vector * 32 * bytes)
    }

    /// A thread's cells of a plane's row. The newest is read from its ring when a step first needs it.
    pub(super) fn row(&mut self, plane: usize, age: usize) -> &Cells {
        if age == 0 && self.has_ring(plane) && self.windows[plane][0].is_empty() {
            let cells = self.zeros(plane);
            let width = self.vector_width(self.field(plane)) as usize;
            for (vector, cells) in (0..).zip(cells.iter().flat_map(|row| row.chunks(width))) {
                let addr = self.in_ring(plane, 0, vector);
                self.code.push(load_cells(cells, addr, Space::Shared));
            }
            self.windows[plane][0] = cells;
        }
        &self.windows[plane][age]
    }
}
