//! Whether the MPI library takes addresses in a GPU's memory.
//!
//! One that does not would crash on the first, so this cannot be tried out. Open MPI 4 answers
//! `MPIX_Query_cuda_support` with how it was configured, so its parts are asked as well.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_LAZY};

/// Open MPI and MPICH both say so here.
pub fn is_claimed() -> bool {
    // SAFETY: that is the function's type, in every library that has it.
    unsafe {
        let library = Library::this();
        let query = library.get::<extern "C" fn() -> c_int>("MPIX_Query_cuda_support");
        query.is_ok_and(|query| query() == 1)
    }
}

/// Call it after `MPI_Init`, which loads UCX if it may be used.
pub fn is_confirmed() -> bool {
    // SAFETY: the variable is a `bool`, which the MCA parameter of that name sets.
    let is_on =
        unsafe { Library::this().get::<*const bool>("opal_cuda_support").map_or(true, |on| **on) };
    // SAFETY: the library is only opened if it is loaded already, so none of its code runs.
    let ucx = || unsafe { Library::open(Some("libucp.so.0"), RTLD_LAZY | libc::RTLD_NOLOAD) };
    is_claimed()
        && is_on
        && !lacks_way_within_node(&std::fs::read_to_string("/proc/self/maps").unwrap_or_default())
        && ucx().map_or(true, |ucx| memory_types(&ucx).is_some_and(|it| it & CUDA != 0))
}

/// Open MPI 4's `vader` crashes on a GPU's address. It carries a node's messages if `ob1` is in use
/// and `smcuda` is not. Components that are not in use have been unloaded.
fn lacks_way_within_node(mappings: &str) -> bool {
    let has = |component: &str| mappings.contains(&format!("/mca_{component}.so"));
    has("pml_ob1") && has("btl_vader") && !has("btl_smcuda")
}

/// From `ucs_memory_type_t`.
const CUDA: u64 = 1 << 1;

/// The kinds of memory that UCX can move, as it is built and configured.
fn memory_types(ucx: &Library) -> Option<u64> {
    type Read = unsafe extern "C" fn(*const c_char, *const c_char, *mut *mut c_void) -> i8;
    type Init =
        unsafe extern "C" fn(c_uint, c_uint, *const u64, *mut c_void, *mut *mut c_void) -> i8;
    type Query = unsafe extern "C" fn(*mut c_void, *mut u64) -> i8;
    type Release = unsafe extern "C" fn(*mut c_void);
    // Each structure starts with a mask of the members that are used. `ucp_params_t` goes on with
    // the features, of which tag matching is the first. In `ucp_context_attr_t`, the third member
    // after the mask has the memory types. It came with UCX 1.10.
    let ([mut params, mut attributes], mut config, mut context) =
        ([[0u64; 32]; 2], null_mut(), null_mut());
    (params[0], params[1], attributes[0]) = (1, 1, 1 << 2);
    // SAFETY: the types are those of ucp.h, and each handle is released once.
    unsafe {
        (ucx.get::<Read>("ucp_config_read").ok()?(c"MPI".as_ptr(), null(), &mut config) == 0)
            .then_some(())?;
        let status =
            ucx.get::<Init>("ucp_init_version").ok()?(1, 10, params.as_ptr(), config, &mut context);
        ucx.get::<Release>("ucp_config_release").ok()?(config);
        (status == 0).then_some(())?;
        let status = ucx.get::<Query>("ucp_context_query").ok()?(context, attributes.as_mut_ptr());
        ucx.get::<Release>("ucp_cleanup").ok()?(context);
        (status == 0).then_some(attributes[3])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_vader_by_itself_cannot_take_a_gpus_addresses() {
        let lacks = |components: &[&str]| {
            let line = |it| format!("7f00-7f01 r-xp 0 0:0 1 /lib/openmpi/mca_{it}.so\n");
            lacks_way_within_node(&String::from_iter(components.iter().map(line)))
        };
        assert!(lacks(&["pml_ob1", "btl_self", "btl_vader"]));
        assert!(!lacks(&["pml_ob1", "btl_vader", "btl_smcuda"]));
        assert!(!lacks(&["pml_ucx", "btl_vader"]) && !lacks(&["pml_ob1", "btl_tcp"]));
    }
}
