//! Runs PTX without a GPU, so that tests execute the very kernels that a GPU gets.
//!
//! Each instruction is decoded once, into a closure that works on the 32 lanes of a warp.
//! The simulator is stricter than hardware: what a GPU would let pass and get wrong now and then
//! is an error here, or gives a wrong answer every time.
//! - Every access is checked for bounds and alignment.
//! - Floating arithmetic must say `.rn`; without it, the assembler may contract.
//! - A shuffle needs every lane of its mask, and a barrier every running thread of its block.
//! - Registers, local and shared memory start as rubbish.
//! - A warp runs as far as it can before the next starts, in an order that keeps changing.

mod copies;
mod decode;
mod memory;
mod parse;
mod schedule;
mod syntax;
mod warp;

use std::fmt;

pub use memory::Memory;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The line of the PTX text, from 1.
    pub line: u32,
    pub message: String,
}

impl Error {
    fn new(line: u32, message: impl Into<String>) -> Error {
        Error { line, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PTX line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}

pub struct Module {
    kernels: Vec<decode::Kernel>,
}

impl Module {
    pub fn parse(text: &str) -> Result<Module, Error> {
        let kernels: Result<_, _> = parse::parse(text)?.iter().map(decode::decode).collect();
        Ok(Module { kernels: kernels? })
    }

    /// Runs a kernel to its end. `params` holds one word for each of its parameters.
    ///
    /// # Safety
    /// Every range that `memory` allows must be valid for reads and writes, and no other thread
    /// may use the cells that the kernel touches until this returns.
    pub unsafe fn launch(
        &self,
        entry: &str,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        params: &[u64],
        memory: &Memory,
    ) -> Result<(), Error> {
        let kernel = self.kernels.iter().find(|kernel| kernel.name == entry);
        let kernel = kernel.ok_or_else(|| Error::new(1, format!("there is no entry `{entry}`")))?;
        schedule::Launch { kernel, grid, block, shared_bytes, params }.run(memory)
    }
}
