//! A real service in a temporary folder: the binary, its private PostgreSQL and its sandboxes.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use halocline_api::agent::Cluster;
use halocline_api::{
    Attempt, Client, FailureKind, Job, JobState, NewToken, Token, Upload, User, Uuid,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_halocline");
pub const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(240), "gave up waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
    }
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    assert!(
        status.success(),
        "{command:?}: {status}\n{stdout}{}",
        String::from_utf8_lossy(&stderr)
    );
    stdout
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

/// A process that a test started. If the test fails, its log is shown.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(mut command: Command, log: PathBuf) -> Daemon {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        // SAFETY: one system call. It stops the process if the tests themselves are killed.
        unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGINT)?)) };
        Daemon { child: command.spawn().unwrap(), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Returns whether it exited with status 0.
    pub fn stop(&mut self, with: Signal) -> bool {
        if self.is_running() {
            signal(self.pid(), with);
            signal(self.pid(), Signal::SIGCONT);
        }
        self.child.wait().unwrap().success()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
        self.stop(Signal::SIGINT);
    }
}

pub struct Service {
    pub server: Daemon,
    pub session: Session,
    options: Vec<String>,
    folder: TempDir,
}

impl std::ops::Deref for Service {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Service {
    /// With an agent of its own, under this site file.
    pub fn with_agent(site: &str) -> Service {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("site.toml"), site).unwrap();
        Service::start_in(folder, &["--site", "site.toml"], Command::new(BINARY))
    }

    pub fn without_agent(options: &[&str]) -> Service {
        let options = [&["--agents", "0"], options].concat();
        Service::start_in(tempfile::tempdir().unwrap(), &options, Command::new(BINARY))
    }

    /// `command` runs the binary.
    pub fn start_in(folder: TempDir, options: &[&str], command: Command) -> Service {
        let options: Vec<_> = options.iter().map(|option| option.to_string()).collect();
        let (server, session) = serve(command, folder.path(), "127.0.0.1:0", &options);
        Service { server, session, options, folder }
    }

    pub fn restart(&mut self, with: Signal) {
        self.server.stop(with);
        let address = self.url.split_once("//").unwrap().1;
        (self.server, self.session) =
            serve(Command::new(BINARY), self.folder.path(), address, &self.options);
    }

    /// Kills the private PostgreSQL's first process.
    pub fn kill_postgres(&self) {
        let ids =
            fs::read_to_string(self.path("data/postgres/data/postmaster.pid")).unwrap_or_default();
        let postmaster = ids.lines().next().and_then(|pid| pid.parse().ok());
        let ours = processes_in(&self.path("data/postgres"));
        ours.iter()
            .filter(|(pid, _)| Some(*pid) == postmaster)
            .for_each(|(pid, _)| signal(*pid, Signal::SIGKILL));
    }

    pub fn database_url(&self) -> String {
        format!("postgres:///postgres?user=halocline&host={}", self.path("data/postgres").display())
    }

    pub fn psql(&self, statement: &str) -> Command {
        let mut command = Command::new("psql");
        command.args(["-qAtX", "-v", "ON_ERROR_STOP=1", "-c", statement]).arg(self.database_url());
        command
    }

    pub fn sql(&self, statement: &str) -> String {
        stdout_of(&mut self.psql(statement)).trim().to_owned()
    }

    /// The command for an agent that works in the folder `name`.
    pub fn agent_command(&self, name: &str, site: &str) -> Command {
        let file = self.write(&format!("{name}.toml"), format!("name = '{name}'\n{site}"));
        let mut command = self.cli(&["agent", "--work", name, "--site"]);
        command.arg(file);
        command
    }

    pub fn agent(&self, name: &str, site: &str) -> Daemon {
        Daemon::start(self.agent_command(name, site), self.path(&format!("{name}.log")))
    }

    /// Waits until no attempt's folder or process is left in the work folder `name`.
    pub fn assert_tidy(&self, name: &str) {
        until("the work folder to empty", || {
            fs::read_dir(self.path(name).join("jobs")).unwrap().next().is_none().then_some(())
        });
        until("the sandboxes to end", || {
            processes_in(&self.path(name).join("jobs")).is_empty().then_some(())
        });
    }
}

fn serve(
    mut command: Command,
    folder: &Path,
    address: &str,
    options: &[String],
) -> (Daemon, Session) {
    command.args(["serve", "--data", "data", "--listen", address]).args(options);
    command.current_dir(folder).env_remove("DATABASE_URL");
    let log = folder.join("server.log");
    let starts = |log: &str| log.matches("serving http").count();
    let before = starts(&fs::read_to_string(&log).unwrap_or_default());
    let mut server = Daemon::start(command, log);
    until("the server to start", || {
        assert!(server.is_running(), "the server ended");
        (starts(&server.log()) > before).then_some(())
    });
    // Through the server's own eyes, in case it has a file system of its own there.
    let settings =
        fs::read_to_string(format!("/proc/{}/cwd/data/client.env", server.pid())).unwrap();
    let [url, token] =
        [0, 1].map(|line| settings.lines().nth(line).unwrap().split_once('=').unwrap().1);
    (server, Session::new(folder, url, token))
}

/// One user's way to a service.
#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub url: String,
    pub token: String,
    http: reqwest::blocking::Client,
    folder: PathBuf,
}

impl Session {
    pub fn new(folder: &Path, url: &str, token: &str) -> Session {
        let http = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_built_in_root_certs(false)
            .timeout(None)
            .build()
            .unwrap();
        let client = Client::new(url, token).unwrap();
        Session { client, url: url.into(), token: token.into(), http, folder: folder.into() }
    }

    pub fn user(&self, name: &str, settings: Value) -> Session {
        self.client.put::<User>(&["users", name], &settings).unwrap();
        let new = NewToken { user: Some(name.into()), ..NewToken::default() };
        let token: Token = self.client.post(&["tokens"], &new).unwrap();
        Session::new(&self.folder, &self.url, &token.secret.unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn cli(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.folder);
        command.env("HALOCLINE_URL", &self.url).env("HALOCLINE_TOKEN", &self.token);
        command
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    /// Submits one file as `main.c`.
    pub fn try_submit(&self, source: &str, spec: Value) -> Result<Vec<Uuid>, halocline_api::Error> {
        let key = Uuid::new_v4().to_string();
        let path = self.write(&format!("sources/{key}"), source);
        let files = [Upload { path, name: "main.c".into(), is_input: false }];
        Ok(self.client.submit(&serde_json::from_value(spec).unwrap(), &files, &key)?.jobs)
    }

    #[track_caller]
    pub fn submit(&self, source: &str, spec: Value) -> Uuid {
        self.try_submit(source, spec).unwrap()[0]
    }

    /// Bears with a server that is away.
    #[track_caller]
    pub fn when(&self, id: Uuid, condition: impl Fn(&Job) -> bool) -> Job {
        let job = until("the job", || {
            self.client.job(id).ok().filter(|job| condition(job) || job.state.is_final())
        });
        assert!(condition(&job), "the job ended first: {job:#?}\n{}", self.text(id, "stderr"));
        job
    }

    #[track_caller]
    pub fn finished(&self, id: Uuid) -> Job {
        self.when(id, |job| job.state.is_final())
    }

    #[track_caller]
    pub fn succeeded(&self, id: Uuid) -> Job {
        self.when(id, |job| job.state == JobState::Succeeded)
    }

    /// Checks that the job fails on its first attempt, in this way, and says so.
    #[track_caller]
    pub fn assert_fails(&self, id: Uuid, kind: FailureKind, words: &str) -> Job {
        let job = self.when(id, |job| job.state == JobState::Failed);
        let stderr = self.text(id, "stderr");
        assert_eq!((job.failure, job.attempt), (Some(kind), 1), "{job:#?}\n{stderr}");
        assert!(job.reason.as_ref().unwrap().contains(words), "{job:#?}\n{stderr}");
        job
    }

    #[track_caller]
    pub fn prints(&self, id: Uuid, words: &str) {
        self.when(id, |_| {
            let stdout = self.client.download(&["jobs", &id.to_string(), "stdout"], &[]);
            stdout.is_ok_and(|stdout| {
                std::io::read_to_string(stdout).is_ok_and(|text| text.contains(words))
            })
        });
    }

    #[track_caller]
    pub fn bytes(&self, id: Uuid, result: &str) -> Vec<u8> {
        let response =
            self.request(Method::GET, &format!("/v1/jobs/{id}/{result}")).send().unwrap();
        assert!(response.status().is_success(), "{result}: {}", response.text().unwrap());
        response.bytes().unwrap().into()
    }

    #[track_caller]
    pub fn text(&self, id: Uuid, result: &str) -> String {
        String::from_utf8_lossy(&self.bytes(id, result)).into_owned()
    }

    /// How each attempt ended.
    pub fn failures(&self, id: Uuid) -> Vec<Option<FailureKind>> {
        let attempts: Vec<Attempt> =
            self.client.get(&["jobs", &id.to_string(), "attempts"]).unwrap();
        attempts.iter().map(|attempt| attempt.failure).collect()
    }

    pub fn cluster(&self) -> Cluster {
        self.client.get(&["cluster"]).unwrap()
    }
}

/// The values of a `.npy` file.
pub fn npy_data(file: &[u8]) -> &[u8] {
    &file[10 + usize::from(u16::from_le_bytes([file[8], file[9]]))..]
}

/// The Jacobi example's `hash_bits`.
pub fn grid_hash(data: &[u8]) -> u64 {
    let words = data.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
    words.fold(14695981039346656037, |hash, word| (hash ^ word).wrapping_mul(1099511628211))
}

/// Prints "up", waits for the test to open its gate, writes as many files as its argument says,
/// and prints "done".
pub const GATED: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    puts("up");
    for (int waited = 0; access("go", F_OK) && waited < 60000; waited++) usleep(10000);
    for (int i = 0; argc > 1 && i < atoi(argv[1]); i++) {
        char name[32];
        sprintf(name, "out%d", i);
        FILE *file = fopen(name, "w");
        if (!file || fprintf(file, "%d", i) < 0 || fclose(file)) return 1;
    }
    puts("done");
}
"#;

/// Lets every `GATED` program in the work folder go on.
pub fn open_gates(work: &Path) {
    for attempt in fs::read_dir(work.join("jobs")).unwrap().flatten() {
        let _ = File::create(attempt.path().join("box/job/go"));
    }
}

/// The living processes that work in `folder` or have part of it mounted, with their command lines.
pub fn processes_in(folder: &Path) -> Vec<(u32, String)> {
    // A mount is listed by its path within its file system, so the part above may be missing.
    let mark = folder.strip_prefix(std::env::temp_dir()).unwrap().display().to_string();
    let describe = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let read = |name| {
            fs::read(entry.path().join(name))
                .map(|bytes| String::from_utf8_lossy(&bytes).replace('\0', " "))
        };
        let cwd = entry.path().join("cwd").read_link().ok()?.display().to_string();
        let line = read("cmdline").ok()?;
        [&cwd, &line, &read("mountinfo").ok()?]
            .iter()
            .any(|text| text.contains(&mark))
            .then_some((pid, line))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}
