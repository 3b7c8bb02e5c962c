//! Levels 2 and 3: one pass of fused code.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use halocline_codegen::Machine;
use halocline_codegen::access::Access;
use halocline_codegen::fuse::{Capacity, Form, Nest, Tile, Tiles, Tiling, pass_words};
use halocline_codegen::gpu::Geometry;
use halocline_codegen::specialise::{IndexBox, intersect, shifted};
use halocline_plan::{Takers, Tap, Work};
use rustc_hash::FxHashMap;

use super::adapted::Adapted;
use super::nest::NestCall;
use super::outline::Outline;
use super::rewritten::Rewriting;
use super::run::Job;
use super::tables::Tables;
use super::{Engine, Trial};
use crate::command::{Few, Pass, PassDefinition};
use crate::device::{Call, Code, Device, Stream};

/// A pass has so much independent work in each thread that this many keep a GPU processor busy.
const SATURATING_THREADS: u32 = 256;

/// A GPU ends a pass of fewer cell updates so soon that its launch, and the fetching of its code,
/// would distort a trial. So the trial comes right behind a rehearsal.
const BRIEF_PASS: u64 = 1 << 28;

pub struct Defined {
    definition: &'static PassDefinition,
    name: String,
    outline: Outline,
    /// For buffers that are stored whole, and for cropped ones.
    codes: [OnceLock<(Code, Schedule)>; 2],
}

enum Schedule {
    Tiles(Tiled),
    Nest(&'static Nest),
}

struct Tiled {
    tiles: &'static Tiles,
    capacity: Capacity,
    lists: Arc<Mutex<Tables>>,
    /// The address and number of the tiles for the iterations that have been asked for.
    tables: Mutex<FxHashMap<Vec<IndexBox>, (u64, usize)>>,
}

impl Engine {
    pub(super) fn define(&mut self, definition: Box<PassDefinition>) -> Result<()> {
        let definition = &*Box::leak(definition);
        let fused = &definition.fused;
        let (name, outline) =
            (format!("{}_x{}", fused.entry, definition.steps), Outline::of(fused));
        let defined = Arc::new(Defined { definition, name, outline, codes: Default::default() });
        self.code_of(&defined)?;
        self.passes.push(defined);
        Ok(())
    }

    /// Also says whether the code is for cropped buffers.
    fn code_of<'a>(&self, defined: &'a Defined) -> Result<(&'a (Code, Schedule), bool)> {
        let jit = self.jit.as_ref().context("a rank has no C compiler, though rank 0 has")?;
        let fused = &defined.definition.fused;
        let is_for_crops = jit.for_crops(fused).is_some();
        let known = &defined.codes[usize::from(is_for_crops)];
        if let Some(known) = known.get() {
            return Ok((known, is_for_crops));
        }
        let code = jit.start(jit.source_of(fused)).wait()?.clone();
        let schedule = match &fused.form {
            Form::Nest(nest) => Schedule::Nest(nest),
            Form::Tiles(tiles) => Schedule::Tiles(self.tiled(tiles, &code)?),
        };
        Ok((known.get_or_init(|| (code, schedule)), is_for_crops))
    }

    fn tiled(&self, tiles: &'static Tiles, code: &Code) -> Result<Tiled> {
        let Tiling { abreast, threads, shared_bytes, .. } = tiles.tiling;
        let resident = self.device.tiles_at_once(code, threads, shared_bytes)?;
        let saturating = match self.device.machine() {
            Machine::Gpu { processors, .. } => {
                resident.min((processors * SATURATING_THREADS.div_ceil(threads)).into())
            }
            Machine::Cpu { .. } => resident,
        };
        Ok(Tiled {
            tiles,
            capacity: Capacity { resident: resident * abreast, saturating: saturating * abreast },
            lists: self.tile_lists.clone(),
            tables: Mutex::default(),
        })
    }

    pub(super) fn batch(&mut self, passes: Vec<(Pass, Option<Trial>)>) -> Result<()> {
        let count = passes.len();
        let mut passes = (1..).zip(passes);
        passes.try_for_each(|(number, (pass, trial))| self.pass(&pass, trial, number == count))
    }

    fn pass(&mut self, pass: &Pass, trial: Option<Trial>, ends_batch: bool) -> Result<()> {
        let defined = self.passes[pass.id].clone();
        let PassDefinition { fused, bytes, steps, at } = defined.definition;
        let Outline {
            extents,
            parallel,
            buffers,
            accesses,
            reaches,
            spares,
            idle_loads,
            taps,
            tap_iterations,
        } = &defined.outline;
        let buffers = Few::from_iter(buffers.iter().map(|&place| pass.buffers[place]));
        let margins = match &fused.form {
            Form::Tiles(tiles) if pass.followers > 0 => {
                tiles.reach().map(|cells| cells * i64::from(pass.followers))
            }
            _ => [0; 3],
        };
        let plan = self.plan(Work {
            key: (pass.id as u64) << 9 | u64::from(pass.followers) << 1 | 1,
            extents,
            parallel,
            accesses,
            buffers: &buffers,
            reaches,
            spares,
            idle_loads,
            margins,
            taps: tap_iterations,
            ..Work::default()
        })?;
        let written = accesses.iter().filter(|it| it.writes).filter_map(|it| it.buffer);
        written.for_each(|number| self.inspections.note_write(buffers[number]));
        let own = u128::from(plan.cells());
        let whole = extents.iter().product::<i64>() as u128;
        let [cells, bytes] = [fused.signature.cells, *bytes]
            .map(|all| (u128::from(all) * own).div_ceil(whole) as u64);

        let row = self.profile.kernel(&defined.name, at, *steps, plan.grid);
        if !plan.takers.is_empty() {
            let tap = |(((place, cells), takers), (moved, step)): (
                (&(usize, Arc<Access>), &Takers),
                _,
            )| Tap {
                buffer: pass.buffers[*place],
                cells: cells.clone(),
                takers: takers.clone(),
                moved,
                step,
            };
            let moves = fused.signature.moves_of_taps(&pass.params);
            self.lend(&Vec::from_iter(taps.iter().zip(&plan.takers).zip(moves).map(tap)), row)?;
        }

        self.prepare(&plan, row)?;
        let ((code, schedule), is_for_crops) = self.code_of(&defined)?;
        let Adapted { words, joined, code: own } = self.adapt(pass, fused, is_for_crops, &plan)?;
        let calls = |device: &dyn Device, parts: &[IndexBox], results: u64| match schedule {
            Schedule::Tiles(tiled) => tiled.calls(device, parts, results, &words),
            Schedule::Nest(Nest { mapping, weight, .. }) => {
                let (mapping, rewriting, extents) = match &joined {
                    Some(it) => (Some(&it.mapping), &it.rewriting, &it.kernel.extents),
                    None => (mapping.as_ref(), &Rewriting::default(), extents),
                };
                let parallel = match &plan.fold {
                    Some(fold) if rewriting.is_folded => &fold.repeat(parallel),
                    _ => parallel,
                };
                let nest = NestCall { mapping, parallel, weight: *weight, words: &words };
                Ok(nest.calls(device, &rewriting.boxes(&plan, parts, extents), results))
            }
        };
        self.profile.steps_fused = self.profile.steps_fused.max(*steps);
        let level = if *steps > 1 { 3 } else { 2 };
        let is_brief = matches!(self.machine(), Machine::Gpu { .. }) && cells < BRIEF_PASS;
        self.run(Job {
            rehearses: trial.is_some() && is_brief && fused.spares_its_inputs(),
            plan: &plan,
            buffers: &pass.buffers,
            code: own.as_ref().unwrap_or(code),
            calls: &calls,
            ends_batch,
            slots: &fused.signature.slots,
            cells,
            bytes,
            row,
            level,
            at,
            trial,
        })
    }
}

impl Tiled {
    /// `words` are the addresses of the buffers, and then the scalars.
    fn calls(
        &self,
        device: &dyn Device,
        parts: &[IndexBox],
        results: u64,
        words: &[u64],
    ) -> Result<Vec<Call>> {
        let (table, count) = self.table(device, parts)?;
        let words =
            |tile: usize| pass_words(results, table + (4 * Tile::WORDS * tile) as u64, words);
        let Tiling { abreast, threads, shared_bytes, .. } = self.tiles.tiling;
        Ok(vec![match device.machine() {
            _ if count == 0 => return Ok(Vec::new()),
            Machine::Gpu { .. } => Call::Grid(
                Geometry { grid: [count as u32 / abreast as u32, 1, 1], threads, shared_bytes },
                words(0),
            ),
            Machine::Cpu { .. } => Call::Tasks((0..count).map(words).collect()),
        }])
    }

    fn table(&self, device: &dyn Device, parts: &[IndexBox]) -> Result<(u64, usize)> {
        let mut tables = self.tables.lock().expect("no holder panics");
        if let Some(&known) = tables.get(parts) {
            return Ok(known);
        }
        let cells =
            |part: &IndexBox| intersect(&shifted(part, self.tiles.origin()), &self.tiles.bounds);
        let tiles = self
            .tiles
            .tiling
            .tiles(&parts.iter().filter_map(cells).collect::<Vec<_>>(), self.capacity);
        let count = tiles.len();
        let words = Vec::from_iter(tiles.into_iter().map(|it| it.map(i32::to_ne_bytes)));
        let bytes = words.as_flattened().as_flattened();
        let address =
            self.lists.lock().expect("no holder panics").put(device, Stream::Main, bytes)?;
        tables.insert(parts.to_vec(), (address, count));
        Ok((address, count))
    }
}
