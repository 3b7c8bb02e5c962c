//! One attempt's line to the server. Calls are repeated until they get through, so a job
//! outlives a restart of the server or of its database.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use halocline_api::agent::{AttemptId, FileKind, Outcome, Progress, StoredFile};
use halocline_api::{Client, Error, JobState, SchedulerStatus, Stream};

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

    pub fn append(&self, stream: Stream, offset: u64, piece: &[u8]) -> Result<u64, Error> {
        let query = [("stream", stream.as_str()), ("offset", &offset.to_string())];
        self.call(&["output"], |path| {
            self.client.upload(path, &query, io::Cursor::new(piece.to_vec()), piece.len() as u64)
        })
    }
}
