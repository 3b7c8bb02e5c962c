//! What the threads of an explicit kernel can ask for, as calls that no routine answers.
//!
//! A region whose first call is [`Builtin::Grid`] is the code of one thread. A pass turns it into
//! loops over the grid, so nothing after that pass meets any of these.

use crate::{BinOp, ShuffleMode, ThreadIndex};

/// The most threads that a block may have.
pub const MOST_THREADS: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// Takes seven integers: the blocks along x, y and z, the threads of a block likewise, and the
    /// bytes of [`Builtin::SharedOfLaunch`]. The statements before it run once.
    Grid,
    /// Gives an integer that places the thread along x, y or z (0 to 2), counting from 0.
    Index(ThreadIndex, u8),
    /// Takes the address of a local, and has each block share one copy of it.
    Shared,
    /// The same, but all such locals are one, with the size that the launch gives.
    SharedOfLaunch,
    Barrier,
    /// What the thread has written so far is seen by others before what it writes next.
    Fence,
    /// Takes a value, a lane or a distance, and a width. Gives that lane's value.
    Shuffle(ShuffleMode),
    /// Takes a truth, and gives a bit for each lane of the warp where it holds.
    Ballot,
    /// A barrier that takes a truth, and gives for how many threads of the block it holds.
    Count,
    /// Takes a number, and gives the block's first thread the sum of those of all its threads.
    Sum,
    /// Takes an address and an operand, and gives the old value. With no operation it exchanges.
    Atomic(Option<BinOp>),
    /// The same, with the expected value last.
    CompareExchange,
}

impl Builtin {
    const PREFIX: &str = "__hc_grid_";

    fn all() -> impl Iterator<Item = Builtin> {
        use {Builtin::*, ShuffleMode::*, ThreadIndex as At};
        let indices = [At::Thread, At::BlockSize, At::Block, At::GridSize].into_iter();
        (indices.flat_map(|index| (0..3).map(move |axis| Index(index, axis))))
            .chain([Lane, Up, Down, Xor].map(Shuffle))
            .chain(
                [BinOp::Add, BinOp::Min, BinOp::Max, BinOp::And, BinOp::Or, BinOp::Xor]
                    .map(|op| Atomic(Some(op))),
            )
            .chain([
                Atomic(None),
                CompareExchange,
                Grid,
                Shared,
                SharedOfLaunch,
                Barrier,
                Fence,
                Ballot,
                Count,
                Sum,
            ])
    }

    /// A name that C can declare, such as `__hc_grid_Index_Thread_0`.
    pub fn symbol(self) -> String {
        let name = format!("{self:?}").replace(['(', ','], "_").replace([' ', ')'], "");
        format!("{}{name}", Builtin::PREFIX)
    }

    /// What follows a further `__` in the symbol only tells C's declarations for different types apart.
    pub fn of(symbol: &str) -> Option<Builtin> {
        let name = symbol.strip_prefix(Builtin::PREFIX)?.split("__").next()?;
        Builtin::all().find(|it| it.symbol().strip_prefix(Builtin::PREFIX) == Some(name))
    }
}
