//! All that a host program may call in the runtime. `support/abi.h` declares it for C, and a test
//! writes that file from this one.

/// Defines and exports the functions. Nothing in this binary calls them, so each is also named in a
/// static, or the linker would leave it out.
macro_rules! exports {
    ($($(#[doc = $doc:literal])* fn $name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)? $body:block)*) => {
        $(
            $(#[doc = $doc])*
            #[unsafe(no_mangle)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn $name($($arg: $ty),*) $(-> $result)? {
                // SAFETY: the caller keeps the contract that the function's comment states.
                unsafe { $body }
            }
            const _: () = {
                #[used]
                static KEPT: unsafe extern "C" fn($($ty),*) $(-> $result)? = $name;
            };
        )*

        #[cfg(test)]
        #[allow(dead_code)]
        fn prototypes() -> String {
            use crate::host::abi::header::{InC, prototype};
            String::from_iter([$(prototype(
                &[$($doc),*],
                [$(<$result>::RESULT,)? "void "][0],
                stringify!($name),
                &[$([<$ty>::PARAMETER, stringify!($arg)]),*],
            )),*])
        }
    };
}

mod format_1;
mod frames;
#[cfg(test)]
mod header;
mod routines;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::ops::Range;

use anyhow::Result;
use halocline_ir::{DataAction, Diagnostic, Direction};
use halocline_routines::Call;

use super::check::{Deed, checker};
use super::library::Data;
use super::opencl::Launcher;
use super::present::DEVICE_TAG;
use super::run::{self, with_host};
use super::{Host, Rows, is_device};
use crate::process::blocks::{self, Block};
use crate::process::{self, guards};

/// In the host's memory, or in the device's.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Address(u64);

impl Address {
    fn and(self, bytes: u64) -> Range<u64> {
        self.0..self.0.saturating_add(bytes)
    }
}

/// A C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> Cow<'_, str> {
        // SAFETY: only the support code makes one, from a C string.
        unsafe { CStr::from_ptr(self.0) }.to_string_lossy()
    }
}

/// The name of the library routine that the program has called.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Routine(Text);

impl Routine {
    fn call(self, call: Call, pointers: &[u64]) {
        let name = self.0.get();
        serve(&name, |host| host.call_routine(&name, call, pointers))
    }

    fn on<T: Default>(
        self,
        address: Address,
        bytes: u64,
        work: impl FnOnce(&mut Host, &Data) -> Result<T>,
    ) -> T {
        let name = self.0.get();
        serve(&name, |host| work(host, &Data::new(&name, address.0, bytes)?))
    }
}

/// Does the work of a library routine, and puts an error at the program's call of it.
pub(super) fn serve<T: Default>(routine: &str, work: impl FnOnce(&mut Host) -> Result<T>) -> T {
    let mut answer = T::default();
    with_host(|host| {
        answer = work(host).map_err(|error| {
            let mut fault = error
                .downcast()
                .unwrap_or_else(|error| Diagnostic::error(format!("`{routine}`: {error:#}")));
            let call = crate::crash::user_frame().map(|at| (at, "in this call".into()));
            fault.labels.splice(..0, call);
            fault
        })?;
        Ok(())
    });
    answer
}

fn announce(deed: Deed, address: Address, bytes: u64, place: Address) {
    if address.0 != 0 && !process::is_child() {
        checker().host_access(deed, address.and(bytes), place.0 as usize);
    }
}

exports! {
    /// Carries out a directive. There is a word for each of its inputs.
    fn hc_construct(key: u64, words: *mut u64) { run::construct(key, words) }
    /// Returns once all the work that the program has issued is done.
    fn hc_finish() { run::finish() }
    /// The program has called `MPI_Finalize`.
    fn hc_mpi_ended() { run::leave_mpi() }

    /// Fortran gathers the words of a construct in a frame, which lasts until the construct's end.
    fn hc_frame_begin(id: u64, words: u64) { frames::begin(id, words as usize) }
    fn hc_frame_words() -> *mut u64 { frames::words() }
    fn hc_frame_run_at_end(key: u64) { frames::run_at_end(key) }
    fn hc_frame_end(id: u64) { frames::end(id) }

    /// Gives a block of the host's pages of its own, or null if the C library should be asked instead.
    fn hc_allocate(bytes: u64, alignment: u64, is_zeroed: bool, is_managed: bool) -> Address {
        let block = || blocks::allocate(bytes, alignment, is_zeroed, is_managed) as u64;
        Address(if alignment.is_power_of_two() { block() } else { 0 })
    }
    /// The C library has given the program this block.
    fn hc_adopt(block: Address, bytes: u64) {
        blocks::add(Block::new(block.and(bytes), block.and(bytes).end))
    }
    /// A local array begins, or with no bytes ends.
    fn hc_local(array: Address, bytes: u64) {
        let pages = guards::pages_of(&array.and(bytes));
        match bytes {
            // Another thread's stack may go with no word of it.
            _ if !process::is_on_stack(&pages) || pages.start != array.0 => {}
            0 => _ = blocks::end(array.0, false),
            _ => blocks::add(Block::new(array.and(bytes), pages.end)),
        }
    }
    /// The device's copy of this block goes when the block is freed.
    fn hc_delete_when_freed(block: Address) { blocks::tie(block.0) }

    /// For `--check`: the host's code at `place` does this to its memory.
    fn hc_host_reads(host: Address, bytes: u64, place: Address) { announce(Deed::Reads, host, bytes, place) }
    fn hc_host_writes(host: Address, bytes: u64, place: Address) { announce(Deed::Writes, host, bytes, place) }
    fn hc_host_frees(host: Address, bytes: u64, place: Address) { announce(Deed::Frees, host, bytes, place) }

    /// As `enter data`. Gives the device's address.
    fn hc_enter(routine: Routine, host: Address, bytes: u64, copies: bool) -> Address {
        let action = if copies { DataAction::CopyIn } else { DataAction::Create };
        Address(routine.on(host, bytes, |host, data| host.enter_data(data, action)))
    }
    /// As `exit data`.
    fn hc_exit(routine: Routine, host: Address, bytes: u64, copies: bool, finalizes: bool) {
        routine.on(host, bytes, |host, data| host.exit_data(data, copies, finalizes))
    }
    fn hc_update_device(routine: Routine, host: Address, bytes: u64) {
        routine.on(host, bytes, |host, data| host.update_data(data, Direction::Device, false))
    }
    fn hc_update_host(routine: Routine, host: Address, bytes: u64) {
        routine.on(host, bytes, |host, data| host.update_data(data, Direction::Host, false))
    }
    fn hc_is_present(routine: Routine, host: Address, bytes: u64) -> bool {
        routine.on(host, bytes, |host, data| Ok(host.is_present(data)))
    }
    /// Whether a data clause holds this byte. Managed memory can be present with none.
    fn hc_is_held(routine: Routine, host: Address) -> bool {
        routine.on(host, 1, |host, data| Ok(host.is_held(data)))
    }
    /// Each gives null for what is not present.
    fn hc_to_device(routine: Routine, host: Address) -> Address {
        Address(routine.on(host, 0, |host, data| Ok(host.device_address(data.start()))))
    }
    fn hc_to_host(routine: Routine, device: Address) -> Address {
        Address(routine.on(device, 0, |host, data| Ok(host.host_address(data))))
    }
    fn hc_is_device(address: Address) -> bool { is_device(address.0) }

    /// Gives null if the device has no room.
    fn hc_device_allocate(routine: Routine, bytes: u64) -> Address {
        Address(routine.on(Address(0), bytes, Host::allocate_data))
    }
    fn hc_device_free(routine: Routine, device: Address) { routine.on(device, 0, Host::free_data) }
    /// Makes memory that the program has allocated on the device the copy of some of the host's.
    fn hc_map(routine: Routine, host: Address, device: Address, bytes: u64) {
        routine.on(host, bytes, |host, data| host.map_data(data, device.0))
    }
    fn hc_unmap(routine: Routine, host: Address) { routine.on(host, 0, Host::unmap_data) }
    /// Each address says which side it is on.
    fn hc_copy(routine: Routine, to: Address, from: Address, bytes: u64) {
        hc_copy_rows(routine, to, bytes, from, bytes, bytes, 1)
    }
    fn hc_copy_rows(routine: Routine, to: Address, to_pitch: u64, from: Address, from_pitch: u64, bytes: u64, rows: u64) {
        let ends = [(to, to_pitch), (from, from_pitch)].map(|(it, pitch)| Rows { start: it.0, pitch });
        routine.on(to, bytes.saturating_mul(rows), |host, _| host.copy_between(ends[0], ends[1], bytes, rows))
    }
    /// Sets `count` elements to the value of so many `bytes`, which is the host's.
    fn hc_fill(routine: Routine, to: Address, value: Address, bytes: u64, count: u64) {
        let value = std::slice::from_raw_parts(value.0 as *const u8, bytes as usize).to_vec();
        routine.on(to, bytes.saturating_mul(count), |host, _| host.set_cells(to.0, &value, count))
    }

    /// A stretch of the host's time for the timeline. It ends with the number that it is given.
    fn hc_range_begin(name: Text) -> u64 {
        let name = name.get();
        serve("a range", |host| Ok(host.queue.engine().profile.begin_range(&name)))
    }
    fn hc_range_end(number: u64) {
        serve("a range", |host| {
            host.queue.engine().profile.end_range(number);
            Ok(())
        })
    }

    /// Ends the run, since the routine has been asked for what it does not support.
    fn hc_refuse(routine: Routine, what: Text, help: Text) {
        let error = Diagnostic::unsupported(format!("{}, in `{}`", what.get(), routine.0.get()));
        serve(&routine.0.get(), |_| Err(error.help(help.get()).into()))
    }

    /// The routines that run whole. `host/abi/routines.rs` names the words, and the arrays come in its order.
    fn hc_level3(routine: Routine, operation: u32, element: u32, modes: *mut u64, sizes: *mut u64, scalars: Address, matrices: *mut u64) {
        let ([pointers, steps @ ..], scalars) = (*matrices.cast::<[[u64; 3]; 3]>(), *(scalars.0 as *const _));
        routine.call(routines::level3([operation, element], *modes.cast(), *sizes.cast(), scalars, steps), &pointers)
    }
    fn hc_transform(routine: Routine, modes: *mut u64, rank: u32, sizes: *mut u64, batch: u64, layouts: *mut u64, data: *mut u64) {
        let (sizes, [from, to]) = (*sizes.cast::<[u64; 3]>(), *data.cast::<[u64; 2]>());
        let is_in_place = (from ^ to) & !DEVICE_TAG == 0;
        routine.call(routines::transform(*modes.cast(), &sizes[..rank as usize], batch, *layouts.cast(), is_in_place), &[from, to])
    }
    fn hc_draw(routine: Routine, state: *mut u64, distribution: u32, is_double: bool, moments: Address, to: Address, count: u64) {
        routine.call(routines::draw(*state.cast(), distribution, is_double, *(moments.0 as *const _), count), &[to.0])
    }
    fn hc_tridiagonal(routine: Routine, element: u32, systems: u32, detail: u32, order: u32, count: u32, arrays: *mut u64) {
        routine.call(routines::tridiagonal([element, systems, detail, order, count]), &arrays.cast::<[u64; 4]>().read())
    }

    /// Compiles OpenCL C, and launches one of its kernels. `host/opencl.rs` has the layouts.
    fn hc_opencl_build(routine: Routine, units: Address, bytes: u64, links: u32) -> Address {
        // The runtime itself must not fault on a guarded page.
        let units = std::slice::from_raw_parts(units.0 as *const u8, bytes as usize).to_vec();
        Address(serve(&routine.0.get(), |host| host.build_opencl(&units, links != 0)))
    }
    fn hc_opencl_launch(launcher: Address, block: Address) {
        let launcher = &*(launcher.0 as *const Launcher);
        let mut words = launcher.words(block.0 as *const u8);
        serve("clEnqueueNDRangeKernel", |host| host.carry_out(&launcher.known, &mut words))
    }

    fn hc_total_bytes() -> u64 { serve("the device's memory", |host| host.memory()).0 }
    fn hc_available_bytes() -> u64 { serve("the device's memory", |host| host.memory()).1 }
    fn hc_device_name() -> Address { Address(serve("the device's name", Host::device_name)) }
}
