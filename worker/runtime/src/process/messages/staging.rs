//! The buffers of the program's messages.
//!
//! One in the device's memory is replaced by a [`Parcel`], so `host_data` works whether or not the
//! library is CUDA-aware. One in a guarded block is lent for as long as the message lasts.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use halocline_plan::Piece;
use mpi::ffi::{self, MPI_Datatype, MPI_Status};

use super::layout::{Layout, extent};
use crate::engine::Carrier;
use crate::host::{Parcel, copy_for, enter_device, is_device};
use crate::process::blocks;
use crate::process::guards::{self, Need};

/// Whether MPI has ever been given an address on the device.
static HAS_GONE_DIRECT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Sent,
    /// A status will say how much has come.
    Received,
    /// It is read too, or nothing says how much of it is written.
    Changed,
}

/// A message's buffer, count and type.
pub type Data = (u64, c_int, MPI_Datatype);

pub struct Buffer {
    /// What MPI is given.
    pub address: u64,
    usage: Use,
    care: Care,
}

enum Care {
    None,
    Lent(Range<u64>),
    /// The parcel holds the cells of the message, and no others.
    Exact(Parcel),
    Hull(Hull),
}

/// A copy on the host of all the bytes from a message's first to its last.
struct Hull {
    bytes: Range<u64>,
    copy: Copy,
    /// The count and the type of a receive. That is a duplicate, since the program may free its own.
    received: Option<(c_int, MPI_Datatype)>,
}

enum Copy {
    Pinned(Parcel),
    Pageable(Vec<u8>),
}

// SAFETY: a program with threads has MPI at the level `Multiple`, where any of them may use a type.
unsafe impl Send for Hull {}

pub fn needs_care(address: u64) -> bool {
    crate::process::is_program()
        && (is_device(address) || blocks::around(address).is_some_and(|it| !it.pages.is_empty()))
}

/// Any call may advance a transfer from a GPU's memory, for which UCX needs the thread to have a context.
pub fn prepare_thread() {
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    let is_needed = HAS_GONE_DIRECT.load(Ordering::Relaxed) && crate::process::is_program();
    if is_needed && !IS_PREPARED.replace(true) {
        enter_device();
    }
}

impl Buffer {
    pub fn plain(address: u64) -> Buffer {
        Buffer { address, usage: Use::Sent, care: Care::None }
    }

    /// For a routine that is given the program's own count and type. `count` is asked only for a
    /// buffer that needs care.
    ///
    /// # Safety
    /// If that is positive, the type must be valid.
    pub unsafe fn new(
        address: u64,
        count: impl FnOnce() -> i64,
        ty: MPI_Datatype,
        (usage, carrier): (Use, Carrier),
    ) -> Buffer {
        let count = if needs_care(address) { count() } else { 0 };
        if count <= 0 {
            return Buffer::plain(address);
        }
        // SAFETY: as the caller promises.
        unsafe {
            let dense = Buffer::layout(address, count, ty).filter(|it| it.piece.is_one_run());
            match dense
                .and_then(|it| Some((Buffer::exact(address, it, usage, carrier)?, it.offset)))
            {
                Some((it, offset)) => {
                    Buffer { address: it.address.wrapping_add_signed(-offset), ..it }
                }
                None => Buffer::whole(address, count, ty, usage),
            }
        }
    }

    /// For a send or a receive. Also gives what MPI is to get in the place of `data`, since cells with
    /// gaps between them are packed.
    ///
    /// # Safety
    /// If the count is positive, the type must be valid.
    pub unsafe fn packed(
        (address, count, ty): Data,
        usage: Use,
        carrier: Carrier,
    ) -> (Buffer, Data) {
        if count <= 0 || !needs_care(address) {
            return (Buffer::plain(address), (address, count, ty));
        }
        // SAFETY: as the caller promises.
        unsafe {
            let layout = Buffer::layout(address, count.into(), ty);
            let packed = layout
                .and_then(|it| Some((it.packed()?, Buffer::exact(address, it, usage, carrier)?)));
            let ((count, ty), buffer) = packed
                .unwrap_or_else(|| ((count, ty), Buffer::whole(address, count.into(), ty, usage)));
            let data = (buffer.address, count, ty);
            (buffer, data)
        }
    }

    /// Only that of a buffer on the device matters.
    unsafe fn layout(address: u64, count: i64, ty: MPI_Datatype) -> Option<Layout> {
        // SAFETY: as the callers promise.
        is_device(address).then(|| unsafe { Layout::of(ty, count) })?
    }

    fn exact(address: u64, layout: Layout, usage: Use, carrier: Carrier) -> Option<Buffer> {
        let mut parcel =
            Parcel::new(address.wrapping_add_signed(layout.offset), layout.piece, carrier)?;
        HAS_GONE_DIRECT.fetch_or(!parcel.is_on_host(), Ordering::Relaxed);
        Some(Buffer { address: parcel.address(), usage, care: Care::Exact(parcel) })
    }

    /// With all the bytes from its first to its last.
    unsafe fn whole(address: u64, count: i64, ty: MPI_Datatype, usage: Use) -> Buffer {
        let ([mut first, mut length], mut own) = ([0; 2], ty);
        // SAFETY: as the callers promise. An extent may be negative.
        let last = unsafe {
            ffi::MPI_Type_get_true_extent(ty, &mut first, &mut length);
            (count - 1) * extent(ty)
        };
        let start = address.wrapping_add_signed(first as i64 + last.min(0));
        let bytes = start..start + last.unsigned_abs() + length as u64;
        if !is_device(address) {
            return Buffer { address, usage, care: Care::Lent(bytes) };
        } else if bytes.is_empty() {
            return Buffer::plain(address);
        }
        let received = (usage == Use::Received).then(|| {
            // SAFETY: as the callers promise.
            unsafe { ffi::MPI_Type_dup(ty, &mut own) };
            (count as c_int, own)
        });
        let parcel = Parcel::new(start, Piece::run(0..bytes.end - start), Carrier::Host);
        let mut copy = parcel
            .map_or_else(|| Copy::Pageable(vec![0; (bytes.end - start) as usize]), Copy::Pinned);
        let own = match &mut copy {
            Copy::Pinned(parcel) => parcel.address(),
            Copy::Pageable(copy) => copy.as_mut_ptr() as u64,
        };
        let address = own.wrapping_add(address.wrapping_sub(start));
        Buffer { address, usage, care: Care::Hull(Hull { bytes, copy, received }) }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.care, Care::None)
    }

    pub fn is_on_device(&self) -> bool {
        matches!(self.care, Care::Exact(_) | Care::Hull(_))
    }

    /// MPI is about to use it. If it `is_blank`, the device sees to its cells.
    pub fn start(&mut self, is_blank: bool) {
        let need = if self.usage == Use::Sent { Need::Read } else { Need::Write };
        match &mut self.care {
            Care::Exact(parcel) | Care::Hull(Hull { copy: Copy::Pinned(parcel), .. })
                if is_blank =>
            {
                parcel.clear()
            }
            _ if is_blank => {}
            Care::None => {}
            Care::Lent(bytes) => guards::lend(bytes.clone(), need),
            // Launches that wait need not run for a receive that has only been posted.
            Care::Exact(parcel) if self.usage == Use::Received => parcel.clear(),
            Care::Exact(parcel) => parcel.pack(),
            Care::Hull(hull) => hull.fetch(),
        }
    }

    /// MPI is done with it.
    ///
    /// # Safety
    /// For a buffer that has been `Received`, the status must be that of its message.
    pub unsafe fn finish(&mut self, status: *const MPI_Status) {
        // SAFETY: as the caller promises, and the hull holds the cells of its type.
        unsafe {
            match (&mut self.care, self.usage) {
                (Care::Lent(bytes), _) => guards::take_back(bytes),
                (Care::None, _) | (_, Use::Sent) => {}
                (Care::Exact(parcel), Use::Received) => parcel.unpack(received_bytes(status)),
                (Care::Exact(parcel), Use::Changed) => parcel.unpack(u64::MAX),
                (Care::Hull(hull), _) => hull.store(self.address),
            }
        }
    }
}

/// # Safety
/// The status must be that of a receive.
unsafe fn received_bytes(status: *const MPI_Status) -> u64 {
    let (mut is_cancelled, mut bytes) = (0, 0);
    // SAFETY: as the caller promises.
    unsafe {
        ffi::MPI_Test_cancelled(status, &mut is_cancelled);
        ffi::MPI_Get_elements_x(status, ffi::RSMPI_UINT8_T, &mut bytes);
    }
    if is_cancelled != 0 { 0 } else { bytes as u64 }
}

impl Hull {
    fn fetch(&mut self) {
        match &mut self.copy {
            Copy::Pinned(parcel) => parcel.pack(),
            Copy::Pageable(copy) => {
                copy_for("MPI", copy.as_mut_ptr() as u64, self.bytes.start, copy.len() as u64)
            }
        }
    }

    /// # Safety
    /// `address` must be what MPI was given for this copy.
    unsafe fn store(&mut self, address: u64) {
        if let Some((count, ty)) = self.received {
            // SAFETY: as the caller promises.
            unsafe { self.renew_gaps((address, count, ty)) };
        }
        match &mut self.copy {
            Copy::Pinned(parcel) => parcel.unpack(u64::MAX),
            Copy::Pageable(copy) => {
                copy_for("MPI", self.bytes.start, copy.as_ptr() as u64, copy.len() as u64)
            }
        }
    }

    /// The cells between those of the message may have changed while it travelled.
    ///
    /// # Safety
    /// The data must be what MPI was given for this copy.
    unsafe fn renew_gaps(&mut self, (address, count, ty): Data) {
        let (cells, [mut size, mut packed_to, mut unpacked_to]) = (address as *mut _, [0; 3]);
        // SAFETY: as the caller promises.
        unsafe {
            let (alone, mut own) = (ffi::RSMPI_COMM_SELF, 0);
            ffi::MPI_Type_size_x(ty, &mut own);
            if own as u64 * count as u64 == self.bytes.end - self.bytes.start {
                return;
            }
            ffi::MPI_Pack_size(count, ty, alone, &mut size);
            let mut packed = vec![0u8; size as usize];
            ffi::MPI_Pack(
                cells,
                count,
                ty,
                packed.as_mut_ptr().cast(),
                size,
                &mut packed_to,
                alone,
            );
            self.fetch();
            ffi::MPI_Unpack(
                packed.as_ptr().cast(),
                size,
                &mut unpacked_to,
                cells,
                count,
                ty,
                alone,
            );
        }
    }
}

impl Drop for Hull {
    fn drop(&mut self) {
        // SAFETY: the duplicate is this copy's own.
        self.received.iter_mut().for_each(|(_, ty)| _ = unsafe { ffi::MPI_Type_free(ty) });
    }
}
