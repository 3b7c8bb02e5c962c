//! Rank 0's side of the user's program: the C ABI, and what stands behind it.

mod abi;
mod construct;
mod launches;
mod outputs;
mod present;

mod section;
mod snapshots;

use anyhow::Result;
use halocline_ir::{Construct, Program};
use rustc_hash::FxHashMap;

pub use abi::run_program;

use crate::config::Switches;
use crate::engine::Engine;
use crate::queue::Queue;

struct Host {
    program: &'static Program,
    constructs: FxHashMap<u64, &'static Construct>,
    queue: Queue,
    present: present::Present,
    params: Vec<launches::Params>,
    outputs: Option<outputs::Outputs>,
}

impl Host {
    fn new(engine: Engine, switches: &Switches) -> Result<Host> {
        let program = &engine.bundle.program;
        Ok(Host {
            program,
            constructs: program
                .constructs
                .iter()
                .map(|construct| (construct.key, construct))
                .collect(),
            present: present::Present::default(),
            params: program.kernels.iter().map(launches::Params::of).collect(),
            outputs: engine.options.results.as_deref().map(outputs::Outputs::create).transpose()?,
            queue: Queue::new(engine, switches),
        })
    }
}
