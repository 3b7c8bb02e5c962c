//! Sends stored bytes, whole or by `Range`.

use std::ops::Range;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use const_format::formatcp;
use futures_util::{StreamExt, stream};
use halocline_api::Uuid;
use halocline_api::agent::FileKind;
use sqlx::PgPool;
use sqlx::types::Json;

use super::jobs::OwnJob;
use crate::error::{ApiError, Result};
use crate::fields::Layout;
use crate::store::{self, Runs};

pub const OCTETS: &str = "application/octet-stream";
pub const TEXT: &str = "text/plain; charset=utf-8";

/// The files that the job `$1` has in its attempt `$2`: its own, its submission's and its build's.
pub const FILES_OF_JOB: &str = "
    FROM jobs j JOIN files f ON f.job_id = j.id AND coalesce(f.attempt = $2, true)
        OR f.submission_id = j.submission_id OR f.build_id = j.build_id
    JOIN contents c ON c.id = f.content_id
    WHERE j.id = $1";

pub struct Stored {
    pub id: Uuid,
    pub bytes: u64,
    pub layout: Option<Layout>,
}

/// With no `name`, the one file of its kind.
pub async fn find(
    db: &PgPool,
    own: &OwnJob,
    kinds: &[FileKind],
    name: Option<&str>,
) -> Result<Stored> {
    let sql = formatcp!(
        "SELECT c.id, c.bytes, f.layout {FILES_OF_JOB} AND f.kind = ANY($3) AND coalesce(f.name = $4, true)
         ORDER BY f.id DESC LIMIT 1"
    );
    let words: Vec<_> = kinds.iter().map(|kind| kind.as_str()).collect();
    let row = sqlx::query_as(sql).bind(own.job.id).bind(own.attempt()).bind(words).bind(name);
    let row = row.fetch_optional(db).await?;
    let (id, bytes, layout): (_, i64, Option<Json<Layout>>) = row.ok_or_else(|| match name {
        Some(name) => ApiError::not_found(format_args!("{} {name:?} in this job", kinds[0])),
        None => ApiError::not_found(format_args!("{} for this job", kinds[0])),
    })?;
    Ok(Stored { id, bytes: bytes as u64, layout: layout.map(|layout| layout.0) })
}

/// Some of a stored file's bytes, between a head and a tail.
pub struct Download {
    pub file: Uuid,
    pub head: Bytes,
    pub runs: Runs,
    pub tail: Bytes,
}

impl Download {
    pub fn whole(file: &Stored) -> Download {
        Download {
            file: file.id,
            head: Bytes::new(),
            runs: Runs::whole(file.bytes),
            tail: Bytes::new(),
        }
    }

    pub fn respond(self, db: &PgPool, request: &HeaderMap, content_type: &'static str) -> Response {
        let (head, middle, tail) =
            (self.head.len() as u64, self.runs.bytes(), self.tail.len() as u64);
        let total = head + middle + tail;
        // Contents never change: a file that is stored again has new ones.
        let tag = format!("\"{}\"", self.file);
        let is_current = request.get(header::IF_RANGE).is_none_or(|known| *known == tag);
        let asked = request.get(header::RANGE).filter(|_| is_current);
        let asked = asked.and_then(|range| byte_range(range.to_str().ok()?, total));
        let (status, content_range) = match &asked {
            None => (StatusCode::OK, None),
            Some(range) if range.is_empty() => {
                let detail = format!("the range lies outside the {total} bytes");
                let error = ApiError::new(StatusCode::RANGE_NOT_SATISFIABLE, detail);
                return ([(header::CONTENT_RANGE, format!("bytes */{total}"))], error)
                    .into_response();
            }
            Some(range) => {
                let value = format!("bytes {}-{}/{total}", range.start, range.end - 1);
                (StatusCode::PARTIAL_CONTENT, Some([(header::CONTENT_RANGE, value)]))
            }
        };
        let range = asked.unwrap_or(0..total);
        let part = |start: u64, length: u64| {
            range.start.saturating_sub(start).min(length)
                ..range.end.saturating_sub(start).min(length)
        };
        let fixed = |bytes: &Bytes, part: Range<u64>| {
            stream::iter([Ok(bytes.slice(part.start as usize..part.end as usize))])
        };
        let body = fixed(&self.head, part(0, head))
            .chain(store::read(db.clone(), self.file, self.runs, part(head, middle)))
            .chain(fixed(&self.tail, part(head + middle, tail)));
        let headers = [
            (header::CONTENT_TYPE, content_type.to_owned()),
            (header::CONTENT_LENGTH, (range.end - range.start).to_string()),
            (header::ACCEPT_RANGES, "bytes".to_owned()),
            (header::ETAG, tag),
        ];
        (status, headers, content_range, Body::from_stream(body)).into_response()
    }
}

/// One range, cut to the `total`. RFC 9110 lets a server ignore any other form.
fn byte_range(header: &str, total: u64) -> Option<Range<u64>> {
    match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", last) => Some(total.saturating_sub(last.parse().ok()?)..total),
        (first, "") => Some(first.parse().ok()?..total),
        (first, last) => {
            let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1).min(total))
        }
    }
}
