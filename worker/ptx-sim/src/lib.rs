//! Runs PTX without a GPU.

mod memory;

use std::fmt;

pub use memory::Memory;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub line: u32,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PTX line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}

pub struct Module {}

impl Module {
    pub fn parse(_text: &str) -> Result<Module, Error> {
        Err(Error { line: 0, message: "the simulator is not written yet".into() })
    }

    /// # Safety
    /// Every range that `memory` allows must be valid for reads and writes.
    pub unsafe fn launch(
        &self,
        _entry: &str,
        _grid: [u32; 3],
        _block: [u32; 3],
        _shared_bytes: u32,
        _params: &[u64],
        memory: &Memory,
    ) -> Result<(), Error> {
        memory.around(0);
        Ok(())
    }
}
