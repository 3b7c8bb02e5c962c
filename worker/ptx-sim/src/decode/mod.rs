//! Turns each statement into a closure, with its operands resolved to rows of registers.
//! Constants, parameters and special registers get rows too, so every operand is read alike.

mod access;
mod arithmetic;
mod convert;
mod exchange;
mod number;

use std::collections::HashMap;

use self::number::Type;
use crate::Error;
use crate::syntax::{Array, Entry, Operand, Statement};
use crate::warp::{Mask, Warp};

/// What a GPU lets one thread have.
const MOST_LOCAL_BYTES: u64 = 512 << 10;

pub struct Kernel {
    pub name: String,
    pub line: u32,
    pub params: usize,
    pub max_threads: Option<u64>,
    pub local_bytes: u64,
    /// Without what the launch adds.
    pub shared_bytes: u64,
    pub rows: Vec<Fixed>,
    pub code: Vec<Instruction>,
}

/// What a row holds when a warp starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fixed {
    Register,
    Constant(u64),
    Param(usize),
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
}

pub struct Instruction {
    pub line: u32,
    /// A predicate's row, and the lanes in which to invert it.
    pub guard: Option<(usize, Mask)>,
    pub action: Action,
}

type Step<T> = Box<dyn Fn(&mut Warp, Mask) -> T + Send + Sync>;

pub enum Action {
    Compute(Step<()>),
    Access(Step<Result<(), String>>),
    /// Runs once all the lanes that the row `members` names are there.
    Exchange {
        members: usize,
        run: Step<()>,
    },
    Branch {
        target: usize,
        is_uniform: bool,
    },
    Barrier,
    Return,
    Trap,
}

type Decoded<T = Action> = Result<T, String>;

pub fn decode(entry: &Entry) -> Result<Kernel, Error> {
    let (mut local_bytes, mut shared_bytes) = (0u64, 0u64);
    let mut arrays = HashMap::new();
    // The array that the launch sizes lies after the others.
    let (sized, open): (Vec<&Array>, Vec<_>) =
        entry.arrays.iter().partition(|array| array.bytes.is_some());
    for array in sized.into_iter().chain(open) {
        let end = if array.is_shared { &mut shared_bytes } else { &mut local_bytes };
        let start = end.next_multiple_of(array.align.min(MOST_LOCAL_BYTES));
        arrays.insert(array.name, start);
        *end = start.saturating_add(array.bytes.unwrap_or(0));
        if *end > MOST_LOCAL_BYTES {
            return Err(Error::new(entry.line, format!("`{}` is too large for a GPU", array.name)));
        }
    }
    let (rows, registers, fixed, modifiers) = Default::default();
    let mut decoder = Decoder { entry, arrays, rows, registers, fixed, modifiers, operands: &[] };
    let code = entry.body.iter().map(|statement| {
        let explain = |why| Error::new(statement.line, format!("`{}`: {why}", statement.opcode));
        decoder.instruction(statement).map_err(explain)
    });
    let code = code.collect::<Result<_, _>>()?;
    Ok(Kernel {
        name: entry.name.into(),
        line: entry.line,
        params: entry.params.len(),
        max_threads: entry.max_threads,
        local_bytes,
        shared_bytes,
        rows: decoder.rows,
        code,
    })
}

struct Decoder<'a> {
    entry: &'a Entry<'a>,
    /// The address of each array in its own space.
    arrays: HashMap<&'a str, u64>,
    rows: Vec<Fixed>,
    registers: HashMap<&'a str, usize>,
    fixed: HashMap<Fixed, usize>,
    /// Those of the statement in hand that have not been understood yet.
    modifiers: Vec<&'a str>,
    operands: &'a [Operand<'a>],
}

impl<'a> Decoder<'a> {
    fn instruction(&mut self, statement: &'a Statement<'a>) -> Decoded<Instruction> {
        self.modifiers = statement.opcode.split('.').collect();
        self.operands = &statement.operands;
        let guard = statement.guard.as_ref().map(|guard| self.predicate(guard)).transpose()?;
        let action = match self.modifiers.remove(0) {
            "bra" => {
                let [Operand::Name(label)] = self.operands()? else {
                    return Err("expected a label".into());
                };
                let target = *self.entry.labels.get(label).ok_or(format!("no label `{label}`"))?;
                Action::Branch { target, is_uniform: self.has("uni") }
            }
            "ret" | "exit" => Action::Return,
            "trap" => Action::Trap,
            "bar" | "barrier" if self.has("sync") && self.operands == [Operand::Int(0)] => {
                self.has("aligned");
                Action::Barrier
            }
            // Each access is complete before the next begins, and there are no caches to warm.
            "membar" | "fence" | "prefetch" => {
                self.modifiers.clear();
                Action::Compute(Box::new(|_, _| {}))
            }
            "cp" if self.has("async") => self.copy()?,
            "ld" => self.load()?,
            "st" => self.store()?,
            "atom" => self.atomic(true)?,
            "red" => self.atomic(false)?,
            "cvta" => self.convert_address()?,
            "cvt" => self.convert()?,
            "mov" => self.mov()?,
            "setp" => self.compare()?,
            "selp" => self.select()?,
            "shfl" if self.has("sync") => self.shuffle()?,
            "vote" if self.has("sync") => self.vote()?,
            name => self.arithmetic(name)?,
        };
        match self.modifiers.first() {
            Some(modifier) => Err(format!("`.{modifier}` is not simulated here")),
            None => Ok(Instruction { line: statement.line, guard, action }),
        }
    }

    /// Takes a modifier, if it is there.
    fn has(&mut self, modifier: &str) -> bool {
        self.one_of(&[modifier]).is_some()
    }

    fn one_of(&mut self, choices: &[&str]) -> Option<&'a str> {
        let position = self.modifiers.iter().position(|modifier| choices.contains(modifier))?;
        Some(self.modifiers.remove(position))
    }

    /// Takes the last modifier.
    fn ty(&mut self) -> Decoded<Type> {
        self.modifiers.pop().and_then(Type::parse).ok_or_else(unknown)
    }

    fn operands<const N: usize>(&self) -> Decoded<&'a [Operand<'a>; N]> {
        self.operands.try_into().map_err(|_| format!("expected {N} operands"))
    }

    fn fixed(&mut self, fixed: Fixed) -> usize {
        *self.fixed.entry(fixed).or_insert_with(|| {
            self.rows.push(fixed);
            self.rows.len() - 1
        })
    }

    /// The width of a declared register.
    fn bits(&self, name: &str) -> Option<u32> {
        if let Some(&(bits, None)) = self.entry.registers.get(name) {
            return Some(bits);
        }
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let &(bits, count) = self.entry.registers.get(prefix)?;
        (name[prefix.len()..].parse::<u64>().ok()? < count?).then_some(bits)
    }

    /// The row of a register that holds `ty`. One that is wider may hold a small integer.
    fn register(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<usize> {
        let &Operand::Name(name) = operand else { return Err("expected a register".into()) };
        let bits = if name == "_" {
            ty.bits()
        } else {
            self.bits(name).ok_or(format!("`{name}` is not declared"))?
        };
        if bits < ty.bits() || bits > ty.bits() && matches!(ty, Type::Pred | Type::F32) {
            return Err(format!("`{name}` has {bits} bits, not {}", ty.bits()));
        }
        Ok(*self.registers.entry(name).or_insert_with(|| {
            self.rows.push(Fixed::Register);
            self.rows.len() - 1
        }))
    }

    fn source(&mut self, operand: &Operand<'a>, ty: Type) -> Decoded<usize> {
        let word = match (operand, ty) {
            (Operand::Name(name), _) => match (special(name), self.arrays.get(name)) {
                (Some(special), _) => return Ok(self.fixed(special)),
                (_, Some(&address)) => address,
                _ => return self.register(operand, ty),
            },
            (&Operand::Int(number), Type::Pred) => u64::from(number != 0),
            (&Operand::Int(number), _) if !ty.is_float() => number,
            (&Operand::F32(number), Type::F32 | Type::U32) => number.to_bits().into(),
            (&Operand::F64(number), Type::F32) => (number as f32).to_bits().into(),
            (&Operand::F64(number), Type::F64 | Type::U64) => number.to_bits(),
            _ => return Err(format!("{operand:?} is no value of this type")),
        };
        Ok(self.fixed(Fixed::Constant(word)))
    }

    fn predicate(&mut self, operand: &Operand<'a>) -> Decoded<(usize, Mask)> {
        match *operand {
            Operand::Not(name) => Ok((self.register(&Operand::Name(name), Type::Pred)?, Mask::MAX)),
            _ => Ok((self.source(operand, Type::Pred)?, 0)),
        }
    }

    /// An instruction that sets its first operand to a function of the others, lane by lane.
    fn lanewise<const N: usize>(
        &mut self,
        to: Type,
        from: [Type; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded {
        let (to, from) = self.rows_of(to, from)?;
        Ok(Action::Compute(Box::new(move |warp, mask| warp.map(mask, to, from, &f))))
    }

    fn rows_of<const N: usize>(
        &mut self,
        to: Type,
        from: [Type; N],
    ) -> Decoded<(usize, [usize; N])> {
        if self.operands.len() != N + 1 {
            return Err(format!("expected {} operands", N + 1));
        }
        let mut rows = [0; N];
        for ((row, operand), ty) in rows.iter_mut().zip(&self.operands[1..]).zip(from) {
            *row = self.source(operand, ty)?;
        }
        Ok((self.register(&self.operands[0], to)?, rows))
    }
}

fn special(name: &str) -> Option<Fixed> {
    if name == "%laneid" {
        return Some(Fixed::Lane);
    }
    let (name, axis) = name.split_once('.')?;
    let axis = ["x", "y", "z"].iter().position(|&each| each == axis)?;
    match name {
        "%tid" => Some(Fixed::Thread(axis)),
        "%ntid" => Some(Fixed::BlockSize(axis)),
        "%ctaid" => Some(Fixed::Block(axis)),
        "%nctaid" => Some(Fixed::GridSize(axis)),
        _ => None,
    }
}

fn unknown() -> String {
    "this instruction is not simulated".into()
}
