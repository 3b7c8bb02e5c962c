//! What an agent may do to a job while its attempt lasts, and how an attempt ends.

use const_format::formatcp;
use halocline_api::agent::{AttemptId, FileKind, Outcome, Progress};
use halocline_api::{FailureKind, JobState, Stream, Uuid, limits};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{Postgres, Row, Transaction};

use crate::App;
use crate::error::{ApiError, Result};
use crate::hub::News;
use crate::store::{self, Holder, NewFile};

/// An attempt, with its job locked. Every write of an agent goes through one, so no attempt ends
/// twice, and one that has ended changes nothing but its own results.
pub struct Fenced<'a> {
    app: &'a App,
    tx: Transaction<'static, Postgres>,
    id: AttemptId,
    pub owner: Uuid,
    cancel_requested: bool,
    faults: i32,
    is_live: bool,
    pub is_overdue: bool,
}

/// When the lease of the attempt `a` of the job `j` has run out. The results of a job that is
/// storing are worth waiting for, while its agent restarts.
pub const IS_OVERDUE: &str =
    "a.lease_until + (j.state = 'storing')::int * interval '10 minutes' < now()";

fn has_ended(id: AttemptId) -> ApiError {
    ApiError::conflict(format!("attempt {id} has ended, or is not yours"))
}

impl<'a> Fenced<'a> {
    /// A live attempt. `worker` is the user whose agent must hold it, unless the server itself acts.
    pub async fn lock(app: &'a App, id: AttemptId, worker: Option<Uuid>) -> Result<Fenced<'a>> {
        let attempt = Fenced::lock_unreported(app, id, worker).await?;
        if attempt.is_live { Ok(attempt) } else { Err(has_ended(id)) }
    }

    /// An attempt that is live, or whose lease ran out before its agent could store its results.
    pub async fn lock_unreported(
        app: &'a App,
        id: AttemptId,
        worker: Option<Uuid>,
    ) -> Result<Fenced<'a>> {
        let mut tx = app.db.begin().await?;
        let sql = formatcp!(
            "SELECT j.user_id, j.cancel_requested, j.faults, {IS_OVERDUE},
                    j.attempt = $2 AND j.state <> 'queued' AND j.finished_at IS NULL
             FROM jobs j JOIN attempts a ON a.job_id = j.id AND a.number = $2
             WHERE j.id = $1 AND NOT a.is_reported
               AND ($3::uuid IS NULL OR EXISTS (SELECT FROM agents WHERE id = a.agent_id AND user_id = $3))
             FOR NO KEY UPDATE OF j"
        );
        let row = sqlx::query_as(sql).bind(id.job).bind(i64::from(id.number)).bind(worker);
        let (owner, cancel_requested, faults, is_overdue, is_live) =
            row.fetch_optional(&mut *tx).await?.ok_or_else(|| has_ended(id))?;
        Ok(Fenced { app, tx, id, owner, cancel_requested, faults, is_live, is_overdue })
    }

    /// A statement in which `$1` is the job and `$2` the attempt.
    fn query(&self, sql: &'static str) -> Query<'static, Postgres, PgArguments> {
        sqlx::query(sql).bind(self.id.job).bind(self.id.number as i32)
    }

    /// Gives an attempt whose lease ran out back to its agent, if nobody has taken the job since.
    pub async fn revive(mut self) -> Result<()> {
        self.query(
            "WITH job AS (
                 UPDATE jobs SET state = 'storing', faults = faults - 1, failure = NULL, reason = NULL
                 WHERE id = $1 AND attempt = $2 AND state = 'queued' RETURNING id)
             UPDATE attempts SET ended_at = NULL, lease_until = now() + g.lease FROM job, agents g
             WHERE job_id = job.id AND number = $2 AND g.id = agent_id",
        )
        .execute(&mut *self.tx)
        .await?;
        self.commit().await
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
             UPDATE attempts SET running_at = coalesce(running_at, now()),
                 stopped_at = CASE $2 WHEN 'storing' THEN coalesce(stopped_at, now()) END
             WHERE job_id = $1 AND ended_at IS NULL AND $2 <> 'pending'",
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
            "SELECT start + bytes FROM output WHERE job_id = $1 AND attempt = $2 AND stream = $3
             ORDER BY start DESC LIMIT 1",
        )
        .bind(self.id.job)
        .bind(self.id.number as i32)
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
        self.query(
            "DELETE FROM files WHERE job_id = $1 AND attempt = $2 AND kind = $3 AND name = $4",
        )
        .bind(file.kind.as_str())
        .bind(&file.name)
        .execute(&mut *self.tx)
        .await?;
        let holder = Holder::Attempt(self.id);
        let sql = formatcp!("{} SELECT", store::ATTACH);
        store::attach(sql, self.owner, holder, std::slice::from_ref(&file))
            .execute(&mut *self.tx)
            .await?;
        if let (FileKind::Field, Some((field, _))) = (file.kind, file.name.split_once('@')) {
            self.thin_snapshots(field).await?;
        }
        self.tx.commit().await?;
        file.keep();
        Ok(())
    }

    /// The program has deleted these files.
    pub async fn remove(mut self, names: &[String]) -> Result<()> {
        self.query("DELETE FROM files WHERE job_id = $1 AND attempt = $2 AND kind = 'file' AND name = ANY($3)")
            .bind(names)
            .execute(&mut *self.tx)
            .await?;
        Ok(self.tx.commit().await?)
    }

    /// Makes these stored files, as they are now, the ones that the next attempt starts with.
    pub async fn checkpoint(mut self, names: &[String]) -> Result<()> {
        self.query("DELETE FROM files WHERE job_id = $1 AND attempt = $2 AND kind = 'checkpoint'")
            .execute(&mut *self.tx)
            .await?;
        self.query(
            "WITH noted AS (UPDATE attempts SET has_checkpointed = true WHERE job_id = $1 AND number = $2)
             INSERT INTO files (content_id, job_id, attempt, kind, name)
             SELECT content_id, $1, $2, 'checkpoint', name FROM files
             WHERE job_id = $1 AND attempt = $2 AND kind = 'file' AND name = ANY($3)",
        )
        .bind(names)
        .execute(&mut *self.tx)
        .await?;
        Ok(self.tx.commit().await?)
    }

    /// Snapshots come while the job runs, so this halves them as the runtime does: those go
    /// whose numbers have the fewest factors of two.
    async fn thin_snapshots(&mut self, field: &str) -> Result<()> {
        self.query(
            "WITH series AS (
                 SELECT id, coalesce(nullif(n & -n, 0), 1::int8 << 62) AS roundness
                 FROM files, CAST(coalesce(substring(name FROM '@([0-9]{1,18})'), '1') AS int8) n
                 WHERE job_id = $1 AND attempt = $2 AND kind = 'field' AND starts_with(name, $3 || '@'))
             DELETE FROM files WHERE id IN (
                 SELECT id FROM series
                 WHERE roundness <= (SELECT roundness FROM series ORDER BY 1 DESC OFFSET $4 LIMIT 1))",
        )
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
             UPDATE files SET job_id = NULL, attempt = NULL, build_id = build.id FROM build
             WHERE job_id = $1 AND attempt = $3 AND kind NOT IN ('file', 'checkpoint', 'field')",
        )
        .bind(self.id.job)
        .bind(Uuid::now_v7())
        .bind(self.id.number as i32)
        .execute(&mut *self.tx)
        .await?;
        let app = self.app;
        self.commit().await?;
        app.hub.announce(News::Queue);
        Ok(())
    }

    /// Whether the attempt has stored a checkpoint, and whether the job may go on after its time
    /// limit. It may not if there is nothing to go on from.
    async fn prospects(&mut self) -> Result<(bool, Result<(), &'static str>)> {
        let row = self.query(
            "SELECT has_checkpointed, spec ? 'resume', coalesce((spec ->> 'continuations')::int8, 0),
                    (SELECT count(*) FROM attempts WHERE job_id = $1 AND number < $2 AND failure = 'time_limit')
             FROM jobs JOIN attempts ON job_id = id AND number = $2 WHERE id = $1",
        );
        let row = row.fetch_one(&mut *self.tx).await?;
        let (has_checkpointed, needs_files): (bool, bool) = (row.try_get(0)?, row.try_get(1)?);
        let (allowed, used): (i64, i64) = (row.try_get(2)?, row.try_get(3)?);
        let continuation = match allowed {
            0 => Err(""),
            _ if used >= allowed => Err(", and has used all its continuations"),
            _ if needs_files && !has_checkpointed => Err(
                ", and wrote no new file that matches `resume`, so it would only do the same again",
            ),
            _ => Ok(()),
        };
        Ok((has_checkpointed, continuation))
    }

    /// After a system fault the job returns to the queue, to wait twice as long each time.
    pub async fn end(mut self, outcome: &Outcome) -> Result<()> {
        use FailureKind::*;
        if !self.is_live {
            self.query("UPDATE attempts SET is_reported = true WHERE job_id = $1 AND number = $2")
                .execute(&mut *self.tx)
                .await?;
            return self.commit().await;
        }
        let mut failure = outcome.failure.as_ref().map(|failure| failure.kind);
        let mut message = outcome.failure.as_ref().map(|failure| failure.message.clone());
        let (has_checkpointed, continuation) =
            if failure.is_some() { self.prospects().await? } else { (false, Err("")) };
        let is_fault = failure.is_some_and(|kind| kind.is_retried() && kind != Drained);
        // A long run that gets on between them may meet any number of these.
        let is_forgiven = has_checkpointed && !matches!(failure, Some(Killed | System));
        let faults = if is_forgiven { 0 } else { self.faults } + i32::from(is_fault);
        let state = match (failure, continuation) {
            (None, _) => JobState::Succeeded,
            (Some(Cancelled), _) => JobState::Cancelled,
            (Some(TimeLimit), Err(why)) => {
                message = message.map(|message| message + why);
                JobState::Failed
            }
            (Some(kind), _) if !kind.is_retried() && kind != TimeLimit => JobState::Failed,
            _ if self.cancel_requested => {
                (failure, message) = (Some(Cancelled), Some("cancelled".into()));
                JobState::Cancelled
            }
            _ if !is_fault || (faults as u32) < self.app.policy.max_attempts => JobState::Queued,
            _ => {
                message = message.map(|last| format!("{last} (given up after {faults} faults)"));
                JobState::Failed
            }
        };
        let back_off = if is_fault { 2f64.powi(faults - 1).min(300.0) } else { 0.0 };
        // An attempt that was revived has its earlier failure still, and has been charged.
        sqlx::query(
            "WITH job AS (
                 UPDATE jobs SET state = $2, failure = $3, reason = $4, exit_code = $5, faults = $6,
                     not_before = now() + $7 * interval '1 second',
                     finished_at = CASE WHEN $2 <> 'queued' THEN now() END
                 WHERE id = $1),
             holds AS (DELETE FROM gpu_holds WHERE job_id = $1),
             ended AS (
                 UPDATE attempts SET ended_at = now(), stopped_at = coalesce(stopped_at, now()),
                     failure = $3, message = $4, is_reported = NOT $8
                 WHERE job_id = $1 AND ended_at IS NULL RETURNING number, user_id, ranks, running_at)
             UPDATE accounts a SET charged_at = now(), rank_seconds = recent_use(a)
                 + ranks * coalesce(extract(epoch FROM now() - running_at)::float8, 0)
             FROM ended WHERE a.user_id = ended.user_id
               AND (SELECT failure FROM attempts WHERE job_id = $1 AND number = ended.number) IS NULL",
        )
        .bind(self.id.job)
        .bind(state.as_str())
        .bind(failure.map(FailureKind::as_str))
        .bind(&message)
        .bind(outcome.exit_code)
        .bind(faults)
        .bind(back_off)
        .bind(outcome.failure.as_ref().is_some_and(|failure| failure.kind == LeaseExpired))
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
