//! PTX as it was written.

use std::collections::HashMap;

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register, a label, a parameter or an array.
    Name(&'a str),
    Int(u64),
    F32(f32),
    F64(f64),
    Not(&'a str),
    /// `[base+offset]`
    Address(Box<Operand<'a>>, u64),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `a|b`
    Pair(&'a str, &'a str),
}

pub struct Statement<'a> {
    pub line: u32,
    pub guard: Option<Operand<'a>>,
    /// With its modifiers, as in `add.rn.f64`.
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone, Copy)]
pub struct Array<'a> {
    pub name: &'a str,
    pub is_shared: bool,
    pub align: u64,
    /// `None` if the launch decides.
    pub bytes: Option<u64>,
}

#[derive(Default)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub line: u32,
    pub params: Vec<&'a str>,
    pub max_threads: Option<u64>,
    /// By name, or by prefix with a count: the width in bits, which is 1 for a predicate.
    pub registers: HashMap<&'a str, (u32, Option<u64>)>,
    pub arrays: Vec<Array<'a>>,
    /// The statement that each label stands before.
    pub labels: HashMap<&'a str, usize>,
    pub body: Vec<Statement<'a>>,
}
