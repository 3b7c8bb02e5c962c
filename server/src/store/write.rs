//! A large file is written outside any transaction, so that a slow sender holds no connection.
//! It becomes visible in one step, when `attach` gives it a holder. A small file is held in
//! memory until then.
//!
//! No chunk waits for the disk. One commit at the end does, and PostgreSQL's log is written in
//! order, so that covers them all.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::StatusCode;
use bytes::{Bytes, BytesMut};
use const_format::formatcp;
use futures_util::{Stream, StreamExt};
use halocline_api::Uuid;
use halocline_api::agent::{AttemptId, FileKind};
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{PgPool, Postgres};
use tokio::task::JoinSet;

use super::CHUNK;
use crate::error::{ApiError, Result};
use crate::fields::Layout;

const CHUNKS_IN_FLIGHT: usize = 4;
/// How often a growing file is charged to its user.
const CHUNKS_PER_CHARGE: u64 = 16;
/// A statement that reads from this commits without waiting for the disk.
const LAZILY: &str = "set_config('synchronous_commit', 'off', true)";
const SILENCE: Duration = Duration::from_secs(60);

/// A file that has arrived whole. Dropped before `keep`, it is deleted.
pub struct NewFile {
    /// That of its contents.
    id: Uuid,
    pub kind: FileKind,
    pub name: String,
    pub bytes: u64,
    pub layout: Option<Layout>,
    /// Set if the user is to store these contents only once.
    pub sha256: Option<[u8; 32]>,
    /// Contents that the user has already, which take the place of its own.
    pub same_as: Option<Uuid>,
    /// The content, unless it is in the database.
    held: Option<Bytes>,
    delete_from: Option<PgPool>,
}

impl NewFile {
    /// It has no contents yet.
    pub fn new(kind: FileKind, name: String) -> NewFile {
        let (layout, sha256, same_as, held, delete_from) = Default::default();
        NewFile {
            id: Uuid::now_v7(),
            kind,
            name,
            bytes: 0,
            layout,
            sha256,
            same_as,
            held,
            delete_from,
        }
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    pub fn held_bytes(&self) -> usize {
        self.held.as_ref().map_or(0, Bytes::len)
    }

    pub fn keep(mut self) {
        self.delete_from.take_if(|_| self.same_as.is_none());
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        let Some(db) = self.delete_from.take() else { return };
        // A commit can succeed unseen.
        let sql = "DELETE FROM contents WHERE id = $1 AND is_arriving";
        let id = self.id;
        // The database may be restarting, and the file counts against its user's quota until it
        // goes. What this misses, the upkeep deletes a day later.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(600), async move {
            while sqlx::query(sql).bind(id).execute(&db).await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }));
    }
}

pub struct Writer {
    db: PgPool,
    user: Uuid,
    file: NewFile,
    buffer: BytesMut,
    chunks: u64,
    inserts: JoinSet<sqlx::Result<()>>,
}

impl Writer {
    pub fn new(db: &PgPool, user: Uuid, kind: FileKind, name: String) -> Writer {
        Writer {
            db: db.clone(),
            user,
            file: NewFile::new(kind, name),
            buffer: BytesMut::new(),
            chunks: 0,
            inserts: JoinSet::new(),
        }
    }

    /// Stores all of `content`, showing each piece to `inspect` first. If the file is small
    /// and `may_hold`, it stays in memory.
    pub async fn write(
        mut self,
        content: impl Stream<Item = Result<Bytes>>,
        may_hold: bool,
        mut inspect: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<NewFile> {
        let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the upload stalled");
        let mut content = std::pin::pin!(content);
        while let Some(piece) =
            tokio::time::timeout(SILENCE, content.next()).await.map_err(stalled)?
        {
            let piece = piece?;
            inspect(&piece)?;
            self.file.bytes += piece.len() as u64;
            self.buffer.extend_from_slice(&piece);
            while self.buffer.len() as u64 >= CHUNK {
                self.insert_chunk().await?;
            }
        }
        if may_hold && self.chunks == 0 {
            self.file.held = Some(self.buffer.freeze());
            return Ok(self.file);
        }
        self.insert_chunk().await?;
        self.await_inserts(0).await?;
        self.seal().await?;
        Ok(self.file)
    }

    async fn insert_chunk(&mut self) -> Result<()> {
        if self.chunks == 0 {
            self.create_row().await?;
        } else if self.chunks.is_multiple_of(CHUNKS_PER_CHARGE) {
            self.charge().await?;
        }
        self.await_inserts(CHUNKS_IN_FLIGHT - 1).await?;
        let data = self.buffer.split_to(self.buffer.len().min(CHUNK as usize));
        let (db, id, number) = (self.db.clone(), self.file.id, self.chunks as i32);
        self.inserts.spawn(async move {
            let sql = formatcp!("INSERT INTO chunks SELECT $1, $2, $3 FROM {LAZILY}");
            sqlx::query(sql).bind(id).bind(number).bind(&data[..]).execute(&db).await.map(drop)
        });
        self.chunks += 1;
        Ok(())
    }

    async fn await_inserts(&mut self, leave: usize) -> Result<()> {
        while self.inserts.len() > leave
            && let Some(insert) = self.inserts.join_next().await
        {
            insert.map_err(ApiError::internal)??;
        }
        Ok(())
    }

    async fn create_row(&mut self) -> Result<()> {
        self.file.delete_from = Some(self.db.clone());
        sqlx::query(
            "INSERT INTO contents (id, user_id, bytes, is_arriving) VALUES ($1, $2, $3, true)",
        )
        .bind(self.file.id)
        .bind(self.user)
        .bind(self.file.bytes as i64)
        .execute(&self.db)
        .await?;
        super::check_quota(&self.db, self.user, 0).await
    }

    /// Holds the user to their quota while the file grows.
    async fn charge(&self) -> Result<()> {
        let sql = formatcp!(
            "UPDATE contents SET bytes = $2, written_at = now() FROM {LAZILY} WHERE id = $1"
        );
        sqlx::query(sql).bind(self.file.id).bind(self.file.bytes as i64).execute(&self.db).await?;
        super::check_quota(&self.db, self.user, 0).await
    }

    /// The commit that waits for the disk. It counts the chunks, since a crash of PostgreSQL
    /// loses the latest and need not have failed any statement.
    async fn seal(&self) -> Result<()> {
        let seal = sqlx::query_scalar(
            "UPDATE contents SET bytes = $2, written_at = now() WHERE id = $1
             RETURNING (SELECT count(*) FROM chunks WHERE content_id = $1)",
        );
        let seal = seal.bind(self.file.id).bind(self.file.bytes as i64);
        if seal.fetch_optional(&self.db).await? != Some(self.chunks as i64) {
            let detail = "the database restarted during the upload: try again";
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, detail));
        }
        super::check_quota(&self.db, self.user, 0).await
    }
}

/// The contents that a user has, among those with these hashes.
pub async fn by_hash(
    db: &PgPool,
    user: Uuid,
    hashes: &[[u8; 32]],
) -> Result<HashMap<[u8; 32], Uuid>> {
    let found =
        sqlx::query_as("SELECT sha256, id FROM contents WHERE user_id = $1 AND sha256 = ANY($2)");
    Ok(found.bind(user).bind(hashes).fetch_all(db).await?.into_iter().collect())
}

pub enum Holder {
    Submission(Uuid),
    Attempt(AttemptId),
}

/// The start of a statement that gives files their holder. More may follow, from `$13` on.
pub const ATTACH: &str = "
    WITH new AS (
        SELECT * FROM unnest($5::uuid[], $6::text[], $7::text[], $8::int8[], $9::jsonb[], $10::bytea[],
                             $11::bytea[], $12::uuid[])
            AS new (id, kind, name, bytes, layout, held, sha256, same_as)),
    stored AS (
        INSERT INTO contents (id, user_id, bytes, sha256)
        SELECT id, $1, bytes, sha256 FROM new WHERE same_as IS NULL
        ON CONFLICT (id) DO UPDATE SET is_arriving = false, sha256 = excluded.sha256),
    held AS (INSERT INTO chunks SELECT id, 0, held FROM new WHERE held IS NOT NULL AND same_as IS NULL),
    named AS (
        INSERT INTO files (content_id, submission_id, job_id, attempt, kind, name, layout)
        SELECT coalesce(same_as, id), $2, $3, $4, kind, name, layout FROM new)";

/// `sql` starts with `ATTACH`. Call `keep` on the files once it has committed.
pub fn attach<'a>(
    sql: &'static str,
    user: Uuid,
    holder: Holder,
    files: &'a [NewFile],
) -> Query<'a, Postgres, PgArguments> {
    let (submission, attempt) = match holder {
        Holder::Submission(id) => (Some(id), None),
        Holder::Attempt(id) => (None, Some(id)),
    };
    fn column<'a, T>(files: &'a [NewFile], value: impl Fn(&'a NewFile) -> T) -> Vec<T> {
        files.iter().map(value).collect()
    }
    sqlx::query(sql)
        .bind(user)
        .bind(submission)
        .bind(attempt.map(|id| id.job))
        .bind(attempt.map(|id| id.number as i32))
        .bind(column(files, |file| file.id))
        .bind(column(files, |file| file.kind.as_str()))
        .bind(column(files, |file| file.name.as_str()))
        .bind(column(files, |file| file.bytes as i64))
        .bind(column(files, |file| file.layout.as_ref().map(Json)))
        .bind(column(files, |file| file.held.as_deref()))
        .bind(column(files, |file| file.sha256.as_ref().map(|hash| &hash[..])))
        .bind(column(files, |file| file.same_as))
}
