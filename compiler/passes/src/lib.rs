//! Turns compute regions into kernels, and explains them.
//!
//! `pipeline.rs` lists the passes. They keep what a region means when it runs in order, and
//! know nothing of devices: each axis that they choose is tested again at every launch.

mod analysis;
mod check_pointers;
mod contract;
mod enclose_products;
mod explain;
mod flow;
mod flush_denormals;
mod follow_rows;
mod formulas;
mod forward_copies;
mod gather_updates;
mod grid;
mod inline;
mod keep_nans;
mod keep_order;
mod log_prints;
mod narrow;
mod pipeline;
mod plain_atomics;
mod privatise;
mod prune;
mod report;
mod restart_scalars;
mod scalarise;
mod shrink_locals;
mod size_locals;
#[cfg(test)]
mod snapshots;
mod solve_counters;
mod split;
mod teams;
mod tidy;
mod untile;

pub use pipeline::{Linked, Options, PASSES, Pass, link, run};
pub use report::{RegionReport, Remark, Report, Topic};
