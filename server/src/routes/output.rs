//! What a job writes as it runs: stdout, stderr and the history of its reductions.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use const_format::formatcp;
use futures_util::TryStreamExt;
use halocline_api::{Output, Reduction, Stream, Uuid};
use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::PgPool;
use utoipa::IntoParams;

use super::download::TEXT;
use super::jobs::{JobPath, OfAttempt, OwnJob};
use crate::App;
use crate::error::{ApiError, Result};
use crate::hub::News;
use crate::queue::jobs;

/// The pieces that start within so many bytes are fetched at once. A stalled reader holds them all.
const PAGE_BYTES: i64 = 64 << 10;
const PAGE_PIECES: i64 = 64;
/// A job can write anything to its history, so what is held of it has bounds.
const MOST_SERIES: usize = 100;
const LONGEST_POINT: usize = 4096;
/// How often an event stream checks that its token still works.
const RECHECK: Duration = Duration::from_secs(5);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct From {
    /// Leave out this many bytes.
    offset: Option<u32>,
}

/// One stream of the chosen attempts, as far as it is stored.
fn pieces(
    db: PgPool,
    own: &OwnJob,
    stream: Stream,
    mut offset: i64,
) -> impl futures_util::Stream<Item = Result<Vec<u8>>> + use<> {
    let (id, attempts) = (own.job.id, own.attempts());
    async_stream::try_stream! {
        for attempt in attempts {
            const CHOSEN: &str = "FROM output WHERE job_id = $1 AND attempt = $2 AND stream = $3";
            let sql = formatcp!("SELECT start + bytes {CHOSEN} ORDER BY start DESC LIMIT 1");
            let length = sqlx::query_scalar(sql).bind(id).bind(attempt).bind(stream.as_str());
            let length: i64 = length.fetch_optional(&db).await?.unwrap_or(0);
            let sql = formatcp!(
                "SELECT string_agg(substring(data FROM greatest($4 - start, 0)::int + 1), '' ORDER BY start)
                 {CHOSEN} AND start BETWEEN (SELECT max(start) {CHOSEN} AND start <= $4) AND $4 + $5"
            );
            while offset < length {
                let page = sqlx::query_scalar(sql).bind(id).bind(attempt).bind(stream.as_str());
                let page: Option<Vec<u8>> = page.bind(offset).bind(PAGE_BYTES).fetch_one(&db).await?;
                let page = page.ok_or_else(|| jobs::no_such(id))?;
                offset += page.len() as i64;
                yield page;
            }
            offset -= length;
        }
    }
}

fn send(
    app: &App,
    own: &OwnJob,
    stream: Stream,
    from: &From,
    content_type: &'static str,
) -> Response {
    let body = pieces(app.db.clone(), own, stream, from.offset.unwrap_or(0).into());
    ([(CONTENT_TYPE, content_type)], Body::from_stream(body)).into_response()
}

/// The program's standard output so far
#[utoipa::path(get, path = "/v1/jobs/{id}/stdout", tag = "results", params(JobPath, OfAttempt, From),
    responses((status = 200, description = "The bytes as written", body = String)))]
pub async fn stdout(State(app): State<App>, own: OwnJob, Query(from): Query<From>) -> Response {
    send(&app, &own, Stream::Stdout, &from, TEXT)
}

/// The compiler's messages, and the program's standard error so far
#[utoipa::path(get, path = "/v1/jobs/{id}/stderr", tag = "results", params(JobPath, OfAttempt, From),
    responses((status = 200, description = "The bytes as written", body = String)))]
pub async fn stderr(State(app): State<App>, own: OwnJob, Query(from): Query<From>) -> Response {
    send(&app, &own, Stream::Stderr, &from, TEXT)
}

/// Every reduction's results so far
#[utoipa::path(get, path = "/v1/jobs/{id}/history", tag = "results", params(JobPath, OfAttempt, From),
    responses((status = 200, description = "One `Reduction` a line", body = String,
               content_type = "application/x-ndjson")))]
pub async fn history(State(app): State<App>, own: OwnJob, Query(from): Query<From>) -> Response {
    send(&app, &own, Stream::History, &from, "application/x-ndjson")
}

/// The latest result of each reduction
#[utoipa::path(get, path = "/v1/jobs/{id}/reductions", tag = "results", params(JobPath, OfAttempt),
    responses((status = 200, description = "The first 100 that ran, by name", body = Vec<Reduction>)))]
pub async fn reductions(State(app): State<App>, own: OwnJob) -> Result<Json<Vec<Reduction>>> {
    let mut latest = BTreeMap::new();
    let mut pages = pin!(pieces(app.db.clone(), &own, Stream::History, 0));
    while let Some(page) = pages.try_next().await? {
        let lines = page.split(|&byte| byte == b'\n').filter(|line| line.len() <= LONGEST_POINT);
        for point in lines.filter_map(|line| serde_json::from_slice::<Reduction>(line).ok()) {
            let series = (point.name.clone(), point.at.clone());
            if latest.len() < MOST_SERIES || latest.contains_key(&series) {
                latest.insert(series, point);
            }
        }
    }
    Ok(Json(latest.into_values().collect()))
}

/// Every reduction's results so far, as a table
#[utoipa::path(get, path = "/v1/jobs/{id}/history.csv", tag = "results", params(JobPath, OfAttempt),
    responses((status = 200, description = "Columns: name, at, step, seconds, value", body = String,
               content_type = "text/csv")))]
pub async fn history_csv(State(app): State<App>, own: OwnJob) -> Response {
    let mut header = &b"name,at,step,seconds,value\n"[..];
    // Agents cut this stream only between lines.
    let lines = pieces(app.db.clone(), &own, Stream::History, 0);
    let rows = lines.map_ok(move |lines| [std::mem::take(&mut header), &csv_rows(&lines)].concat());
    ([(CONTENT_TYPE, "text/csv; charset=utf-8")], Body::from_stream(rows)).into_response()
}

/// A `Reduction` whose value is still the text that the run wrote, so that no digit is lost.
#[derive(Deserialize)]
struct Row<'a> {
    name: String,
    at: String,
    step: u64,
    seconds: f64,
    #[serde(borrow)]
    value: &'a RawValue,
    not_finite: Option<&'a str>,
}

fn csv_rows(lines: &[u8]) -> Vec<u8> {
    // A spreadsheet would take such text for a formula.
    let inert = |text: String| match text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{text}"),
        false => text,
    };
    let mut table = csv::Writer::from_writer(Vec::new());
    for line in lines.split(|&byte| byte == b'\n') {
        if let Ok(Row { name, at, step, seconds, value, not_finite }) = serde_json::from_slice(line)
        {
            let value =
                Some(not_finite.unwrap_or(value.get())).filter(|it| it.parse::<f64>().is_ok());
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
        let (mut told, mut checked) = (None, Instant::now());
        loop {
            if checked.elapsed() >= RECHECK {
                if !own.caller.is_still_valid(&app.db).await? {
                    break;
                }
                checked = Instant::now();
            }
            // Read before the output, so that a final state means that none is left.
            let job = jobs::find(&app.db, &own.caller, own.job.id).await?;
            let event = Event::default().event("job").json_data(&job).map_err(ApiError::internal)?;
            if !job.state.is_final() && told.as_ref() != Some(&job) {
                yield event.clone();
            }
            loop {
                let first = if job.spec.resumes() { 1 } else { job.attempt as i32 };
                let page = output_after(&app.db, job.id, first, after).await?;
                let is_last = page.len() < PAGE_PIECES as usize
                    && page.iter().map(|piece| piece.4.len() as i64).sum::<i64>() < PAGE_BYTES;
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
            if !news.wait(RECHECK).await {
                break;
            }
        }
    }
}

async fn output_after(
    db: &PgPool,
    job: Uuid,
    first_attempt: i32,
    after: i64,
) -> Result<Vec<(i64, String, i32, i64, Vec<u8>)>> {
    let query = sqlx::query_as(
        "SELECT id, stream, attempt, start, data FROM (
             SELECT *, sum(bytes) OVER (ORDER BY id) - bytes AS before FROM output
             WHERE job_id = $1 AND id > $2 AND attempt >= $3 ORDER BY id LIMIT $4) page
         WHERE before < $5 ORDER BY id",
    );
    let query = query.bind(job).bind(after).bind(first_attempt);
    Ok(query.bind(PAGE_PIECES).bind(PAGE_BYTES).fetch_all(db).await?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn csv_keeps_text_as_text() {
        let lines = br#"{"name":"=1+1","at":"a,\"b\".c:7","step":3,"seconds":0.5,"value":-1e-7}
not a reduction
{"name":"sum","at":"main.c:9","step":4,"seconds":1.0,"value":null}
{"name":"a","at":"b","step":5,"seconds":1.0,"value":null,"not_finite":"-inf"}
{"name":"a","at":"b","step":6,"seconds":1.0,"value":9007199254740993}
{"name":"a","at":"b","step":7,"seconds":1.0,"value":null,"not_finite":"=1+1"}
"#;
        let expected = "'=1+1,\"a,\"\"b\"\".c:7\",3,0.5,-1e-7\nsum,main.c:9,4,1.0,\n\
            a,b,5,1.0,-inf\na,b,6,1.0,9007199254740993\na,b,7,1.0,\n";
        assert_eq!(String::from_utf8(super::csv_rows(lines)).unwrap(), expected);
    }
}
