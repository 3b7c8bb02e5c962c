//! The connection pool, and the migrations that travel in the binary.

use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, Executor, PgPool, SqlSafeStr};

/// In order, and never edited once released.
const MIGRATIONS: &[(&str, &str)] = &[
    ("schema", include_str!("../../migrations/0001_schema.sql")),
    ("long runs", include_str!("../../migrations/0002_long_runs.sql")),
];

pub async fn connect(options: PgConnectOptions) -> Result<PgPool> {
    // Every query here is short, so compiling one costs more than it saves. The timeout frees
    // the locks of a server that hangs. PgBouncer refuses a connection that starts with settings.
    const SETTINGS: &str = "SET jit = off; SET idle_in_transaction_session_timeout = '60s'";
    let pool = PgPoolOptions::new()
        .max_connections(24)
        .after_connect(|connection, _| {
            Box::pin(async { connection.execute(SETTINGS).await.map(drop) })
        })
        // A connection in steady use is pinged as it returns to the pool, which is enough.
        .test_before_acquire(false)
        .before_acquire(|connection, state| {
            Box::pin(async move {
                Ok(state.idle_for < Duration::from_millis(100) || connection.ping().await.is_ok())
            })
        })
        .acquire_timeout(Duration::from_secs(10))
        .connect_with(options.application_name("halocline").extra_float_digits(None))
        .await
        .context("cannot connect to PostgreSQL")?;
    let migrations = MIGRATIONS.iter().zip(1..).map(|(&(name, sql), version)| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    // During a rolling upgrade an older server meets a newer schema.
    migrator.set_ignore_missing(true);
    migrator.run(&pool).await.context("cannot bring the database's schema up to date")?;
    Ok(pool)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_migration_is_embedded() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../migrations");
        let mut files: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|f| f.unwrap().path()).collect();
        files.sort();
        let on_disk = files.iter().map(|path| std::fs::read_to_string(path).unwrap());
        assert!(on_disk.eq(super::MIGRATIONS.iter().map(|(_, sql)| *sql)));
    }
}
