//! Levels 2 and 3: one pass of a fused pipeline.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use halocline_codegen::access::{Access, Spread};
use halocline_codegen::fuse::{Capacity, Footprint, Machine, Tile, Tiling, pass_words};
use halocline_codegen::gpu::Geometry;
use halocline_ir::{Span, Ty};
use halocline_plan::Work;
use rustc_hash::FxHashMap;

use super::run::Job;
use super::{Engine, Trial};
use crate::command::{Pass, PassDefinition};
use crate::device::{Call, Code, Device, Stream};
use crate::jit::Source;

/// A pass has so much independent work in each thread that this many keep a GPU processor busy.
const SATURATING_THREADS: u32 = 256;

pub struct Defined {
    definition: &'static PassDefinition,
    name: String,
    code: Code,
    accesses: Vec<Access>,
    capacity: Capacity,
    /// The address and number of the tiles for each range of rows that has been asked for.
    tables: Mutex<FxHashMap<Range<i64>, (u64, usize)>>,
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
        let accesses =
            fused.footprints.iter().map(|footprint| access(footprint, fused.rows.start)).collect();
        let name = format!("{}_x{}", fused.entry, definition.steps);
        self.passes.push(Arc::new(Defined {
            definition,
            name,
            code,
            accesses,
            capacity: Capacity { resident, saturating },
            tables: Mutex::default(),
        }));
        Ok(())
    }

    pub(super) fn pass(&mut self, pass: &Pass, trial: Option<Trial>) -> Result<()> {
        let defined = self.passes[pass.id].clone();
        let PassDefinition { fused, slots, cells, bytes, steps, at } = defined.definition;
        let rows = fused.rows.end - fused.rows.start;
        let work = Work {
            key: 2 * pass.id as u64 + 1,
            extents: &[rows],
            parallel: &[true],
            accesses: &defined.accesses,
            buffers: &pass.buffers,
            overwrites: true,
        };
        let plan = self.directory.plan(work);
        let rows_of = |indices: &Range<i64>| match plan.axis {
            Ok(_) => fused.rows.start + indices.start..fused.rows.start + indices.end,
            Err(_) => fused.rows.clone(),
        };
        let own = if plan.part.is_empty() { 0..0 } else { rows_of(&plan.part) };
        let [cells, bytes] = [cells, bytes].map(|&all| {
            (u128::from(all) * (own.end - own.start) as u128).div_ceil(rows as u128) as u64
        });

        let addresses: Vec<u64> =
            pass.buffers.iter().map(|&buffer| self.memory.address(buffer)).collect();
        let call = |device: &dyn Device, indices: &Range<i64>, results: u64| {
            let (table, count) = defined.table(device, rows_of(indices))?;
            let words = |tile: usize| {
                pass_words(
                    results,
                    table + (4 * Tile::WORDS * tile) as u64,
                    &addresses,
                    &pass.params,
                )
            };
            Ok(match device.machine() {
                Machine::Gpu { .. } => {
                    let (threads, shared_bytes) = (fused.tiling.threads, fused.tiling.shared_bytes);
                    Call::Grid(
                        Geometry { grid: [count as u32, 1, 1], threads, shared_bytes },
                        words(0),
                    )
                }
                Machine::Cpu { .. } => Call::Tasks((0..count).map(words).collect()),
            })
        };
        self.profile.steps_fused = self.profile.steps_fused.max(*steps);
        let (row, level) =
            (self.profile.kernel(&defined.name, at, *steps), if *steps > 1 { 3 } else { 2 });
        self.run(Job {
            plan: &plan,
            code: &defined.code,
            call: &call,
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
    fn table(&self, device: &dyn Device, rows: Range<i64>) -> Result<(u64, usize)> {
        let mut tables = self.tables.lock().expect("no holder panics");
        if let Some(&known) = tables.get(&rows) {
            return Ok(known);
        }
        let tiles = self.definition.fused.tiling.tiles(rows.clone(), self.capacity);
        let bytes: Vec<u8> =
            tiles.iter().flat_map(Tile::words).flat_map(i32::to_ne_bytes).collect();
        let address = super::memory::permanent(device, bytes.len() as u64)?;
        // SAFETY: the copy ends before the bytes are dropped.
        unsafe { device.copy_in(Stream::Main, address, bytes.as_slice()) }?;
        device.mark(Stream::Main)?.wait()?;
        tables.insert(rows, (address, tiles.len()));
        Ok((address, tiles.len()))
    }
}

/// A footprint as the access of a loop over rows, counted from `first_row`.
fn access(footprint: &Footprint, first_row: i64) -> Access {
    let Footprint { buffer, writes, rows, stride, bytes } = footprint;
    Access {
        param: None,
        buffer: Some(*buffer),
        ty: Ty::U8,
        writes: *writes,
        atomic: false,
        certain: false,
        within: std::iter::once(rows.start - first_row..rows.end - first_row).collect(),
        offset: bytes.start + stride * first_row,
        strides: vec![*stride],
        spread: vec![Spread { stride: 1, bounds: (0, i128::from(bytes.end - bytes.start) - 1) }],
        at: Span::default(),
    }
}
