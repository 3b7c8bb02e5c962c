//! What is known of a launch once its numbers are filled in, remembered for the next like it.

use std::ops::Range;
use std::sync::Arc;

use halocline_codegen::access::{Access, Conflict, conflicts};
use halocline_codegen::reduce::{Slot, slots};
use halocline_codegen::specialise::{self, Specialised, TableCell, specialise, volume};
use halocline_ir::{Independence, Kernel, KernelId, Stmt, Value};
use halocline_plan::BufferId;
use rustc_hash::FxHashMap;

use crate::command::{Arg, Few, Launch};

/// A program whose subscripts change at every launch must not fill the memory with these.
const MAX_REMEMBERED: usize = 4096;

/// Launches with one shape run the same code over the same cells of their buffers.
pub struct Shape {
    /// Unique in the run.
    pub id: usize,
    pub kernel: KernelId,
    pub specialised: Arc<Specialised>,
    /// Which axes may run in any order.
    pub parallel: Vec<bool>,
    /// For each axis that was meant to be parallel and is not, the accesses that stop it.
    pub conflicts: Vec<Option<Conflict>>,
    pub slots: Vec<Slot>,
    pub cells: u64,
    /// Roughly how many updates of a plain stencil one iteration is worth.
    pub weight: u64,
    /// The least that an iteration moves: each cell that it reads or writes, neighbours aside.
    pub bytes_per_cell: u64,
    /// By buffer.
    pub uses: Vec<Use>,
}

#[derive(Clone, Debug, Default)]
pub struct Use {
    pub touched: bool,
    pub written: bool,
    /// Bytes of which the first and the last are touched for certain.
    pub certain: Option<Range<i128>>,
}

/// A launch with its shape and all its parameters.
#[derive(Clone)]
pub struct Shaped {
    pub launch: Launch,
    pub shape: Arc<Shape>,
    /// The values of the specialised kernel's parameters, with offsets for the pointers.
    pub words: Few<u64>,
}

type Key = (KernelId, Few<Arg>, Few<Option<u64>>);

#[derive(Default)]
pub struct Shapes {
    by_launch: FxHashMap<Key, (Arc<Shape>, Vec<TableCell>)>,
    /// Launches that differ, in a step number say, often come out alike.
    by_content: FxHashMap<(KernelId, Arc<Specialised>), Arc<Shape>>,
    count: usize,
}

impl Shapes {
    pub fn of<'t>(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        contents: impl Fn(BufferId) -> Option<&'t [u8]>,
    ) -> Shaped {
        let table =
            |buffer: usize| launch.tables[buffer].and_then(|_| contents(launch.buffers[buffer]));
        let without_values =
            launch.args.iter().map(|&arg| if let Arg::Free(_) = arg { Arg::Free(0) } else { arg });
        let key = (launch.kernel, without_values.collect(), launch.tables.clone());
        if self.by_launch.len() > MAX_REMEMBERED {
            self.by_launch.clear();
        }
        if self.by_content.len() > MAX_REMEMBERED {
            self.by_content.clear();
        }
        let (shape, cells) = self.by_launch.entry(key).or_insert_with(|| {
            let args = launch.args.iter().zip(&kernel.params).map(|(&arg, &param)| match arg {
                Arg::Fixed(bits) => {
                    specialise::Arg::Fixed(Value::from_bits(kernel.frame.ty(param), bits))
                }
                Arg::Free(_) => specialise::Arg::Free,
                Arg::Pointer { buffer, offset } => {
                    specialise::Arg::Pointer { buffer, offset, table: table(buffer) }
                }
            });
            let (specialised, cells) = specialise(kernel, &args.collect::<Vec<_>>());
            let shape = self
                .by_content
                .entry((launch.kernel, Arc::new(specialised)))
                .or_insert_with_key(|key| {
                    self.count += 1;
                    Arc::new(Shape::new(self.count, &launch, key.1.clone()))
                });
            (shape.clone(), cells)
        });
        let own = launch.args.iter().map(|&arg| match arg {
            Arg::Fixed(bits) | Arg::Free(bits) => bits,
            Arg::Pointer { offset, .. } => offset as u64,
        });
        let read = |cell: &TableCell| {
            table(cell.buffer).and_then(|table| cell.read(table)).map_or(0, Value::bits)
        };
        let words = own.chain(cells.iter().map(read)).collect();
        Shaped { shape: shape.clone(), words, launch }
    }
}

impl Shape {
    fn new(id: usize, launch: &Launch, specialised: Arc<Specialised>) -> Shape {
        let Specialised { kernel, accesses, extents, .. } = &*specialised;
        let slots = slots(kernel);
        let mut conflicts = conflicts(accesses, extents.len());
        for (conflict, axis) in conflicts.iter_mut().zip(&kernel.axes) {
            conflict.take_if(|conflict| {
                !conflict.proven && axis.independence == Independence::Promised
            });
        }
        let in_order = slots.iter().any(|slot| slot.needs_serial_order());
        let parallel = conflicts.iter().map(|conflict| conflict.is_none() && !in_order).collect();

        let mut uses = vec![Use::default(); launch.buffers.len()];
        for access in accesses {
            let buffers = access.buffer.map_or(0..uses.len(), |buffer| buffer..buffer + 1);
            for used in &mut uses[buffers] {
                used.touched = true;
                used.written |= access.writes;
                if access.certain {
                    let (new, old) = (access.hull(), used.certain.take().unwrap_or(access.hull()));
                    used.certain = Some(new.start.min(old.start)..new.end.max(old.end));
                }
            }
        }
        let weight = (operations(&kernel.body) / 16).max(1);
        let cells = volume(&specialised.domain());
        let bytes_per_cell = bytes_per_cell(accesses, cells);
        Shape {
            id,
            kernel: launch.kernel,
            specialised,
            parallel,
            conflicts,
            slots,
            cells,
            weight,
            bytes_per_cell,
            uses,
        }
    }
}

fn operations(body: &[Stmt]) -> u64 {
    /// A guess, for a loop whose count is not known.
    const TRIPS: u64 = 64;
    let of = |stmt: &Stmt| {
        let trips = match stmt {
            Stmt::For(counted) => counted.count.as_const().map_or(TRIPS, Value::bits),
            Stmt::Loop { .. } => TRIPS,
            _ => 1,
        };
        let inside = stmt.bodies().into_iter().map(|inner| operations(inner)).max();
        inside.unwrap_or(1).saturating_mul(trips)
    };
    body.iter().map(of).fold(0, u64::saturating_add)
}

/// Accesses whose stretches mostly overlap are neighbours, and count once.
fn bytes_per_cell(accesses: &[Access], cells: u64) -> u64 {
    let mut counted: Vec<&Access> = Vec::new();
    for access in accesses
        .iter()
        .filter(|access| 2 * volume(&access.within) > cells && !access.strides.contains(&0))
    {
        let near = |other: &&Access| {
            let (own, theirs) = (access.hull(), other.hull());
            (other.buffer, other.writes) == (access.buffer, access.writes)
                && 2 * (own.start - theirs.start).abs() < own.end - own.start
        };
        if !counted.iter().any(near) {
            counted.push(access);
        }
    }
    counted.iter().map(|access| u64::from(access.ty.bytes())).sum()
}
