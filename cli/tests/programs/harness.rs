//! Builds a program once, and runs it in many ways.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

const SOURCES: [&str; 7] = ["c", "cpp", "cu", "cuf", "f", "f90", "F90"];

/// Only a hang takes this long.
const SECONDS_ALLOWED: &str = "300";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub device: &'static str,
    pub ranks: usize,
    pub opt: usize,
    grid: Option<[usize; 3]>,
}

impl Setting {
    pub fn on(self, grid: [usize; 3]) -> Setting {
        Setting { ranks: grid.iter().product(), grid: Some(grid), ..self }
    }
}

pub const fn cpu(ranks: usize, opt: usize) -> Setting {
    Setting { device: "cpu", ranks, opt, grid: None }
}

pub const fn simulated(ranks: usize, opt: usize) -> Setting {
    Setting { device: "ptx-sim", ranks, opt, grid: None }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "--device {} --ranks {} --opt {}", self.device, self.ranks, self.opt)?;
        self.grid.map_or(Ok(()), |[p, q, r]| write!(f, " --grid {p}x{q}x{r}"))
    }
}

/// Every device and rank count, once each. Successive turns give each a different level, and four
/// of them cover all; `HALOCLINE_TEST_ALL=1` asks for all at once, and for blocks too.
pub fn settings(turn: usize) -> Vec<Setting> {
    let places = [cpu(1, 0), cpu(2, 1), cpu(3, 2), cpu(4, 3), simulated(1, 2), simulated(3, 0)];
    let turns = if wants_all() { 0..4 } else { turn..turn + 1 };
    let blocks = [simulated(1, 3).on([2, 2, 1]), cpu(1, 1).on([3, 2, 1]), cpu(1, 3).on([2, 2, 2])];
    let places = || places.into_iter().chain(blocks.into_iter().filter(|_| wants_all()));
    turns
        .flat_map(|turn| {
            places().map(move |place| Setting { opt: (place.opt + turn) % 4, ..place })
        })
        .collect()
}

pub fn wants_all() -> bool {
    std::env::var_os("HALOCLINE_TEST_ALL").is_some()
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_fails(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "no `{part}` in:\n{}", self.stderr);
        }
    }
}

/// A folder with C sources. It may hold `expected`, the serial build's output, and `job`, with
/// lines such as `ARGS="1 2"` and `FLAGS="-DN=3"`.
pub struct Program {
    folder: PathBuf,
    scratch: TempDir,
}

impl Program {
    pub fn at(folder: &str) -> Program {
        Program { folder: repository().join(folder), scratch: TempDir::new().unwrap() }
    }

    pub fn from_source(source: &str) -> Program {
        Program::from_file("main.c", source)
    }

    pub fn from_file(name: &str, source: &str) -> Program {
        let scratch = TempDir::new().unwrap();
        fs::write(scratch.path().join(name), source).unwrap();
        Program { folder: scratch.path().into(), scratch }
    }

    /// Adds a file beside a source given as text.
    pub fn add(&self, name: &str, text: &str) {
        fs::write(self.file(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(name)).ok()
    }

    pub fn expected(&self) -> String {
        self.read("expected").unwrap_or_else(|| {
            let mut mains = SOURCES.iter().map(|kind| format!("main.{kind}"));
            let main = mains.find(|name| self.folder.join(name).exists()).unwrap();
            halocline_generator::serial_output(&self.folder.join(main)).unwrap()
        })
    }

    pub fn job(&self, key: &str) -> Vec<String> {
        let job = self.read("job").unwrap_or_default();
        let values = job.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        values
            .flat_map(|value| value.trim_matches('"').split_whitespace())
            .map(String::from)
            .collect()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn halocline(&self, verb: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args([SECONDS_ALLOWED, env!("CARGO_BIN_EXE_halocline"), verb]);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", self.file("cache")).env("HALOCLINE_DUMP", self.file("code"));
        // Without this, a job so small would be over before its specialised code is ready.
        command.env("HALOCLINE_JIT", "wait");
        command
    }

    pub fn try_build(&self, flags: &[&str]) -> Outcome {
        let names = fs::read_dir(&self.folder)
            .unwrap()
            .map(|entry| PathBuf::from(entry.unwrap().file_name()));
        let mut sources: Vec<_> = names
            .filter(|name| {
                name.extension().is_some_and(|kind| SOURCES.iter().any(|it| kind == *it))
            })
            .collect();
        sources.sort();
        let mut command = self.halocline("build");
        finish(
            command
                .args(flags)
                .args(self.job("FLAGS"))
                .args(sources)
                .arg("-o")
                .arg(self.file("program.hcl")),
        )
    }

    /// Gives the warnings.
    #[track_caller]
    pub fn build(&self) -> String {
        let outcome = self.try_build(&[]);
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        outcome.stderr
    }

    pub fn emit(&self, what: &str) -> String {
        let outcome =
            finish(self.halocline("build").arg(self.file("program.hcl")).args(["--emit", what]));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        outcome.stdout
    }

    pub fn run(&self, setting: Setting, environment: &[(&str, &str)]) -> Outcome {
        let mut command = self.halocline("run");
        command.args(setting.to_string().split(' ')).envs(environment.iter().copied());
        command.arg("--profile").arg(self.file("profile.json")).arg(self.file("program.hcl"));
        finish(command.arg("--").args(self.job("ARGS")))
    }

    /// What is wrong with a run, if anything is.
    pub fn fault(&self, setting: Setting, expected: &str) -> Option<String> {
        self.fault_with(setting, &[], expected)
    }

    pub fn fault_with(
        &self,
        setting: Setting,
        environment: &[(&str, &str)],
        expected: &str,
    ) -> Option<String> {
        let Outcome { status, stdout, stderr } = self.run(setting, environment);
        (status != Some(0) || stdout != expected).then(|| {
            format!("with {setting} {environment:?}: status {status:?}\n{stderr}--- printed\n{stdout}--- expected\n{expected}")
        })
    }

    /// That of the last run.
    pub fn profile(&self) -> serde_json::Value {
        serde_json::from_reader(File::open(self.file("profile.json")).unwrap()).unwrap()
    }

    /// The code that the runs so far have generated.
    pub fn generated(&self) -> Vec<String> {
        let files = fs::read_dir(self.file("code")).unwrap();
        files.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect()
    }

    /// Gives NVIDIA's assembler the bundle's PTX, and all that the runs so far have generated.
    pub fn assemble(&self) {
        let code = self.file("code");
        fs::create_dir_all(&code).unwrap();
        for (number, module) in self.emit("ptx").split(".version").skip(1).enumerate() {
            fs::write(code.join(format!("generic-{number}.ptx")), format!(".version{module}"))
                .unwrap();
        }
        let files = fs::read_dir(code).unwrap().map(|entry| entry.unwrap().path());
        let modules: Vec<_> =
            files.filter(|file| file.extension().is_some_and(|kind| kind == "ptx")).collect();
        assert!(!modules.is_empty(), "no PTX came of {}", self.folder.display());
        for module in modules {
            let mut ptxas = Command::new(repository().join(".tools/bin/ptxas"));
            let outcome = finish(
                ptxas.args(["-arch=sm_90", "-O0", "-o"]).arg(self.file("cubin")).arg(&module),
            );
            assert_eq!(
                outcome.status,
                Some(0),
                "{}{}",
                outcome.stderr,
                fs::read_to_string(module).unwrap()
            );
        }
    }
}

pub fn finish(command: &mut Command) -> Outcome {
    let output =
        command.output().unwrap_or_else(|why| panic!("{command:?}: {why}; run scripts/setup"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        status: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}
