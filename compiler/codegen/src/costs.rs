//! The numbers of the cost model, one table for each kind of machine.
//!
//! Times are in the cycles of one GPU processor, or of one core. The model only has to rank ways
//! of running the same launches: the likeliest few are then timed on the program's own steps.

/// What code is generated for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Machine {
    /// One that `copies_ahead` can fill shared memory in the background.
    Gpu {
        processors: u32,
        shared_bytes: u32,
        copies_ahead: bool,
    },
    Cpu {
        threads: usize,
    },
}

pub struct GpuCosts {
    /// The bytes that a processor gets in a cycle from main memory, the second cache and the first.
    pub memory_bytes: f64,
    pub second_cache_bytes: f64,
    pub first_cache_bytes: f64,
    /// The units of a stage's cost that a processor computes in a cycle.
    pub operations: f64,
    /// From the start of one short kernel to the start of the next.
    pub launch: f64,
    /// What a pass takes besides its cells: its launch, its first loads, and its last tiles.
    pub pass: f64,
    /// The least that an exchange of halos takes. This is an estimate for a node's own links, not a fit.
    pub exchange: f64,
    /// What a block of a pass loses at a barrier.
    pub barrier: f64,
    /// Tiles of several warps read short rows. Memory is slower for them by the first factor, plus
    /// the second over the bytes of a row that each thread holds.
    pub tiled_memory: f64,
    pub short_row_bytes: f64,
    /// Their time is this share of the hypotenuse of their arithmetic's and their memory's.
    pub tiled_overlap: f64,
    /// The same for tiles of one warp, which take at least so many times as long as a copy.
    pub streamed_overlap: f64,
    pub streamed_memory: f64,
    /// The assembler gives the threads of several warps so many registers, however few they need.
    pub least_registers: i64,
    /// How much slower a pipeline is whose edge tiles run out of registers.
    pub spilling: f64,
    /// Up to this many times the registers that there are, that does not show.
    pub harmless_spilling: f64,
    /// Before that, tiles of several warps slow by the second number for each share of the registers
    /// that they want beyond the first.
    pub crowding: (f64, f64),
    /// How much slower tiles are that reread, and those whose threads' rows are twice as long as a vector.
    pub rereading: f64,
    pub long_rows: f64,
    /// Tiles of several warps save this share of the work for the colour that a sweep skips.
    pub colours_saving: f64,
    /// A loop with more units of cost outgrows the instruction cache, and slows by this power of the excess.
    pub cached_code: f64,
    pub fetching: f64,
    /// From one instruction of a lone warp to its next.
    pub instruction: f64,
    /// In a chain, the wait after each launch, and the time of each round of its block's threads.
    pub chain_link: f64,
    pub chain_round: f64,
    /// What a chain takes for each access that has a line of memory to itself.
    pub chain_line: f64,
}

/// Fitted to the kernel times of `make bench` on an H100 80GB HBM3 and an H200, at 1.75 GHz.
/// Those from `crowding` to `colours_saving` are from some 400 ways to run the groups of 14 solvers on an H200.
pub const GPU: GpuCosts = GpuCosts {
    memory_bytes: 12.0,
    second_cache_bytes: 25.0,
    first_cache_bytes: 100.0,
    operations: 90.0,
    launch: 8000.0,
    pass: 12_000.0,
    exchange: 50_000.0,
    barrier: 150.0,
    tiled_memory: 1.1,
    short_row_bytes: 2.5,
    tiled_overlap: 0.78,
    streamed_overlap: 0.87,
    streamed_memory: 1.05,
    least_registers: 80,
    spilling: 1.25,
    harmless_spilling: 1.22,
    crowding: (0.9, 0.5),
    rereading: 1.14,
    long_rows: 1.25,
    colours_saving: 0.5,
    cached_code: 850.0,
    fetching: 0.7,
    instruction: 7.0,
    chain_link: 600.0,
    chain_round: 700.0,
    chain_line: 1.0,
};

pub struct CpuCosts {
    /// The bytes that a core gets from main memory in a cycle.
    pub memory_bytes: f64,
    /// The units of a stage's cost that a core computes in a cycle.
    pub operations: f64,
    /// How much of a core's second cache a tile can count on.
    pub cache_bytes: f64,
}

/// Fitted to the kernel times of `make bench` on two cores of an Intel Xeon at 2.6 GHz.
pub const CPU: CpuCosts = CpuCosts { memory_bytes: 3.5, operations: 20.0, cache_bytes: 700e3 };

impl Machine {
    pub(crate) fn copies_ahead(self) -> bool {
        matches!(self, Machine::Gpu { copies_ahead: true, .. })
    }

    /// The time of a kernel that only moves so many bytes.
    pub(crate) fn time_to_move(self, bytes: f64) -> f64 {
        match self {
            Machine::Gpu { processors, .. } => {
                bytes / GPU.memory_bytes / f64::from(processors) + GPU.launch
            }
            Machine::Cpu { threads } => bytes / CPU.memory_bytes / threads as f64,
        }
    }
}
