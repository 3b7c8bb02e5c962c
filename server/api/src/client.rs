//! A blocking client.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines, Read};
use std::path::PathBuf;
use std::time::Duration;

pub use reqwest::blocking::Response;
use reqwest::blocking::{Body, RequestBuilder, multipart};
use reqwest::{Method, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Event, Job, JobFilter, JobPage, JobSpec, Problem, Submitted, Uuid};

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
    /// Data for the run, which the compiler does not see.
    pub is_input: bool,
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    url: Url,
    token: String,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Client, Error> {
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = parsed.ok_or_else(|| Error::Unusable(format!("`{url}` is no HTTP address")))?;
        let mut builder = reqwest::blocking::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .timeout(PATIENCE)
            .tls_built_in_root_certs(url.scheme() == "https");
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Ok(Client { http: builder.build()?, url, token: token.to_owned() })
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

    fn send(request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send()?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // A proxy's errors are not ours.
        Err(Error::Refused(response.json().unwrap_or_else(|_| Problem {
            title: status.to_string(),
            status: status.as_u16(),
            detail: format!("the server answered {status}"),
        })))
    }

    /// An answer with no content reads as `null`.
    fn answer<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
        let body = Self::send(request)?.bytes()?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|error| Error::Unusable(format!("cannot read the server's answer: {error}")))
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        Self::answer(self.request(Method::GET, path))
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        Self::answer(self.request(Method::POST, path).json(body))
    }

    pub fn put<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        Self::answer(self.request(Method::PUT, path).json(body))
    }

    pub fn delete(&self, path: &[&str]) -> Result<(), Error> {
        Self::answer(self.request(Method::DELETE, path))
    }

    pub fn download(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response, Error> {
        Self::send(self.request(Method::GET, path).query(query))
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
        Self::answer(request.body(Body::sized(content, length)))
    }

    /// However often it is sent with one `key`, a submission is accepted once.
    pub fn submit(&self, spec: &JobSpec, files: &[Upload], key: &str) -> Result<Submitted, Error> {
        self.submit_watched(spec, files, key, |content| content)
    }

    /// Reads each file through what `watch` makes of it.
    pub fn submit_watched(
        &self,
        spec: &JobSpec,
        files: &[Upload],
        key: &str,
        watch: impl Fn(Box<dyn Read + Send>) -> Box<dyn Read + Send>,
    ) -> Result<Submitted, Error> {
        let spec = serde_json::to_string(spec).expect("a spec is plain data");
        let mut form = multipart::Form::new().text("spec", spec);
        for Upload { path, name, is_input } in files {
            let metadata = File::open(path).and_then(|file| file.metadata());
            let length = metadata.map_err(|error| Error::File(path.clone(), error))?.len();
            let content = watch(Box::new(OpenedLate { path: path.clone(), file: None }));
            let part = multipart::Part::reader_with_length(content, length).file_name(name.clone());
            form = form.part(if *is_input { "input" } else { "source" }, part);
        }
        let request = self.request(Method::POST, &["jobs"]).header("idempotency-key", key);
        Self::answer(request.timeout(TRANSFER).multipart(form))
    }

    pub fn job(&self, id: Uuid) -> Result<Job, Error> {
        self.get(&["jobs", &id.to_string()])
    }

    pub fn jobs(&self, filter: &JobFilter) -> Result<JobPage, Error> {
        Self::answer(self.request(Method::GET, &["jobs"]).query(filter))
    }

    pub fn cancel(&self, id: Uuid) -> Result<Job, Error> {
        Self::answer(self.request(Method::POST, &["jobs", &id.to_string(), "cancel"]))
    }

    pub fn events(&self, job: Uuid) -> Events {
        Events { client: self.clone(), job, last_id: "0".into(), lines: None }
    }
}

/// A submission may have more files than a process may hold open.
struct OpenedLate {
    path: PathBuf,
    file: Option<File>,
}

impl Read for OpenedLate {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        let count = file.read(buffer)?;
        self.file = (count > 0).then_some(file);
        Ok(count)
    }
}

/// A job's events. The last is the job in a final state.
pub struct Events {
    client: Client,
    job: Uuid,
    last_id: String,
    lines: Option<Lines<BufReader<Response>>>,
}

impl Events {
    /// Waits for the next event. After an error, a further call resumes where it broke.
    pub fn receive(&mut self) -> Result<Event, Error> {
        let mut lines = match self.lines.take() {
            Some(lines) => lines,
            None => {
                let path = ["jobs", &self.job.to_string(), "events"];
                let request = self.client.request(Method::GET, &path);
                BufReader::new(Client::send(request.header("last-event-id", &self.last_id))?)
                    .lines()
            }
        };
        let (mut name, mut data, mut id) = (String::new(), String::new(), None);
        let event = loop {
            let line = lines.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
            let line = line.map_err(Error::Broken)?;
            match line.split_once(": ") {
                Some(("event", value)) => name = value.to_owned(),
                Some(("data", value)) => data = value.to_owned(),
                Some(("id", value)) => id = Some(value.to_owned()),
                None if line.is_empty() => match (name.as_str(), name.parse()) {
                    ("job", _) => break serde_json::from_str(&data).map(Event::Job),
                    (_, Ok(stream)) => {
                        break serde_json::from_str(&data).map(|data| Event::Output(stream, data));
                    }
                    _ => {}
                },
                _ => {}
            }
        };
        self.lines = Some(lines);
        if let Some(id) = id {
            self.last_id = id;
        }
        event.map_err(|error| Error::Unusable(format!("cannot read an event: {error}")))
    }
}
