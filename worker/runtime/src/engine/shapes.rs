//! What is known of a launch once its numbers are filled in, remembered for the next like it.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use halocline_codegen::Machine;
use halocline_codegen::access::{Conflict, conflicts};
use halocline_codegen::fold::Fold;
use halocline_codegen::gpu::{Mapping, mappings};
use halocline_codegen::inspector::Indirect;
use halocline_codegen::partition::UNTOUCHED;
use halocline_codegen::reduce::{Slot, slots};
use halocline_codegen::specialise::{self, IndexBox, Specialised, TableCell, specialise, volume};
use halocline_ir::{Independence, Kernel, KernelId, Value};
use halocline_plan::BufferId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::forecast::{Forecast, Prepared};
use super::rewritten::CroppedPart;
use crate::command::{Arg, Few, Launch};

/// A program whose subscripts change at every launch must not fill the memory with these.
const MAX_REMEMBERED: usize = 4096;
/// A kernel with more shapes than this probably never repeats one.
const FEW_SHAPES: usize = 16;
/// Any other shape must have come so often before a group is built around it.
const RECURRING: u8 = 4;
/// One with more than this shares code among them. A multigrid solver has two for each level.
pub const MANY_SHAPES: usize = 32;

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
    pub parallel_iterations: u64,
    /// Roughly how many updates of a plain stencil one iteration is worth.
    pub weight: u64,
    /// The least that an iteration moves: each cell that it reads or writes, neighbours aside.
    pub bytes_per_cell: u64,
    /// By buffer.
    pub uses: Vec<Use>,
    /// It serves a range of bounds. Its extents are then the greatest, and its cells only typical.
    pub is_ranging: bool,
    pub only_clears: bool,
    is_traced: bool,
    indirects: OnceLock<Vec<(Indirect, i128)>>,
    mappings: OnceLock<Vec<Mapping>>,
    digest: OnceLock<u128>,
    launches: AtomicU8,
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

impl Shaped {
    /// The iterations of this very launch, if its shape has more.
    pub fn domain(&self) -> Option<IndexBox> {
        self.shape.is_ranging.then(|| self.shape.specialised.domain_of(&self.words))
    }

    pub fn cells(&self) -> u64 {
        self.domain().map_or(self.shape.cells, |domain| volume(&domain))
    }

    /// The place of each of its buffers among these, to which it adds those that are new.
    pub fn numbers(&self, buffers: &mut Vec<BufferId>) -> impl Iterator<Item = usize> {
        self.launch.buffers.iter().zip(&self.shape.uses).map(|(buffer, used)| {
            if !used.touched {
                return UNTOUCHED;
            }
            buffers.iter().position(|known| known == buffer).unwrap_or_else(|| {
                buffers.push(*buffer);
                buffers.len() - 1
            })
        })
    }
}

type Key = (KernelId, Few<Arg>, Few<Option<u64>>);

#[derive(Default)]
pub struct Shapes {
    pub forecast: Option<Arc<Forecast>>,
    by_launch: FxHashMap<Key, (Arc<Shape>, Vec<TableCell>)>,
    /// Launches that differ, in a step number say, often come out alike.
    by_content: FxHashMap<(KernelId, Arc<Specialised>), Arc<Shape>>,
    folded: FxHashMap<(usize, Fold), Option<Arc<Shape>>>,
    cropped: FxHashMap<(usize, CroppedPart), Arc<Shape>>,
    count: usize,
    /// The shapes that each kernel has had.
    counts: FxHashMap<KernelId, usize>,
    /// The numbers that were filled in for the first of those. Places in arrays do not change code.
    numbers: FxHashMap<KernelId, FxHashSet<Few<Arg>>>,
}

impl Shapes {
    /// Whether its kernel has had so few shapes that this one is likely to come again.
    pub fn is_one_of_few(&self, shape: &Shape) -> bool {
        self.counts[&shape.kernel] <= FEW_SHAPES
    }

    /// Whether its kernel would need too much code, if each such shape had its own.
    pub fn is_one_of_many(&self, shape: &Shape) -> bool {
        !shape.is_ranging && self.numbers[&shape.kernel].len() > MANY_SHAPES
    }

    /// Why a plan is to count on nothing that a launch of this shape does, if so.
    pub fn why_opaque(&self, shape: &Shape) -> Option<&'static str> {
        if !shape.is_traced {
            return Some("it follows a pointer that is not one of its arrays");
        }
        let recurs =
            shape.launches.load(Ordering::Relaxed) >= RECURRING || self.is_one_of_few(shape);
        (shape.is_ranging || !recurs)
            .then_some("its bounds or subscripts keep changing from launch to launch")
    }

    /// The shape of a launch whose flat loop has become a nest.
    pub fn folded(
        &mut self,
        Shaped { launch, shape, .. }: &Shaped,
        fold: &Fold,
    ) -> Option<Arc<Shape>> {
        self.is_one_of_few(shape).then_some(())?;
        let folded = self.folded.entry((shape.id, fold.clone())).or_insert_with(|| {
            self.count += 1;
            let nest = Shape::new(self.count, launch, Arc::new(fold.kernel(&shape.specialised)?));
            Some(Arc::new(Shape { parallel: fold.repeat(&shape.parallel), ..nest }))
        });
        folded.clone()
    }

    /// The shape of a rank's part of a launch, whose buffers are cropped. `nest` may be its folded one.
    pub fn cropped(&mut self, launch: &Launch, nest: &Shape, own: &CroppedPart) -> Arc<Shape> {
        if self.cropped.len() > MAX_REMEMBERED {
            self.cropped.clear();
        }
        let cropped = self.cropped.entry((nest.id, own.clone())).or_insert_with(|| {
            self.count += 1;
            let kernel = Arc::new(nest.specialised.cropped(&own.0, &own.1));
            Arc::new(Shape {
                parallel: nest.parallel.clone(),
                ..Shape::new(self.count, launch, kernel)
            })
        });
        cropped.clone()
    }

    pub fn of<'t>(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        contents: impl Fn(BufferId) -> Option<&'t [u8]>,
    ) -> Shaped {
        let table =
            |buffer: usize| launch.tables[buffer].and_then(|_| contents(launch.buffers[buffer]));
        let key = (launch.kernel, launch.without_values().collect(), launch.tables.clone());
        let read = |cell: &TableCell| {
            table(cell.buffer).and_then(|table| cell.read(table)).map_or(0, Value::bits)
        };
        let words = |cells: &[TableCell]| launch.words().chain(cells.iter().map(read)).collect();
        if let Some((shape, cells)) = self.by_launch.get(&key) {
            return Shaped { shape: shape.clone(), words: words(cells), launch };
        }
        let tables = Vec::from_iter((0..launch.buffers.len()).map(table));
        let forecast = self.forecast.clone();
        let mut adopt = |prepared| self.adopt(kernel, &launch, &tables, prepared);
        let (shape, cells) = match forecast {
            Some(forecast) => forecast.shape(&launch, &tables, adopt),
            None => adopt(None),
        };
        let words = words(&cells);
        if self.by_launch.len() > MAX_REMEMBERED {
            self.by_launch.clear();
        }
        self.by_launch.insert(key, (shape.clone(), cells));
        Shaped { shape, words, launch }
    }

    fn adopt(
        &mut self,
        kernel: &Kernel,
        launch: &Launch,
        tables: &[Option<&[u8]>],
        prepared: Option<Prepared>,
    ) -> (Arc<Shape>, Vec<TableCell>) {
        let (prepared, (specialised, cells)) = match prepared {
            Some((shape, cells)) => {
                let specialised = shape.specialised.clone();
                (Some(shape), (specialised, cells))
            }
            None => (None, specialised_for(kernel, launch, tables)),
        };
        if self.by_content.len() > MAX_REMEMBERED {
            self.by_content.clear();
        }
        let shape = self.by_content.entry((launch.kernel, specialised)).or_insert_with_key(|key| {
            self.count += 1;
            *self.counts.entry(launch.kernel).or_default() += 1;
            let numbers = self.numbers.entry(launch.kernel).or_default();
            if numbers.len() <= MANY_SHAPES {
                let fixed = launch.args.iter().filter(|it| matches!(it, Arg::Fixed(_)));
                numbers.insert(fixed.copied().collect());
            }
            let shape = prepared.unwrap_or_else(|| Shape::new(0, launch, key.1.clone()));
            Arc::new(Shape { id: self.count, ..shape })
        });
        (shape.clone(), cells)
    }
}

/// `tables` has the contents of those of the launch's buffers that are tables.
pub fn specialised_for(
    kernel: &Kernel,
    launch: &Launch,
    tables: &[Option<&[u8]>],
) -> (Arc<Specialised>, Vec<TableCell>) {
    let args = launch.args.iter().zip(&kernel.params).map(|(&arg, &param)| match arg {
        Arg::Fixed(bits) => specialise::Arg::Fixed(Value::from_bits(kernel.frame.ty(param), bits)),
        Arg::Odd(is_odd) => {
            specialise::Arg::Fixed(Value::int(kernel.frame.ty(param), is_odd.into()))
        }
        Arg::Free(_) => specialise::Arg::Free,
        Arg::Within(_, [least, most]) => specialise::Arg::Within((least.into(), most.into())),
        Arg::Ranging(_, most) => specialise::Arg::Within((0, most.into())),
        Arg::Pointer { buffer, offset } => {
            specialise::Arg::Pointer { buffer, offset, table: tables[buffer] }
        }
    });
    let (specialised, cells) = specialise(kernel, &args.collect::<Vec<_>>());
    (Arc::new(specialised), cells)
}

impl Shape {
    pub(super) fn new(id: usize, launch: &Launch, specialised: Arc<Specialised>) -> Shape {
        let Specialised { kernel, accesses, extents, .. } = &*specialised;
        let slots = slots(kernel);
        let mut conflicts = conflicts(accesses, extents.len());
        for (conflict, axis) in conflicts.iter_mut().zip(&kernel.axes) {
            conflict.take_if(|conflict| {
                !conflict.proven && axis.independence == Independence::Promised
            });
        }
        let in_order = slots.iter().any(|slot| slot.needs_serial_order());
        let parallel = Vec::from_iter(conflicts.iter().map(|it| it.is_none() && !in_order));
        let counts =
            extents.iter().zip(&parallel).filter(|axis| *axis.1).map(|axis| *axis.0 as u64);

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
        let is_ranging = launch.is_ranging();
        let typical = || volume(&specialised.domain_of(&Vec::from_iter(launch.words()))).max(1);
        Shape {
            id,
            kernel: launch.kernel,
            is_ranging,
            cells: if is_ranging { typical() } else { specialised.cells() },
            parallel_iterations: counts.fold(1, u64::saturating_mul),
            weight: specialised.weight(),
            bytes_per_cell: specialised.bytes_per_cell(),
            only_clears: specialised.only_clears(),
            is_traced: accesses.iter().all(|access| access.buffer.is_some()),
            indirects: OnceLock::new(),
            mappings: OnceLock::new(),
            digest: OnceLock::new(),
            launches: AtomicU8::new(0),
            specialised,
            parallel,
            conflicts,
            slots,
            uses,
        }
    }

    pub fn indirects(&self) -> &[(Indirect, i128)] {
        self.indirects.get_or_init(|| self.specialised.indirects())
    }

    /// The ways to run it on a GPU, the likeliest first.
    pub fn mappings(&self, machine: Machine) -> &[Mapping] {
        self.mappings.get_or_init(|| mappings(&self.specialised, &self.parallel, machine))
    }

    /// The same in every run of the program, unlike its number.
    pub fn digest(&self) -> u128 {
        *self.digest.get_or_init(|| crate::jit::digest(&self.specialised))
    }

    pub fn count_launch(&self) {
        self.launches
            .store(self.launches.load(Ordering::Relaxed).saturating_add(1), Ordering::Relaxed);
    }
}
