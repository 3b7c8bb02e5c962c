//! Decides which rank computes what, and which bytes travel.
//!
//! Every rank reserves the whole address range of a buffer and backs only the pages that it
//! uses, so a cell has one offset everywhere. A [`Directory`] records which bytes are valid on
//! which rank, and a transfer is always "needed minus valid": halos, corners, periodic ghosts,
//! deep halos and gathers all come from that one rule.
//!
//! Nothing here touches a device, a network or a clock. Every rank keeps its own directory, feeds
//! it the same calls, and so reaches the same decisions.

mod directory;
mod layout;
mod split;

pub use directory::{Directory, Plan, Transfer};
pub use split::{Unsplit, Work};

pub type Rank = usize;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct BufferId(pub u32);

#[cfg(test)]
mod tests;
