//! Decides which rank computes what, and which bytes travel.
//!
//! A cell has one offset on all ranks, wherever each stores it, and a home, which always holds its value.
//! A [`Directory`] records what copies a rank and its neighbours have of each other's cells, and a
//! transfer is always "needed minus valid": halos, corners, periodic ghosts, deep halos and
//! gathers all come from that one rule.
//!
//! Nothing here touches a device, a network or a clock. Every rank keeps its own directory and
//! feeds it the same calls. It plans only its own part, and both ends of a transfer arrive at it
//! by the same steps, so planning needs no messages and takes no longer on more ranks.

mod arrange;
mod costs;
mod cropping;
mod directory;
mod entry;
mod families;
mod found;
mod grid;
mod guess;
mod layout;
mod loans;
mod piece;
mod region;
mod rim;
mod shape;
mod split;
mod stored;
mod work;

pub use costs::{PAGE, RIM_COLUMNS, Topology};
pub use cropping::Cropping;
pub use directory::{Directory, Move, Plan};
pub use entry::Transfer;
pub use found::{Found, Marks, Stretch};
pub use loans::{Lending, Takers, Tap};
pub use piece::Piece;
pub use split::Unsplit;
pub use work::{Reach, Work};

pub type Rank = usize;

/// Commands go down, and results up, a tree with this many children to a rank.
pub const FAN_OUT: usize = 8;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct BufferId(pub u64);

#[cfg(test)]
mod tests;
