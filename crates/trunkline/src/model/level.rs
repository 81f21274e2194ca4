//! Log levels.

use serde::{Deserialize, Serialize};

use crate::wire::Raw;

/// The severity of a log message, as in syslog.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "syslog's names")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl From<Level> for Raw {
    fn from(level: Level) -> Self {
        Self::of(&level).unwrap_or(Self::NULL)
    }
}
