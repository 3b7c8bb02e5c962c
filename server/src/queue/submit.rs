//! Accepts a submission: all of its files and jobs, or nothing.

use std::collections::{HashMap, HashSet};

use const_format::formatcp;
use halocline_api::agent::FileKind;
use halocline_api::names::SourceKind;
use halocline_api::{Job, JobSpec, JobState, Submitted, Uuid};
use sha2::{Digest, Sha256};
use sqlx::Row;
use sqlx::types::Json;

use super::{chains, fit, jobs};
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
        let (mut names, mut of_sweep) = (HashSet::new(), HashSet::new());
        for NewFile { kind, name, .. } in &self.files {
            let others = if *kind == FileKind::SweepInput { &mut of_sweep } else { &mut names };
            if !others.insert(name.as_str()) {
                return Err(format!("two files are named {name:?}"));
            }
        }
        let mut inputs = self.specs.iter().flat_map(|spec| &spec.inputs);
        if let Some(input) = inputs.find(|it| it.job.is_none() && !of_sweep.contains(&*it.name)) {
            return Err(format!(
                "`inputs` names {:?}, with no `job` and no such `sweep_input` part",
                input.name
            ));
        }
        let folders =
            names.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]));
        if let Some(name) = folders.into_iter().find(|folder| names.contains(folder)) {
            return Err(format!("{name:?} names both a file and a folder"));
        }
        let sources = || self.files.iter().filter(|file| file.kind == FileKind::Source);
        let kinds = || sources().map(|file| SourceKind::of(&file.name));
        if kinds().any(|kind| kind == SourceKind::Bundle) {
            let compiles = |it: &JobSpec| it.fma || !it.flags.is_empty() || !it.compile.is_empty();
            if sources().count() > 1 || self.specs.iter().any(compiles) {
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

    /// Lets each file with a hash share the contents that the user has, or an earlier file's.
    async fn share_contents(&mut self, app: &App, user: Uuid) -> Result<()> {
        let hashes: Vec<_> = self.files.iter().filter_map(|file| file.sha256).collect();
        let mut known = if hashes.is_empty() {
            HashMap::new()
        } else {
            store::by_hash(&app.db, user, &hashes).await?
        };
        for file in &mut self.files {
            let Some(hash) = file.sha256 else { continue };
            file.same_as =
                Some(*known.entry(hash).or_insert(file.id())).filter(|&id| id != file.id());
        }
        Ok(())
    }
}

/// It must not be dropped half way, which would delete files that the statement goes on to attach.
pub async fn submit(app: &App, caller: &Caller, mut submission: Submission) -> Result<Accepted> {
    let default_name = submission.check_files().map_err(ApiError::invalid)?.to_owned();
    let specs = std::mem::take(&mut submission.specs);
    let names: Vec<_> =
        specs.iter().map(|spec| spec.name.as_ref().unwrap_or(&default_name)).collect();
    let sources =
        submission.hash(serde_json::json!(caller.id), |file| file.kind == FileKind::Source);
    let build_key = |it: &JobSpec| {
        let how =
            serde_json::json!([it.flags, it.fma, it.check, it.compile, it.folders, it.modules]);
        Sha256::new_with_prefix(&sources).chain_update(how.to_string()).finalize().to_vec()
    };
    let fingerprint = submission.hash(serde_json::json!(specs), |_| true);
    let id = Uuid::now_v7();
    let ids: Vec<_> = specs.iter().map(|_| Uuid::now_v7()).collect();
    let waits = chains::plan(app, caller, &ids, &specs).await?;
    let reason = |spec: &JobSpec| {
        let needs: Vec<_> = spec.needs().iter().map(Uuid::to_string).collect();
        (!needs.is_empty()).then(|| format!("waiting for job {}", needs.join(" and ")))
    };

    // One statement, so that the user's account is locked for no round trip.
    let sql = formatcp!(
        "{},
         submission AS (INSERT INTO submissions VALUES ($2, $1, $13, $14)),
         queued AS (
             INSERT INTO jobs (id, spec, demand, name, build_key, reason, user_id, submission_id, priority, not_before)
             SELECT *, $1, $2, $21, CASE WHEN reason IS NULL THEN now() ELSE 'infinity' END
             FROM unnest($15::uuid[], $16::jsonb[], $17::int8[], $18::text[], $19::bytea[], $20::text[])
                 AS job (id, spec, demand, name, build_key, reason)),
         waiting AS (INSERT INTO waits SELECT * FROM unnest($22::uuid[], $23::uuid[], $24::bool[]))
         SELECT now()",
        store::ATTACH
    );
    let created_at = loop {
        submission.share_contents(app, caller.id).await?;
        let inserted = store::attach(sql, caller.id, Holder::Submission(id), &submission.files)
            .bind(&submission.idempotency_key)
            .bind(&fingerprint)
            .bind(&ids)
            .bind(specs.iter().map(Json).collect::<Vec<_>>())
            .bind(specs.iter().map(fit::demand).collect::<Vec<_>>())
            .bind(names.iter().map(|name| name.as_str()).collect::<Vec<_>>())
            .bind(specs.iter().map(build_key).collect::<Vec<_>>())
            .bind(specs.iter().map(reason).collect::<Vec<_>>())
            .bind(specs[0].priority)
            .bind(&waits.jobs)
            .bind(&waits.needs)
            .bind(&waits.must_succeed)
            .fetch_all(&app.db)
            .await;
        // A twin that was still in flight has been waited for.
        match inserted {
            Err(sqlx::Error::Database(error)) if error.constraint() == Some("submissions_once") => {
                return replay(app, caller, submission.idempotency_key.as_deref(), &fingerprint)
                    .await;
            }
            Err(sqlx::Error::Database(error)) if error.constraint() == Some("contents_once") => {}
            rows => break rows?[0].try_get(0)?,
        }
    };

    let spec = &specs[0];
    app.hub.announce(News::Queue);
    if spec.compile_only {
        app.hub.announce(News::Compile);
    }
    app.metrics.submitted.inc_by(ids.len() as u64);
    tracing::info!(job = %ids[0], user = caller.name, jobs = ids.len(), "submitted");
    let job = Job {
        id: ids[0],
        name: names[0].clone(),
        user: caller.name.clone(),
        state: JobState::Queued,
        reason: reason(spec),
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
