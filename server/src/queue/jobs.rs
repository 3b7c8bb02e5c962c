//! Jobs as their users see and steer them.

use const_format::formatcp;
use halocline_api::agent::{Agent, Cluster};
use halocline_api::{Job, JobFilter, JobPage, JobState, Quota, Uuid};
use sqlx::types::Json;
use sqlx::{PgPool, QueryBuilder};

use super::{BUSY_GPUS, IS_ONLINE, fit};
use crate::App;
use crate::auth::Caller;
use crate::error::{ApiError, Result};
use crate::hub::News;

const SELECT: &str = "
    SELECT json_build_object(
        'id', j.id, 'name', j.name, 'user', u.name, 'state', j.state, 'reason', j.reason,
        'failure', j.failure, 'exit_code', j.exit_code, 'cancel_requested', j.cancel_requested,
        'attempt', j.attempt, 'agent', j.agent, 'scheduler', j.scheduler, 'cached', j.cached,
        'submission', j.submission_id, 'spec', j.spec, 'created_at', j.created_at,
        'started_at', j.started_at, 'finished_at', j.finished_at), u.quota";

/// No index finds text within names, so one page looks at no more jobs than this.
const SEARCHED: u32 = 5000;

type Row = (Json<Job>, Json<Quota>);

/// Another user's job looks like no job at all, unless it is shared.
pub fn no_such(id: Uuid) -> ApiError {
    ApiError::not_found(format_args!("job {id}"))
}

pub async fn find(db: &PgPool, caller: &Caller, id: Uuid) -> Result<Job> {
    let sql = formatcp!(
        "{SELECT} FROM jobs j JOIN users u ON u.id = j.user_id
         WHERE j.id = $1 AND (coalesce(j.user_id = $2, true)
                              OR EXISTS (SELECT FROM readers WHERE job_id = $1 AND user_id = $2))"
    );
    let rows = sqlx::query_as(sql).bind(id).bind(caller.scope()).fetch_all(db).await?;
    explained(db, rows).await?.pop().ok_or_else(|| no_such(id))
}

pub async fn list(db: &PgPool, caller: &Caller, filter: &JobFilter) -> Result<JobPage> {
    let limit = filter.limit.unwrap_or(50);
    if !(1..=1000).contains(&limit) {
        return Err(ApiError::invalid("`limit` must be from 1 to 1000"));
    }
    let mut named = None;
    if let Some(name) = &filter.user {
        let user = sqlx::query_scalar("SELECT id FROM users WHERE name = $1").bind(name);
        named = Some(user.fetch_optional(db).await?.unwrap_or(Uuid::nil()));
    }
    // Starts a query with the filters that an index answers.
    let indexed = |select: String| {
        let mut query = QueryBuilder::new(select + " FROM jobs WHERE true");
        let is_shared = filter.shared == Some(true);
        if is_shared {
            query
                .push(" AND id IN (SELECT job_id FROM readers WHERE user_id = ")
                .push_bind(caller.id)
                .push(")");
        }
        for user in caller.scope().filter(|_| !is_shared).into_iter().chain(named) {
            query.push(" AND user_id = ").push_bind(user);
        }
        if let Some(state) = filter.state {
            query.push(" AND state = ").push_bind(state.as_str());
        }
        if let Some(submission) = filter.submission {
            query.push(" AND submission_id = ").push_bind(submission);
        }
        if let Some(before) = filter.before {
            query.push(" AND id < ").push_bind(before);
        }
        query
    };
    let mut query = indexed(format!("{SELECT} FROM (SELECT *"));
    let mut searched_to: Option<Uuid> = None;
    // The best index depends on the values, so no plan is kept.
    if let Some(text) = &filter.search {
        let mut last = indexed("SELECT id".into());
        last.push(format_args!(" ORDER BY id DESC OFFSET {} LIMIT 1", SEARCHED - 1));
        searched_to = last.build_query_scalar().persistent(false).fetch_optional(db).await?;
        query.push(" AND id >= ").push_bind(searched_to.unwrap_or_default());
        query.push(" AND strpos(lower(concat(name, spec -> 'flags', spec -> 'args')), lower(");
        query.push_bind(text.trim()).push(")) > 0");
    }
    query.push(format_args!(" ORDER BY id DESC LIMIT {}) j", limit + 1));
    query.push(" JOIN users u ON u.id = j.user_id ORDER BY j.id DESC");
    let mut rows: Vec<Row> = query.build_query_as().persistent(false).fetch_all(db).await?;
    let more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    let jobs = explained(db, rows).await?;
    Ok(JobPage { next: jobs.last().filter(|_| more).map(|job| job.id).or(searched_to), jobs })
}

/// Why a job is queued depends on the agents of the moment, so it is not stored.
async fn explained(db: &PgPool, rows: Vec<Row>) -> Result<Vec<Job>> {
    let any_queued = rows.iter().any(|(job, _)| job.state == JobState::Queued);
    let agents = if any_queued { agents(db).await? } else { Vec::new() };
    let explain = |(Json(mut job), quota): Row| {
        if job.state == JobState::Queued {
            let (waiting, unrunnable) = fit::explain(&agents, &job.user, &job.spec, &quota);
            job.unrunnable = unrunnable;
            job.reason = Some(match job.reason {
                Some(others) if job.attempt == 0 && !unrunnable => others,
                Some(end) if job.attempt > 0 && job.spec.resumes() => {
                    format!("{waiting}, to go on: {end}")
                }
                Some(fault) if job.attempt > 0 => format!("{waiting}, to be tried again: {fault}"),
                _ => waiting,
            });
        }
        job
    };
    Ok(rows.into_iter().map(explain).collect())
}

pub async fn agents(db: &PgPool) -> Result<Vec<Agent>> {
    let sql = formatcp!(
        "SELECT json_build_object(
             'id', g.id, 'offer', offer, 'draining', draining, 'seen_at', seen_at, 'online', {IS_ONLINE},
             'owner', CASE role WHEN 'user' THEN name END,
             'jobs', (SELECT count(*) FROM attempts WHERE agent_id = g.id AND ended_at IS NULL),
             'busy_gpus', {BUSY_GPUS})
         FROM agents g JOIN users u ON u.id = g.user_id ORDER BY offer ->> 'name', g.id"
    );
    let agents: Vec<Json<Agent>> = sqlx::query_scalar(sql).fetch_all(db).await?;
    Ok(agents.into_iter().map(|agent| agent.0).collect())
}

pub async fn cluster(db: &PgPool) -> Result<Cluster> {
    let (queued, active): (i64, i64) = sqlx::query_as(
        "SELECT (SELECT coalesce(sum(queued_jobs), 0)::int8 FROM accounts),
                (SELECT count(*) FROM attempts WHERE ended_at IS NULL)",
    )
    .fetch_one(db)
    .await?;
    Ok(Cluster {
        agents: agents(db).await?,
        queued_jobs: queued as u64,
        active_jobs: active as u64,
    })
}

/// A queued job ends at once. A held one ends when its agent has stopped it, since its GPUs
/// are not free before.
pub async fn cancel(app: &App, caller: &Caller, id: Uuid) -> Result<Job> {
    let changed = sqlx::query(
        "UPDATE jobs SET cancel_requested = true,
             failure     = CASE state WHEN 'queued' THEN 'cancelled' END,
             reason      = CASE WHEN state = 'queued' THEN
                 CASE attempt WHEN 0 THEN 'cancelled before it started' ELSE 'cancelled' END END,
             finished_at = CASE state WHEN 'queued' THEN now() END,
             state       = CASE state WHEN 'queued' THEN 'cancelled' ELSE state END
         WHERE id = $1 AND coalesce(user_id = $2, true) AND finished_at IS NULL",
    )
    .bind(id)
    .bind(caller.scope())
    .execute(&app.db)
    .await?;
    if changed.rows_affected() > 0 {
        [News::Job(id), News::Cancel, News::Queue]
            .into_iter()
            .for_each(|news| app.hub.announce(news));
    }
    find(&app.db, caller, id).await
}

/// Deletes a finished job with its results, and its sources and build if no other job has them.
pub async fn delete(db: &PgPool, id: Uuid) -> Result<()> {
    let mut tx = db.begin().await?;
    // Of two deletions that share a submission, the later must see that it is the last.
    sqlx::query(
        "SELECT FROM submissions WHERE id = (SELECT submission_id FROM jobs WHERE id = $1) FOR UPDATE",
    )
    .bind(id)
    .execute(&mut *tx)
    .await?;
    sqlx::query("SELECT FROM jobs WHERE id = $1 FOR UPDATE").bind(id).execute(&mut *tx).await?;
    let waiting = sqlx::query_scalar(
        "SELECT id FROM waits JOIN jobs ON id = job_id WHERE needs_id = $1 AND finished_at IS NULL LIMIT 1",
    );
    if let Some::<Uuid>(other) = waiting.bind(id).fetch_optional(&mut *tx).await? {
        return Err(ApiError::conflict(format!("job {other} still waits, and needs this one")));
    }
    let deleted: Option<(Uuid, Option<Uuid>)> = sqlx::query_as(
        "DELETE FROM jobs WHERE id = $1 AND finished_at IS NOT NULL RETURNING submission_id, build_id",
    )
    .bind(id)
    .fetch_optional(&mut *tx)
    .await?;
    let Some((submission, build)) = deleted else { return Ok(()) };
    sqlx::query("DELETE FROM submissions WHERE id = $1 AND NOT EXISTS (SELECT FROM jobs WHERE submission_id = $1)")
        .bind(submission)
        .execute(&mut *tx)
        .await?;
    // A build that a claim is taking up just now stays.
    sqlx::query(
        "DELETE FROM builds WHERE id = (SELECT id FROM builds WHERE id = $1 FOR UPDATE SKIP LOCKED)
         AND NOT EXISTS (SELECT FROM jobs WHERE build_id = $1)",
    )
    .bind(build)
    .execute(&mut *tx)
    .await?;
    Ok(tx.commit().await?)
}
