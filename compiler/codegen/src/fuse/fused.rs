//! Generated code that stands for several launches, with all that it takes to run it.

use std::sync::Arc;

use halocline_ir::Kernel;
use serde::{Deserialize, Serialize};

use super::{CroppedPipeline, Footprint, GRAIN, Periods, Tapped, Tiling, X, Y, Z};
use crate::access::Access;
use crate::gpu::Mapping;
use crate::reduce::Slot;
use crate::specialise::IndexBox;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fused {
    pub entry: String,
    pub source: String,
    pub for_crops: Option<ForCrops>,
    pub signature: Signature,
    pub form: Form,
}

/// What takes the place of its source where buffers are cropped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ForCrops {
    Pipeline(Arc<CroppedPipeline>),
    /// The nest that its launches make. Each rank crops it as it would one of them.
    Kernel(Kernel),
}

/// What fused code takes and leaves. Buffers have the numbers that its launches gave them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Signature {
    /// The code takes the addresses of these, and then of those. It fills an output whole.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// The outputs that are written where they lie. Each of the others needs a spare.
    pub in_place: Vec<usize>,
    /// The buffers that the launches write and the code does not.
    pub unstored: Vec<usize>,
    /// If the launches repeat, those are right again once this many more have run.
    pub stale_for: usize,
    /// For each scalar that the code takes, a launch and one of that launch's words.
    pub params: Vec<(usize, usize)>,
    /// Those of all its launches, in order.
    pub slots: Vec<Slot>,
    /// Whether it has to be told the size of each floating sum, after its scalars.
    pub foresees: bool,
    /// The inputs of which it may use any cell: those that it looks up, and those that it taps.
    pub scattered: Vec<usize>,
    /// The stores that it makes to some of its inputs, each with its launch.
    pub taps: Vec<(usize, Tapped)>,
    /// The cell updates of all its launches.
    pub cells: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Form {
    Tiles(Tiles),
    Nest(Nest),
}

/// A pipeline, which is called with [`super::pass_words`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tiles {
    pub tiling: Tiling,
    /// The cells that the ranks share out.
    pub bounds: IndexBox,
    pub periods: Periods,
    pub footprints: Vec<Footprint>,
}

/// One loop nest, which is called with [`crate::nest_words`]. All its axes are parallel. If its
/// signature has no outputs, it writes its inputs where they lie.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nest {
    pub extents: Vec<i64>,
    pub accesses: Vec<Access>,
    /// For an inlined pipeline: the cell of its first iteration, and what its results depend on. Its
    /// accesses are then the loads that it makes whether or not it needs their values.
    pub footprints: Option<([i64; 3], Vec<Footprint>)>,
    pub weight: u64,
    /// `None` on a CPU.
    pub mapping: Option<Mapping>,
}

impl Tiles {
    /// The cell from which ranks count its iterations.
    pub fn origin(&self) -> [i64; 3] {
        let [z, y, x] =
            [Z, Y, X].map(|dim| self.periods[dim].map_or(self.bounds[dim].start, |_| 0));
        [z, y, x - x.rem_euclid(GRAIN)]
    }

    /// How far beyond its own cells a part of a pass reads, along each axis.
    pub fn reach(&self) -> [i64; 3] {
        let reaches = |dim: usize| {
            self.footprints.iter().map(move |it| (-it.reach[dim].0).max(it.reach[dim].1))
        };
        let [z, y, x] = [Z, Y, X].map(|dim| reaches(dim).max().unwrap_or(0));
        [z, y, (x + GRAIN - 1) / GRAIN * GRAIN]
    }
}

impl Fused {
    /// Of a pipeline: the cell of its first iteration, its footprints and its periods.
    pub fn grid(&self) -> Option<([i64; 3], &[Footprint], Periods)> {
        match &self.form {
            Form::Tiles(tiles) => Some((tiles.origin(), &tiles.footprints, tiles.periods)),
            Form::Nest(Nest { footprints, .. }) => {
                footprints.as_ref().map(|it| (it.0, &it.1[..], [None; 3]))
            }
        }
    }

    /// Whether running it changes nothing that it reads.
    pub fn spares_its_inputs(&self) -> bool {
        let Signature { outputs, in_place, .. } = &self.signature;
        in_place.is_empty() && (matches!(self.form, Form::Tiles(_)) || !outputs.is_empty())
    }
}
