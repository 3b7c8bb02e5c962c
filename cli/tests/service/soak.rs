//! Many jobs under random kills. `make soak` runs it.

use std::time::Duration;

use halocline_api::{JobFilter, JobSpec, JobState, Upload, User};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::*;

const SOURCE: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    long n = atol(argv[1]), sum = 0;
#pragma acc parallel loop reduction(+ : sum)
    for (long i = 0; i <= n; i++) sum += i;
    printf("%ld\n", sum);
    fprintf(fopen("n", "w"), "%ld", n);
}
"#;
const AGENTS: [&str; 2] = ["one", "two"];
const SITE: &str = "slots = 2\nlease = '4s'";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
#[ignore = "takes many minutes: run `make soak`"]
fn soak() {
    let (count, seed) = (setting("SOAK_JOBS", 1000), setting("SOAK_SEED", 1));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut service = Service::without_agent(&["--max-attempts", "100"]);
    let users = ["ada", "bob", "cy"].map(|name| service.user(name, json!({})));
    let mut agents = AGENTS.map(|name| service.agent(name, SITE));
    let files =
        [Upload { path: service.write("main.c", SOURCE), name: "main.c".into(), is_input: false }];
    let mut kills = [0; 5];

    let ids = std::thread::scope(|scope| {
        let submitter = scope.spawn(|| {
            let submit = |n: u64| {
                let user = &users[n as usize % users.len()];
                // Some compile anew, and some run on two ranks.
                let flags = vec![format!("-DVERSION={}", n / 50)];
                let spec = JobSpec {
                    args: vec![n.to_string()],
                    flags,
                    ranks: 1 + u32::from(n.is_multiple_of(10)),
                    ..JobSpec::default()
                };
                until("room in the queue", || {
                    user.client.get::<User>(&["me"]).ok().filter(|me| me.usage.queued_jobs < 10)
                });
                until("an acceptance", || user.client.submit(&spec, &files, &n.to_string()).ok())
                    .job
                    .id
            };
            (0..count).map(submit).collect::<Vec<_>>()
        });
        while !submitter.is_finished() {
            std::thread::sleep(Duration::from_millis(random.u64(200..3000)));
            let (victim, agent) = (random.usize(..kills.len()), random.usize(..AGENTS.len()));
            kills[victim] += 1;
            match victim {
                0 => service.restart(Signal::SIGKILL),
                1 => service.kill_postgres(),
                2 => {
                    agents[agent].stop(Signal::SIGKILL);
                    agents[agent] = service.agent(AGENTS[agent], SITE);
                }
                3 => {
                    let mut ranks = processes_in(&service.path(AGENTS[agent]).join("jobs"));
                    ranks.retain(|(_, line)| {
                        ["run", "rank"]
                            .iter()
                            .any(|word| line.starts_with(&format!("/halocline/halocline {word} ")))
                    });
                    random
                        .choice(ranks)
                        .into_iter()
                        .for_each(|(pid, _)| signal(pid, Signal::SIGKILL));
                }
                _ => {
                    signal(agents[agent].pid(), Signal::SIGSTOP);
                    std::thread::sleep(Duration::from_millis(random.u64(..6000)));
                    signal(agents[agent].pid(), Signal::SIGCONT);
                }
            }
        }
        submitter.join().unwrap()
    });

    let mut retries = 0;
    for (&id, n) in ids.iter().zip(0u64..) {
        service.succeeded(id);
        assert_eq!(service.text(id, "stdout"), format!("{}\n", n * (n + 1) / 2));
        assert_eq!(service.text(id, "files/n"), n.to_string());
        let failures = service.failures(id);
        assert_eq!(
            failures.iter().filter(|failure| failure.is_none()).count(),
            1,
            "{id}: {failures:?}"
        );
        retries += failures.len() - 1;
    }
    assert_eq!(service.sql("SELECT count(*) FROM jobs"), count.to_string());
    assert!(
        service
            .client
            .jobs(&JobFilter { state: Some(JobState::Queued), ..JobFilter::default() })
            .unwrap()
            .jobs
            .is_empty()
    );
    let drift = "SELECT (SELECT sum(storage_bytes + queued_jobs) FROM accounts) - (SELECT sum(bytes) FROM files) - (SELECT sum(bytes) FROM output)";
    assert_eq!(service.sql(drift), "0");
    AGENTS.iter().for_each(|name| service.assert_tidy(name));
    assert!(
        agents.iter_mut().all(|agent| agent.stop(Signal::SIGTERM))
            && service.server.stop(Signal::SIGTERM)
    );
    assert_eq!(processes_in(&service.path("")), []);
    let [server, postgres, agent, rank, freeze] = kills;
    println!(
        "seed {seed}: {count} jobs succeeded once each, with {retries} retries, under kills of the server ({server}), \
         PostgreSQL ({postgres}), an agent ({agent}) and a rank ({rank}), and {freeze} freezes of an agent"
    );
}
