//! Copies between the program's device memory and the parcels of its own messages.

use anyhow::Result;
use halocline_ir::Direction;
use halocline_plan::{BufferId, Piece};

use super::Host;
use super::abi::serve;
use crate::engine::{self, Carrier};

/// Room for some cells on the device, packed as MPI is to have them.
pub struct Parcel {
    /// The address of the first, with its tag. The piece counts from there.
    first: u64,
    cells: Piece,
    /// It is taken only to be given back.
    room: Option<engine::Parcel>,
}

impl Parcel {
    /// `None` if there is no room, or if the checker has to see each byte.
    pub fn new(first: u64, cells: Piece, carrier: Carrier) -> Option<Parcel> {
        let room = serve("MPI", |host| {
            host.device_bytes(first, cells.hull().end)?;
            let checks = host.checks;
            Ok((!checks).then(|| host.queue.engine().take_parcel(&cells, carrier)).flatten())
        });
        Some(Parcel { first, cells, room: Some(room?) })
    }

    fn room(&mut self) -> &mut engine::Parcel {
        self.room.as_mut().expect("it has not been dropped")
    }

    /// What MPI is given.
    pub fn address(&mut self) -> u64 {
        self.room().address()
    }

    pub fn is_on_host(&mut self) -> bool {
        self.room().is_on_host()
    }

    /// Returns once it holds what the cells do.
    pub fn pack(&mut self) {
        serve("MPI", |host| host.pack(self.first, self.cells, self.room()));
    }

    /// Returns once MPI may write it.
    pub fn clear(&mut self) {
        serve("MPI", |_| self.room().wait());
    }

    /// Gives the cells its first `bytes`, as far as they go.
    pub fn unpack(&mut self, bytes: u64) {
        self.unpack_to(self.first, self.cells, bytes);
    }

    /// The same for other cells, if it stays on the device.
    pub fn unpack_to(&mut self, first: u64, cells: Piece, bytes: u64) {
        let bytes = bytes.min(cells.bytes());
        if bytes > 0 {
            serve("MPI", |host| host.unpack(first, cells, self.room(), bytes));
        }
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        let Some(room) = self.room.take() else { return };
        serve("MPI", |host| {
            host.queue.engine().give_back(room);
            Ok(())
        });
    }
}

/// The host is about to wait for other ranks, so the device should get on with the launches that wait.
pub fn work_beside_messages() {
    serve("MPI", |host| match host.queue.engine().has_peers_of_its_own() {
        true => host.queue.start(),
        false => Ok(()),
    });
}

/// Makes the calling thread ready to use the device.
pub fn enter_device() {
    serve("MPI", |_| Ok(()));
}

impl Host {
    fn pack(&mut self, first: u64, cells: Piece, parcel: &mut engine::Parcel) -> Result<()> {
        let (owner, buffer, cells) = self.find_cells(first, cells)?;
        let (buffer, is_settled) = self.queue.before_reading(buffer)?;
        if parcel.is_on_host() {
            self.count_parcel(owner, Direction::Host, cells.bytes());
        }
        self.queue.engine().pack(buffer, cells, parcel, is_settled)
    }

    fn unpack(
        &mut self,
        first: u64,
        cells: Piece,
        parcel: &mut engine::Parcel,
        bytes: u64,
    ) -> Result<()> {
        let (owner, buffer, cells) = self.find_cells(first, cells)?;
        // To the host's table, the message is a kernel that writes some of these bytes.
        self.fill(owner)?;
        self.note_change(owner)?;
        self.note_written(owner, &(owner + cells.start..owner + cells.hull().end))?;
        let buffer = self.queue.before_writing(buffer)?;
        if parcel.is_on_host() {
            self.count_parcel(owner, Direction::Device, bytes);
        }
        self.queue.engine().unpack(buffer, cells, parcel, bytes)?;
        self.settle()
    }

    /// The start of the mapping whose buffer has these cells, that buffer, and the cells in it.
    fn find_cells(&mut self, first: u64, cells: Piece) -> Result<(u64, BufferId, Piece)> {
        let (holder, offset) = self.device_bytes(first, cells.hull().end)?;
        let (owner, shift) = self.present.owner(holder);
        let (start, buffer) = (owner.host.start, owner.buffer);
        self.refresh(start, None)?;
        Ok((start, buffer, Piece { start: shift + offset, ..cells }))
    }

    fn count_parcel(&mut self, owner: u64, to: Direction, bytes: u64) {
        let origin = self.present.at(owner).origin.clone();
        self.count_copy(origin.cause(), to, bytes);
    }
}
