//! What no request brings about. Every server does it; the rows' locks keep them apart.

use std::time::{Duration, Instant};

use const_format::formatcp;
use halocline_api::agent::{AttemptId, Outcome};
use halocline_api::{FailureKind, JobSpec, Quota, Uuid};
use sqlx::types::Json;

use super::attempt::{Fenced, IS_OVERDUE};
use super::{QUEUES, fit, jobs};
use crate::App;
use crate::error::Result;
use crate::hub::News;

const TICK: Duration = Duration::from_millis(500);

/// While the server or its database was down, no agent could renew a lease. So each gets a
/// fresh one's time, up to a minute, before it is held to it.
pub async fn expire_leases(app: App) {
    let sql = formatcp!(
        "SELECT job_id, number FROM attempts a JOIN jobs j ON j.id = a.job_id
         LEFT JOIN agents g ON g.id = a.agent_id
         WHERE ended_at IS NULL AND {IS_OVERDUE}
           AND least(g.lease, interval '1 minute') < $1 * interval '1 second'"
    );
    let mut up_since = Instant::now();
    loop {
        let tick = Instant::now();
        tokio::time::sleep(TICK).await;
        let overdue =
            sqlx::query_as(sql).bind(up_since.elapsed().as_secs_f64()).fetch_all(&app.db).await;
        // A tick that took long was spent waiting for the database, or suspended.
        let (Ok(overdue), true) = (overdue, tick.elapsed() < 4 * TICK) else {
            up_since = Instant::now();
            continue;
        };
        for (job, number) in overdue {
            let id = AttemptId { job, number: i32::cast_unsigned(number) };
            if let Ok(attempt) = Fenced::lock(&app, id, None).await
                && attempt.is_overdue
            {
                let outcome = Outcome::failed(FailureKind::LeaseExpired, "its agent fell silent");
                let _ = attempt.end(&outcome).await;
                app.hub.announce(News::Cancel);
            }
        }
    }
}

pub async fn tidy(app: App) {
    let policy = app.policy;
    let shortest = policy.unrunnable_after.min(policy.retain.unwrap_or(Duration::MAX));
    loop {
        tokio::time::sleep((shortest / 4).clamp(TICK, Duration::from_secs(30))).await;
        for result in [fail_unrunnable(&app).await, delete_old_jobs(&app).await, forget(&app).await]
        {
            if let Err(error) = result {
                tracing::warn!("upkeep: {error}");
            }
        }
    }
}

async fn fail_unrunnable(app: &App) -> Result<()> {
    type Queue = (Uuid, String, i64, Json<Quota>, Json<JobSpec>);
    let sql = formatcp!(
        "{QUEUES} SELECT q.user_id, u.name, q.demand, u.quota,
             (SELECT spec FROM jobs WHERE state = 'queued' AND user_id = q.user_id AND demand = q.demand
              ORDER BY priority DESC, id LIMIT 1)
         FROM queues q JOIN users u ON u.id = q.user_id"
    );
    let queues: Vec<Queue> = sqlx::query_as(sql).fetch_all(&app.db).await?;
    let agents = jobs::agents(&app.db).await?;
    for (user, name, demand, quota, spec) in queues {
        let (reason, true) = fit::explain(&agents, &name, &spec, &quota) else { continue };
        let failed: Vec<Uuid> = sqlx::query_scalar(
            "UPDATE jobs SET state = 'failed', failure = 'unrunnable', reason = $3, finished_at = now()
             WHERE id IN (SELECT id FROM jobs WHERE state = 'queued' AND user_id = $1 AND demand = $2
                            AND not_before + $4 * interval '1 second' < now()
                          LIMIT 1000 FOR UPDATE SKIP LOCKED)
             RETURNING id",
        )
        .bind(user)
        .bind(demand)
        .bind(reason)
        .bind(app.policy.unrunnable_after.as_secs_f64())
        .fetch_all(&app.db)
        .await?;
        failed.into_iter().for_each(|job| app.hub.announce(News::Job(job)));
    }
    Ok(())
}

async fn delete_old_jobs(app: &App) -> Result<()> {
    let Some(retain) = app.policy.retain else { return Ok(()) };
    let old = sqlx::query_scalar(
        "SELECT id FROM jobs WHERE finished_at < now() - $1 * interval '1 second'
           AND NOT EXISTS (SELECT FROM waits WHERE needs_id = id)
         ORDER BY finished_at LIMIT 10000",
    );
    for job in old.bind(retain.as_secs_f64()).fetch_all(&app.db).await? {
        jobs::delete(&app.db, job).await?;
    }
    Ok(())
}

/// Uploads that a crash cut short, builds whose last job was retried on another toolchain,
/// expired tokens, and agents that are long gone.
async fn forget(app: &App) -> Result<()> {
    for sql in [
        "DELETE FROM contents WHERE is_arriving AND written_at < now() - interval '1 day'",
        "DELETE FROM builds b WHERE NOT EXISTS (SELECT FROM jobs WHERE build_id = b.id)",
        "DELETE FROM tokens WHERE expires_at < now()",
        "DELETE FROM agents WHERE seen_at + lease < now() - interval '7 days'",
    ] {
        sqlx::query(sql).execute(&app.db).await?;
    }
    Ok(())
}
