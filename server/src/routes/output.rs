//! What a job writes as it runs: stdout, stderr and the history of its reductions.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::TryStreamExt;
use halocline_api::{Job, Output, Reduction, Stream, Uuid};
use serde::Deserialize;
use sqlx::PgPool;
use utoipa::IntoParams;

use super::download::TEXT;
use super::jobs::{JobPath, OwnJob};
use crate::App;
use crate::error::{ApiError, Result};
use crate::hub::News;
use crate::queue::jobs;

/// Pieces fetched at once.
const PAGE: usize = 16;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct From {
    /// Leave out this many bytes.
    offset: Option<u32>,
}

/// One stream of the job's latest attempt, as far as it is stored.
fn pieces(
    db: PgPool,
    job: &Job,
    stream: Stream,
    mut offset: i64,
) -> impl futures_util::Stream<Item = Result<Vec<u8>>> + use<> {
    let (id, attempt) = (job.id, job.attempt as i32);
    async_stream::try_stream! {
        loop {
            let page: Vec<Vec<u8>> = sqlx::query_scalar(
                "SELECT substring(data FROM greatest($4 - start, 0)::int + 1) FROM output
                 WHERE job_id = $1 AND stream = $2 AND attempt = $3 AND start + bytes > $4
                   AND start >= (SELECT max(start) FROM output WHERE job_id = $1 AND stream = $2 AND start <= $4)
                 ORDER BY start LIMIT $5",
            )
            .bind(id).bind(stream.as_str()).bind(attempt).bind(offset).bind(PAGE as i64)
            .fetch_all(&db)
            .await?;
            let (is_last, bytes) = (page.len() < PAGE, page.concat());
            offset += bytes.len() as i64;
            yield bytes;
            if is_last {
                break;
            }
        }
    }
}

fn send(app: &App, job: &Job, stream: Stream, from: &From, content_type: &'static str) -> Response {
    let body = pieces(app.db.clone(), job, stream, from.offset.unwrap_or(0).into());
    ([(CONTENT_TYPE, content_type)], Body::from_stream(body)).into_response()
}

/// The program's standard output so far
#[utoipa::path(get, path = "/v1/jobs/{id}/stdout", tag = "results", params(JobPath, From),
    responses((status = 200, description = "The bytes as written", body = String)))]
pub async fn stdout(State(app): State<App>, own: OwnJob, Query(from): Query<From>) -> Response {
    send(&app, &own.job, Stream::Stdout, &from, TEXT)
}

/// The compiler's messages, and the program's standard error so far
#[utoipa::path(get, path = "/v1/jobs/{id}/stderr", tag = "results", params(JobPath, From),
    responses((status = 200, description = "The bytes as written", body = String)))]
pub async fn stderr(State(app): State<App>, own: OwnJob, Query(from): Query<From>) -> Response {
    send(&app, &own.job, Stream::Stderr, &from, TEXT)
}

/// Every reduction's results so far
#[utoipa::path(get, path = "/v1/jobs/{id}/history", tag = "results", params(JobPath, From),
    responses((status = 200, description = "One `Reduction` a line", body = String,
               content_type = "application/x-ndjson")))]
pub async fn history(State(app): State<App>, own: OwnJob, Query(from): Query<From>) -> Response {
    send(&app, &own.job, Stream::History, &from, "application/x-ndjson")
}

/// Every reduction's results so far, as a table
#[utoipa::path(get, path = "/v1/jobs/{id}/history.csv", tag = "results", params(JobPath),
    responses((status = 200, description = "Columns: name, at, step, seconds, value", body = String,
               content_type = "text/csv")))]
pub async fn history_csv(State(app): State<App>, own: OwnJob) -> Response {
    let mut header = &b"name,at,step,seconds,value\n"[..];
    // Agents cut this stream only between lines.
    let lines = pieces(app.db.clone(), &own.job, Stream::History, 0);
    let rows = lines.map_ok(move |lines| [std::mem::take(&mut header), &csv_rows(&lines)].concat());
    ([(CONTENT_TYPE, "text/csv; charset=utf-8")], Body::from_stream(rows)).into_response()
}

fn csv_rows(lines: &[u8]) -> Vec<u8> {
    // A spreadsheet would take such text for a formula.
    let inert = |text: String| match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}"),
        false => text,
    };
    let mut table = csv::Writer::from_writer(Vec::new());
    for line in lines.split(|&byte| byte == b'\n') {
        if let Ok(Reduction { name, at, step, seconds, value }) = serde_json::from_slice(line) {
            table
                .serialize((inert(name), inert(at), step, seconds, value))
                .expect("a vector grows");
        }
    }
    table.into_inner().expect("a vector grows")
}

/// Follow a job, by server-sent events
///
/// A `job` event carries the `Job`, at the start and whenever it changes. `stdout`, `stderr`
/// and `history` events carry an `Output` and have ids. The stream ends with the job in a final
/// state, after all of its output.
#[utoipa::path(get, path = "/v1/jobs/{id}/events", tag = "jobs",
    params(JobPath, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Resume after this event.")),
    responses((status = 200, description = "The events", content_type = "text/event-stream")))]
pub async fn events(State(app): State<App>, own: OwnJob, request: HeaderMap) -> Result<Response> {
    let after = request.get("last-event-id").map(|id| id.to_str().ok()?.parse::<i64>().ok());
    let after =
        after.unwrap_or(Some(0)).ok_or_else(|| ApiError::invalid("Last-Event-ID is a number"))?;
    let events = Sse::new(follow(app, own, after)).keep_alive(KeepAlive::default());
    // Without the header, nginx holds events back.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

fn follow(
    app: App,
    own: OwnJob,
    mut after: i64,
) -> impl futures_util::Stream<Item = Result<Event>> {
    async_stream::try_stream! {
        let mut news = app.hub.watch(News::Job(own.job.id));
        let mut told = None;
        loop {
            // Read before the output, so that a final state means that none is left.
            let job = jobs::find(&app.db, &own.caller, own.job.id).await?;
            let event = Event::default().event("job").json_data(&job).map_err(ApiError::internal)?;
            if !job.state.is_final() && told.as_ref() != Some(&job) {
                yield event.clone();
            }
            loop {
                let page = output_after(&app.db, job.id, after).await?;
                let is_last = page.len() < PAGE;
                for (id, stream, attempt, offset, bytes) in page {
                    after = id;
                    let output = Output::new(attempt as u32, offset as u64, &bytes);
                    let event = Event::default().event(stream).id(id.to_string());
                    yield event.json_data(output).map_err(ApiError::internal)?;
                }
                if is_last {
                    break;
                }
            }
            if job.state.is_final() {
                yield event;
                break;
            }
            told = Some(job);
            if !news.wait(Duration::from_secs(5)).await {
                break;
            }
        }
    }
}

async fn output_after(
    db: &PgPool,
    job: Uuid,
    after: i64,
) -> Result<Vec<(i64, String, i32, i64, Vec<u8>)>> {
    let query = sqlx::query_as(
        "SELECT id, stream, attempt, start, data FROM output WHERE job_id = $1 AND id > $2 ORDER BY id LIMIT $3",
    );
    Ok(query.bind(job).bind(after).bind(PAGE as i64).fetch_all(db).await?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn csv_keeps_text_as_text() {
        let lines = br#"{"name":"=1+1","at":"a,\"b\".c:7","step":3,"seconds":0.5,"value":-1e-7}
not a reduction
{"name":"sum","at":"main.c:9","step":4,"seconds":1.0,"value":null}
"#;
        let expected = "'=1+1,\"a,\"\"b\"\".c:7\",3,0.5,-1e-7\nsum,main.c:9,4,1.0,\n";
        assert_eq!(String::from_utf8(super::csv_rows(lines)).unwrap(), expected);
    }
}
