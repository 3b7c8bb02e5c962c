//! The service's speed, through its real binary and database. `make bench-service` runs it;
//! an argument chooses the parts whose names hold it.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/service/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use halocline_api::{Event, JobState, Uuid};
use harness::*;
use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;

fn main() {
    let parts: [(&str, fn()); 4] = [
        ("latency", latency),
        ("submissions", submissions),
        ("listing", listing),
        ("field", field),
    ];
    let chosen =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    for (name, part) in parts.into_iter().filter(|(name, _)| name.contains(&chosen)) {
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        println!("{name} (load average {})", load.split(' ').next().unwrap());
        part();
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn report(what: &str, runs: usize, mut work: impl FnMut()) {
    let mut times: Vec<_> = (0..runs).map(|_| timed(&mut work)).collect();
    times.sort();
    println!(
        "  {what:<52} median {:>8.1?}, slowest of {runs} {:>8.1?}",
        times[runs / 2],
        times[runs - 1]
    );
}

/// Returns how long the job spent storing its results.
fn follow(service: &Service, id: Uuid) -> Duration {
    let (mut events, mut storing) = (service.client.events(id), None);
    loop {
        match events.receive().unwrap() {
            Event::Job(job) if job.state == JobState::Storing => {
                storing = storing.or(Some(Instant::now()))
            }
            Event::Job(job) if job.state.is_final() => {
                assert_eq!(job.state, JobState::Succeeded, "{job:#?}");
                return storing.map_or(Duration::ZERO, |since| since.elapsed());
            }
            _ => {}
        }
    }
}

fn jacobi() -> String {
    std::fs::read_to_string(repository().join("examples/jacobi/main.c")).unwrap()
}

fn latency() {
    let (service, source) = (Service::with_agent(""), jacobi());
    let run = |spec| {
        follow(&service, service.submit(&source, spec));
    };
    let mut versions = 0..;
    report("submit to finished: Jacobi, compiled anew", 5, || {
        run(json!({"device": "cpu", "flags": [format!("-DVERSION={}", versions.next().unwrap())]}));
    });
    run(json!({"device": "cpu"}));
    for ranks in [1, 2] {
        report(&format!("submit to finished: Jacobi, cached, {ranks} rank(s)"), 21, || {
            run(json!({"device": "cpu", "ranks": ranks}))
        });
    }
}

fn submissions() {
    const CLIENTS: usize = 16;
    const EACH: usize = 500;
    let (service, source) = (Service::without_agent(&[]), jacobi());
    let quota = json!({"quota": {"queued_jobs": 100_000, "storage_bytes": 1u64 << 40}});
    for users in [1, CLIENTS] {
        let sessions: Vec<_> = (0..CLIENTS)
            .map(|n| service.user(&format!("user{}", n % users), quota.clone()))
            .collect();
        let submit = |session: &Session| {
            let form = Form::new().part("source", Part::text(source.clone()).file_name("main.c"));
            let response =
                session.request(Method::POST, "/v1/jobs").multipart(form).send().unwrap();
            assert_eq!(response.status(), 201);
            response.bytes().unwrap();
        };
        let time = timed(|| {
            std::thread::scope(|scope| {
                for session in &sessions {
                    scope.spawn(|| (0..EACH).for_each(|_| submit(session)));
                }
            });
        });
        println!(
            "  {CLIENTS} connections of {users} user(s): {:.0} a second",
            (CLIENTS * EACH) as f64 / time.as_secs_f64()
        );
    }
}

fn listing() {
    let service = Service::without_agent(&[]);
    let users: Vec<_> =
        (0..10).map(|n| service.user(&format!("user{n}"), json!({"quota": {}}))).collect();
    let seeds: Vec<_> = users.iter().map(|user| user.submit(HELLO, json!({}))).collect();
    // Older copies of those ten: one in a thousand has failed, and one in a hundred is queued.
    service.sql(
        "INSERT INTO jobs (id, user_id, submission_id, name, spec, priority, demand, build_key, state, finished_at)
         SELECT (lpad(to_hex(n), 12, '0') || right(md5(id::text), 20))::uuid, user_id, submission_id,
                'run ' || n, spec, 0, demand, build_key,
                CASE WHEN n % 1000 = 1 THEN 'failed' WHEN n % 100 = 0 THEN 'queued' ELSE 'succeeded' END,
                CASE WHEN n % 100 <> 0 THEN now() END
         FROM generate_series(1, 100000) n, (SELECT * FROM jobs) seeds ORDER BY 1;
         ANALYZE",
    );
    let deep = format!("before={}", Uuid::from_u128(500 << 80));
    let sweep = format!("submission={}", service.client.job(seeds[3]).unwrap().submission);
    for (who, session, query) in [
        ("admin", &service.session, ""),
        ("admin", &service.session, &deep),
        ("admin", &service.session, "state=failed"),
        ("admin", &service.session, "user=user3&state=cancelled"),
        ("user", &users[3], ""),
        ("user", &users[3], "state=queued"),
        ("user", &users[3], &sweep),
        ("user", &users[3], "search=run%209"),
        ("user", &users[3], "search=nowhere"),
        ("admin", &service.session, "search=nowhere"),
    ] {
        report(&format!("of a million jobs, as {who}: {query:.24}"), 21, || {
            let response =
                session.request(Method::GET, &format!("/v1/jobs?{query}")).send().unwrap();
            response.error_for_status().unwrap().bytes().unwrap();
        });
    }
}

fn field() {
    const SOURCE: &str = "#include <stdlib.h>\n#define N 16384\nint main(void) {\n  double (*u)[N] = malloc(N * sizeof *u);\n\
        #pragma acc parallel loop copyout(u[0:N][0:N])\n  for (int j = 0; j < N; j++)\n    for (int i = 0; i < N; i++) u[j][i] = 1.0 / (3 + i) + 1.0 / (7 + j);\n}\n";
    let service = Service::without_agent(&[]);
    let agent = service.agent("agent", "");
    let id = service.submit(SOURCE, json!({"device": "cpu"}));
    let speed = |time: Duration| 2048.0 / time.as_secs_f64();
    println!("  2 GiB stored at {:.0} MiB/s", speed(follow(&service, id)));
    let fetch = timed(|| {
        let content =
            service.client.download(&["jobs", &id.to_string(), "fields", "u.npy"], &[]).unwrap();
        let bytes = std::io::copy(
            &mut std::io::BufReader::with_capacity(1 << 20, content),
            &mut std::io::sink(),
        );
        assert!(bytes.unwrap() > 2 << 30);
    });
    println!("  2 GiB fetched at {:.0} MiB/s", speed(fetch));
    report("the same field as a picture of 1024 × 1024", 5, || {
        drop(service.bytes(id, "fields/u.png"))
    });
    for (who, pid) in [("server", service.server.pid()), ("agent", agent.pid())] {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let kibibytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        println!("  the {who} peaked at {} MiB resident", kibibytes >> 10);
    }
}
