//! The bodies of requests and answers, to and from `Read`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tokio::runtime::Runtime;

use super::patiently;

const PIECE: u64 = 1 << 20;

/// The first `length` bytes of `content`. A slow disk holds up no other request.
pub fn streamed(content: impl Read + Send + 'static, length: u64) -> reqwest::Body {
    let pieces = futures_util::stream::try_unfold(content.take(length), async |mut rest| {
        let next = tokio::task::spawn_blocking(move || {
            let mut piece = vec![0; rest.limit().min(PIECE) as usize];
            rest.read_exact(&mut piece)?;
            io::Result::Ok((!piece.is_empty()).then_some((piece, rest)))
        });
        next.await?
    });
    reqwest::Body::wrap_stream(pieces)
}

/// A submission may have more files than a process may hold open.
pub struct OpenedLate {
    path: PathBuf,
    file: Option<File>,
}

impl OpenedLate {
    pub fn new(path: &Path) -> OpenedLate {
        OpenedLate { path: path.to_owned(), file: None }
    }
}

impl Read for OpenedLate {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        let count = file.read(buffer)?;
        self.file = (count > 0).then_some(file);
        Ok(count)
    }
}

/// An answer's content, as it arrives.
pub struct Response {
    answer: reqwest::Response,
    unread: Bytes,
    runtime: Arc<Runtime>,
}

impl Response {
    pub(super) fn new(answer: reqwest::Response, runtime: Arc<Runtime>) -> Response {
        Response { answer, unread: Bytes::new(), runtime }
    }

    pub fn content_length(&self) -> Option<u64> {
        self.answer.content_length()
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match patiently(&self.runtime, self.answer.chunk())?.map_err(io::Error::other)? {
                Some(piece) => self.unread = piece,
                None => return Ok(0),
            }
        }
        (&mut self.unread).reader().read(buffer)
    }
}
