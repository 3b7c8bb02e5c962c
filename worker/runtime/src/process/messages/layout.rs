//! Where the bytes of a message lie, if they are runs of one length that repeat along up to three axes.

use std::ffi::c_int;

use halocline_plan::Piece;
use mpi::ffi::{self, MPI_Datatype as Type};

use super::envelope::{Combiner, envelope};

#[derive(Clone, Copy)]
pub struct Layout {
    /// From the address of the buffer to its first byte.
    pub offset: i64,
    /// It counts from there.
    pub piece: Piece,
    /// The named type that it is made of, and the size of that.
    cell: (Type, u64),
}

impl Layout {
    /// # Safety
    /// The type must be valid.
    pub unsafe fn of(ty: Type, count: i64) -> Option<Layout> {
        // SAFETY: as the caller promises.
        unsafe { Layout::of_one(ty)?.repeated(count, extent(ty)) }
    }

    unsafe fn of_one(ty: Type) -> Option<Layout> {
        // SAFETY: the type is valid, and there is room for what its envelope says.
        unsafe {
            let (combiner, counts) = envelope(ty);
            if combiner == Combiner::Named {
                let mut size = 0;
                ffi::MPI_Type_size(ty, &mut size);
                let whole = Layout {
                    offset: 0,
                    piece: Piece::run(0..size as u64),
                    cell: (ty, size as u64),
                };
                return (size > 0 && i64::from(size) == extent(ty)).then_some(whole);
            }
            let [integers, addresses, 1] = counts else { return None };
            let (mut numbers, mut bytes) =
                (vec![0; integers as usize], vec![0; addresses as usize]);
            let (at, of, mut inner) = (numbers.as_mut_ptr(), bytes.as_mut_ptr(), ty);
            ffi::MPI_Type_get_contents(ty, integers, addresses, 1, at, of, &mut inner);
            let (cell, step) = (Layout::of_one(inner), extent(inner));
            if envelope(inner).0 != Combiner::Named {
                ffi::MPI_Type_free(&mut inner);
            }
            match (combiner, &numbers[..]) {
                (Combiner::Dup | Combiner::Resized, []) => cell,
                (Combiner::Contiguous, &[count]) => cell?.repeated(count, step),
                (Combiner::Vector, &[count, length, stride]) => {
                    cell?.repeated(length, step)?.repeated(count, i64::from(stride) * step)
                }
                (Combiner::Hvector, &[count, length]) => {
                    cell?.repeated(length, step)?.repeated(count, bytes[0] as i64)
                }
                (Combiner::Subarray, &[rank, ref dims @ .., order]) => {
                    cell?.subarray(step, dims, rank as usize, order == ffi::MPI_ORDER_C as c_int)
                }
                _ => None,
            }
        }
    }

    /// `dims` has the whole array's sizes, then the part's, and then the part's starts.
    fn subarray(
        mut self,
        mut step: i64,
        dims: &[c_int],
        rank: usize,
        is_c: bool,
    ) -> Option<Layout> {
        for dim in (0..rank).map(|inner| if is_c { rank - 1 - inner } else { inner }) {
            self = self.repeated(dims[rank + dim], step)?;
            self.offset += i64::from(dims[2 * rank + dim]) * step;
            step *= i64::from(dims[dim]);
        }
        Some(self)
    }

    fn repeated(self, count: impl TryInto<u64>, step: i64) -> Option<Layout> {
        let piece = self.piece.nested(count.try_into().ok()?, step.try_into().ok()?)?;
        Some(Layout { piece, ..self })
    }

    /// The count and the type of the same cells, once they are packed.
    pub fn packed(self) -> Option<(c_int, Type)> {
        Some(((self.piece.bytes() / self.cell.1).try_into().ok()?, self.cell.0))
    }

    /// For a message that is sent so and its receiver's `room`, if both are rows of one length: the
    /// bytes of a row, the number of rows, and the pitch on each side.
    pub fn as_rows(self, room: Layout) -> Option<(u64, u64, [u64; 2])> {
        let rows = |Piece { counts, pitches, .. }| {
            (counts[2] * counts[3] == 1).then_some((counts[0], counts[1], pitches[1]))
        };
        match (rows(self.piece)?, rows(room.piece)?) {
            ((bytes, count, pitch), (_, 1, _)) => Some((bytes, count, [pitch, bytes])),
            ((bytes, count, from), (length, _, to)) if bytes == length => {
                Some((bytes, count, [from, to]))
            }
            ((all, 1, _), (bytes, count, pitch)) if all == bytes * count => {
                Some((bytes, count, [bytes, pitch]))
            }
            _ => None,
        }
    }
}

/// # Safety
/// The type must be valid.
pub unsafe fn extent(ty: Type) -> i64 {
    let [mut lower, mut extent] = [0; 2];
    // SAFETY: as the caller promises.
    unsafe { ffi::MPI_Type_get_extent(ty, &mut lower, &mut extent) };
    extent as i64
}
