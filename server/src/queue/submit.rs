//! Accepts a submission: all of its files and jobs, or nothing.

use halocline_api::agent::FileKind;
use halocline_api::names::SourceKind;
use halocline_api::{Job, JobSpec, JobState, Submitted, Uuid};
use sha2::{Digest, Sha256};
use sqlx::Row;
use sqlx::types::Json;

use super::{fit, jobs};
use crate::App;
use crate::auth::Caller;
use crate::error::{ApiError, Result};
use crate::hub::News;
use crate::store::{self, Holder, NewFile};

pub struct Submission {
    pub specs: Vec<JobSpec>,
    pub files: Vec<NewFile>,
    /// The SHA-256 of each file.
    pub hashes: Vec<[u8; 32]>,
    pub idempotency_key: Option<String>,
}

pub enum Accepted {
    Now(Submitted),
    Before(Submitted),
}

impl Submission {
    /// Hashes `about` with the files that pass `filter`. Their order counts: it is the linker's.
    fn hash(&self, about: serde_json::Value, filter: impl Fn(&NewFile) -> bool) -> Vec<u8> {
        let files = self.files.iter().zip(&self.hashes).filter(|(file, _)| filter(file));
        let files: Vec<_> = files.map(|(file, hash)| (file.kind, &file.name, hash)).collect();
        Sha256::digest(serde_json::json!([about, files]).to_string()).to_vec()
    }

    /// Returns the name that a job gets by default.
    fn check_files(&self) -> Result<&str, String> {
        let mut names = std::collections::HashSet::new();
        if let Some(file) = self.files.iter().find(|file| !names.insert(file.name.as_str())) {
            return Err(format!("two files are named {:?}", file.name));
        }
        let folders =
            names.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
        if let Some(name) = folders.into_iter().find(|folder| names.contains(folder)) {
            return Err(format!("{name:?} names both a file and a folder"));
        }
        let sources = || self.files.iter().filter(|file| file.kind == FileKind::Source);
        let kinds = || sources().map(|file| SourceKind::of(&file.name));
        if kinds().any(|kind| kind == SourceKind::Bundle) {
            let spec = &self.specs[0];
            if sources().count() > 1
                || spec.fma
                || !spec.flags.is_empty()
                || !spec.compile.is_empty()
            {
                return Err(
                    "a bundle is compiled already: it takes no other source and no flag".into()
                );
            }
        }
        let first = sources().find(|file| SourceKind::of(&file.name) != SourceKind::Other);
        let wanted =
            "a `source` part must be a source file (such as .c), an archive or a bundle (.hcl)";
        first.map(|file| file.name.as_str()).ok_or_else(|| wanted.into())
    }
}

/// It must not be dropped half way, which would delete files that the statement goes on to attach.
pub async fn submit(app: &App, caller: &Caller, submission: Submission) -> Result<Accepted> {
    let default_name = submission.check_files().map_err(ApiError::invalid)?;
    let Submission { specs, files, idempotency_key, .. } = &submission;
    let spec = &specs[0];
    let name = spec.name.clone().unwrap_or_else(|| default_name.to_owned());
    let compiled = serde_json::json!([caller.id, spec.flags, spec.fma, spec.check, spec.compile]);
    let build_key = submission.hash(compiled, |file| file.kind == FileKind::Source);
    let fingerprint = submission.hash(serde_json::json!(specs), |_| true);
    let id = Uuid::now_v7();
    let ids: Vec<_> = specs.iter().map(|_| Uuid::now_v7()).collect();

    // One statement, so that the user's account is locked for no round trip.
    let sql = format!(
        "{},
         submission AS (INSERT INTO submissions VALUES ($2, $1, $10, $11)),
         queued AS (
             INSERT INTO jobs (id, spec, demand, user_id, submission_id, name, priority, build_key)
             SELECT *, $1, $2, $15, $16, $17 FROM unnest($12::uuid[], $13::jsonb[], $14::int8[]))
         SELECT now()",
        store::ATTACH
    );
    let inserted = store::attach(&sql, caller.id, Holder::Submission(id), files)
        .bind(idempotency_key)
        .bind(&fingerprint)
        .bind(&ids)
        .bind(specs.iter().map(Json).collect::<Vec<_>>())
        .bind(specs.iter().map(fit::demand).collect::<Vec<_>>())
        .bind(&name)
        .bind(spec.priority)
        .bind(build_key)
        .fetch_all(&app.db)
        .await;
    let created_at = match inserted {
        // A twin that was still in flight has been waited for.
        Err(sqlx::Error::Database(error)) if error.constraint() == Some("submissions_once") => {
            return replay(app, caller, idempotency_key.as_deref(), &fingerprint).await;
        }
        rows => rows?[0].try_get(0)?,
    };

    app.hub.announce(News::Queue);
    if spec.compile_only {
        app.hub.announce(News::Compile);
    }
    app.metrics.submitted.inc_by(ids.len() as u64);
    tracing::info!(job = %ids[0], user = caller.name, jobs = ids.len(), "submitted");
    let job = Job {
        id: ids[0],
        name,
        user: caller.name.clone(),
        state: JobState::Queued,
        reason: None,
        unrunnable: false,
        failure: None,
        exit_code: None,
        cancel_requested: false,
        attempt: 0,
        agent: None,
        scheduler: None,
        cached: false,
        submission: id,
        spec: spec.clone(),
        created_at,
        started_at: None,
        finished_at: None,
    };
    submission.files.into_iter().for_each(NewFile::keep);
    Ok(Accepted::Now(Submitted { job, jobs: ids }))
}

async fn replay(
    app: &App,
    caller: &Caller,
    key: Option<&str>,
    fingerprint: &[u8],
) -> Result<Accepted> {
    let ids: Vec<Uuid> = sqlx::query_scalar(
        "SELECT j.id FROM submissions s JOIN jobs j ON j.submission_id = s.id
         WHERE s.user_id = $1 AND s.idempotency_key = $2 AND s.fingerprint = $3 ORDER BY j.id",
    )
    .bind(caller.id)
    .bind(key)
    .bind(fingerprint)
    .fetch_all(&app.db)
    .await?;
    let reused = || ApiError::conflict("this Idempotency-Key was used for a different submission");
    let job = jobs::find(&app.db, caller, *ids.first().ok_or_else(reused)?).await?;
    Ok(Accepted::Before(Submitted { job, jobs: ids }))
}
