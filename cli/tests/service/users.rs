//! Tokens, roles, quotas, and the walls between users.

use std::process::Command;

use halocline_api::{FailureKind, JobFilter, Token, User};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;
use crate::pretender::Pretender;

fn status(session: &Session, method: Method, path: &str) -> u16 {
    session.request(method, path).json(&json!({})).send().unwrap().status().as_u16()
}

#[test]
fn nobody_sees_or_touches_anothers_job() {
    let service = Service::without_agent(&[]);
    let (ada, bob) = (service.user("ada", json!({})), service.user("bob", json!({})));
    service.user("main.c", json!({}));
    let stranger = Session::new(&service.path(""), &service.url, "hc_unknown");
    let id = ada.submit(HELLO, json!({}));
    let agent = Pretender::register(&service.user("worker", json!({"role": "agent"})), &[]);
    let attempt = agent.claim().attempt;
    let field = [crate::pretender::npy_header("1,"), vec![0; 8]].concat();
    for kind in ["field", "file", "profile", "report", "ptx", "bundle", "diagnostics"] {
        agent.put(attempt, "files", &[("kind", kind), ("name", "main.c")], &field).unwrap();
    }
    let other_agent = Pretender::register(&service.user("rival", json!({"role": "agent"})), &[]);
    assert_eq!(other_agent.print(attempt, 0, "mine").unwrap_err().status(), Some(409));
    agent.succeed(attempt);

    // Every route of the document, so that a new one cannot be forgotten.
    let document: Value =
        stranger.request(Method::GET, "/openapi.json").send().unwrap().json().unwrap();
    let mut below_job = 0;
    for (template, item) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1"))
    {
        let path = ["{id}", "{job}", "{file}"]
            .iter()
            .fold(template.clone(), |path, key| path.replace(key, &id.to_string()));
        let path = path.replace("{name}", "main.c").replace("{number}", "1");
        for method in item
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase().parse::<Method>().unwrap())
        {
            // A link's code stands in for the token.
            let request = stranger.request(method.clone(), &path).json(&json!({"code": "hc_no"}));
            assert_eq!(request.send().unwrap().status(), 401, "{method} {path}");
            if template.starts_with("/v1/jobs/") {
                below_job += 1;
                assert_eq!(status(&bob, method.clone(), &path), 404, "{method} {path}");
                assert!(
                    method == Method::DELETE || status(&ada, method.clone(), &path) == 200,
                    "{method} {path}"
                );
            } else if ["/v1/agents", "/v1/attempts"].iter().any(|start| path.starts_with(start)) {
                // She may have agents of her own, but this one and its attempt are not hers.
                assert!(
                    (400..500).contains(&status(&ada, method.clone(), &path)),
                    "{method} {path}"
                );
            } else if path.starts_with("/v1/users") {
                assert_eq!(status(&ada, method.clone(), &path), 403, "{method} {path}");
            }
        }
    }
    assert!(below_job > 20);
    let listed = |session: &Session| {
        let filter = JobFilter { user: Some("ada".into()), ..JobFilter::default() };
        session.client.jobs(&filter).unwrap().jobs.len()
    };
    assert_eq!([&ada, &bob, &service].map(listed), [1, 0, 1]);

    assert_eq!(
        bob.client.post::<Token>(&["tokens"], &json!({"user": "ada"})).unwrap_err().status(),
        Some(403)
    );
    let token = ada.client.get::<Vec<Token>>(&["tokens"]).unwrap().remove(0).id.to_string();
    assert_eq!(bob.client.delete(&["tokens", &token]).unwrap_err().status(), Some(404));
    assert!(!service.sql("SELECT string_agg(t::text, '') FROM tokens t").contains(&ada.token[3..]));
    stdout_of(&mut service.cli(&["token", "revoke", &token]));
    assert_eq!(status(&ada, Method::GET, "/v1/jobs"), 401);
    stdout_of(&mut service.cli(&["user", "set", "bob", "--disabled", "true"]));
    assert_eq!(status(&bob, Method::GET, "/v1/jobs"), 401);
    let secret = stdout_of(&mut service.cli(&["token", "create", "cy"]));
    assert_eq!(
        Session::new(&service.path(""), &service.url, secret.trim())
            .client
            .get::<User>(&["me"])
            .unwrap()
            .name,
        "cy"
    );
    let brief: Token = service.client.post(&["tokens"], &json!({"expires_in_seconds": 0})).unwrap();
    assert_eq!(
        status(
            &Session::new(&service.path(""), &service.url, &brief.secret.unwrap()),
            Method::GET,
            "/v1/me"
        ),
        401
    );
}

#[test]
fn a_browser_is_signed_out_with_the_token_behind_its_link_and_the_server_outlives_its_own() {
    let mut service = Service::with_agent("");
    let browser = |session: &Session| {
        let link: Value = session.client.post(&["links"], &()).unwrap();
        let answer = session.request(Method::POST, "/v1/session/link").json(&link).send().unwrap();
        let cookie = answer.headers()["set-cookie"].to_str().unwrap();
        Session::new(&session.path(""), &session.url, cookie.split(['=', ';']).nth(1).unwrap())
    };
    let token = |settings| service.client.post::<Token>(&["tokens"], &settings).unwrap();
    let (brief, spare) = (token(json!({"expires_in_seconds": 900})), token(json!({})));
    let session = |token: &Token| {
        Session::new(&service.path(""), &service.url, token.secret.as_ref().unwrap())
    };
    let (first, spare) = (browser(&session(&brief)), session(&spare));
    let second = browser(&first);
    let tokens: Vec<Token> = second.client.get(&["tokens"]).unwrap();
    assert_eq!(tokens.iter().filter(|token| token.expires_at == brief.expires_at).count(), 3);

    let id = service.submit(GATED, json!({}));
    let mut events = first.client.events(id);
    events.receive().unwrap();
    for revoked in [&brief, &tokens[0]] {
        spare.client.delete(&["tokens", &revoked.id.to_string()]).unwrap();
    }
    assert_eq!([&first, &second, &service].map(|it| status(it, Method::GET, "/v1/me")), [401; 3]);
    until("the events to end", || events.receive().err()?.status());
    spare.prints(id, "up");
    open_gates(&service.path("data/agent-1"));
    spare.succeeded(id);
    spare.succeeded(spare.submit(HELLO, json!({})));
    assert!(service.server.is_running());
}

#[test]
fn quotas_and_rates_hold() {
    let service = Service::without_agent(&[]);
    let ada = service.user("ada", json!({}));
    stdout_of(&mut service.cli(&[
        "user",
        "set",
        "ada",
        "--queued-jobs",
        "3",
        "--gpus",
        "1",
        "--time-limit",
        "10m",
        "--storage",
        "2MiB",
    ]));
    let refusal = |source: &str, spec| ada.try_submit(source, spec).unwrap_err().status();
    assert_eq!(refusal(HELLO, json!({"time_limit_seconds": 601})), Some(403));
    assert_eq!(refusal(HELLO, json!({"ranks": 2, "gpus": 2})), Some(403));
    assert_eq!(refusal(HELLO, json!({"sweep": [{}, {}, {}, {}]})), Some(429));
    ada.write("large.c", " ".repeat(3 << 20));
    let output = ada.cli(&["submit", "large.c"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("storage quota"));

    let large = "#include <stdio.h>\nint main(void) { static char b[3 << 20]; fwrite(b, 1, sizeof b, fopen(\"large\", \"w\")); }";
    let tries = std::thread::scope(|scope| {
        [0; 8]
            .map(|_| scope.spawn(|| ada.try_submit(large, json!({}))))
            .map(|one| one.join().unwrap())
    });
    let accepted: Vec<_> = tries.into_iter().flatten().flatten().collect();
    assert_eq!(accepted.len(), 3);
    accepted[1..].iter().for_each(|&id| drop(ada.client.cancel(id).unwrap()));
    let _agent = service.agent("agent", "");
    ada.assert_fails(accepted[0], FailureKind::StorageQuota, "storage quota");

    let hasty = service.user("hasty", json!({"quota": {"requests_per_second": 1}}));
    let refused = until("a refusal", || {
        Some(hasty.request(Method::GET, "/v1/me").send().unwrap())
            .filter(|answer| answer.status() == 429)
    });
    assert!(refused.headers().contains_key("retry-after"));
    assert_eq!(status(&ada, Method::GET, "/v1/me"), 200);
}

#[test]
fn a_host_with_no_certificates_can_use_plain_http() {
    let service = Service::without_agent(&[]);
    let nothing = [("SSL_CERT_FILE", "/dev/null"), ("SSL_CERT_DIR", "/nonexistent")];
    let id = service.submit(HELLO, json!({})).to_string();
    assert!(stdout_of(service.cli(&["jobs", "--json"]).envs(nothing)).contains(&id));
}

#[test]
fn tls_serves_clients_that_trust_the_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    stdout_of(Command::new("openssl").args(request.split(' ')).current_dir(&folder));
    let service = Service::start_in(
        folder,
        &["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--log-json"],
        Command::new(BINARY),
    );
    assert!(service.url.starts_with("https://"));
    service.write("main.c", HELLO);
    assert_eq!(
        stdout_of(service.cli(&["submit", "--wait", "main.c"]).env("SSL_CERT_FILE", "cert.pem")),
        "hello\n"
    );
    let distrustful = service.cli(&["jobs"]).output().unwrap();
    assert!(String::from_utf8_lossy(&distrustful.stderr).contains("certificate"));
    let log: Vec<Value> =
        service.server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(log.iter().any(|line| line["message"] == "submitted" && line["user"] == "admin"));
}
