//! Chooses an agent's next job.
//!
//! Users take turns: first whoever holds the fewest ranks for their share, then whoever has
//! used least of late. A user's own jobs go by priority, then age.

use const_format::formatcp;
use halocline_api::agent::{Assignment, AttemptId, FileKind, Offer, Placement, StoredFile};
use halocline_api::names::Globs;
use halocline_api::{JobSpec, Quota, Uuid};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::{BUSY_GPUS, IS_ONLINE, QUEUES, fit};
use crate::App;
use crate::error::{ApiError, Result};
use crate::hub::News;

/// Claims take turns under this advisory lock, so each sees the GPUs and quotas as they are.
const DISPATCH_LOCK: i64 = 0x6861_6c6f;

pub enum Claim {
    Got(Box<Assignment>),
    Nothing,
    Draining,
}

/// The first job of a queue, its user's quota, the GPUs that they hold, and their own agents' offers.
type Head = (Uuid, Json<JobSpec>, Json<Quota>, i64, Vec<Json<Offer>>);

struct Choice {
    job: Uuid,
    spec: JobSpec,
    placement: Placement,
    gpus: Vec<String>,
}

pub async fn claim(app: &App, user: Uuid, agent: Uuid, only_compiles: bool) -> Result<Claim> {
    let mut tx = app.db.begin().await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(DISPATCH_LOCK).execute(&mut *tx).await?;
    let sql = formatcp!(
        "SELECT offer, draining, {BUSY_GPUS}, u.role = 'user'
         FROM agents g JOIN users u ON u.id = g.user_id WHERE g.id = $1 AND u.id = $2"
    );
    let (Json(offer), draining, held, is_personal): (Json<Offer>, bool, Vec<String>, bool) =
        sqlx::query_as(sql)
            .bind(agent)
            .bind(user)
            .fetch_optional(&mut *tx)
            .await?
            .ok_or_else(|| ApiError::not_found("such agent: register it first"))?;
    if draining {
        return Ok(Claim::Draining);
    }
    let free = offer.gpus.iter().map(|gpu| &gpu.uuid).filter(|gpu| !held.contains(gpu));
    let free: Vec<String> = free.cloned().collect();
    let owner = is_personal.then_some(user);
    let Some(choice) = choose(&mut tx, &offer, owner, &free, only_compiles).await? else {
        return Ok(Claim::Nothing);
    };
    // If it was cancelled meanwhile, that news makes the caller look again.
    let Some(assignment) = take(&mut tx, agent, &offer, is_personal, choice).await? else {
        return Ok(Claim::Nothing);
    };
    tx.commit().await?;
    app.hub.announce(News::Job(assignment.attempt.job));
    tracing::info!(attempt = %assignment.attempt, agent = offer.name, "claimed");
    Ok(Claim::Got(Box::new(assignment)))
}

async fn choose(
    db: &mut PgConnection,
    offer: &Offer,
    owner: Option<Uuid>,
    free: &[String],
    only_compiles: bool,
) -> Result<Option<Choice>> {
    // A job waits while another compiles the same sources, and then finds them in the cache.
    let sql = formatcp!(
        "{QUEUES},
         held AS (SELECT user_id, sum(ranks) AS ranks, sum(gpus) AS gpus
                  FROM attempts WHERE ended_at IS NULL GROUP BY 1)
         SELECT head.id, head.spec, u.quota, coalesce(held.gpus, 0),
             ARRAY(SELECT offer FROM agents g
                   WHERE $1::uuid IS NULL AND u.role = 'user' AND g.user_id = u.id AND NOT draining AND {IS_ONLINE})
         FROM queues q
         JOIN users u ON u.id = q.user_id AND NOT u.disabled AND coalesce(u.id = $1::uuid, true)
         JOIN accounts a ON a.user_id = q.user_id
         LEFT JOIN held ON held.user_id = q.user_id
         CROSS JOIN LATERAL (
             SELECT id, spec, priority FROM jobs
             WHERE state = 'queued' AND user_id = q.user_id AND demand = q.demand AND not_before <= now()
               AND build_key <> ALL (ARRAY(SELECT build_key FROM jobs WHERE state = 'compiling' AND NOT cached))
             ORDER BY priority DESC, id LIMIT 1) head
         ORDER BY coalesce(held.ranks, 0)::float8 / u.share, recent_use(a) / u.share,
                  max(head.priority) OVER (PARTITION BY q.user_id) - head.priority, head.id"
    );
    let heads: Vec<Head> = sqlx::query_as(sql).bind(owner).fetch_all(db).await?;
    let mut reserved = false;
    for (job, Json(spec), Json(quota), holding, own_offers) in heads {
        // A job runs under its owner's account wherever it can.
        let is_for_own = own_offers.iter().any(|offer| fit::fit(offer, &spec, &quota).is_ok());
        if is_for_own || (only_compiles && !spec.compile_only) {
            continue;
        }
        let Ok(placement) = fit::fit(offer, &spec, &quota) else { continue };
        let wanted = placement.nodes * placement.gpus_per_node;
        if wanted > 0 && quota.gpus.is_some_and(|most| holding + i64::from(wanted) > most.into()) {
            continue;
        }
        // A scheduler hands out its own GPUs.
        let from_us = if offer.gpus.is_empty() { 0 } else { wanted as usize };
        if from_us > 0 && (reserved || from_us > free.len()) {
            // Small jobs must not keep a large one waiting for ever.
            reserved = true;
            continue;
        }
        return Ok(Some(Choice { job, spec, placement, gpus: free[..from_us].to_vec() }));
    }
    Ok(None)
}

async fn take(
    db: &mut PgConnection,
    agent: Uuid,
    offer: &Offer,
    is_personal: bool,
    choice: Choice,
) -> Result<Option<Assignment>> {
    type Files = Json<Vec<StoredFile>>;
    let Choice { job, spec, placement, gpus } = choice;
    let of_sweep: Vec<_> = spec.inputs.iter().filter(|input| input.job.is_none()).collect();
    // The lease is short until the agent shows that the answer has reached it.
    let taken: Option<(i32, Uuid, String, bool, Files)> = sqlx::query_as(
        "WITH build AS (
             SELECT b.id FROM builds b JOIN jobs j USING (build_key, user_id)
             WHERE j.id = $1 AND b.toolchain = $4 FOR KEY SHARE OF b),
         job AS (
             UPDATE jobs SET state = 'compiling', attempt = attempt + 1, agent = $3, started_at = now(),
                 build_id = (TABLE build), cached = EXISTS (TABLE build),
                 failure = NULL, reason = NULL, exit_code = NULL, scheduler = NULL
             WHERE id = $1 AND state = 'queued' RETURNING *),
         lease AS (
             INSERT INTO attempts (job_id, number, user_id, agent_id, agent, ranks, gpus, account, lease_until)
             SELECT job.id, attempt, job.user_id, $2, $3, $5, $6, $9,
                    now() + least(lease, interval '1 minute')
             FROM job, agents WHERE agents.id = $2),
         holds AS (
             INSERT INTO gpu_holds
             SELECT CASE WHEN $10 THEN u.name || '/' ELSE '' END || unnest($7::text[]), job.id
             FROM job JOIN users u ON u.id = job.user_id)
         SELECT attempt, user_id, (SELECT name FROM users WHERE id = user_id), cached,
             (SELECT json_agg(json_build_object('id', c.id, 'kind', kind, 'name', name, 'bytes', bytes) ORDER BY f.id)
              FROM files f JOIN contents c ON c.id = f.content_id
              WHERE f.submission_id = job.submission_id AND (kind <> 'sweep_input' OR f.name = ANY($8))
                 OR f.build_id = job.build_id OR f.job_id = job.id AND f.attempt IS NULL)
         FROM job",
    )
    .bind(job)
    .bind(agent)
    .bind(&offer.name)
    .bind(&offer.toolchain)
    .bind(spec.ranks as i32)
    .bind((placement.nodes * placement.gpus_per_node) as i32)
    .bind(&gpus)
    .bind(Vec::from_iter(of_sweep.iter().map(|input| input.name.as_str())))
    .bind(&placement.account)
    .bind(is_personal)
    .fetch_optional(&mut *db)
    .await?;
    let Some((number, owner, user, cached, Json(mut files))) = taken else { return Ok(None) };
    let offered: Vec<_> = files.extract_if(.., |file| file.kind == FileKind::SweepInput).collect();
    for input in of_sweep {
        let file = offered.iter().find(|file| file.name == input.name).cloned();
        let name = input.rename.as_ref().unwrap_or(&input.name).clone();
        files.extend(file.map(|file| StoredFile { name, kind: FileKind::Input, ..file }));
    }
    let attempt = AttemptId { job, number: number as u32 };
    if number > 1 && spec.resumes() {
        files.extend(inherit(db, attempt, &Globs::new(&spec.resume)).await?);
    }
    Ok(Some(Assignment { attempt, owner, user, spec, placement, gpus, cached, files }))
}

/// Gives an attempt the files and fields of the one before, so that its results are those of the
/// whole run. Of the files that match `resume` it gets only the checkpoint, which this returns.
async fn inherit(db: &mut PgConnection, id: AttemptId, resume: &Globs) -> Result<Vec<StoredFile>> {
    const BEFORE: &str = "job_id = $1 AND attempt = $2 - 1";
    let sql = formatcp!("SELECT name FROM files WHERE {BEFORE} AND kind = 'file'");
    let names = sqlx::query_scalar(sql).bind(id.job).bind(id.number as i32);
    let mut names: Vec<String> = names.fetch_all(&mut *db).await?;
    names.retain(|name| !resume.matches(name));
    let sql = formatcp!(
        "WITH inherited AS (
             INSERT INTO files (content_id, job_id, attempt, kind, name, layout)
             SELECT content_id, $1, $2, new_kind, name, layout
             FROM files, unnest(CASE kind WHEN 'checkpoint' THEN ARRAY[kind, 'file'] ELSE ARRAY[kind] END) new_kind
             WHERE {BEFORE} AND (kind = 'checkpoint' OR kind = 'file' AND name = ANY($3)
                                 OR kind = 'field' AND name NOT LIKE '%@%')
             ORDER BY id RETURNING *)
         SELECT json_build_object('id', c.id, 'kind', kind, 'name', name, 'bytes', bytes)
         FROM inherited JOIN contents c ON c.id = content_id WHERE kind = 'checkpoint'"
    );
    let files = sqlx::query_scalar(sql).bind(id.job).bind(id.number as i32).bind(names);
    let files: Vec<Json<StoredFile>> = files.fetch_all(db).await?;
    Ok(files.into_iter().map(|file| file.0).collect())
}
