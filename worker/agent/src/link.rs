//! One attempt's line to the server. Calls are repeated until they get through, so a job
//! outlives a restart of the server or of its database.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use halocline_api::agent::{AttemptId, FileKind, Outcome, Progress, StoredFile};
use halocline_api::{Client, Error, JobState, SchedulerStatus, Stream, limits};

use crate::folders::{Folder, open_beneath};
use crate::snapshots::Snapshots;

/// Why an attempt is to stop early. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Stop {
    /// Its output would exceed the user's storage quota.
    Quota,
    Cancel,
    /// The agent is about to exit.
    Exit,
    /// The server has ended it.
    Lost,
}

pub struct Link {
    client: Client,
    pub id: AttemptId,
    stop: Mutex<Option<Stop>>,
    /// Its files are fetched and compiled.
    pub is_prepared: AtomicBool,
    /// It ends once it is compiled.
    pub is_compile: bool,
}

impl Link {
    pub fn new(client: Client, id: AttemptId, is_compile: bool) -> Link {
        Link { client, id, stop: Mutex::new(None), is_prepared: AtomicBool::new(false), is_compile }
    }

    pub fn stop(&self, why: Stop) {
        let mut stop = self.stop.lock().expect("nothing panics under this lock");
        *stop = stop.max(Some(why));
    }

    pub fn stopped(&self) -> Option<Stop> {
        *self.stop.lock().expect("nothing panics under this lock")
    }

    fn call<T>(
        &self,
        route: &[&str],
        mut call: impl FnMut(&[&str]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (job, number) = (self.id.job.to_string(), self.id.number.to_string());
        let path = [&["attempts", &job, &number], route].concat();
        let (mut pause, mut server_faults) = (Duration::from_millis(50), 0);
        loop {
            let error = match call(&path) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            match error.status() {
                Some(409) => self.stop(Stop::Lost),
                Some(413) => self.stop(Stop::Quota),
                Some(500) => server_faults += 1,
                _ => {}
            }
            if !error.is_transient() || server_faults > 10 || self.stopped() >= Some(Stop::Exit) {
                return Err(error);
            }
            tracing::debug!(attempt = %self.id, "will try again: {error}");
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_secs(2));
        }
    }

    pub fn fetch(&self, stored: &StoredFile, mut into: &File) -> Result<(), Error> {
        let unwritable =
            |error| Error::Unusable(format!("cannot write {:?}: {error}", stored.name));
        self.call(&["files", &stored.id.to_string()], |path| {
            into.rewind().map_err(unwritable)?;
            let (mut content, mut buffer) = (self.client.download(path, &[])?, vec![0; 1 << 16]);
            // Not `io::copy`: a broken download is tried again, and a full disk is not.
            loop {
                match io::Read::read(&mut content, &mut buffer).map_err(Error::Broken)? {
                    0 => return Ok(()),
                    count => into.write_all(&buffer[..count]).map_err(unwritable)?,
                }
            }
        })
    }

    /// `open` is called anew for each try.
    pub fn store(
        &self,
        kind: FileKind,
        name: &str,
        open: impl Fn() -> io::Result<File>,
    ) -> Result<(), Error> {
        self.call(&["files"], |path| {
            let opened = open().and_then(|file| Ok((file.metadata()?.len(), file)));
            let (length, file) = opened.map_err(|error| Error::File(name.into(), error))?;
            self.client.upload(path, &[("kind", kind.as_str()), ("name", name)], file, length)
        })
    }

    pub fn compiled(&self) -> Result<(), Error> {
        self.call(&["compiled"], |path| self.client.post(path, &()))
    }

    pub fn progress(
        &self,
        state: JobState,
        scheduler: Option<SchedulerStatus>,
    ) -> Result<(), Error> {
        let progress = Progress { state, scheduler };
        self.call(&["progress"], |path| self.client.post(path, &progress))
    }

    pub fn finish(&self, outcome: &Outcome) -> Result<(), Error> {
        self.call(&["finish"], |path| self.client.post(path, outcome))
    }

    fn append(&self, stream: Stream, offset: u64, piece: &[u8]) -> Result<u64, Error> {
        let query = [("stream", stream.as_str()), ("offset", &offset.to_string())];
        self.call(&["output"], |path| {
            self.client.upload(path, &query, io::Cursor::new(piece.to_vec()), piece.len() as u64)
        })
    }
}

/// Sends on what a job's three streams gain. The server says where each stands, so after a
/// restart this finds its place by itself.
pub struct Tail<'a> {
    link: &'a Link,
    folder: &'a Folder,
    sent: [u64; 3],
    pub snapshots: Snapshots,
}

impl<'a> Tail<'a> {
    pub fn new(link: &'a Link, folder: &'a Folder) -> Tail<'a> {
        Tail { link, folder, sent: [0; 3], snapshots: Snapshots::default() }
    }

    /// Sends on another thread while `work` runs, so that a slow server cannot hold that up.
    pub fn during<T>(&mut self, interval: Duration, work: impl FnOnce() -> T) -> T {
        let (working, done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                // What fails here fails again in `flush`, which reports it.
                while done.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)
                    && self.send(false).is_ok()
                {
                    self.snapshots.send_some(self.link, self.folder);
                }
            });
            let result = work();
            drop(working);
            result
        })
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        self.send(true)
    }

    fn send(&mut self, is_last: bool) -> Result<(), Error> {
        let mut buffer = vec![0; limits::OUTPUT_PIECE_BYTES];
        let mut any = true;
        // In turns, so that a busy stream does not keep the others back.
        while std::mem::take(&mut any) {
            for (&stream, sent) in Stream::ALL.iter().zip(&mut self.sent) {
                let file = match stream {
                    Stream::History => open_beneath(&self.folder.results(), "history.jsonl"),
                    _ => File::open(self.folder.0.join(stream.as_str())),
                };
                let Ok(count) = file.and_then(|file| file.read_at(&mut buffer, *sent)) else {
                    continue;
                };
                let is_full = count == buffer.len();
                let whole =
                    if is_last && !is_full { count } else { whole_part(stream, &buffer[..count]) };
                let piece = &buffer[..if whole == 0 && is_full { count } else { whole }];
                if !piece.is_empty() {
                    *sent = self.link.append(stream, *sent, piece)?;
                    any |= is_full || is_last;
                }
            }
        }
        Ok(())
    }
}

/// How much of `bytes` can be sent without cutting a character, or a line of the history.
fn whole_part(stream: Stream, bytes: &[u8]) -> usize {
    match stream {
        Stream::History => bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1),
        _ => bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_end_between_characters_and_history_between_lines() {
        assert_eq!(whole_part(Stream::Stdout, "a€".as_bytes()), 4);
        assert_eq!(whole_part(Stream::Stdout, &"a€".as_bytes()[..3]), 1);
        assert_eq!(whole_part(Stream::History, b"{}\n{\"na"), 3);
    }
}
