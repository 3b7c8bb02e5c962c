//! Prepares the code and the costly shapes of a program's last run, while its next one is setting itself up.
//!
//! A GPU falls idle whenever code is loaded, and a column model's one kernel may take ten times as long to
//! specialise as to run. Sizes are known only at a launch, but are seldom other than last time. A wrong
//! forecast costs a spare core's time.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use halocline_codegen::Machine;
use halocline_codegen::specialise::TableCell;
use halocline_ir::Kernel;
use serde::{Deserialize, Serialize};

use super::nest::source_of;
use super::shapes::{Shape, specialised_for};
use crate::command::Launch;
use crate::jit::{Jit, digest};

/// A shape that takes longer than this to work out is remembered.
const COSTLY: Duration = Duration::from_micros(50);
/// The code of one that takes this long is so large that even finding it in the cache takes a while.
const LARGE: Duration = Duration::from_millis(10);
const MAX_SHAPES: usize = 256;
/// Of all those together.
const MAX_TABLE_BYTES: usize = 4 << 20;

/// All that a shape is made from: a launch, and the contents of its tables.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Recipe(Launch, Vec<Option<Vec<u8>>>);

pub type Prepared = (Shape, Vec<TableCell>);

impl Recipe {
    fn tables(&self) -> Vec<Option<&[u8]>> {
        self.1.iter().map(Option::as_deref).collect()
    }

    fn is_for(&self, launch: &Launch, tables: &[Option<&[u8]>]) -> bool {
        self.0.kernel == launch.kernel
            && self.0.without_values().eq(launch.without_values())
            && self.tables() == tables
    }
}

pub struct Forecast {
    jit: Jit,
    kernels: &'static [Kernel],
    machine: Machine,
    /// What else a rank's code depends on: its number, how many there are, and `--opt`.
    role: (usize, usize, u8),
    /// What names the program in the cache.
    program: OnceLock<u128>,
    expected: OnceLock<Vec<(Recipe, Mutex<Option<Prepared>>)>>,
    /// Those of this run.
    seen: Mutex<Vec<Recipe>>,
}

impl Forecast {
    pub fn start(
        jit: &Jit,
        kernels: &'static [Kernel],
        machine: Machine,
        role: (usize, usize, u8),
    ) -> Arc<Forecast> {
        let (program, expected, seen) = Default::default();
        let forecast = Arc::new(Forecast {
            jit: jit.clone(),
            kernels,
            machine,
            role,
            program,
            expected,
            seen,
        });
        let [own, other] = [(); 2].map(|()| forecast.clone());
        jit.in_background(move || own.prepare());
        jit.in_background(move || other.jit.prepare_as_noted(&(other.program(), role)));
        forecast
    }

    /// At the end of the run.
    pub fn save(&self) {
        self.jit.note_code(&(self.program(), self.role));
        let seen = self.seen.lock().expect("no holder panics");
        if !self.expected.get().into_iter().flatten().map(|it| &it.0).eq(&*seen) {
            self.jit.remember(&self.subject(), &*seen);
        }
    }

    fn program(&self) -> u128 {
        *self.program.get_or_init(|| digest(&self.kernels))
    }

    fn subject(&self) -> (&'static str, u128) {
        ("costly shapes", self.program())
    }

    fn prepare(&self) {
        let recipes: Vec<Recipe> = self.jit.recall(&self.subject()).unwrap_or_default();
        let expected = || recipes.into_iter().map(|it| (it, Mutex::default())).collect();
        for (recipe, prepared) in self.expected.get_or_init(expected) {
            // A launch that comes meanwhile waits for this.
            let mut prepared = prepared.lock().expect("no holder panics");
            let (kernel, start) = (&self.kernels[recipe.0.kernel.index()], Instant::now());
            let (specialised, cells) = specialised_for(kernel, &recipe.0, &recipe.tables());
            let shape = Shape::new(0, &recipe.0, specialised);
            let likeliest = &shape.mappings(self.machine)[0];
            shape.digest();
            if start.elapsed() >= LARGE {
                source_of(&self.jit, &shape, likeliest).and_then(|it| self.jit.find(&it));
            }
            *prepared = Some((shape, cells));
        }
    }

    /// Calls `adopt` with the shape of a launch if that is prepared, and else for it to make one.
    pub fn shape<T>(
        &self,
        launch: &Launch,
        tables: &[Option<&[u8]>],
        adopt: impl FnOnce(Option<Prepared>) -> T,
    ) -> T {
        let start = Instant::now();
        let expected =
            self.expected.get().into_iter().flatten().find(|it| it.0.is_for(launch, tables));
        let result = adopt(expected.and_then(|it| it.1.lock().expect("no holder panics").take()));
        let mut seen = self.seen.lock().expect("no holder panics");
        let is_wanted = expected.is_some() || start.elapsed() >= COSTLY;
        if is_wanted && launch.kernel.index() < self.kernels.len() && seen.len() < MAX_SHAPES {
            let earlier = seen.iter().flat_map(|it| it.1.iter().flatten().map(Vec::len));
            let bytes: usize = tables.iter().flatten().map(|it| it.len()).chain(earlier).sum();
            let copies = || tables.iter().map(|it| it.map(Vec::from)).collect();
            seen.extend((bytes <= MAX_TABLE_BYTES).then(|| Recipe(launch.clone(), copies())));
        }
        result
    }
}
