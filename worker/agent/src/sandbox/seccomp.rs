//! System calls that no solver needs, and that would reach past the namespaces or the limits.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// These look as if the kernel lacked them, so that libraries take their other way.
const ABSENT: &[i64] = &[
    // Its flags lie in memory, where no filter can read them.
    libc::SYS_clone3,
    // They hold memory that the supervisor cannot see.
    libc::SYS_shmget,
    libc::SYS_msgget,
    // Keyrings belong to no namespace.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Large parts of the kernel, with a history of faults.
    libc::SYS_bpf,
    libc::SYS_io_uring_setup,
    libc::SYS_perf_event_open,
    libc::SYS_ptrace,
    libc::SYS_setns,
    libc::SYS_userfaultfd,
];

pub fn confine() -> Result<()> {
    let new_user = libc::CLONE_NEWUSER as u64;
    let makes_namespace = || rule(0, SeccompCmpOp::MaskedEq(new_user), new_user);
    deny(libc::ENOSYS, ABSENT.iter().map(|&call| (call, Vec::new())))?;
    // It could take a whole disk between two measurements.
    deny(libc::EOPNOTSUPP, [(libc::SYS_fallocate, Vec::new())])?;
    deny(
        libc::EPERM,
        [
            (libc::SYS_clone, vec![makes_namespace()?]),
            (libc::SYS_unshare, vec![makes_namespace()?]),
            // A virtual machine's sockets ignore network namespaces.
            (libc::SYS_socket, vec![rule(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?]),
        ],
    )
}

/// Set in the environment of a rank that must call `seal_network`.
pub const SEAL_NETWORK: &str = "HALOCLINE_SEAL_NETWORK";

/// A rank that a scheduler starts needs the node's network to meet the others. After this it
/// can use the connections that it has, and make no more.
pub fn seal_network() -> Result<()> {
    use SeccompCmpOp::{MaskedEq, Ne};
    let fast_open =
        |flags| rule(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN as u64);
    // A datagram socket can send anywhere without connecting. To Unix sockets, raw means the same.
    let datagram = || rule(1, MaskedEq(0xe), libc::SOCK_DGRAM as u64);
    deny(
        libc::EACCES,
        [
            // The CUDA driver makes a Unix socket of its own, and listens on it.
            (libc::SYS_socket, vec![rule(0, Ne, libc::AF_UNIX as u64)?, datagram()?]),
            (libc::SYS_socketpair, vec![rule(0, Ne, libc::AF_UNIX as u64)?, datagram()?]),
            (libc::SYS_connect, Vec::new()),
            (libc::SYS_accept, Vec::new()),
            (libc::SYS_accept4, Vec::new()),
            (libc::SYS_sendto, vec![fast_open(3)?]),
            (libc::SYS_sendmsg, vec![fast_open(2)?]),
            (libc::SYS_sendmmsg, vec![fast_open(3)?]),
        ],
    )
}

fn rule(argument: u8, comparison: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(
        argument,
        SeccompCmpArgLen::Dword,
        comparison,
        value,
    )?])?)
}

/// A call with no rules is always denied, and any other when one of its rules matches.
fn deny(errno: i32, calls: impl IntoIterator<Item = (i64, Vec<SeccompRule>)>) -> Result<()> {
    let mut rules: BTreeMap<_, _> = calls.into_iter().collect();
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let denied = SeccompAction::Errno(errno as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        denied,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
}
