//! Keeps a rank on the cores nearest its device, so that its memory and copies stay on one socket.
//!
//! It only ever narrows what the launcher allows, and does nothing where the machine does not say.

use std::path::Path;

/// To the cores on the side of the GPU with this PCI address.
pub fn bind_near(address: &str) {
    bind(&Path::new("/sys/bus/pci/devices").join(address.to_lowercase()).join("local_cpulist"));
}

/// To one of the machine's memory nodes, if the ranks can be dealt out to them evenly.
pub fn bind_in_turn(local_rank: usize, local_ranks: usize) {
    let folder = Path::new("/sys/devices/system/node");
    let nodes = list(&std::fs::read_to_string(folder.join("has_cpu")).unwrap_or_default());
    if nodes.len() > 1 && local_ranks.is_multiple_of(nodes.len()) {
        let node = nodes[local_rank * nodes.len() / local_ranks];
        bind(&folder.join(format!("node{node}/cpulist")));
    }
}

/// Threads that start later inherit this.
fn bind(file: &Path) {
    let near = list(&std::fs::read_to_string(file).unwrap_or_default());
    // SAFETY: a set of zeros is valid, and only cores that a set has room for are named.
    unsafe {
        let [mut allowed, mut both]: [libc::cpu_set_t; 2] = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
        for core in near.into_iter().filter(|&core| core < libc::CPU_SETSIZE as usize) {
            if libc::CPU_ISSET(core, &allowed) {
                libc::CPU_SET(core, &mut both);
            }
        }
        // An empty set is refused, which leaves all as it was.
        libc::sched_setaffinity(0, size_of_val(&both), &both);
    }
}

/// The kernel's notation, as in `0-3,8`.
fn list(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed() -> Vec<usize> {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        list(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap())
    }

    #[test]
    fn a_rank_keeps_the_near_cores_that_it_is_allowed_or_else_all() {
        let (before, file) = (allowed(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, "5000-5003\n").unwrap();
        bind(file.path());
        assert_eq!(allowed(), before);
        std::fs::write(&file, format!("{},5000-5003\n", before[0])).unwrap();
        bind(file.path());
        assert_eq!(allowed(), before[..1]);
    }
}
