use anyhow::Result;
use bytesize::ByteSize;
use halocline_api::agent::Cluster;

use super::connection::connect;
use super::print::{Format, row};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

pub fn main(args: Args) -> Result<()> {
    let cluster: Cluster = connect()?.get(&["cluster"])?;
    let mut rows = vec![row!["AGENT", "STATE", "JOBS", "DEVICE"]];
    for agent in &cluster.agents {
        let offer = &agent.offer;
        let pools = offer.pools.iter().map(|pool| match offer.launcher.as_str() {
            "local" => format!(
                "cpu, ptx-sim: {} ranks, {}",
                pool.ranks_per_node,
                ByteSize(pool.max_memory_bytes)
            ),
            scheduler => format!(
                "{scheduler} {}: {} node(s) with {} ranks and {} GPU(s)",
                pool.partition.as_deref().unwrap_or("default"),
                pool.nodes,
                pool.ranks_per_node,
                pool.gpus_per_node
            ),
        });
        let gpus = offer.gpus.iter().map(|gpu| {
            let state = if agent.busy_gpus.contains(&gpu.uuid) { "busy" } else { "free" };
            format!("gpu: {}, {}, {state}", gpu.name, ByteSize(gpu.memory_bytes))
        });
        let state = match (agent.online, agent.draining) {
            (true, false) => "online",
            (true, true) if agent.jobs > 0 => "draining",
            _ => "offline",
        };
        let jobs = format!("{}/{}", agent.jobs, offer.slots);
        rows.extend(gpus.chain(pools).map(|device| row![offer.name, state, jobs, device]));
    }
    args.format.show(&cluster, rows)
}
