//! Runs a library's routine. It is planned as a launch that cannot be split, so its arrays come to
//! one rank, and its results go home or stay there, as those of a `serial` region would.

use anyhow::Result;
use halocline_codegen::access::{Access, Spread};
use halocline_ir::Ty;
use halocline_plan::Work;

use super::Engine;
use crate::command::Routine;
use crate::device::Stream;
use crate::jit::digest;
use crate::profile::{Lane, Timing};

/// The keys of launches and passes count up from zero.
const KEY_OF_ROUTINE: u64 = 1 << 63;

impl Engine {
    pub(super) fn call_routine(&mut self, routine: &Routine) -> Result<()> {
        let Routine { name, at, call, places } = routine;
        let (mut buffers, mut accesses, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (operand, place) in call.operands().into_iter().zip(places) {
            let Some(place) = place else { continue };
            let number = buffers.iter().position(|it| *it == place.buffer).unwrap_or_else(|| {
                buffers.push(place.buffer);
                buffers.len() - 1
            });
            accesses.push(Access {
                param: None,
                buffer: Some(number),
                ty: Ty::U8,
                writes: operand.is_written,
                atomic: false,
                certain: false,
                within: std::iter::once(0..1).collect(),
                offset: place.offset as i64,
                strides: vec![0],
                spread: vec![Spread::over(1, &(0..operand.bytes as i64))],
                at: at.clone(),
            });
            bytes += operand.bytes;
            if operand.is_written {
                self.inspections.note_write(place.buffer);
            }
        }
        let plan = self.plan(Work {
            key: KEY_OF_ROUTINE | digest(&accesses) as u64,
            extents: &[1],
            parallel: &[false],
            accesses: &accesses,
            buffers: &buffers,
            ..Work::default()
        })?;
        let row = self.profile.kernel(name, at, 1, plan.grid);
        let is_timed = self.profile.count(row, 0, plan.cells(), plan.cells() * bytes);
        self.count_sent(&plan, row);
        self.prepare(&plan, row)?;
        self.store_whole(if plan.part.is_some() { &buffers } else { &[] })?;
        self.exchange_now(&plan.halos, row)?;
        if plan.part.is_some() {
            let addresses = places.iter().map(|place| {
                place.as_ref().map_or(0, |it| self.memory.address(it.buffer) + it.offset)
            });
            let start = is_timed.then(|| self.device.mark(Stream::Main)).transpose()?;
            // SAFETY: the host has checked the operands' bounds, and the plan has backed them.
            unsafe { self.device.call_routine(call, &Vec::from_iter(addresses)) }
                .map_err(|error| error.context(format!("`{name}`, at {at}")))?;
            if let Some(start) = start {
                let spans = vec![(Lane::Interior, (start, self.device.mark(Stream::Main)?))];
                self.profile.time(Timing { row, cells: plan.cells(), spans, trial: None });
            }
        }
        self.exchange_now(&plan.returns, row)?;
        self.note_use(&buffers)?;
        self.profile.harvest(false)
    }
}
