//! The statements by which host code hands a construct its words, and takes them back.
//!
//! The words are kept in a frame of the support code's, so the user's scope gains no variable.

use std::fmt::Write;

use halocline_ir::{Ty, VarId};

pub struct Word {
    pub var: VarId,
    pub ty: Ty,
    /// A Fortran expression.
    pub code: String,
    /// Unless these hold, tested in order, the word is 0.
    pub guards: Vec<String>,
}

/// Fortran has no unsigned integers.
pub fn number(key: u64) -> String {
    format!("({}_8)", key as i64)
}

/// Fortran's `.and.` need not stop at the first that fails.
pub fn guarded(guards: &[String], code: &str) -> String {
    let tests: String = guards.iter().map(|guard| format!("if ({guard}) then\n")).collect();
    format!("{tests}{code}{}", "\nend if".repeat(guards.len()))
}

/// Opens the frame `id`, and fills it.
pub fn begin(id: u64, words: &[Word]) -> String {
    let mut text = format!("call hc_begin({},{}_8)", number(id), words.len());
    for (index, Word { ty, code, guards, .. }) in words.iter().enumerate() {
        let put = match ty {
            _ if code.is_empty() => continue,
            Ty::F32 => format!("call hc_put_single({index}_8,hc_real({code},4))"),
            Ty::F64 => format!("call hc_put_double({index}_8,hc_real({code},8))"),
            Ty::Bool => format!("if ({code}) call hc_put_integer({index}_8,1_8)"),
            _ => format!("call hc_put_integer({index}_8,hc_int({code},8))"),
        };
        let _ = write!(text, "\n{}", guarded(guards, &put));
    }
    text
}

pub fn run(key: u64) -> String {
    format!("call hc_run({})", number(key))
}

/// Closes the frame `id`, and any that a jump has left open inside it.
pub fn end(id: u64) -> String {
    format!("call hc_end({})", number(id))
}

/// The value that a word of the open frame has.
pub fn fetch(index: usize, ty: Ty) -> String {
    match ty {
        Ty::F32 => format!("hc_single({index}_8)"),
        Ty::F64 => format!("hc_double({index}_8)"),
        Ty::Bool => format!("hc_integer({index}_8)/=0"),
        _ => format!("hc_integer({index}_8)"),
    }
}
