//! Levels 2 and 3: one pass of fused code.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use halocline_codegen::Machine;
use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fuse::{
    Capacity, Footprint, Form, Fused, GRAIN, Nest, Signature, Tapped, Tile, Tiles, Tiling,
    pass_words,
};
use halocline_codegen::gpu::Geometry;
use halocline_codegen::specialise::{IndexBox, intersect, shifted};
use halocline_ir::{Span, Ty};
use halocline_plan::{Reach, Takers, Tap, Work};
use rustc_hash::FxHashMap;

use super::nest::NestCall;
use super::run::Job;
use super::tables::Tables;
use super::{Engine, Trial};
use crate::command::{Few, Pass, PassDefinition};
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
    outline: Outline,
    schedule: Schedule,
}

/// The pass as the planner sees it: a loop nest, all of whose axes are parallel.
#[derive(Default)]
struct Outline {
    extents: Vec<i64>,
    parallel: Vec<bool>,
    /// The place of each buffer among the pass's. One that is written in place is there twice, and here once.
    buffers: Vec<usize>,
    accesses: Vec<Access>,
    reaches: Vec<Reach>,
    spares: Vec<usize>,
    idle_loads: Vec<Access>,
    /// For each tap: the place of its buffer, which is not among the others, and its stores.
    taps: Vec<(usize, Arc<Access>)>,
    tap_iterations: Vec<IndexBox>,
}

impl Outline {
    fn of(Fused { signature, form, .. }: &Fused) -> Outline {
        let Signature { inputs, outputs, in_place, scattered, taps, .. } = signature;
        let is_tapped = |input| taps.iter().any(|tap| tap.1.cells.buffer == Some(input));
        let (mut outline, mut numbers) = (Outline::default(), Vec::new());
        for (place, &input) in inputs.iter().enumerate() {
            numbers.push(outline.buffers.len());
            outline.buffers.extend((!is_tapped(input)).then_some(place));
        }
        for (place, output) in (inputs.len()..).zip(outputs) {
            let input = inputs.iter().position(|input| input == output && in_place.contains(input));
            let number = input.map_or(outline.buffers.len(), |input| numbers[input]);
            outline.buffers.extend(input.is_none().then_some(place));
            outline.spares.extend((!in_place.contains(output)).then_some(number));
            numbers.push(number);
        }
        let (origin, footprints, periods) = match form {
            Form::Tiles(tiles) => {
                let origin = origin(tiles);
                outline.extents = (0..3).map(|dim| tiles.bounds[dim].end - origin[dim]).collect();
                (origin, &tiles.footprints[..], tiles.periods)
            }
            Form::Nest(Nest {
                extents, accesses, footprints: Some((origin, footprints)), ..
            }) => {
                let renumbered =
                    |it: &Access| Access { buffer: it.buffer.map(|it| numbers[it]), ..it.clone() };
                outline.extents = extents.clone();
                outline.idle_loads = accesses.iter().map(renumbered).collect();
                (*origin, &footprints[..], [None; 3])
            }
            Form::Nest(Nest { extents, accesses, .. }) => {
                (outline.extents, outline.accesses) = (extents.clone(), accesses.clone());
                Default::default()
            }
        };
        for footprint in footprints {
            outline
                .accesses
                .push(counted_from(origin, access(footprint, numbers[footprint.buffer])));
            outline.reaches.push(Reach { offsets: footprint.reach, periods });
        }
        for (place, &input) in inputs.iter().enumerate() {
            if scattered.contains(&input) && !is_tapped(input) {
                outline.accesses.push(any_cell(numbers[place], &outline.extents));
                outline.reaches.push(Reach::default());
            }
        }
        for (_, Tapped { cells, .. }) in taps {
            let place = inputs.iter().position(|&input| cells.buffer == Some(input));
            let cells =
                Access { buffer: None, spread: Vec::new(), ..counted_from(origin, cells.clone()) };
            outline.tap_iterations.push(cells.within.clone());
            outline.taps.push((place.expect("a tap takes its buffer's address"), cells.into()));
        }
        Outline { parallel: vec![true; outline.extents.len()], ..outline }
    }
}

/// The cell of the planner's first iteration.
fn origin(tiles: &Tiles) -> [i64; 3] {
    let [z, y, x] = [0, 1, 2].map(|dim| tiles.periods[dim].map_or(tiles.bounds[dim].start, |_| 0));
    [z, y, x - x.rem_euclid(GRAIN)]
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
        let jit = self.jit.as_ref().context("a rank has no C compiler, though rank 0 has")?;
        let code = jit.start(Source::of(fused)).wait()?.clone();
        let schedule = match &fused.form {
            Form::Nest(nest) => Schedule::Nest(nest),
            Form::Tiles(tiles) => Schedule::Tiles(self.tiled(tiles, &code)?),
        };
        let (name, outline) =
            (format!("{}_x{}", fused.entry, definition.steps), Outline::of(fused));
        self.passes.push(Arc::new(Defined { definition, name, code, outline, schedule }));
        Ok(())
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

        let addresses = pass.buffers.iter().map(|&buffer| self.memory.address(buffer));
        let words = Vec::from_iter(addresses.chain(pass.params.iter().copied()));
        let calls = |device: &dyn Device, parts: &[IndexBox], results: u64| match &defined.schedule
        {
            Schedule::Tiles(tiled) => tiled.calls(device, parts, results, &words),
            Schedule::Nest(Nest { mapping, weight, .. }) => {
                let mapping = mapping.as_ref();
                let parts = &Vec::from_iter(parts.iter().flat_map(|part| plan.iterations(part)));
                Ok(NestCall { mapping, parallel, weight: *weight, words: &words }
                    .calls(device, parts, results))
            }
        };
        self.profile.steps_fused = self.profile.steps_fused.max(*steps);
        let level = if *steps > 1 { 3 } else { 2 };
        let is_brief = matches!(self.machine(), Machine::Gpu { .. }) && cells < BRIEF_PASS;
        self.run(Job {
            rehearses: trial.is_some() && is_brief && fused.spares_its_inputs(),
            plan: &plan,
            buffers: &pass.buffers,
            code: &defined.code,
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
            |part: &IndexBox| intersect(&shifted(part, origin(self.tiles)), &self.tiles.bounds);
        let tiles = self
            .tiles
            .tiling
            .tiles(&parts.iter().filter_map(cells).collect::<Vec<_>>(), self.capacity);
        let bytes: Vec<u8> =
            tiles.iter().flat_map(Tile::words).flat_map(i32::to_ne_bytes).collect();
        let address =
            self.lists.lock().expect("no holder panics").put(device, Stream::Main, &bytes)?;
        tables.insert(parts.to_vec(), (address, tiles.len()));
        Ok((address, tiles.len()))
    }
}

fn access(footprint: &Footprint, buffer: usize) -> Access {
    let &Footprint { writes, ty, offset, strides, .. } = footprint;
    Access {
        param: None,
        buffer: Some(buffer),
        ty,
        writes,
        atomic: false,
        certain: false,
        within: footprint.cells.clone(),
        offset,
        strides: strides.into(),
        spread: Vec::new(),
        at: Span::default(),
    }
}

/// A read that each iteration may make anywhere in a buffer.
fn any_cell(buffer: usize, extents: &[i64]) -> Access {
    let cells = extents.iter().map(|&extent| 0..extent).collect();
    let (strides, reach) = Default::default();
    let first = Footprint { buffer, writes: false, ty: Ty::U8, offset: 0, strides, cells, reach };
    Access { spread: vec![Spread::over(1, &(0..i64::MAX))], ..access(&first, buffer) }
}

/// An access by the cells of the grid, as one by the planner's iterations.
fn counted_from(origin: [i64; 3], access: Access) -> Access {
    Access {
        within: shifted(&access.within, origin.map(|start| -start)),
        offset: access.offset + (0..3).map(|dim| access.strides[dim] * origin[dim]).sum::<i64>(),
        ..access
    }
}
