//! A service as one of its users meets it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use halocline_api::agent::Cluster;
use halocline_api::{
    Attempt, Client, FailureKind, FileInfo, Job, JobState, NewToken, Token, Upload, User, Uuid,
};
use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;

use super::{BINARY, stdout_of, until};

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
            .tls_certs_only([])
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
        let files =
            [Upload { path, name: "main.c".into(), kind: halocline_api::agent::FileKind::Source }];
        Ok(self.client.submit(&serde_json::from_value(spec).unwrap(), &files, &key)?.jobs)
    }

    #[track_caller]
    pub fn submit(&self, source: &str, spec: Value) -> Uuid {
        self.try_submit(source, spec).unwrap()[0]
    }

    /// The jobs of `halocline submit ARGUMENTS`.
    #[track_caller]
    pub fn submitted(&self, arguments: &[&str]) -> Vec<Uuid> {
        let ids = stdout_of(self.cli(&["submit"]).args(arguments));
        ids.lines().map(|id| id.parse().unwrap()).collect()
    }

    /// The names of the files that the job has written.
    #[track_caller]
    pub fn files(&self, id: Uuid) -> Vec<String> {
        let files: Vec<FileInfo> = serde_json::from_slice(&self.bytes(id, "files")).unwrap();
        files.into_iter().map(|file| file.name).collect()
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
