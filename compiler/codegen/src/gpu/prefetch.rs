//! Asks the second cache for the cells that a later block will read.
//!
//! A large kernel leaves room for few threads, and they cannot keep enough loads in flight to fill
//! the memory's pipes. A prefetch holds no register.

use std::ops::Range;

use halocline_ir::{Expr, Simt, Stmt, Ty};

use crate::access::Access;
use crate::code::{Code, Reg};
use crate::specialise::Specialised;

/// The bytes that are read between a prefetch and its load. Much more, and the cache has lost the line.
const LEAD: i64 = 3_600_000;
/// In rows. Those next to a band are read from memory twice.
const LEAST_BAND: i64 = 32;

/// The [band](super::Mapping::band) for a grid of so many `rows` of threads, each of which prefetches `bytes`.
pub fn band(bytes: i64, rows: i64, block: [u32; 3]) -> u32 {
    let blocks = LEAD / (bytes.max(1) << block[1]);
    blocks.max(LEAST_BAND >> block[1]).min(rows >> block[1]).max(1).ilog2()
}

/// Of the reads that walk through one array side by side, the one that comes to each cell first.
fn leading_reads(specialised: &Specialised, outer: usize) -> Vec<&Access> {
    let domain = specialised.domain();
    let streams = |access: &&Access| {
        let is_plain =
            access.param.is_some() && access.spread.is_empty() && access.within == domain;
        !access.writes && access.certain && is_plain && access.strides.iter().all(|&it| it > 0)
    };
    let mut reads = Vec::from_iter(specialised.accesses.iter().filter(streams));
    reads.sort_by_key(|access| std::cmp::Reverse(access.offset));
    let mut leading: Vec<&Access> = Vec::new();
    for read in reads {
        let length = read.strides[outer] * specialised.extents[outer];
        let is_ahead = |other: &&Access| {
            other.buffer == read.buffer && 2 * (other.offset - read.offset) < length
        };
        if !leading.iter().any(is_ahead) {
            leading.push(read);
        }
    }
    leading
}

pub fn bytes_per_cell(specialised: &Specialised, outer: usize) -> i64 {
    leading_reads(specialised, outer).iter().map(|read| i64::from(read.ty.bytes())).sum()
}

/// For the iterations that lie these distances further along `outer`.
pub fn emit(code: &mut Code, specialised: &Specialised, outer: usize, distances: Range<i64>) {
    let kernel = &specialised.kernel;
    for read in leading_reads(specialised, outer) {
        let Some((param, Some((_, start)))) =
            read.param.map(|param| (kernel.params[param], specialised.pointers[param]))
        else {
            continue;
        };
        let terms = kernel.axes.iter().zip(&read.strides);
        let bytes = terms.fold(Expr::i64(read.offset - start), |bytes, (axis, &stride)| {
            bytes + Reg { var: axis.index, ty: Ty::I64 } * stride
        });
        let addr = code.var(code.reg(param).get().offset(bytes));
        for distance in distances.clone() {
            let later = addr.get().offset(Expr::i64(distance * read.strides[outer]));
            code.push(Stmt::Simt(Simt::Prefetch(later)));
        }
    }
}
