//! The dashboard's files, which `build.rs` makes from `web/`.

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse};

use crate::error::{ApiError, Result};

const PAGE: &str = include_str!(concat!(env!("OUT_DIR"), "/dashboard/index.html"));
const ASSETS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// Nothing comes from elsewhere, and no other site may frame the page. The editor writes styles.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
                      object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn page() -> impl IntoResponse {
    ([(CONTENT_SECURITY_POLICY, POLICY), (CACHE_CONTROL, "no-cache")], Html(PAGE))
}

pub async fn asset(Path(name): Path<String>) -> Result<impl IntoResponse> {
    let found = ASSETS.iter().find(|asset| asset.0 == name);
    let (_, content) = found.ok_or_else(|| ApiError::not_found("such file in the dashboard"))?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("woff2") => "font/woff2",
        _ => "application/octet-stream",
    };
    // A name holds the hash of its content.
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=31536000, immutable")], *content))
}
