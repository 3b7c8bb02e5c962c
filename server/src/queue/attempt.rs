//! What an agent may do to a job while its attempt lasts, and how an attempt ends.

use halocline_api::agent::{AttemptId, FileKind, Outcome, Progress};
use halocline_api::{FailureKind, JobState, Stream, Uuid, limits};
use sqlx::types::Json;
use sqlx::{Postgres, Transaction};

use crate::App;
use crate::error::{ApiError, Result};
use crate::hub::News;
use crate::store::{self, Holder, NewFile};

/// A live attempt, with its job locked. Every write of an agent goes through one, so nothing
/// lands once the attempt has ended, and no attempt ends twice.
pub struct Fenced<'a> {
    app: &'a App,
    tx: Transaction<'static, Postgres>,
    id: AttemptId,
    pub owner: Uuid,
    cancel_requested: bool,
    faults: i32,
    pub is_overdue: bool,
}

impl<'a> Fenced<'a> {
    /// `worker` is the user whose agent must hold the attempt, unless the server itself acts.
    pub async fn lock(app: &'a App, id: AttemptId, worker: Option<Uuid>) -> Result<Fenced<'a>> {
        let mut tx = app.db.begin().await?;
        let (owner, cancel_requested, faults, is_overdue) = sqlx::query_as(
            "SELECT j.user_id, j.cancel_requested, j.faults, a.lease_until < now()
             FROM jobs j JOIN attempts a ON a.job_id = j.id AND a.number = $2
             WHERE j.id = $1 AND j.attempt = $2 AND j.state <> 'queued' AND j.finished_at IS NULL
               AND ($3::uuid IS NULL OR EXISTS (SELECT FROM agents WHERE id = a.agent_id AND user_id = $3))
             FOR NO KEY UPDATE OF j",
        )
        .bind(id.job)
        .bind(i64::from(id.number))
        .bind(worker)
        .fetch_optional(&mut *tx)
        .await?
        .ok_or_else(|| ApiError::conflict(format!("attempt {id} has ended, or is not yours")))?;
        Ok(Fenced { app, tx, id, owner, cancel_requested, faults, is_overdue })
    }

    async fn commit(self) -> Result<()> {
        self.tx.commit().await?;
        self.app.hub.announce(News::Job(self.id.job));
        Ok(())
    }

    pub async fn renew(mut self) -> Result<()> {
        sqlx::query(
            "UPDATE attempts a SET lease_until = now() + g.lease FROM agents g
             WHERE g.id = a.agent_id AND job_id = $1 AND ended_at IS NULL
               AND g.lease > interval '1 minute'",
        )
        .bind(self.id.job)
        .execute(&mut *self.tx)
        .await?;
        Ok(self.tx.commit().await?)
    }

    pub async fn progress(mut self, progress: &Progress) -> Result<()> {
        sqlx::query(
            "WITH job AS (UPDATE jobs SET state = $2, scheduler = $3 WHERE id = $1)
             UPDATE attempts SET running_at = now()
             WHERE job_id = $1 AND ended_at IS NULL AND running_at IS NULL AND $2 <> 'pending'",
        )
        .bind(self.id.job)
        .bind(progress.state.as_str())
        .bind(progress.scheduler.as_ref().map(Json))
        .execute(&mut *self.tx)
        .await?;
        self.commit().await
    }

    /// Stores `data` if the stream ends at `offset`. Returns where it ends afterwards.
    pub async fn append(mut self, stream: Stream, offset: u64, data: &[u8]) -> Result<u64> {
        let end: Option<i64> = sqlx::query_scalar(
            "SELECT start + bytes FROM output WHERE job_id = $1 AND stream = $2 ORDER BY start DESC LIMIT 1",
        )
        .bind(self.id.job)
        .bind(stream.as_str())
        .fetch_optional(&mut *self.tx)
        .await?;
        let end = end.unwrap_or(0) as u64;
        if end != offset || data.is_empty() {
            return Ok(end);
        }
        store::check_quota(&mut *self.tx, self.owner, data.len() as u64).await?;
        sqlx::query(
            "INSERT INTO output (job_id, user_id, attempt, stream, start, bytes, data)
             VALUES ($1, $2, $3, $4, $5, length($6), $6)",
        )
        .bind(self.id.job)
        .bind(self.owner)
        .bind(self.id.number as i32)
        .bind(stream.as_str())
        .bind(end as i64)
        .bind(data)
        .execute(&mut *self.tx)
        .await?;
        self.commit().await?;
        Ok(end + data.len() as u64)
    }

    /// Replaces any file of the same kind and name.
    pub async fn attach(mut self, file: NewFile) -> Result<()> {
        sqlx::query("DELETE FROM files WHERE job_id = $1 AND kind = $2 AND name = $3")
            .bind(self.id.job)
            .bind(file.kind.as_str())
            .bind(&file.name)
            .execute(&mut *self.tx)
            .await?;
        let holder = Holder::Job(self.id.job);
        let sql = format!("{} SELECT", store::ATTACH);
        store::attach(&sql, self.owner, holder, std::slice::from_ref(&file))
            .execute(&mut *self.tx)
            .await?;
        if let (FileKind::Field, Some((field, _))) = (file.kind, file.name.split_once('@')) {
            self.thin_snapshots(field).await?;
        }
        self.tx.commit().await?;
        file.keep();
        Ok(())
    }

    /// Snapshots come while the job runs, so this halves them as the runtime does: those go
    /// whose numbers have the fewest factors of two.
    async fn thin_snapshots(&mut self, field: &str) -> Result<()> {
        sqlx::query(
            "WITH series AS (
                 SELECT id, coalesce(nullif(n & -n, 0), 1::int8 << 62) AS roundness
                 FROM files, CAST(coalesce(substring(name FROM '@([0-9]{1,18})'), '1') AS int8) n
                 WHERE job_id = $1 AND kind = 'field' AND starts_with(name, $2 || '@'))
             DELETE FROM files WHERE id IN (
                 SELECT id FROM series
                 WHERE roundness <= (SELECT roundness FROM series ORDER BY 1 DESC OFFSET $3 LIMIT 1))",
        )
        .bind(self.id.job)
        .bind(field)
        .bind(limits::SNAPSHOTS as i64)
        .execute(&mut *self.tx)
        .await?;
        Ok(())
    }

    /// Moves what the compile left from the job into its user's cache.
    pub async fn compiled(mut self) -> Result<()> {
        sqlx::query(
            "WITH build AS (
                 INSERT INTO builds (id, user_id, build_key, toolchain)
                 SELECT $2, j.user_id, j.build_key, g.offer ->> 'toolchain'
                 FROM jobs j JOIN attempts a ON a.job_id = j.id AND a.number = j.attempt
                 JOIN agents g ON g.id = a.agent_id WHERE j.id = $1
                 ON CONFLICT DO NOTHING RETURNING id),
             job AS (UPDATE jobs SET build_id = build.id FROM build WHERE jobs.id = $1)
             UPDATE files SET job_id = NULL, build_id = build.id FROM build WHERE job_id = $1",
        )
        .bind(self.id.job)
        .bind(Uuid::now_v7())
        .execute(&mut *self.tx)
        .await?;
        let app = self.app;
        self.commit().await?;
        app.hub.announce(News::Queue);
        Ok(())
    }

    /// After a system fault the job returns to the queue, to wait twice as long each time.
    pub async fn end(mut self, outcome: &Outcome) -> Result<()> {
        let mut failure = outcome.failure.as_ref().map(|failure| failure.kind);
        let mut message = outcome.failure.as_ref().map(|failure| failure.message.clone());
        let is_fault =
            failure.is_some_and(|kind| kind.is_retried() && kind != FailureKind::Drained);
        let faults = self.faults + i32::from(is_fault);
        let state = match failure {
            None => JobState::Succeeded,
            Some(FailureKind::Cancelled) => JobState::Cancelled,
            Some(kind) if !kind.is_retried() => JobState::Failed,
            Some(_) if self.cancel_requested => {
                (failure, message) = (Some(FailureKind::Cancelled), Some("cancelled".into()));
                JobState::Cancelled
            }
            Some(_) if (faults as u32) < self.app.policy.max_attempts => JobState::Queued,
            Some(_) => {
                message = message.map(|last| format!("{last} (given up after {faults} faults)"));
                JobState::Failed
            }
        };
        let back_off = if is_fault { 2f64.powi(faults - 1).min(300.0) } else { 0.0 };
        sqlx::query(
            "WITH job AS (
                 UPDATE jobs SET state = $2, failure = $3, reason = $4, exit_code = $5, faults = $6,
                     not_before = now() + $7 * interval '1 second',
                     finished_at = CASE WHEN $2 <> 'queued' THEN now() END
                 WHERE id = $1),
             holds AS (DELETE FROM gpu_holds WHERE job_id = $1),
             ended AS (
                 UPDATE attempts SET ended_at = now(), failure = $3, message = $4
                 WHERE job_id = $1 AND ended_at IS NULL RETURNING user_id, ranks, running_at)
             UPDATE accounts a SET charged_at = now(), rank_seconds = recent_use(a)
                 + ranks * coalesce(extract(epoch FROM now() - running_at)::float8, 0)
             FROM ended WHERE a.user_id = ended.user_id",
        )
        .bind(self.id.job)
        .bind(state.as_str())
        .bind(failure.map(FailureKind::as_str))
        .bind(&message)
        .bind(outcome.exit_code)
        .bind(faults)
        .bind(back_off)
        .execute(&mut *self.tx)
        .await?;
        let (app, attempt) = (self.app, self.id);
        self.commit().await?;
        app.hub.announce(News::Queue);
        let outcome = failure.map_or("succeeded", FailureKind::as_str);
        app.metrics.attempts_ended.get_or_create(&vec![("outcome", outcome.into())]).inc();
        tracing::info!(%attempt, outcome, %state, reason = message, "ended");
        Ok(())
    }
}
