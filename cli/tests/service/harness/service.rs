//! A server as its operator meets it.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{BINARY, Daemon, Session, processes_in, signal, stdout_of, until};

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
