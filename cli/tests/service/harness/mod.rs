//! A real service in a temporary folder: the binary, its private PostgreSQL and its sandboxes.

mod processes;
mod service;
mod session;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

pub use self::processes::{Daemon, processes_in, signal, stdout_of};
pub use self::service::Service;
pub use self::session::Session;

pub const BINARY: &str = env!("CARGO_BIN_EXE_halocline");
pub const HELLO: &str = "#include <stdio.h>\nint main(void) { puts(\"hello\"); }\n";

/// Waits for `open_gates`, between printing "up" and "done".
pub const GATED: &str = include_str!("gated.c");

/// Goes on from `restart.txt`, and saves on a signal.
pub const RESTARTS: &str = include_str!("restarts.c");

/// It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(240);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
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

/// Lets each `GATED` program in the work folder go on, if it has printed "up". This makes no
/// file, so it cannot hinder an agent that is removing a folder.
pub fn open_gates(work: &Path) {
    for attempt in fs::read_dir(work.join("jobs")).unwrap().flatten() {
        let gate = File::options().write(true).open(attempt.path().join("box/job/gate"));
        let _ = gate.and_then(|gate| gate.set_len(1));
    }
}
