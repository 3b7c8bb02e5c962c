//! Runs the blocks of a launch, their warps, and the ways that a warp's lanes part into.

use crate::copies::Copies;
use crate::decode::{Action, Fixed, Kernel};
use crate::warp::{LANES, Mask, POISON, Row, Warp, ballot, lanes};
use crate::{Error, Memory};

const MOST_THREADS: u64 = 1024;
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
const LARGEST_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// What an H100 lets one block have.
const MOST_SHARED_BYTES: u64 = 227 << 10;
const MOST_PARAM_BYTES: usize = 32_764;

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub params: &'a [u64],
}

/// Lanes that stand before the same instruction.
#[derive(Clone, Copy)]
struct Path {
    pc: usize,
    mask: Mask,
    /// They have tried it, and need other lanes to come.
    is_waiting: bool,
}

struct WarpState {
    rows: Vec<Row>,
    local: Vec<u8>,
    copies: Copies,
    /// Empty once every lane has returned.
    paths: Vec<Path>,
}

impl Launch<'_> {
    pub fn run(&self, memory: &Memory) -> Result<(), Error> {
        self.check().map_err(|why| Error::new(self.kernel.line, why))?;
        let warps = (volume(self.block) as usize).div_ceil(LANES);
        // Without barriers each warp runs to its end, and the next can have its registers.
        let has_barrier =
            self.kernel.code.iter().any(|each| matches!(each.action, Action::Barrier));
        let mut states: Vec<_> =
            (0..if has_barrier { warps } else { 1 }).map(|_| self.new_state()).collect();
        let mut shared =
            vec![0; (self.kernel.shared_bytes + u64::from(self.shared_bytes)) as usize];
        let mut copiers = vec![None; shared.len() / 4];

        let blocks = volume(self.grid);
        for turn in 0..blocks {
            // From both ends inward, so that neither neighbour of a block always runs before it.
            let number = if turn % 2 == 0 { blocks - 1 - turn / 2 } else { turn / 2 };
            let block = unflatten(number, self.grid);
            poison(&mut shared);
            for phase in 0.. {
                let mut stops = Vec::new();
                copiers.fill(None);
                for position in 0..warps {
                    let index =
                        if (turn + phase) % 2 == 0 { warps - 1 - position } else { position };
                    let WarpState { rows, local, copies, paths } =
                        &mut states[if has_barrier { index } else { 0 }];
                    let mut warp = Warp {
                        rows,
                        local,
                        shared: &mut shared,
                        copies,
                        number: index,
                        copiers: &mut copiers,
                        memory,
                        recent: 0..0,
                    };
                    if phase == 0 {
                        paths.push(self.start(&mut warp, block, index));
                    }
                    stops.extend(self.advance(&mut warp, paths).map_err(|mut fault| {
                        fault.message += &format!(" (warp {index} of block {block:?})");
                        fault
                    })?);
                }
                stops.dedup();
                match stops[..] {
                    [] => break,
                    [_] => {}
                    [one, other, ..] => {
                        let other = self.kernel.code[other].line;
                        let why = format!(
                            "this barrier cannot complete: a warp of block {block:?} waits at line {other}"
                        );
                        return Err(Error::new(self.kernel.code[one].line, why));
                    }
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        let Launch { kernel, grid, block, .. } = self;
        let fits = |sizes: &[u32; 3], most: [u32; 3]| {
            sizes.iter().zip(most).all(|(size, most)| (1..=most).contains(size))
        };
        let most_threads = kernel.max_threads.unwrap_or(MOST_THREADS).min(MOST_THREADS);
        if !fits(grid, LARGEST_GRID) {
            Err(format!("no GPU takes a grid of {grid:?}"))
        } else if !fits(block, LARGEST_BLOCK) || volume(*block) > most_threads {
            Err(format!("a block of {block:?} does not fit the limit of {most_threads} threads"))
        } else if kernel.shared_bytes + u64::from(self.shared_bytes) > MOST_SHARED_BYTES {
            Err(format!("a block may have {MOST_SHARED_BYTES} bytes of shared memory"))
        } else if 8 * kernel.params > MOST_PARAM_BYTES {
            Err(format!("a kernel may have {MOST_PARAM_BYTES} bytes of parameters"))
        } else if self.params.len() != kernel.params {
            Err(format!("the kernel has {} parameters, not {}", kernel.params, self.params.len()))
        } else {
            Ok(())
        }
    }

    fn new_state(&self) -> WarpState {
        let value = |fixed: &Fixed| match *fixed {
            Fixed::Constant(word) => word,
            Fixed::Param(index) => self.params[index],
            Fixed::BlockSize(axis) => self.block[axis].into(),
            Fixed::GridSize(axis) => self.grid[axis].into(),
            Fixed::Register | Fixed::Thread(_) | Fixed::Block(_) | Fixed::Lane => POISON,
        };
        let rows = self.kernel.rows.iter().map(|fixed| [value(fixed); LANES]).collect();
        WarpState {
            rows,
            local: vec![0; self.kernel.local_bytes as usize * LANES],
            copies: Copies::default(),
            paths: Vec::new(),
        }
    }

    fn start(&self, warp: &mut Warp, block: [u64; 3], index: usize) -> Path {
        let first = (index * LANES) as u64;
        let mut thread = unflatten(first, self.block);
        let threads: [[u64; 3]; LANES] = std::array::from_fn(|_| {
            let this = thread;
            for (place, size) in thread.iter_mut().zip(self.block) {
                *place = if *place + 1 == size.into() { 0 } else { *place + 1 };
                if *place != 0 {
                    break;
                }
            }
            this
        });
        for (row, fixed) in warp.rows.iter_mut().zip(&self.kernel.rows) {
            match *fixed {
                Fixed::Register => row.fill(POISON),
                Fixed::Thread(axis) => *row = std::array::from_fn(|lane| threads[lane][axis]),
                Fixed::Block(axis) => row.fill(block[axis]),
                Fixed::Lane => *row = std::array::from_fn(|lane| lane as u64),
                _ => {}
            }
        }
        poison(warp.local);
        let count = (volume(self.block) - first).min(LANES as u64);
        Path { pc: 0, mask: Mask::MAX >> (LANES as u64 - count), is_waiting: false }
    }

    /// Runs a warp to its end, or past the next barrier, which it then names. The lanes that are
    /// furthest behind go first, so those that a branch parted meet again.
    fn advance(&self, warp: &mut Warp, paths: &mut Vec<Path>) -> Result<Option<usize>, Error> {
        let runnable =
            |paths: &[Path]| paths.iter().filter(|path| !path.is_waiting).map(|path| path.pc).min();
        while let Some(pc) = runnable(paths) {
            let mask =
                paths.extract_if(.., |path| path.pc == pc).fold(0, |mask, path| mask | path.mask);
            let next = paths.iter().map(|path| path.pc).filter(|&other| other > pc).min();
            self.follow(
                warp,
                Path { pc, mask, is_waiting: false },
                next.unwrap_or(usize::MAX),
                paths,
            )?;
        }
        let Some(&Path { pc, mask, .. }) = paths.iter().min_by_key(|path| path.pc) else {
            return Ok(None);
        };
        let instruction = &self.kernel.code[pc];
        let why = match instruction.action {
            Action::Barrier if paths.len() == 1 => {
                paths[0] = Path { pc: pc + 1, mask, is_waiting: false };
                return Ok(Some(pc));
            }
            Action::Barrier => {
                format!("this barrier cannot complete: only the lanes {mask:#x} reach it")
            }
            _ => format!("only the lanes {mask:#x} of its mask reach this shuffle or vote"),
        };
        Err(Error::new(instruction.line, why))
    }

    /// Runs one path until it parts, waits, ends, or reaches the others at `limit`.
    fn follow(
        &self,
        warp: &mut Warp,
        path: Path,
        limit: usize,
        paths: &mut Vec<Path>,
    ) -> Result<(), Error> {
        let Path { mut pc, mask, .. } = path;
        let is_alone = paths.is_empty();
        let mut leave = |pc, mask, is_waiting| {
            paths.extend((mask != 0).then_some(Path { pc, mask, is_waiting }))
        };
        while pc < limit {
            let Some(instruction) = self.kernel.code.get(pc) else { return Ok(()) };
            let active = mask
                & instruction.guard.map_or(Mask::MAX, |(row, flip)| ballot(&warp.rows[row]) ^ flip);
            let fault = |why| Error::new(instruction.line, why);
            match &instruction.action {
                _ if active == 0 => {}
                Action::Compute(run) => run(warp, active),
                Action::Access(run) => run(warp, active).map_err(fault)?,
                Action::Branch { target, .. } if active == mask && is_alone => {
                    pc = *target;
                    continue;
                }
                Action::Branch { is_uniform: true, .. } if active != mask => {
                    return Err(fault("the lanes disagree on a `bra.uni`".into()));
                }
                Action::Branch { target, .. } => {
                    leave(*target, active, false);
                    leave(pc + 1, mask & !active, false);
                    return Ok(());
                }
                Action::Return => {
                    leave(pc + 1, mask & !active, false);
                    return Ok(());
                }
                Action::Trap => return Err(fault("the kernel trapped".into())),
                Action::Exchange { members, run } => {
                    let named = |lane: usize| warp.rows[*members][lane] as Mask;
                    if lanes(active).any(|lane| named(lane) >> lane & 1 == 0) {
                        return Err(fault("a lane takes part that the mask leaves out".into()));
                    } else if lanes(active).any(|lane| named(lane) & !active != 0) {
                        leave(pc, active, true);
                        leave(pc + 1, mask & !active, false);
                        return Ok(());
                    }
                    run(warp, active);
                }
                Action::Barrier => {
                    leave(pc, active, true);
                    leave(pc + 1, mask & !active, false);
                    return Ok(());
                }
            }
            pc += 1;
        }
        leave(pc, mask, false);
        Ok(())
    }
}

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).product()
}

fn unflatten(number: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [number % x, number / x % y, number / (x * y)]
}

fn poison(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(POISON.to_le_bytes());
    rest.fill(0xff);
}
