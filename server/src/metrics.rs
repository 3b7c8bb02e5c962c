//! What `/metrics` tells. No label names a user or a job.

use halocline_api::agent::Cluster;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub requests: Family<Labels, Counter>,
    pub request_seconds: Family<Labels, Histogram, fn() -> Histogram>,
    pub submitted: Counter,
    pub attempts_ended: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Metrics {
        let histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        Metrics {
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(histogram),
            submitted: Counter::default(),
            attempts_ended: Family::default(),
        }
    }
}

impl Metrics {
    /// The counters are this server's; the gauges are the whole database's.
    pub fn render(&self, cluster: &Cluster) -> String {
        let mut registry = Registry::with_prefix("halocline");
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("http_request_seconds", "Time to answer", self.request_seconds.clone());
        registry.register("jobs_submitted", "Jobs accepted", self.submitted.clone());
        registry.register("attempts_ended", "Attempts by outcome", self.attempts_ended.clone());
        let online = || cluster.agents.iter().filter(|agent| agent.online);
        let gpus = online().flat_map(|agent| &agent.offer.gpus).map(|gpu| &gpu.uuid);
        let busy = online().flat_map(|agent| &agent.busy_gpus);
        let distinct = |all: std::collections::HashSet<&String>| all.len() as u64;
        for (name, help, value) in [
            ("jobs_queued", "Jobs that wait for an agent", cluster.queued_jobs),
            ("jobs_active", "Jobs that an agent holds", cluster.active_jobs),
            ("agents_online", "Agents within their lease", online().count() as u64),
            ("gpus", "GPUs of local agents", distinct(gpus.collect())),
            ("gpus_busy", "GPUs that jobs hold", distinct(busy.collect())),
        ] {
            let gauge = Gauge::<i64>::default();
            gauge.set(value as i64);
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string grows");
        text
    }
}
