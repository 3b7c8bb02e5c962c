//! A blocking client.
//!
//! It drives reqwest's asynchronous one. reqwest's own blocking client passes a body to its
//! thread 8 KiB at a time, which costs more than storing it does.

mod bodies;
mod events;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use digest_io::IoWrapper;
use reqwest::{Method, RequestBuilder, Url, multipart};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;

pub use self::bodies::Response;
use self::bodies::{OpenedLate, streamed};
pub use self::events::Events;
use crate::agent::FileKind;
use crate::{Hashes, Job, JobFilter, JobPage, JobSpec, Problem, Submitted, Uuid, limits};

/// Longer than the server holds any request, and than it lets an event stream stay silent.
const PATIENCE: Duration = Duration::from_secs(120);
/// A transfer gets this long, since the limit covers its whole body. TCP notices a dead peer.
const TRANSFER: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.detail)]
    Refused(Problem),
    #[error("no answer from the server")]
    Transport(#[from] reqwest::Error),
    #[error("the connection to the server broke")]
    Broken(#[source] io::Error),
    #[error("cannot read {0}")]
    File(PathBuf, #[source] io::Error),
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Error::Refused(problem) => Some(problem.status),
            _ => None,
        }
    }

    /// The same request may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Error::Refused(problem) => matches!(problem.status, 408 | 429 | 500..),
            Error::Transport(error) => !error.is_builder(),
            Error::Broken(_) => true,
            Error::File(..) | Error::Unusable(_) => false,
        }
    }
}

/// A local file, and its name in a submission.
#[derive(Clone, Debug)]
pub struct Upload {
    pub path: PathBuf,
    pub name: String,
    /// A source, an input, or an input for only some jobs of a sweep.
    pub kind: FileKind,
}

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// The settings of every HTTP client that calls `url`.
pub fn http_to(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder();
    // Reading the system's certificates takes time, and fails on a host that has none.
    let builder = if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) };
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    runtime: Arc<Runtime>,
    url: Url,
    token: String,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Client, Error> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed.ok_or_else(|| Error::Unusable(format!("`{url}` is no HTTP address")))?;
        let builder = http_to(&url).connect_timeout(Duration::from_secs(10)).timeout(PATIENCE);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = Arc::new(runtime.map_err(|error| Error::Unusable(error.to_string()))?);
        Ok(Client { http: builder.build()?, runtime, url, token: token.to_owned() })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Each part of `path` is escaped, so a name cannot reach another route.
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .expect("an HTTP address has a path")
            .pop_if_empty()
            .push("v1")
            .extend(path);
        self.http.request(method, url).bearer_auth(&self.token)
    }

    async fn send(request: RequestBuilder) -> Result<reqwest::Response, Error> {
        let response = request.send().await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // A proxy's errors are not ours.
        Err(Error::Refused(response.json().await.unwrap_or_else(|_| Problem {
            title: status.to_string(),
            status: status.as_u16(),
            detail: format!("the server answered {status}"),
        })))
    }

    /// An answer with no content reads as `null`.
    fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let exchange = async { Ok::<_, Error>(Self::send(request).await?.bytes().await?) };
        let body = self.runtime.block_on(exchange)?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|error| Error::Unusable(format!("cannot read the server's answer: {error}")))
    }

    /// An answer that may go on for long, as long as it does not fall silent.
    fn stream(&self, request: RequestBuilder) -> Result<Response, Error> {
        let head = patiently(&self.runtime, Self::send(request.timeout(TRANSFER)));
        Ok(Response::new(head.map_err(Error::Broken)??, self.runtime.clone()))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        self.answer(self.request(Method::GET, path))
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.answer(self.request(Method::POST, path).json(body))
    }

    pub fn put<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.answer(self.request(Method::PUT, path).json(body))
    }

    pub fn delete(&self, path: &[&str]) -> Result<(), Error> {
        self.answer::<serde::de::IgnoredAny>(self.request(Method::DELETE, path)).map(drop)
    }

    pub fn download(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response, Error> {
        self.stream(self.request(Method::GET, path).query(query))
    }

    pub fn upload<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        content: impl Read + Send + 'static,
        length: u64,
    ) -> Result<T, Error> {
        let request = self.request(Method::PUT, path).query(query).timeout(TRANSFER);
        let request = request.header("content-type", "application/octet-stream");
        self.answer(request.header("content-length", length).body(streamed(content, length)))
    }

    /// However often it is sent with one `key`, a submission is accepted once.
    pub fn submit(&self, spec: &JobSpec, files: &[Upload], key: &str) -> Result<Submitted, Error> {
        self.submit_watched(spec, files, &self.already_stored(files)?, key, |content| content)
    }

    /// The hash of each large file that the server already has for this user.
    pub fn already_stored(&self, files: &[Upload]) -> Result<Vec<Option<String>>, Error> {
        let hash = |Upload { path, .. }: &Upload| {
            let read = || {
                let (file, mut hash) = (File::open(path)?, IoWrapper(Sha256::new()));
                if file.metadata()?.len() < limits::SHARED_SOURCE_BYTES {
                    return Ok(None);
                }
                io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut hash)?;
                Ok(Some(hex::encode(hash.0.finalize())))
            };
            read().map_err(|error| Error::File(path.clone(), error))
        };
        let hashes = files.iter().map(hash).collect::<Result<Vec<_>, _>>()?;
        let asked = Hashes { sha256: hashes.iter().flatten().cloned().collect() };
        if asked.sha256.is_empty() {
            return Ok(hashes);
        }
        let known: Hashes = self.post(&["stored"], &asked)?;
        let known: std::collections::HashSet<_> = known.sha256.into_iter().collect();
        Ok(hashes.into_iter().map(|hash| hash.filter(|hash| known.contains(hash))).collect())
    }

    /// Sends only the hash of a file that has one in `stored`, and reads each other file through
    /// what `watch` makes of it.
    pub fn submit_watched(
        &self,
        spec: &JobSpec,
        files: &[Upload],
        stored: &[Option<String>],
        key: &str,
        watch: impl Fn(Box<dyn Read + Send>) -> Box<dyn Read + Send>,
    ) -> Result<Submitted, Error> {
        let spec = serde_json::to_string(spec).expect("a spec is plain data");
        let mut form = multipart::Form::new().text("spec", spec);
        for (Upload { path, name, kind }, hash) in files.iter().zip(stored) {
            if let Some(hash) = hash {
                let part = multipart::Part::text(hash.clone()).file_name(name.clone());
                form = form.part(format!("stored_{kind}"), part);
                continue;
            }
            let metadata = File::open(path).and_then(|file| file.metadata());
            let length = metadata.map_err(|error| Error::File(path.clone(), error))?.len();
            let content = watch(Box::new(OpenedLate::new(path)));
            let part = multipart::Part::stream_with_length(streamed(content, length), length);
            form = form.part(kind.as_str(), part.file_name(name.clone()));
        }
        let request = self.request(Method::POST, &["jobs"]).header("idempotency-key", key);
        self.answer(request.timeout(TRANSFER).multipart(form))
    }

    pub fn job(&self, id: Uuid) -> Result<Job, Error> {
        self.get(&["jobs", &id.to_string()])
    }

    pub fn jobs(&self, filter: &JobFilter) -> Result<JobPage, Error> {
        self.answer(self.request(Method::GET, &["jobs"]).query(filter))
    }

    pub fn cancel(&self, id: Uuid) -> Result<Job, Error> {
        self.answer(self.request(Method::POST, &["jobs", &id.to_string(), "cancel"]))
    }

    pub fn events(&self, job: Uuid) -> Events {
        Events::new(self.clone(), job)
    }
}

fn patiently<T>(runtime: &Runtime, work: impl Future<Output = T>) -> io::Result<T> {
    Ok(runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await })?)
}
