//! Failures of the store, and the message and advice for each.
//!
//! A caller may be sent the message, so the store's location goes only into the details.

use std::io;

use sqlx::postgres::PgDatabaseError;
use trunkline::Error;

use super::database::Backend;
use super::{refusal, schema};

// SQLite's primary result codes.
const BUSY: i32 = 5;
const CORRUPT: i32 = 11;
const NOT_A_DATABASE: i32 = 26;

const CHECK_SERVER: &str =
    "check that PostgreSQL runs and can be reached; a running gateway resumes by itself";

#[derive(Clone)]
pub(super) enum StoreError {
    /// The store works, and the operation isn't allowed.
    Refused(Error),
    NewerVersion(i64),
    Damaged(String),
    Busy,
    /// PostgreSQL didn't answer in time.
    TimedOut,
    Unavailable(String),
    /// PostgreSQL's own words, in `cause`, may name hosts and users.
    Postgres {
        summary: String,
        cause: String,
        help: &'static str,
    },
}

impl StoreError {
    pub(super) fn into_error(self, backend: &Backend) -> Error {
        let either = |sqlite, postgres| match backend {
            Backend::Sqlite(_) => sqlite,
            Backend::Postgres(_) => postgres,
        };
        let unusable =
            |cause: &str, help| refusal(format!("the store can't be used: {cause}"), help);
        let error = match self {
            Self::Refused(error) => return error,
            Self::NewerVersion(version) => refusal(
                format!(
                    "the store has format version {version}, and this Trunkline reads up to {}",
                    schema::VERSION
                ),
                either(
                    "run the newer Trunkline that wrote it, or name another directory with --state",
                    "run the newer Trunkline that wrote it, or name another database under [store]",
                ),
            ),
            Self::Damaged(cause) => refusal(
                format!("the store is damaged: {cause}"),
                either(
                    "restore it from a backup; or move it away, \
                     which loses every token, approval and audit checkpoint",
                    "restore the schema `trunkline` from a backup; or rename it, \
                     which loses every token, approval and audit checkpoint",
                ),
            ),
            Self::Busy => refusal(
                "the store is busy, and didn't answer in time",
                either(
                    "try again; if it lasts, end the program that keeps the file locked",
                    "try again; if it lasts, see in pg_stat_activity what holds it up",
                ),
            ),
            Self::TimedOut => unusable("PostgreSQL didn't answer in time", CHECK_SERVER),
            Self::Unavailable(cause) => unusable(
                &cause,
                either(
                    "check that the file and its directory are writable, on a local disk with room",
                    CHECK_SERVER,
                ),
            ),
            Self::Postgres { summary, cause, help } => {
                unusable(&format!("PostgreSQL {summary}"), help).with_detail("cause", cause)
            }
        };
        error.with_detail("store", backend.location())
    }

    fn from_postgres(error: &PgDatabaseError) -> Self {
        let code = error.code();
        let other = format!("reported error {code}");
        let (summary, help) = match code {
            "55P03" | "57014" => return Self::Busy,
            "3D000" => ("has no such database", "create it, or correct the URL under [store]"),
            "25006" => ("is read-only", "name the primary server under [store]"),
            "42501" => {
                ("denied permission", "let the user own the database, or its schema `trunkline`")
            }
            "53300" => ("has no connection to spare", "raise its max_connections"),
            // PgBouncer gives this code to all that it refuses.
            "08P01" => (
                "or its pooler refused the connection",
                "check the URL's user, password and database; PgBouncer must be in session mode, \
                 and may refuse `options`",
            ),
            "42P05" | "26000" => (
                "mixed up the prepared statements of two connections",
                "put the pooler in session mode, or connect without it",
            ),
            _ if code.starts_with("28") => {
                ("refused the login", "check the user, the password and pg_hba.conf")
            }
            _ if code.starts_with("57P") => ("is stopping or starting", CHECK_SERVER),
            _ => (other.as_str(), "see PostgreSQL's log"),
        };
        Self::Postgres { summary: summary.into(), cause: error.message().into(), help }
    }

    fn connection_failed(summary: String, cause: &dyn ToString, help: &'static str) -> Self {
        Self::Postgres { summary, cause: cause.to_string(), help }
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let insecure = |cause: &dyn ToString| {
            let help = "give the server a certificate for its host name, and name a private authority \
                        with sslrootcert=FILE in the URL; or, on a network that you trust, add \
                        sslmode=disable";
            Self::connection_failed("can't be reached over TLS".into(), cause, help)
        };
        match &error {
            sqlx::Error::Database(error) => {
                if let Some(error) = error.try_downcast_ref() {
                    return Self::from_postgres(error);
                }
                let extended = error.code().and_then(|code| code.parse::<i32>().ok());
                match extended.map(|code| code & 0xff) {
                    Some(BUSY) => Self::Busy,
                    Some(CORRUPT | NOT_A_DATABASE) => Self::Damaged(error.message().into()),
                    _ => Self::Unavailable(error.message().into()),
                }
            }
            sqlx::Error::Tls(cause) => insecure(cause),
            // This is how rustls refuses a certificate.
            sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => insecure(cause),
            sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let help = "check the paths of its socket, sslrootcert, sslcert and sslkey";
                Self::connection_failed("can't be reached: a file is missing".into(), cause, help)
            }
            sqlx::Error::Io(cause) => {
                let summary = match cause.raw_os_error() {
                    Some(_) => format!("can't be reached: {}", cause.kind()),
                    None => "can't be reached".into(),
                };
                Self::connection_failed(summary, cause, CHECK_SERVER)
            }
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::RowNotFound => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}
