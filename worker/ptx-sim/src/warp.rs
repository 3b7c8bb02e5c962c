//! What an instruction works on: a warp's registers, and the memory that it can reach.

use std::ops::Range;

use crate::Memory;
use crate::copies::Copies;

pub const LANES: usize = 32;

/// One register of every lane. A value is extended to 64 bits as its type says.
pub type Row = [u64; LANES];

/// A bit for each lane.
pub type Mask = u32;

/// Huge as a number, wild as an address, and true as a predicate. Each half is a NaN, and so is
/// the whole.
pub const POISON: u64 = 0x7ffb_adc1_7ffb_adc1;

/// Where shared and local memory lie among generic addresses: above any address of the host's.
pub const SHARED_WINDOW: u64 = 0x5a << 56;
pub const LOCAL_WINDOW: u64 = 0x6a << 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
}

pub struct Warp<'a> {
    pub rows: &'a mut [Row],
    /// An equal part for each lane.
    pub local: &'a mut [u8],
    pub shared: &'a mut [u8],
    pub copies: &'a mut Copies,
    /// Its number in the block, and by word of shared memory the warp that has copied there since the last barrier.
    pub number: usize,
    pub copiers: &'a mut [Option<usize>],
    pub memory: &'a Memory,
    /// The allowed range that was last used, which the next access most often needs too.
    pub recent: Range<u64>,
}

pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes in which a predicate holds.
pub fn ballot(row: &Row) -> Mask {
    row.iter().rfold(0, |mask, &word| mask << 1 | word as Mask & 1)
}

impl Warp<'_> {
    /// Sets row `to`, in the lanes of `mask`, to a function of some other rows.
    #[inline(always)]
    pub fn map<const N: usize>(
        &mut self,
        mask: Mask,
        to: usize,
        from: [usize; N],
        f: impl Fn([u64; N]) -> u64,
    ) {
        if mask == Mask::MAX {
            let from = from.map(|row| &self.rows[row]);
            let mut result = [0; LANES];
            for (lane, word) in result.iter_mut().enumerate() {
                *word = f(std::array::from_fn(|operand| from[operand][lane]));
            }
            self.rows[to] = result;
        } else {
            for lane in lanes(mask) {
                self.rows[to][lane] =
                    f(std::array::from_fn(|operand| self.rows[from[operand]][lane]));
            }
        }
    }

    /// The host's address for `bytes` bytes that a lane names, which are then safe to touch.
    #[inline(always)]
    pub fn locate(
        &mut self,
        space: Space,
        lane: usize,
        address: u64,
        bytes: u64,
    ) -> Result<*mut u8, String> {
        let is_aligned = address & (bytes - 1) == 0;
        let is_recent =
            address >= self.recent.start && address.saturating_add(bytes) <= self.recent.end;
        if is_aligned && is_recent && matches!(space, Space::Global | Space::Generic) {
            return Ok(address as *mut u8);
        }
        let (space, address) = match (space, address & 0xff << 56) {
            (Space::Generic, SHARED_WINDOW) => (Space::Shared, address - SHARED_WINDOW),
            (Space::Generic, LOCAL_WINDOW) => (Space::Local, address - LOCAL_WINDOW),
            _ => (space, address),
        };
        let cells = address as usize..address.saturating_add(bytes) as usize;
        let place = match space {
            Space::Shared => self.shared.get_mut(cells).map(<[u8]>::as_mut_ptr),
            Space::Local => {
                let part = self.local.len() / LANES;
                self.local[lane * part..][..part].get_mut(cells).map(<[u8]>::as_mut_ptr)
            }
            Space::Global | Space::Generic => {
                self.recent = self.memory.around(address).cloned().unwrap_or_default();
                (cells.end as u64 <= self.recent.end).then_some(address as *mut u8)
            }
        };
        place
            .filter(|_| is_aligned)
            .ok_or_else(|| bad_access(space, lane, address, bytes, is_aligned))
    }
}

#[cold]
fn bad_access(space: Space, lane: usize, address: u64, bytes: u64, is_aligned: bool) -> String {
    let memory = match space {
        Space::Shared => "shared",
        Space::Local => "local",
        Space::Global | Space::Generic => "global",
    };
    let fault = if is_aligned { "out of bounds" } else { "misaligned" };
    format!(
        "lane {lane} touches {bytes} bytes of {memory} memory at {address:#x}, which is {fault}"
    )
}
