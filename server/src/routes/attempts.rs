//! What an agent reads and writes for one attempt. Once it has reported the end, each answers 409.

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use const_format::formatcp;
use futures_util::TryStreamExt;
use halocline_api::agent::{AttemptId, FileKind, Names, Outcome, Progress};
use halocline_api::names::check_path;
use halocline_api::{JobState, Stream, Uuid, limits};
use headers::{ContentLength, HeaderMapExt};
use serde::Deserialize;
use utoipa::IntoParams;

use super::download::{Download, FILES_OF_JOB, OCTETS, Stored};
use super::linger::discard;
use super::openapi::Binary;
use crate::App;
use crate::auth::Caller;
use crate::error::{ApiError, Result};
use crate::fields::{HEADER_BYTES, Layout};
use crate::queue::attempt::Fenced;
use crate::store::{self, Writer};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct FileId {
    file: Uuid,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FileName {
    kind: FileKind,
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Place {
    stream: Stream,
    /// Where in the stream the body starts.
    offset: u64,
}

/// Fetch one of the assignment's files
#[utoipa::path(get, path = "/v1/attempts/{job}/{number}/files/{file}", tag = "agents", params(AttemptId, FileId),
    responses((status = 200, description = "The file", body = Binary, content_type = "application/octet-stream")))]
pub async fn fetch_file(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Path(FileId { file }): Path<FileId>,
) -> Result<Response> {
    // This is an agent's first act on a job, and it may be gone again before its next heartbeat.
    Fenced::lock(&app, id, Some(caller.id)).await?.renew().await?;
    let sql = formatcp!("SELECT c.bytes {FILES_OF_JOB} AND c.id = $3");
    let bytes = sqlx::query_scalar(sql).bind(id.job).bind(id.number as i32).bind(file);
    let bytes: Option<i64> = bytes.fetch_optional(&app.db).await?;
    let bytes = bytes.ok_or_else(|| ApiError::not_found("such file in this job"))? as u64;
    let file = Stored { id: file, bytes, layout: None };
    Ok(Download::whole(&file).respond(&app.db, &HeaderMap::new(), OCTETS))
}

/// Store a result
#[utoipa::path(put, path = "/v1/attempts/{job}/{number}/files", tag = "agents", params(AttemptId, FileName),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 204, description = "Stored")))]
pub async fn store_file(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Query(name): Query<FileName>,
    request: HeaderMap,
    body: Body,
) -> Result<StatusCode> {
    let length = request.typed_get::<ContentLength>().map_or(0, |length| length.0);
    let mut body = body.into_data_stream();
    let stored = receive(&app, caller.id, id, name, length, &mut body).await;
    // An agent takes a broken connection for a reason to send again, so it must get the answer.
    discard(&mut body).await;
    stored.map(|()| StatusCode::NO_CONTENT)
}

async fn receive(
    app: &App,
    worker: Uuid,
    id: AttemptId,
    FileName { kind, name }: FileName,
    length: u64,
    body: &mut BodyDataStream,
) -> Result<()> {
    check_path(&name).map_err(ApiError::invalid)?;
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-@".contains(c));
    use FileKind::{Checkpoint, Field, Input, Source, SweepInput};
    if matches!(kind, Source | Input | SweepInput | Checkpoint) || (kind == Field && !plain) {
        return Err(ApiError::invalid(format!("a result cannot be the {kind} {name:?}")));
    }
    let owner = Fenced::lock_unreported(app, id, Some(worker)).await?.owner;
    store::check_quota(&app.db, owner, length).await?;

    let mut head = Vec::new();
    let broken = |error: axum::Error| ApiError::new(StatusCode::BAD_REQUEST, error.to_string());
    let writer = Writer::new(&app.db, owner, kind, name);
    let written = writer.write(body.map_err(broken), true, |piece| {
        head.extend(piece.iter().take(HEADER_BYTES - head.len()));
        Ok(())
    });
    let mut file = written.await?;
    if kind == Field {
        let malformed =
            || ApiError::invalid("it is no whole .npy file, little-endian and in C order");
        file.layout = Some(Layout::parse(&head, file.bytes).ok_or_else(malformed)?);
    }
    Fenced::lock_unreported(app, id, Some(worker)).await?.attach(file).await
}

/// Add to a stream, if it ends at `offset`
#[utoipa::path(put, path = "/v1/attempts/{job}/{number}/output", tag = "agents", params(AttemptId, Place),
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 200, description = "The stream's length now", body = u64, content_type = "application/json")))]
pub async fn append_output(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Query(Place { stream, offset }): Query<Place>,
    data: Bytes,
) -> Result<Json<u64>> {
    if data.len() > limits::OUTPUT_PIECE_BYTES {
        return Err(ApiError::invalid(format!(
            "a piece has at most {} bytes",
            limits::OUTPUT_PIECE_BYTES
        )));
    }
    let attempt = Fenced::lock_unreported(&app, id, Some(caller.id)).await?;
    Ok(Json(attempt.append(stream, offset, &data).await?))
}

/// Drop stored files that the program has deleted
#[utoipa::path(post, path = "/v1/attempts/{job}/{number}/removed", tag = "agents", params(AttemptId),
    request_body = Names, responses((status = 204, description = "Dropped")))]
pub async fn removed(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Json(Names { names }): Json<Names>,
) -> Result<StatusCode> {
    Fenced::lock_unreported(&app, id, Some(caller.id)).await?.remove(&names).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make these stored files the ones that the next attempt starts with
#[utoipa::path(post, path = "/v1/attempts/{job}/{number}/checkpoint", tag = "agents", params(AttemptId),
    request_body = Names, responses((status = 204, description = "They replace the checkpoint before")))]
pub async fn checkpoint(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Json(Names { names }): Json<Names>,
) -> Result<StatusCode> {
    Fenced::lock_unreported(&app, id, Some(caller.id)).await?.checkpoint(&names).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Put the files stored so far in the user's compile cache
#[utoipa::path(post, path = "/v1/attempts/{job}/{number}/compiled", tag = "agents", params(AttemptId),
    responses((status = 204, description = "Cached")))]
pub async fn compiled(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
) -> Result<StatusCode> {
    Fenced::lock(&app, id, Some(caller.id)).await?.compiled().await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Say that the job is pending, running or storing
#[utoipa::path(post, path = "/v1/attempts/{job}/{number}/progress", tag = "agents", params(AttemptId),
    request_body = Progress, responses((status = 204, description = "Noted")))]
pub async fn progress(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Json(progress): Json<Progress>,
) -> Result<StatusCode> {
    if !matches!(progress.state, JobState::Pending | JobState::Running | JobState::Storing) {
        return Err(ApiError::invalid("the state must be `pending`, `running` or `storing`"));
    }
    Fenced::lock(&app, id, Some(caller.id)).await?.progress(&progress).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End the attempt
#[utoipa::path(post, path = "/v1/attempts/{job}/{number}/finish", tag = "agents", params(AttemptId),
    request_body = Outcome, responses((status = 204, description = "Ended")))]
pub async fn finish(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AttemptId>,
    Json(outcome): Json<Outcome>,
) -> Result<StatusCode> {
    Fenced::lock_unreported(&app, id, Some(caller.id)).await?.end(&outcome).await?;
    Ok(StatusCode::NO_CONTENT)
}
