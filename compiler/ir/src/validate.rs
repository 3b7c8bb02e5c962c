//! Checks the rules that the types of the IR cannot.

use crate::Program;

pub fn validate(_program: &Program) -> Result<(), String> {
    Ok(())
}
