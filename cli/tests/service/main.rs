//! The service as its users and operators meet it, with real PostgreSQL, bubblewrap and Slurm.

mod api;
mod confinement;
mod faults;
mod harness;
mod pretender;
mod queue;
mod slurm;
mod soak;
mod users;
mod whole_way;
