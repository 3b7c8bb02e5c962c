//! What a computing centre needs: users' own agents, granted accounts, single sign-on and PBS.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use halocline_api::{FailureKind, JobState, Role, User};
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;
use crate::long_runs::assert_whole_run;
use crate::pretender::Pretender;

#[test]
fn a_users_own_agent_gets_all_of_their_jobs_that_it_fits_and_nobody_elses() {
    let service = Service::without_agent(&[]);
    let (ada, bob) = (service.user("ada", json!({})), service.user("bob", json!({})));
    let (own, shared) =
        (Pretender::register(&ada, &["GPU-0"]), Pretender::register(&service, &["GPU-0", "GPU-1"]));
    let bobs = bob.submit(HELLO, json!({"gpus": 1}));
    let [first, second] = [0, 1].map(|_| ada.submit(HELLO, json!({"gpus": 1})));
    let large = ada.submit(HELLO, json!({"ranks": 2, "gpus": 2}));

    let taken = own.claim();
    assert_eq!((taken.attempt.job, &*taken.user), (first, "ada"));
    let other = shared.claim();
    assert_eq!((other.attempt.job, &*other.gpus[0]), (bobs, "GPU-0"));
    assert_eq!(own.print(other.attempt, 0, "mine").unwrap_err().status(), Some(409));
    shared.succeed(other.attempt);
    assert_eq!(shared.claim().attempt.job, large);
    own.succeed(taken.attempt);
    assert_eq!(own.claim().attempt.job, second);
    assert_eq!([&ada, &bob, &service].map(|session| session.cluster().agents.len()), [2, 1, 2]);

    let _agent = Daemon::start(bob.cli(&["agent", "--work", "bobs"]), service.path("bobs.log"));
    bob.succeeded(bob.submit(HELLO, json!({})));
}

#[test]
fn people_sign_on_through_a_provider_and_their_groups_decide_their_roles() {
    let folder = tempfile::tempdir().unwrap();
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("harness/provider.py"), "https"]).current_dir(&folder);
    let provider = Daemon::start(python, folder.path().join("provider.log"));
    let issuer = until("the provider", || provider.log().strip_suffix('\n').map(str::to_owned));
    let public = "https://halocline.invalid";
    let options = format!(
        "--agents 0 --url {public} --oidc-issuer {issuer} --oidc-client halocline --oidc-secret secret \
         --oidc-role ocean=user --oidc-role staff=admin"
    );
    // The public address is only a name for the provider. Every request goes to the one listened on.
    let listen = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut serve = Command::new(BINARY);
    serve
        .args(["serve", "--data", "data", "--listen", &listen.to_string()])
        .args(options.split_whitespace());
    let certificate = folder.path().join("certificate.pem");
    serve.current_dir(&folder).env_remove("DATABASE_URL").env("SSL_CERT_FILE", &certificate);
    let server = Daemon::start(serve, folder.path().join("server.log"));
    until("the server", || server.log().contains("serving https").then_some(()));
    let settings = fs::read_to_string(folder.path().join("data/client.env")).unwrap();
    let url = format!("http://{listen}");
    let admin = Session::new(folder.path(), &url, settings.trim().rsplit('=').next().unwrap());

    let browser =
        reqwest::blocking::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let certificate = reqwest::Certificate::from_pem(&fs::read(certificate).unwrap()).unwrap();
    let browser = browser.tls_certs_only([certificate]).build().unwrap();
    let visit = |address: &str, cookie: &str| {
        let answer =
            browser.get(address.replace(public, &url)).header("cookie", cookie).send().unwrap();
        let header = |name| {
            answer.headers().get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
        };
        (header("location"), header("set-cookie"))
    };
    let sign_on = |claims: Value, is_same_browser: bool| {
        admin.write("claims.json", claims.to_string());
        let [(page, own), (_, other)] = [0, 1].map(|_| visit(&format!("{url}/oidc/start"), ""));
        let cookie = if is_same_browser { own } else { other };
        let (next, cookie) = visit(&visit(&page, "").0, cookie.split(';').next().unwrap());
        let token = cookie.strip_prefix("halocline_token=").ok_or(next.replace('+', " "))?;
        assert!(cookie.ends_with("; Secure"), "{cookie}");
        let session = Session::new(folder.path(), &url, token.split(';').next().unwrap());
        Ok::<_, String>(session.client.get::<User>(&["me"]).map(|me| (me.name, me.role)).unwrap())
    };
    let person = |subject, name, groups: &[&str]| json!({"sub": subject, "preferred_username": name, "groups": groups});
    assert_eq!(sign_on(person("1", "ada", &["ocean"]), true), Ok(("ada".into(), Role::User)));
    assert_eq!(
        sign_on(person("1", "renamed", &["staff", "ocean"]), true),
        Ok(("ada".into(), Role::Admin))
    );
    let refusal = |claims, is_same_browser| sign_on(claims, is_same_browser).unwrap_err();
    assert!(refusal(person("2", "bob", &["guests"]), true).contains("none of the groups"));
    assert!(
        refusal(person("2", "admin", &["ocean"]), true).contains("there is a user admin already")
    );
    assert!(refusal(person("2", "bob", &["ocean"]), false).contains("another browser"));
    for (claim, wrong) in [
        ("key", json!("another")),
        ("aud", json!("other")),
        ("nonce", json!("old")),
        ("exp", json!(1)),
    ] {
        let mut claims = person("2", "bob", &["ocean"]);
        claims[claim] = wrong;
        assert!(refusal(claims, true).contains("cannot be used"), "{claim}");
    }
    stdout_of(&mut admin.cli(&["user", "set", "robert", "--subject", "2"]));
    assert_eq!(sign_on(person("2", "bob", &["ocean"]), true), Ok(("robert".into(), Role::User)));
    stdout_of(&mut admin.cli(&["user", "set", "robert", "--disabled", "true"]));
    assert!(refusal(person("2", "bob", &["ocean"]), true).contains("disabled"));
    assert_eq!(admin.request(Method::GET, "/oidc").send().unwrap().text().unwrap(), "true");
}

#[test]
fn jobs_go_through_pbs_under_the_accounts_that_their_users_are_granted() {
    let service = Service::without_agent(&[]);
    for name in ["qsub", "qselect", "qstat", "qdel"] {
        let script = service.write(&format!("bin/{name}"), include_str!("harness/pbs.sh"));
        fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    }
    service.write("pbs/hold", "");
    let site = "poll = '300ms'\nprologue = 'export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_plm=isolated'\n\
        [[partition]]\nname = 'workq'\nranks_per_node = 4\ngpus_per_node = 2\ncpus_per_rank = 3\n\
        accounts = ['physics', 'ocean']\nstart = 'scheduler'";
    let mut command = service.agent_command("agent", site);
    command
        .args(["--launcher", "pbs"])
        .env("PATH", format!("{}:/usr/bin:/bin", service.path("bin").display()));
    let _agent = Daemon::start(command, service.path("agent.log"));
    let ada = service.user("ada", json!({}));
    stdout_of(&mut service.cli(&["user", "set", "ada", "--accounts", "ocean,ice"]));
    let foreign = ada.try_submit(HELLO, json!({"scheduler": {"account": "physics"}}));
    assert_eq!(foreign.unwrap_err().status(), Some(403));

    let held = ada.submit(HELLO, json!({"ranks": 2, "time_limit_seconds": 3600}));
    let status = ada.when(held, |job| job.state == JobState::Pending).scheduler.unwrap();
    assert_eq!(
        (&*status.state, status.reason.as_deref()),
        ("QUEUED", Some("Not Running: Queue not started."))
    );
    let options = fs::read_to_string(service.path("pbs/options")).unwrap();
    let asked =
        "-l select=1:ncpus=6:mpiprocs=2:mem=2048mb:ngpus=2 -l walltime=01:01:30 -q workq -A ocean";
    assert!(options.starts_with("-N ada+halocline-") && options.contains(asked), "{options}");
    ada.client.cancel(held).unwrap();
    assert_eq!(ada.finished(held).state, JobState::Cancelled);

    fs::remove_file(service.path("pbs/hold")).unwrap();
    let spec = json!({"device": "cpu", "ranks": 2, "time_limit_seconds": 3, "resume": ["restart.txt"], "continuations": 20, "args": ["14"]});
    let id = ada.submit(RESTARTS, spec);
    assert_whole_run(&ada, id, 14);
    assert_eq!(ada.failures(id)[0], Some(FailureKind::TimeLimit));
    assert!(stdout_of(&mut ada.cli(&["usage", "--csv"])).contains(",ada,ocean,0.0,0.00"));
    service.assert_tidy("agent");
}
