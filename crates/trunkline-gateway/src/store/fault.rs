//! Why the store couldn't do something, and what to tell the operator.

use std::io;
use std::path::Path;

use trunkline::Error;

use super::{refusal, schema};

// SQLite's primary result codes.
const BUSY: i32 = 5;
const CORRUPT: i32 = 11;
const NOT_A_DATABASE: i32 = 26;

pub(super) enum Fault {
    /// The store works, and the answer is no.
    Refused(Error),
    Newer(i64),
    Damaged(String),
    Busy,
    Unavailable(String),
}

impl Fault {
    pub(super) fn into_error(self, path: &Path) -> Error {
        let error = match self {
            Self::Refused(error) => return error,
            Self::Newer(version) => refusal(
                format!(
                    "the store has format version {version}, and this Trunkline reads up to {}",
                    schema::VERSION
                ),
                "run the newer Trunkline that wrote it, or name another directory with --state",
            ),
            Self::Damaged(cause) => refusal(
                format!("the store is damaged: {cause}"),
                "restore it from a backup; or move it away with its -wal and -shm files, \
                 which loses every token, approval and audit checkpoint",
            ),
            Self::Busy => refusal(
                "the store is busy, and didn't answer in time",
                "try again; if it lasts, end the program that keeps the file locked",
            ),
            Self::Unavailable(cause) => refusal(
                format!("the store can't be used: {cause}"),
                "check that the file and its directory are writable, on a local disk with room",
            ),
        };
        error.with_detail("store", path.display().to_string())
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(error) => {
                let extended = error.code().and_then(|code| code.parse::<i32>().ok());
                match extended.map(|code| code & 0xff) {
                    Some(BUSY) => Self::Busy,
                    Some(CORRUPT | NOT_A_DATABASE) => Self::Damaged(error.message().into()),
                    _ => Self::Unavailable(error.message().into()),
                }
            }
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::RowNotFound => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}
