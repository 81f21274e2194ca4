//! The tables, and their migrations.

use sqlx::{AssertSqlSafe, Executor};

use super::connection::Connection;
use super::error::StoreError;

/// Migration `n` leads from version `n` to `n + 1`. A released one is never edited.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE trunkline_schema (version BIGINT NOT NULL);
    INSERT INTO trunkline_schema (version) VALUES (0);

    CREATE TABLE tokens (
        id TEXT PRIMARY KEY,
        hash TEXT NOT NULL UNIQUE,
        principal TEXT NOT NULL,
        group_names TEXT NOT NULL,
        created BIGINT NOT NULL,
        expires BIGINT,
        revoked BIGINT
    );

    CREATE TABLE approvals (
        id TEXT PRIMARY KEY,
        -- What a call must match. Using the approval clears it, so the next call opens another.
        binding TEXT UNIQUE,
        principal TEXT NOT NULL,
        -- PostgreSQL can't index a long name.
        principal_hash TEXT NOT NULL,
        server TEXT NOT NULL,
        method TEXT NOT NULL,
        name TEXT NOT NULL,
        arguments TEXT,
        group_names TEXT NOT NULL,
        missing TEXT NOT NULL,
        approvers TEXT NOT NULL,
        denied_by TEXT,
        notes TEXT NOT NULL,
        created BIGINT NOT NULL,
        expires BIGINT NOT NULL
    );
    CREATE INDEX approvals_by_principal ON approvals (principal_hash);
    CREATE INDEX approvals_by_expiry ON approvals (expires);

    CREATE TABLE nonces (nonce TEXT PRIMARY KEY, expires BIGINT NOT NULL);
    CREATE INDEX nonces_by_expiry ON nonces (expires);

    CREATE TABLE sessions (hash TEXT PRIMARY KEY, content TEXT NOT NULL, expires BIGINT NOT NULL);
    CREATE INDEX sessions_by_expiry ON sessions (expires);

    CREATE TABLE chains (
        id TEXT PRIMARY KEY,
        host TEXT NOT NULL,
        directory TEXT NOT NULL,
        created BIGINT NOT NULL,
        sequence BIGINT,
        mac TEXT
    );

    CREATE TABLE members (
        name TEXT PRIMARY KEY,
        url TEXT NOT NULL,
        key_names TEXT NOT NULL,
        beat BIGINT NOT NULL
    );
    CREATE TABLE heirs (
        origin TEXT NOT NULL,
        share BIGINT NOT NULL,
        generation BIGINT NOT NULL,
        heir TEXT NOT NULL,
        created BIGINT NOT NULL,
        PRIMARY KEY (origin, share, generation)
    );
"];

pub(super) const VERSION: usize = MIGRATIONS.len();

/// The version of a database whose tables `list_tables` names, which is 0 if it has none.
pub(super) async fn version_or_zero(
    connection: &mut Connection,
    list_tables: &'static str,
) -> Result<usize, StoreError> {
    let tables: Vec<String> = sqlx::query_scalar(list_tables).fetch_all(&mut *connection).await?;
    if tables.is_empty() {
        Ok(0)
    } else if tables.iter().any(|name| name == "trunkline_schema") {
        version(connection).await
    } else {
        Err(StoreError::Damaged("it has no format version, and may be another program's".into()))
    }
}

/// The version of a database that has our tables, unless it is one that we can't read.
pub(super) async fn version(connection: &mut Connection) -> Result<usize, StoreError> {
    let stored: i64 =
        sqlx::query_scalar("SELECT version FROM trunkline_schema").fetch_one(connection).await?;
    match usize::try_from(stored) {
        Ok(version @ 1..=VERSION) => Ok(version),
        _ if stored > 0 => Err(StoreError::NewerVersion(stored)),
        _ => Err(StoreError::Damaged(format!("its format version is {stored}"))),
    }
}

/// The caller holds the write lock, and read `version` under it. `text` is the database's type for
/// text that is compared and ordered by its bytes.
pub(super) async fn migrate(
    connection: &mut Connection,
    version: usize,
    text: &str,
) -> Result<(), StoreError> {
    for step in MIGRATIONS.iter().skip(version) {
        connection.execute(AssertSqlSafe(step.replace("TEXT", text))).await?;
        connection.execute("UPDATE trunkline_schema SET version = version + 1").await?;
    }
    Ok(())
}

/// Deletes what has expired. Whatever adds such rows calls this, so they can't pile up.
///
/// Large approvals go a few at a time. SQLite overwrites each, and token checks wait for that.
pub(super) async fn delete_expired(
    connection: &mut Connection,
    now: i64,
) -> Result<(), StoreError> {
    for statement in [
        "DELETE FROM approvals
         WHERE expires <= $1 AND octet_length(name) + COALESCE(octet_length(arguments), 0) < 4096",
        "DELETE FROM approvals
         WHERE id IN (SELECT id FROM approvals WHERE expires <= $1 ORDER BY expires LIMIT 4)",
        "DELETE FROM nonces WHERE expires <= $1",
        "DELETE FROM sessions WHERE expires <= $1",
    ] {
        sqlx::query(statement).bind(now).execute(&mut *connection).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    /// A store never runs a migration twice, so an edit would reach only new stores.
    #[test]
    fn the_released_migration_is_unchanged() {
        assert_eq!(
            crate::store::hex(&Sha256::digest(super::MIGRATIONS[0])),
            "9221a3588d4ff83b27ad5e7d73fed1df11b4dc27988da3c957e395e9135caca9"
        );
    }
}
