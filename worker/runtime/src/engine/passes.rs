//! Levels 2 and 3: one pass of a fused pipeline.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use halocline_codegen::access::Access;
use halocline_codegen::fuse::{Capacity, Footprint, GRAIN, Machine, Tile, Tiling, pass_words};
use halocline_codegen::gpu::Geometry;
use halocline_codegen::specialise::{IndexBox, intersect, shifted, volume};
use halocline_ir::Span;
use halocline_plan::{Reach, Work};
use rustc_hash::FxHashMap;

use super::run::Job;
use super::tables::Tables;
use super::{Engine, Trial};
use crate::command::{Pass, PassDefinition};
use crate::device::{Call, Code, Device, Stream};
use crate::jit::Source;

/// A pass has so much independent work in each thread that this many keep a GPU processor busy.
const SATURATING_THREADS: u32 = 256;

/// A GPU ends a pass of fewer cell updates so soon that its launch, and the fetching of its code,
/// would distort a trial. So the trial comes right behind a rehearsal.
const BRIEF_PASS: u64 = 1 << 28;

pub struct Defined {
    definition: &'static PassDefinition,
    name: String,
    code: Code,
    /// The pass as the planner sees it: a loop nest whose first iteration is the cell at `origin`.
    origin: [i64; 3],
    extents: [i64; 3],
    accesses: Vec<Access>,
    reaches: Vec<Reach>,
    /// The greatest of those.
    reach: [i64; 3],
    capacity: Capacity,
    lists: Arc<Mutex<Tables>>,
    /// The address and number of the tiles for the iterations that have been asked for.
    tables: Mutex<FxHashMap<Vec<IndexBox>, (u64, usize)>>,
}

impl Engine {
    pub(super) fn define(&mut self, definition: Box<PassDefinition>) -> Result<()> {
        let definition = &*Box::leak(definition);
        let fused = &definition.fused;
        let source = Source { entry: fused.entry.clone(), text: fused.source.clone() };
        let code = self
            .jit
            .as_ref()
            .context("a rank has no C compiler, though rank 0 has")?
            .start(source)
            .wait()?
            .clone();
        let Tiling { threads, shared_bytes, .. } = fused.tiling;
        let resident = self.device.tiles_at_once(&code, threads, shared_bytes)?;
        let saturating = match self.device.machine() {
            Machine::Gpu { processors, .. } => {
                resident.min((processors * SATURATING_THREADS.div_ceil(threads)).into())
            }
            Machine::Cpu { .. } => resident,
        };
        let mut origin =
            [0, 1, 2].map(|dim| fused.periods[dim].map_or(fused.bounds[dim].start, |_| 0));
        origin[2] -= origin[2].rem_euclid(GRAIN);
        let reach =
            |footprint: &Footprint| Reach { offsets: footprint.reach, periods: fused.periods };

        let name = format!("{}_x{}", fused.entry, definition.steps);
        self.passes.push(Arc::new(Defined {
            definition,
            name,
            code,
            origin,
            extents: [0, 1, 2].map(|dim| fused.bounds[dim].end - origin[dim]),
            accesses: fused.footprints.iter().map(|footprint| access(footprint, origin)).collect(),
            reaches: fused.footprints.iter().map(reach).collect(),
            reach: fused.reach(),
            capacity: Capacity { resident, saturating },
            lists: self.tile_lists.clone(),
            tables: Mutex::default(),
        }));
        Ok(())
    }

    pub(super) fn batch(&mut self, passes: Vec<(Pass, Option<Trial>)>) -> Result<()> {
        let count = passes.len();
        let mut passes = (1..).zip(passes);
        passes.try_for_each(|(number, (pass, trial))| self.pass(&pass, trial, number == count))
    }

    fn pass(&mut self, pass: &Pass, trial: Option<Trial>, ends_batch: bool) -> Result<()> {
        let defined = self.passes[pass.id].clone();
        let PassDefinition { fused, slots, cells, bytes, steps, at } = defined.definition;
        let plan = self.directory.plan(Work {
            key: (pass.id as u64) << 9 | u64::from(pass.followers) << 1 | 1,
            extents: &defined.extents,
            parallel: &[true; 3],
            accesses: &defined.accesses,
            buffers: &pass.buffers,
            reaches: &defined.reaches,
            margins: defined.reach.map(|cells| cells * i64::from(pass.followers)),
        });
        let own = u128::from(plan.part.as_deref().map_or(0, volume));
        let whole = defined.extents.iter().product::<i64>() as u128;
        let [cells, bytes] =
            [cells, bytes].map(|&all| (u128::from(all) * own).div_ceil(whole) as u64);

        let addresses: Vec<u64> =
            pass.buffers.iter().map(|&buffer| self.memory.address(buffer)).collect();
        let calls = |device: &dyn Device, parts: &[IndexBox], results: u64| {
            let (table, count) = defined.table(device, parts)?;
            let words = |tile: usize| {
                pass_words(
                    results,
                    table + (4 * Tile::WORDS * tile) as u64,
                    &addresses,
                    &pass.params,
                )
            };
            Ok(vec![match device.machine() {
                _ if count == 0 => return Ok(Vec::new()),
                Machine::Gpu { .. } => {
                    let (threads, shared_bytes) = (fused.tiling.threads, fused.tiling.shared_bytes);
                    Call::Grid(
                        Geometry { grid: [count as u32, 1, 1], threads, shared_bytes },
                        words(0),
                    )
                }
                Machine::Cpu { .. } => Call::Tasks((0..count).map(words).collect()),
            }])
        };
        self.profile.steps_fused = self.profile.steps_fused.max(*steps);
        let (row, level) = (
            self.profile.kernel(&defined.name, at, *steps, plan.grid),
            if *steps > 1 { 3 } else { 2 },
        );
        let is_brief = matches!(self.machine(), Machine::Gpu { .. }) && cells < BRIEF_PASS;
        self.run(Job {
            rehearses: trial.is_some() && is_brief,
            plan: &plan,
            buffers: &pass.buffers,
            code: &defined.code,
            calls: &calls,
            ends_batch,
            slots,
            cells,
            bytes,
            row,
            level,
            at,
            trial,
        })
    }
}

impl Defined {
    fn table(&self, device: &dyn Device, parts: &[IndexBox]) -> Result<(u64, usize)> {
        let mut tables = self.tables.lock().expect("no holder panics");
        if let Some(&known) = tables.get(parts) {
            return Ok(known);
        }
        let fused = &self.definition.fused;
        let cells = |part: &IndexBox| intersect(&shifted(part, self.origin), &fused.bounds);
        let tiles =
            fused.tiling.tiles(&parts.iter().filter_map(cells).collect::<Vec<_>>(), self.capacity);
        let bytes: Vec<u8> =
            tiles.iter().flat_map(Tile::words).flat_map(i32::to_ne_bytes).collect();
        let address =
            self.lists.lock().expect("no holder panics").put(device, Stream::Main, &bytes)?;
        tables.insert(parts.to_vec(), (address, tiles.len()));
        Ok((address, tiles.len()))
    }
}

fn access(footprint: &Footprint, origin: [i64; 3]) -> Access {
    let &Footprint { buffer, writes, ty, offset, strides, .. } = footprint;
    Access {
        param: None,
        buffer: Some(buffer),
        ty,
        writes,
        atomic: false,
        certain: false,
        within: shifted(&footprint.cells, origin.map(|start| -start)),
        offset: offset + (0..3).map(|dim| strides[dim] * origin[dim]).sum::<i64>(),
        strides: strides.into(),
        spread: Vec::new(),
        at: Span::default(),
    }
}
