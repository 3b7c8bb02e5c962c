//! Follows a job by its server-sent events.

use std::io::{self, BufRead, BufReader, Lines};

use reqwest::Method;

use super::{Client, Error, Response};
use crate::{Event, Uuid};

/// A job's events. The last is the job in a final state.
pub struct Events {
    client: Client,
    job: Uuid,
    last_id: String,
    lines: Option<Lines<BufReader<Response>>>,
}

impl Events {
    pub(super) fn new(client: Client, job: Uuid) -> Events {
        Events { client, job, last_id: "0".into(), lines: None }
    }

    /// Waits for the next event. After an error, a further call resumes where it broke.
    pub fn receive(&mut self) -> Result<Event, Error> {
        let mut lines = match self.lines.take() {
            Some(lines) => lines,
            None => {
                let path = ["jobs", &self.job.to_string(), "events"];
                let request = self.client.request(Method::GET, &path);
                BufReader::new(self.client.stream(request.header("last-event-id", &self.last_id))?)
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
