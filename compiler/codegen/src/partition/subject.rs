//! One group on its own: what each kind of kernel would gain by it, and the code.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::joined::{self, CHAIN_THREADS, Joined};
use super::{Node, SMALL_GRID, Target};
use crate::access::Access;
use crate::costs::{GPU, Machine};
use crate::fuse::{
    Block, Candidate, Estimate, ForCrops, Form, Fused, Launch, Nest, Obstacle, Sequence, Signature,
    Stores, shortlist,
};
use crate::gpu::{Mapping, mappings, specialised_ptx};
use crate::reduce::slots;
use crate::specialise::Specialised;

/// A group that is predicted to gain less than this is not worth building.
const LEAST_GAIN: f64 = 1.05;
/// The model is seldom wrong by this factor, except on a small grid.
const HOPELESS: f64 = 1.5;
/// Left alone, the assembler gives a pipeline with more operations for each cell all the registers
/// that there are. It is likely to be faster with those for 12 warps on a processor, or for 16.
const HEAVY: f64 = 250.0;
const HEAVY_REGISTERS: [u32; 2] = [168, 128];

/// Equal subjects have the same code. Buffers are numbered as they first appear.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub nodes: Vec<Node>,
    pub sizes: Vec<u64>,
    pub unstored: Vec<usize>,
    /// Later writes, whose cells nothing reads before.
    pub dead: Vec<Access>,
    pub ranks: usize,
    pub may_crop: bool,
    /// Whether a pipeline may write its inputs.
    pub in_place: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Tiles,
    Merged,
    Chained,
}

/// A way to run a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Way {
    Tiles(Candidate),
    /// On a GPU, with the nest's mapping of this number.
    Merged(usize),
    Chained,
}

#[derive(Clone, Debug)]
pub struct Assessment {
    pub ways: Vec<Way>,
    /// The cycles that the first of them saves. It is not positive if the group does not pay.
    pub gain: i64,
}

impl Assessment {
    fn new(ways: Vec<Way>, unfused: f64, fused: f64) -> Assessment {
        let gain = if unfused >= LEAST_GAIN * fused { (unfused - fused) as i64 } else { 0 };
        Assessment { ways, gain }
    }
}

impl Subject {
    pub fn kernels(&self) -> impl Iterator<Item = &Specialised> + Clone {
        self.nodes.iter().map(|node| &*node.known().expect("a group's code is known").specialised)
    }

    /// The first of the launches with the most cells.
    pub fn largest(&self) -> usize {
        let cells = self.kernels().map(Specialised::cells).enumerate();
        cells.max_by_key(|&(at, cells)| (cells, Reverse(at))).map_or(0, |launch| launch.0)
    }

    fn is_small(&self) -> bool {
        self.nodes[self.largest()].cells() < SMALL_GRID
    }

    /// The time that it saves between ranks, where a group has one exchange and each launch may have its own.
    fn exchanges_saved(&self, machine: Machine) -> f64 {
        let is_split = self.ranks > 1 && matches!(machine, Machine::Gpu { .. });
        if is_split { (self.nodes.len() - 1) as f64 * GPU.exchange } else { 0.0 }
    }

    fn obstacle(&self, reason: &str) -> Obstacle {
        Obstacle::new(&self.nodes[self.largest()].at, reason)
    }

    fn sequence(&self) -> Result<Sequence, Obstacle> {
        let launches = self.kernels().zip(&self.nodes);
        let launches =
            launches.map(|(specialised, it)| Launch { specialised, buffers: &it.buffers });
        Sequence::analyse(
            &Vec::from_iter(launches),
            self.largest(),
            &self.sizes,
            self.ranks,
            self.in_place,
        )
    }

    fn stores(&self, machine: Machine) -> Stores<'_> {
        Stores::AllBut {
            unstored: &self.unstored,
            dead: &self.dead,
            in_place: self.in_place,
            machine,
        }
    }

    pub(super) fn assess(&self, kind: Kind, target: Target) -> Result<Assessment, Obstacle> {
        let unsuited = || self.obstacle("its launches cannot share a kernel");
        match kind {
            Kind::Tiles => self.assess_tiles(target),
            Kind::Merged => self.assess_merged(target).ok_or_else(unsuited),
            Kind::Chained => self.assess_chained(target).ok_or_else(unsuited),
        }
    }

    fn assess_tiles(&self, target: Target) -> Result<Assessment, Obstacle> {
        let (machine, counts) = (target.machine, [self.nodes.len()]);
        let mut estimates = self.sequence()?.candidates(&counts, self.stores(machine), machine);
        let Some(&best) = estimates.first() else {
            return Err(self.obstacle("no tile has room for so many planes, or so wide a margin"));
        };
        let unfused = best.unfused + self.exchanges_saved(machine);
        if self.nodes.len() > 1 && best.fused > HOPELESS * unfused && !self.is_small() {
            return Err(
                self.obstacle("its tiles would be mostly margin, and slower than its kernels")
            );
        }
        // A short run has to be over its trials soon.
        estimates.retain(|it| it.fused <= HOPELESS * best.fused || self.is_small());
        // Patches are quick to build and to time, and the model ranks them poorly.
        let count = target.ways << u32::from(matches!(best.candidate.block, Block::Patch { .. }));
        let narrowest = Block::Gpu { columns: 1, rows: 1, warps: 1 };
        let (mut ways, mut twin) = (Vec::new(), best.twin().map(|it| it.candidate));
        for estimate @ Estimate { candidate, operations, .. } in shortlist(estimates, count) {
            if candidate.block == narrowest && operations > HEAVY {
                let limited = |candidate, it| Candidate { registers: Some(it), ..candidate };
                ways.extend(HEAVY_REGISTERS.map(|it| limited(candidate, it)));
                twin = estimate.twin().map(|it| limited(it.candidate, HEAVY_REGISTERS[0]));
            } else {
                ways.push(candidate);
            }
        }
        ways.truncate(count);
        ways.extend(twin);
        let ways = ways.into_iter().map(Way::Tiles).collect();
        Ok(match self.nodes.len() {
            // The model cannot tell what a launch alone would gain, so that is left to a timing.
            1 => Assessment { ways, gain: 1 },
            _ => Assessment::new(ways, unfused, best.fused),
        })
    }

    fn assess_merged(&self, target: Target) -> Option<Assessment> {
        let merged = joined::merged(self)?.specialised;
        let time = |kernel: &Specialised| {
            target.machine.time_to_move((kernel.cells() * kernel.bytes_per_cell()) as f64)
        };
        let count = merged_mappings(&merged, target.machine).len().clamp(1, target.ways);
        let ways = (0..count).map(Way::Merged).collect();
        Some(Assessment::new(ways, self.kernels().map(time).sum(), time(&merged)))
    }

    fn assess_chained(&self, target: Target) -> Option<Assessment> {
        let time = |kernel: &Specialised| {
            let rounds = kernel.cells().div_ceil(CHAIN_THREADS.into());
            let is_scattered = |it: &&Access| it.strides.iter().all(|stride| stride.abs() > 64);
            let lines =
                kernel.accesses.iter().filter(is_scattered).count() as f64 * kernel.cells() as f64;
            GPU.chain_link
                + GPU.chain_round * rounds.saturating_mul(kernel.weight()) as f64
                + GPU.chain_line * lines
        };
        let times = self.kernels().map(time);
        let suits = matches!(target.machine, Machine::Gpu { .. })
            && times.clone().all(|time| time < GPU.launch)
            && joined::can_be_chained(self);
        let unfused = GPU.launch * self.nodes.len() as f64;
        suits.then(|| Assessment::new(vec![Way::Chained], unfused, GPU.launch + times.sum::<f64>()))
    }

    /// The code for one of the ways that a plan gives.
    pub fn generate(&self, way: Way, machine: Machine) -> Option<Fused> {
        match way {
            Way::Tiles(candidate) => {
                self.sequence().ok()?.generate(candidate, self.stores(machine), self.may_crop)
            }
            Way::Merged(number) => {
                let merged = joined::merged(self)?;
                let mapping = merged_mappings(&merged.specialised, machine).into_iter().nth(number);
                self.as_nest(merged, mapping)
            }
            Way::Chained => {
                let chain = joined::chained(self);
                let generic = Mapping::generic(&chain.specialised.kernel);
                self.as_nest(chain, Some(Mapping { threads: CHAIN_THREADS, blocks: 1, ..generic }))
            }
        }
    }

    /// The stages of a way that has some, as text.
    pub fn describe(&self, way: Way, machine: Machine) -> Option<String> {
        let Way::Tiles(candidate) = way else { return None };
        Some(self.sequence().ok()?.pipeline_for(candidate, self.stores(machine)).to_string())
    }

    fn as_nest(&self, joined: Joined, mapping: Option<Mapping>) -> Option<Fused> {
        let Joined { specialised, params } = joined;
        let source = match &mapping {
            Some(mapping) => specialised_ptx(&specialised, mapping)?,
            None => crate::cpu::specialised_c(&specialised, &vec![true; specialised.extents.len()]),
        };
        let signature = Signature {
            inputs: (0..self.sizes.len()).collect(),
            params,
            slots: slots(&specialised.kernel),
            cells: self.kernels().map(Specialised::cells).sum(),
            ..Signature::default()
        };
        let weight = specialised.weight();
        let Specialised { kernel, extents, accesses, .. } = specialised;
        let form = Form::Nest(Nest { extents, accesses, footprints: None, weight, mapping });
        let entry = kernel.name.clone();
        let for_crops = self.may_crop.then_some(ForCrops::Kernel(kernel));
        Some(Fused { entry, source, for_crops, signature, form })
    }
}

/// A CPU has none.
fn merged_mappings(merged: &Specialised, machine: Machine) -> Vec<Mapping> {
    match machine {
        Machine::Gpu { .. } => mappings(merged, &vec![true; merged.extents.len()], machine),
        Machine::Cpu { .. } => Vec::new(),
    }
}
