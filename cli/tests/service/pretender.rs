//! An agent played by hand, over the real protocol. It runs nothing, and can have any GPUs.

use std::io::{Cursor, Read};

use halocline_api::agent::{Assignment, AttemptId, Gpu, Offer, Outcome, Pool, Registration};
use halocline_api::{Client, Error, Uuid};

use crate::harness::{Session, until};

pub struct Pretender {
    client: Client,
    pub id: String,
}

impl Pretender {
    pub fn register(session: &Session, gpus: &[&str]) -> Pretender {
        let pool = Pool {
            nodes: 1,
            ranks_per_node: 8,
            gpus_per_node: gpus.len() as u32,
            default_seconds: 60,
            max_seconds: 3600,
            ..Pool::default()
        };
        let gpu = |uuid: &&str| Gpu {
            uuid: uuid.to_string(),
            name: "Pretended".into(),
            memory_bytes: 1 << 30,
        };
        let offer = Offer {
            name: "pretender".into(),
            launcher: "local".into(),
            toolchain: "none".into(),
            slots: 100,
            lease_seconds: 3600,
            pools: vec![pool],
            gpus: gpus.iter().map(gpu).collect(),
        };
        let id = Uuid::new_v4().to_string();
        session
            .client
            .put::<()>(&["agents", &id], &Registration { offer, holding: Vec::new() })
            .unwrap();
        Pretender { client: session.client.clone(), id }
    }

    /// Takes the next job, which must exist, and says that it runs.
    pub fn claim(&self) -> Assignment {
        let assignment: Assignment =
            until("a job", || self.client.post(&["agents", &self.id, "claim"], &()).unwrap());
        // A lease lasts a minute at most, until its agent fetches a file.
        let AttemptId { job, number } = assignment.attempt;
        let [job, number] = [job.to_string(), number.to_string()];
        let file = assignment.files[0].id.to_string();
        self.client.download(&["attempts", &job, &number, "files", &file], &[]).unwrap();
        self.post(assignment.attempt, "progress", &serde_json::json!({"state": "running"}))
            .unwrap();
        assignment
    }

    pub fn post(
        &self,
        id: AttemptId,
        route: &str,
        body: &impl serde::Serialize,
    ) -> Result<(), Error> {
        self.client.post(&["attempts", &id.job.to_string(), &id.number.to_string(), route], body)
    }

    pub fn put(
        &self,
        id: AttemptId,
        route: &str,
        query: &[(&str, &str)],
        bytes: &[u8],
    ) -> Result<Option<u64>, Error> {
        self.send(id, route, query, Cursor::new(bytes.to_vec()), bytes.len() as u64)
    }

    pub fn send(
        &self,
        id: AttemptId,
        route: &str,
        query: &[(&str, &str)],
        content: impl Read + Send + 'static,
        length: u64,
    ) -> Result<Option<u64>, Error> {
        let path = ["attempts", &id.job.to_string(), &id.number.to_string(), route];
        self.client.upload(&path, query, content, length)
    }

    pub fn print(&self, id: AttemptId, offset: u64, text: &str) -> Result<Option<u64>, Error> {
        self.put(
            id,
            "output",
            &[("stream", "stdout"), ("offset", &offset.to_string())],
            text.as_bytes(),
        )
    }

    pub fn succeed(&self, id: AttemptId) {
        self.post(id, "finish", &Outcome { exit_code: Some(0), failure: None }).unwrap();
    }
}

/// The start of a `.npy` file of doubles.
pub fn npy_header(shape: &str) -> Vec<u8> {
    let text = format!(
        "{:117}\n",
        format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({shape}), }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", text.as_bytes()].concat()
}
