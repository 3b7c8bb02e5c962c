use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::Response;
use const_format::formatcp;
use halocline_api::FileInfo;
use halocline_api::agent::FileKind;
use serde::Deserialize;
use utoipa::IntoParams;

use super::download::{self, Download, FILES_OF_JOB, OCTETS, TEXT};
use super::jobs::{JobPath, OfAttempt, OwnJob};
use super::openapi::Binary;
use crate::App;
use crate::error::Result;

const SUBMITTED: &[FileKind] = &[FileKind::Source, FileKind::Input, FileKind::SweepInput];

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct FilePath {
    /// The file's path in the job's folder.
    name: String,
}

async fn list(app: &App, own: &OwnJob, kinds: &[FileKind]) -> Result<Json<Vec<FileInfo>>> {
    let sql = formatcp!(
        "SELECT f.name, c.bytes, f.kind {FILES_OF_JOB} AND f.kind = ANY($3)
         ORDER BY CASE f.kind WHEN 'file' THEN f.name END COLLATE \"C\", f.id"
    );
    let kinds: Vec<_> = kinds.iter().map(|kind| kind.as_str()).collect();
    let rows: Vec<(String, i64, String)> = sqlx::query_as(sql)
        .bind(own.job.id)
        .bind(own.attempt())
        .bind(kinds)
        .fetch_all(&app.db)
        .await?;
    let info = |(name, bytes, kind)| FileInfo { name, bytes: i64::cast_unsigned(bytes), kind };
    Ok(Json(rows.into_iter().map(info).collect()))
}

/// The files that the program wrote
///
/// They arrive while it runs. A job that resumes also has those of its earlier attempts.
#[utoipa::path(get, path = "/v1/jobs/{id}/files", tag = "results", params(JobPath, OfAttempt),
    responses((status = 200, description = "All of them", body = Vec<FileInfo>)))]
pub async fn list_files(State(app): State<App>, own: OwnJob) -> Result<Json<Vec<FileInfo>>> {
    list(&app, &own, &[FileKind::File]).await
}

/// The files that were submitted
#[utoipa::path(get, path = "/v1/jobs/{id}/sources", tag = "results", params(JobPath, OfAttempt),
    responses((status = 200, description = "All of them", body = Vec<FileInfo>)))]
pub async fn list_sources(State(app): State<App>, own: OwnJob) -> Result<Json<Vec<FileInfo>>> {
    list(&app, &own, SUBMITTED).await
}

macro_rules! named_file {
    ($(#[doc = $doc:literal])* $handler:ident, $path:literal, $kinds:expr) => {
        $(#[doc = $doc])*
        #[utoipa::path(get, path = $path, tag = "results", params(JobPath, FilePath, OfAttempt),
            responses((status = 200, description = "The file", body = Binary, content_type = "application/octet-stream"),
                      (status = 206, description = "The `Range`", body = Binary, content_type = "application/octet-stream")))]
        pub async fn $handler(
            State(app): State<App>,
            own: OwnJob,
            Path(path): Path<FilePath>,
            request: HeaderMap,
        ) -> Result<Response> {
            let file = download::find(&app.db, &own, $kinds, Some(&path.name)).await?;
            Ok(Download::whole(&file).respond(&app.db, &request, OCTETS))
        }
    };
}

named_file! {
    /// A file that the program wrote
    file, "/v1/jobs/{id}/files/{*name}", &[FileKind::File]
}
named_file! {
    /// A file that was submitted
    source, "/v1/jobs/{id}/sources/{*name}", SUBMITTED
}

macro_rules! only_file {
    ($(#[doc = $doc:literal])* $handler:ident, $path:literal, $kind:ident, $body:ident, $listed:literal, $sent:expr) => {
        $(#[doc = $doc])*
        #[utoipa::path(get, path = $path, tag = "results", params(JobPath, OfAttempt),
            responses((status = 200, description = "All of it", body = $body, content_type = $listed),
                      (status = 206, description = "The `Range`", body = Binary, content_type = $listed)))]
        pub async fn $handler(State(app): State<App>, own: OwnJob, request: HeaderMap) -> Result<Response> {
            let file = download::find(&app.db, &own, &[FileKind::$kind], None).await?;
            Ok(Download::whole(&file).respond(&app.db, &request, $sent))
        }
    };
}

only_file! {
    /// The run's profile: kernels, ranks and the timeline
    profile, "/v1/jobs/{id}/profile", Profile, Value, "application/json", "application/json"
}
only_file! {
    /// The compiler's errors and warnings, each with its severity, message, labels and help
    diagnostics, "/v1/jobs/{id}/diagnostics", Diagnostics, Value, "application/json", "application/json"
}
only_file! {
    /// The compiler's report on each region
    report, "/v1/jobs/{id}/report", Report, String, "text/plain", TEXT
}
only_file! {
    /// The generic PTX of every kernel
    ptx, "/v1/jobs/{id}/ptx", Ptx, String, "text/plain", TEXT
}
only_file! {
    /// The compiled program, which `halocline run` and a submission both take
    bundle, "/v1/jobs/{id}/bundle", Bundle, Binary, "application/octet-stream", OCTETS
}
