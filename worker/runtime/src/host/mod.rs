//! Rank 0's side of the user's program: the C ABI, and what stands behind it.

mod abi;
mod apart;
mod cells;
mod check;
mod clauses;
mod coherence;
mod construct;
mod copies;
mod cursors;
mod device_copies;
mod fields;
mod footprints;
mod history;
mod implicit;
mod kept;
mod launches;
mod library;
mod opencl;
mod outputs;
mod parcels;
mod pointers;
mod present;
mod printing;
mod repeats;
mod restless;
mod routines;
mod rows;
mod run;
mod section;
mod series;
mod shared;
mod snapshots;
mod tables;
mod trace;
mod unset;
mod zeros;

use anyhow::Result;
use halocline_ir::{Kernel, Stmt};

pub use device_copies::Rows;
pub use library::{copy_for, copy_rows_for, delete};
pub use outputs::clear_results;
pub use parcels::{Parcel, enter_device, work_beside_messages};
pub use present::is_device;
pub use run::{answer_fault, evict, expose, run_program};

use crate::config::Switches;
use crate::engine::Engine;
use crate::queue::Queue;

struct Host {
    kernels: Vec<&'static Kernel>,
    queue: Queue,
    present: present::Present,
    shared: shared::Shared,
    footprints: footprints::Footprints,
    surveys: zeros::Surveys,
    params: Vec<launches::Params>,
    /// By construct.
    traces: Vec<repeats::Traces>,
    /// Where each of the libraries' routines was first called.
    routine_lines: rustc_hash::FxHashMap<String, halocline_ir::Span>,
    /// What `clBuildProgram` has been given for each outcome, by its digest.
    opencl_builds: rustc_hash::FxHashMap<u128, u64>,
    cache_bytes: u64,
    outputs: Option<outputs::Outputs>,
    trace: trace::Trace,
    /// An `async` construct, and the statements that it has left.
    unfinished: Option<(construct::Visit<'static>, &'static [Stmt])>,
    /// The program was built for managed memory.
    is_managed: bool,
    /// What the thread that is calling has set.
    float_modes: crate::process::floats::Modes,
    /// Kernels flush tiny values when the host does. Those of format 1 never do, and still run.
    follows_flushing: bool,
    /// `--check`.
    checks: bool,
}

impl Host {
    fn new(engine: Engine, switches: &Switches) -> Result<Host> {
        let program = &engine.bundle.program;
        Ok(Host {
            kernels: engine.kernels.clone(),
            present: present::Present::default(),
            shared: shared::Shared::default(),
            footprints: footprints::Footprints::default(),
            surveys: zeros::Surveys::default(),
            params: program.kernels.iter().map(launches::Params::of).collect(),
            traces: program.constructs.iter().map(|_| Default::default()).collect(),
            routine_lines: Default::default(),
            opencl_builds: Default::default(),
            cache_bytes: switches.cache_bytes,
            outputs: engine.options.results.as_deref().map(outputs::Outputs::create).transpose()?,
            trace: trace::Trace { notify: switches.notify },
            unfinished: None,
            is_managed: engine.bundle.is_managed,
            float_modes: Default::default(),
            follows_flushing: engine.bundle.may_flush || engine.bundle.recipe.is_none(),
            checks: engine.bundle.is_checked,
            queue: Queue::new(engine, switches),
        })
    }
}
