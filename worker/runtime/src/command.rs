//! What rank 0 tells every rank to do.

use std::ops::Range;

use halocline_codegen::fuse::Fused;
use halocline_ir::{KernelId, Span};
use halocline_plan::BufferId;
use serde::{Deserialize, Serialize};

/// A list for each launch. On a small grid a time step takes two microseconds, which is the time
/// of a few dozen allocations.
pub type Few<T> = smallvec::SmallVec<T, 4>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// A spare is laid out `like` the buffer that it stands in for.
    Create {
        buffer: BufferId,
        bytes: u64,
        origin: Origin,
        like: Option<BufferId>,
    },
    Free(BufferId),
    /// Rank 0 sends the bytes next. A table goes to every rank, which keeps a copy at hand.
    Upload {
        buffer: BufferId,
        runs: Vec<Range<u64>>,
        table: bool,
    },
    /// A buffer is settled if no work that is under way writes it. The copy then waits for none.
    Download {
        buffer: BufferId,
        runs: Vec<Range<u64>>,
        is_settled: bool,
    },
    Launch(Launch),
    Routine(Box<Routine>),
    /// Adds the constructs and kernels of a bundle, which is encoded as in its file.
    Extend(Vec<u8>),
    /// Gives fused code the next number.
    Define(Box<PassDefinition>),
    /// Passes that share one exchange.
    Passes(Vec<Pass>),
    /// Brings the reductions of the oldest launch that still has some to rank 0.
    Collect,
    /// Forgets the reductions of the newest launch that has some.
    Discard,
    /// Waits until every rank has finished its work.
    Finish,
    Stop,
}

/// The array that a buffer mirrors, for messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub name: String,
    pub at: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: KernelId,
    pub args: Few<Arg>,
    /// Each buffer that an argument points into, in order of first use.
    pub buffers: Few<BufferId>,
    /// For each buffer that still holds just what the host uploaded, the number of that upload.
    pub tables: Few<Option<u64>>,
}

impl Launch {
    pub fn is_ranging(&self) -> bool {
        self.args.iter().any(|arg| matches!(arg, Arg::Ranging(..)))
    }

    /// Its arguments, as far as code may depend on them.
    pub fn without_values(&self) -> impl Iterator<Item = Arg> {
        self.args.iter().map(|&arg| match arg {
            Arg::Free(_) => Arg::Free(0),
            Arg::Within(_, ends) => Arg::Within(0, ends),
            Arg::Ranging(_, most) => Arg::Ranging(0, most),
            other => other,
        })
    }

    /// The bits of its arguments, with offsets for the pointers.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        self.args.iter().map(|&arg| match arg {
            Arg::Fixed(bits) | Arg::Free(bits) => bits,
            Arg::Odd(is_odd) => is_odd.into(),
            Arg::Within(value, _) | Arg::Ranging(value, _) => value.into(),
            Arg::Pointer { offset, .. } => offset as u64,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arg {
    /// Code may be specialised for these bits.
    Fixed(u64),
    Free(u64),
    /// Only whether it is odd matters, and code may be specialised for that.
    Odd(bool),
    /// Code may count on its lying between the two others, or being one of them.
    Within(u32, [u32; 2]),
    /// Code may count on its lying between zero and the other. It may decide what is read, and counts.
    Ranging(u32, u32),
    /// `buffer` is an index into the launch's buffers.
    Pointer {
        buffer: usize,
        offset: i64,
    },
}

/// A call of a library's routine that runs whole, on one rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    pub at: Span,
    pub call: halocline_routines::Call,
    /// For each operand, unless it has no bytes.
    pub places: Vec<Option<Place>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub buffer: BufferId,
    pub offset: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassDefinition {
    pub fused: Fused,
    /// Of one pass: the bytes that its launches would move, and the time steps.
    pub bytes: u64,
    pub steps: u32,
    pub at: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    pub id: usize,
    /// The code's inputs, and then where its outputs go.
    pub buffers: Vec<BufferId>,
    pub params: Vec<u64>,
    /// The passes like it that are expected next, and are to need no exchange.
    pub followers: u8,
}
