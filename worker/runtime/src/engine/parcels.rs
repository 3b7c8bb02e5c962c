//! Memory in which the program's own MPI sends and receives what lies on the device.
//!
//! MPI is never given a buffer itself. A pass may move that to a spare while a message travels, and
//! most libraries cannot share memory that is mapped as a buffer's is. It gets a *parcel*, in which
//! the cells lie packed: on the device if it takes such addresses, and else in pinned memory.

use std::ops::Range;

use anyhow::Result;
use halocline_plan::{BufferId, Piece};
use rustc_hash::FxHashMap;

use super::Engine;
use super::packer::Packer;
use crate::device::{Mark, Stream, lasting_staging};

/// Small parcels are cut from stretches of this size, since to pin or allocate one takes long.
const STRETCH: u64 = 4 << 20;
const LEAST_BYTES: u64 = 256;
/// MPI may remember their addresses, so parcels are never freed. Those of one kind take no more than
/// this, and those on the device no more than this share of what is left there.
const MAX_BYTES: u64 = 1 << 30;
const DEVICE_SHARE: u64 = 8;

/// What is going to use a parcel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    /// Only the device itself.
    Device,
    /// MPI, which only has to move the bytes.
    Mpi,
    /// MPI's own code on the host, as for a reduction.
    Host,
}

pub struct Parcel {
    /// One that is in both places is packed on the device, and carried on the host.
    on_device: Option<Slot>,
    on_host: Option<Slot>,
}

struct Slot {
    bytes: Range<u64>,
    /// The end of the last copy out of it, which nobody has waited for.
    busy: Option<Mark>,
}

impl Parcel {
    fn outermost(&mut self) -> &mut Slot {
        self.on_host.as_mut().or(self.on_device.as_mut()).expect("a parcel lies somewhere")
    }

    /// What MPI is given.
    pub fn address(&mut self) -> u64 {
        self.outermost().bytes.start
    }

    pub fn is_on_host(&self) -> bool {
        self.on_host.is_some()
    }

    /// Returns once MPI may write it.
    pub fn wait(&mut self) -> Result<()> {
        self.outermost().busy.take().map_or(Ok(()), |mark| mark.wait())
    }
}

#[derive(Default)]
struct Pool {
    /// By their size.
    idle: FxHashMap<u64, Vec<Slot>>,
    /// What is left of the last stretch.
    rest: Range<u64>,
    held: u64,
}

impl Pool {
    fn take(
        &mut self,
        bytes: u64,
        most: u64,
        allocate: impl FnOnce(u64) -> Result<u64>,
    ) -> Option<Slot> {
        let bytes = bytes.max(LEAST_BYTES).checked_next_power_of_two()?;
        if let Some(slot) = self.idle.get_mut(&bytes).and_then(Vec::pop) {
            return Some(slot);
        }
        if self.rest.end - self.rest.start < bytes {
            let stretch = bytes.max(STRETCH);
            (stretch <= most.saturating_sub(self.held)).then_some(())?;
            let start = allocate(stretch).ok()?;
            (self.rest, self.held) = (start..start + stretch, self.held + stretch);
        }
        self.rest.start += bytes;
        Some(Slot { bytes: self.rest.start - bytes..self.rest.start, busy: None })
    }

    fn give_back(&mut self, slot: Slot) {
        self.idle.entry(slot.bytes.end - slot.bytes.start).or_default().push(slot);
    }
}

#[derive(Default)]
pub struct Parcels {
    /// Whether MPI is given addresses on the device.
    is_direct: bool,
    on_device: Pool,
    on_host: Pool,
    /// Made for the first message that is not one run of bytes.
    packer: Option<Packer>,
}

impl Parcels {
    pub fn new(is_direct: bool) -> Parcels {
        Parcels { is_direct, ..Parcels::default() }
    }
}

impl Engine {
    /// Room for these cells, if there is any.
    pub fn take_parcel(&mut self, cells: &Piece, carrier: Carrier) -> Option<Parcel> {
        let (Parcels { is_direct, on_device, on_host, .. }, device) =
            (&mut self.parcels, &*self.device);
        // Only a rank that runs its program alone has all the cells of a buffer.
        (self.comm.ranks == 1).then_some(())?;
        let stays = carrier == Carrier::Device || carrier == Carrier::Mpi && *is_direct;
        let (is_packed, most) =
            (!cells.is_one_run(), MAX_BYTES.min(self.memory.room() / DEVICE_SHARE));
        let allocate = |bytes| Ok(device.mailbox(bytes)?.start);
        let near =
            (stays || is_packed).then(|| on_device.take(cells.bytes(), most, allocate)).flatten();
        if near.is_none() && (is_packed || carrier == Carrier::Device) {
            return None;
        } else if near.is_some() && stays {
            return Some(Parcel { on_device: near, on_host: None });
        }
        match on_host.take(cells.bytes(), MAX_BYTES, |bytes| lasting_staging(device, bytes)) {
            Some(far) => Some(Parcel { on_device: near, on_host: Some(far) }),
            None => {
                near.into_iter().for_each(|slot| on_device.give_back(slot));
                None
            }
        }
    }

    pub fn give_back(&mut self, Parcel { on_device, on_host }: Parcel) {
        on_device.into_iter().for_each(|slot| self.parcels.on_device.give_back(slot));
        on_host.into_iter().for_each(|slot| self.parcels.on_host.give_back(slot));
    }

    /// Fills a parcel with the cells that it was taken for. Returns once they are there.
    pub fn pack(
        &mut self,
        buffer: BufferId,
        cells: Piece,
        parcel: &mut Parcel,
        is_settled: bool,
    ) -> Result<()> {
        self.release()?;
        self.timing_copy(buffer, is_settled, |it| {
            if !is_settled {
                it.follow_last_use(buffer)?;
            }
            let from = match &parcel.on_device {
                Some(slot) => {
                    it.run_packer(buffer, &[cells], slot, true).map(|()| slot.bytes.start)?
                }
                None => it.memory.address(buffer) + cells.start,
            };
            if let Some(slot) = &parcel.on_host {
                // SAFETY: the parcel has the slot to itself, and the copy is waited for below.
                unsafe { it.device.copy_out(Stream::Rim, on_host(slot, cells.bytes()), from) }?;
                it.profile.rank.downloaded_bytes += cells.bytes();
            }
            it.device.mark(Stream::Rim)?.wait()
        })
    }

    /// Starts to copy the first `bytes` of a parcel to the cells that it was taken for.
    pub fn unpack(
        &mut self,
        buffer: BufferId,
        cells: Piece,
        parcel: &mut Parcel,
        bytes: u64,
    ) -> Result<()> {
        self.release()?;
        self.timing_copy(buffer, false, |it| {
            it.follow_last_use(buffer)?;
            if let Some(slot) = &parcel.on_host {
                let own = it.memory.address(buffer) + cells.start;
                let to = parcel.on_device.as_ref().map_or(own, |slot| slot.bytes.start);
                // SAFETY: pinned memory stays, and nothing writes the slot before it is no longer busy.
                unsafe { it.device.copy_in(Stream::Rim, to, on_host(slot, bytes)) }?;
                it.profile.rank.uploaded_bytes += bytes;
            }
            if let Some(slot) = &parcel.on_device {
                it.run_packer(buffer, &cells.first_bytes(bytes), slot, false)?;
            }
            let done = it.device.mark(Stream::Rim)?;
            it.device.follow(Stream::Main, &done)?;
            it.last_uses.insert(buffer, done.clone());
            let slots = parcel.on_device.iter_mut().chain(&mut parcel.on_host);
            slots.for_each(|slot| slot.busy = Some(done.clone()));
            Ok(())
        })
    }

    /// All copies of parcels are on the rim's stream, so kernels that use other buffers go on meanwhile.
    fn follow_last_use(&self, buffer: BufferId) -> Result<()> {
        match self.last_uses.get(&buffer) {
            Some(mark) => self.device.follow(Stream::Rim, mark),
            None => self.device.follow(Stream::Rim, &self.device.mark(Stream::Main)?),
        }
    }

    fn run_packer(
        &mut self,
        buffer: BufferId,
        pieces: &[Piece],
        slot: &Slot,
        packs: bool,
    ) -> Result<()> {
        let (device, start) = (&*self.device, self.memory.address(buffer));
        if let [run] = pieces
            && run.is_one_run()
        {
            let (spread, packed) = (start + run.start, slot.bytes.start);
            let (to, from) = if packs { (packed, spread) } else { (spread, packed) };
            return device.copy_across(Stream::Rim, to, from, run.bytes());
        }
        let packer = match &mut self.parcels.packer {
            Some(packer) => packer,
            none => none.insert(Packer::new(device, self.jit.as_ref())?),
        };
        let placed = pieces.iter().scan(slot.bytes.start, |next, piece| {
            Some((*piece, start, std::mem::replace(next, *next + piece.bytes())))
        });
        packer.run(device, Stream::Rim, &Vec::from_iter(placed), packs)
    }
}

fn on_host(slot: &Slot, bytes: u64) -> *mut [u8] {
    assert!(bytes <= slot.bytes.end - slot.bytes.start);
    std::ptr::slice_from_raw_parts_mut(slot.bytes.start as *mut u8, bytes as usize)
}
