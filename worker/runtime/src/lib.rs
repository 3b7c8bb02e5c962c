//! What runs inside a rank.
//!
//! Rank 0 loads the user's program. Its [`host`] side turns each directive into commands, and
//! every rank's [`engine`] carries out the same commands on its own device.

mod builtins;
mod comm;
mod command;
mod config;
mod crash;
mod device;
mod engine;
mod host;
mod jit;
pub mod launch;
mod object;
mod opencl;
mod process;
pub mod profile;
mod queue;
mod rank;
pub mod signals;
mod transport;
pub mod witness;

pub use config::{DeviceKind, Options};
pub use device::{Gpu, assemble_ptx, list_gpus};
pub use host::clear_results;
pub use jit::cache_home;
pub use object::in_memory;
pub use rank::run_rank;
