//! What an agent tells the server that it can run.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use halocline_api::agent::{Gpu, Offer};

use crate::site::{Partition, Site};

/// A compile is good for the same binary on the same C library.
pub fn toolchain() -> String {
    // SAFETY: glibc returns a static string.
    let libc = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let build =
        buildid::build_id().unwrap_or_default().iter().take(8).map(|byte| format!("{byte:02x}"));
    let build: String = build.collect();
    format!(
        "halocline-{}-{build}-{}-glibc{libc}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH
    )
}

pub fn offer(
    site: &Site,
    launcher: String,
    gpus: Vec<Gpu>,
    (index, count): (u32, u32),
) -> Result<Offer> {
    let is_scheduled = launcher != crate::LOCAL;
    let mut name = site
        .name
        .clone()
        .unwrap_or(nix::sys::utsname::uname()?.nodename().to_string_lossy().into());
    if count > 1 {
        name = format!("{name}-{}", index + 1);
    }
    // A scheduler's jobs outlive their agent, so its lease leaves time to bring that back.
    let (slots, lease) = if is_scheduled { (100, 3600) } else { (gpus.len().max(1) as u32, 30) };
    let slots = site.slots.unwrap_or(slots);
    let lease_seconds = site.lease.map_or(lease, |lease| lease.as_secs().clamp(1, 1 << 30) as u32);
    let (pools, gpus) = if is_scheduled {
        let pool = |partition| site.pool(partition, ByteSize::gib(2), ByteSize::tib(1));
        (site.partitions.iter().map(pool).collect(), Vec::new())
    } else {
        ensure!(
            site.partitions.iter().all(|p| p.name.is_none()),
            "partitions need a scheduler: see --launcher"
        );
        let memory = nix::sys::sysinfo::sysinfo()?.ram_total() / 5 * 4;
        let machine =
            Partition { nodes: 1, gpus_per_node: gpus.len() as u32, ..site.partitions[0].clone() };
        (
            vec![site.pool(
                &machine,
                ByteSize(memory / u64::from(slots) / u64::from(count)),
                ByteSize(memory),
            )],
            gpus,
        )
    };
    Ok(Offer { name, launcher, toolchain: toolchain(), slots, lease_seconds, pools, gpus })
}
