//! The one binary. Each command has a module, which parses its arguments and prints.

mod assemble;
mod build;
mod debug;
mod doctor;
mod driver;
mod example;
mod make;
mod manual;
mod nvcc;
mod opencl;
mod passes;
mod rank;
mod run;
mod service;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use driver::Driver;

#[derive(Parser)]
#[command(name = "halocline", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile sources into a bundle, or show what the compiler made of them
    Build(build::Args),
    /// Build a program and run it here, with no server
    Run(run::Args),
    /// Run a program under gdb, with breakpoints in host code and in kernels
    Debug(debug::Args),
    /// A C compiler for Makefiles and CMake: make CC="halocline cc"
    Cc(driver::Args),
    /// The same for C++
    #[command(name = "c++")]
    Cxx(driver::Args),
    /// The same for Fortran
    Fc(driver::Args),
    /// The same for CUDA, in the place of nvcc
    Nvcc(driver::Args),
    /// List the compiler's passes, or run some on a file of IR
    Passes(passes::Args),
    #[command(hide = true)]
    Rank(rank::Args),
    #[command(hide = true)]
    Opencl(opencl::Args),
    #[command(hide = true)]
    Assemble(assemble::Args),
    #[command(flatten)]
    Service(service::Command),
    /// List the example solvers, or copy one into a new folder
    Example(example::Args),
    /// Say what this machine lacks, and how to get it
    Doctor(doctor::Args),
    /// Print the completion script for a shell
    Completions(manual::Completions),
    /// Write the man pages
    Manual(manual::Pages),
}

// No thread may start before a command does: a rank forks, and sets its environment, first.
fn main() -> ExitCode {
    let cli = Cli::parse_from(build::mark_compiler_flags(driver::arguments()));
    // UCX would put its complaints, as of a peer that has ended first, among the program's output.
    if matches!(cli.command, Command::Run(_) | Command::Rank(_))
        && std::env::var_os("UCX_LOG_FILE").is_none()
    {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var("UCX_LOG_FILE", "stderr") };
    }
    let result: anyhow::Result<ExitCode> = match cli.command {
        Command::Build(args) => build::main(args),
        Command::Run(args) => run::main(args),
        Command::Debug(args) => debug::main(args),
        Command::Cc(args) => driver::main(args, Driver::C),
        Command::Cxx(args) => driver::main(args, Driver::Cxx),
        Command::Fc(args) => driver::main(args, Driver::Fortran),
        Command::Nvcc(args) => nvcc::main(args),
        Command::Passes(args) => passes::main(args),
        Command::Rank(args) => rank::main(args),
        Command::Opencl(args) => opencl::main(args),
        Command::Assemble(args) => assemble::main(args),
        Command::Service(command) => service::main(command),
        Command::Example(args) => example::main(args),
        Command::Doctor(args) => doctor::main(args),
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Manual(args) => manual::pages(args, Cli::command()),
    };
    result.unwrap_or_else(|error| {
        eprintln!("halocline: {error:#}");
        ExitCode::FAILURE
    })
}
