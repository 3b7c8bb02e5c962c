//! The kernel that gathers the faces, edges and corners of arrays into messages, and scatters them.

use halocline_ir::{Expr, Space, ThreadIndex, Ty};

use super::{Geometry, nest::THREADS, ptx};
use crate::code::{Code, eq, load, lt, ne, store};

/// One piece of a buffer and its place in a message, as the kernel reads it from its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Packing {
    pub packed: u64,
    pub spread: u64,
    /// The bytes that are moved at a time: 1, 4 or 8.
    pub word: u64,
    /// The words in a run, and how often it is repeated along three axes, the innermost first.
    pub counts: [u64; 4],
    pub pitches: [u64; 3],
}

impl Packing {
    pub const ENTRY: &str = "packing";

    pub fn words(&self) -> impl Iterator<Item = u64> {
        [self.packed, self.spread, self.word].into_iter().chain(self.counts).chain(self.pitches)
    }

    /// A row of blocks for each piece.
    pub fn geometry(pieces: &[Packing], processors: u32) -> Geometry {
        let most = pieces.iter().map(|piece| piece.counts.iter().product()).max().unwrap_or(1u64);
        let blocks = most.div_ceil(4 * u64::from(THREADS)).min(4 * u64::from(processors));
        Geometry {
            grid: [blocks as u32, pieces.len() as u32, 1],
            threads: THREADS,
            shared_bytes: 0,
        }
    }

    /// It takes the address of the table, and whether to pack. A piece has fewer than 2^31 words.
    pub fn ptx() -> String {
        let mut code = Code::default();
        let (table, packs) = (code.param(Ty::Ptr), code.param(Ty::U32));
        let entry = Expr::Thread(ThreadIndex::Block, 1).cast(Ty::I64) * size_of::<Packing>() as i64;
        let field = |code: &mut Code, ty, word: i64| {
            code.var(load(ty, table.get().offset(entry.clone() + 8 * word), Space::Global))
        };
        let [packed, spread] = [0, 1].map(|word| field(&mut code, Ty::Ptr, word));
        let word = field(&mut code, Ty::I64, 2);
        let counts = [3, 4, 5, 6].map(|word| field(&mut code, Ty::U32, word));
        let pitches = [7, 8, 9].map(|word| field(&mut code, Ty::I64, word));

        let of_grid = |what| Expr::Thread(what, 0) * i64::from(THREADS);
        let index = code.var(of_grid(ThreadIndex::Block) + Expr::Thread(ThreadIndex::Thread, 0));
        let total = code.var(counts[0] * counts[1].get() * counts[2] * counts[3]);
        code.repeat(lt(index, total), |code| {
            let (rest, cell) = (code.var(index), code.var(spread));
            for (count, pitch) in counts.into_iter().zip([word].into_iter().chain(pitches)) {
                code.set(cell, cell.get().offset((rest % count.get()).cast(Ty::I64) * pitch));
                code.set(rest, rest / count.get());
            }
            let staged = code.var(packed.get().offset(index.cast(Ty::I64) * word));
            let [from, to] = [(cell, staged), (staged, cell)].map(|(packing, unpacking)| {
                code.var(ne(packs, 0).select(packing.get(), unpacking.get()))
            });
            for ty in [Ty::U8, Ty::U32, Ty::U64] {
                code.when(eq(word, i64::from(ty.bytes())), |code| {
                    code.push(store(to.get(), load(ty, from.get(), Space::Global), Space::Global));
                });
            }
            code.set(index, index + of_grid(ThreadIndex::GridSize));
        });
        ptx::write(&code.finish(Packing::ENTRY), THREADS, 0).expect("it has no private array")
    }
}
