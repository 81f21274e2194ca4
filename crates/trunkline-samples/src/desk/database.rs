//! The SQLite file that every instance shares.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;
use trunkline::{Error, Outcome, Result, ToolResult};

use super::articles::ARTICLES;

const FILE: &str = "desk.sqlite";

/// How long to wait while another instance writes.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The articles come with the program, so each instance indexes its own, in memory.
const TABLES: &str = "
    PRAGMA temp_store = MEMORY;
    BEGIN IMMEDIATE;
    CREATE VIRTUAL TABLE temp.articles USING fts5(uri UNINDEXED, title, body, tokenize = porter);
    CREATE VIRTUAL TABLE IF NOT EXISTS issues USING fts5(repo, title, tokenize = porter);
    CREATE TABLE IF NOT EXISTS comments (issue INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS resets (user TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS diagnoses (
        handle TEXT PRIMARY KEY,
        owner TEXT NOT NULL,
        host TEXT NOT NULL,
        applied INTEGER NOT NULL DEFAULT FALSE
    );
    COMMIT;
";

pub(super) struct Database(Arc<Mutex<Connection>>);

impl Database {
    pub(super) fn open(directory: &Path) -> Result<Self> {
        let connection = connect(directory).map_err(|cause| {
            let message = format!("can't open {}: {cause}", directory.join(FILE).display());
            Error::new(Outcome::Transport, message)
                .with_detail("help", "choose a state directory that this user can write to")
        })?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    /// SQLite blocks, so `work` runs on a thread where it holds up no other call.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> ToolResult<T> {
        let connection = self.0.clone();
        Ok(tokio::task::spawn_blocking(move || work(&connection.lock())).await??)
    }
}

fn connect(directory: &Path) -> Result<Connection, Box<dyn std::error::Error>> {
    std::fs::create_dir_all(directory)?;
    let connection = Connection::open(directory.join(FILE))?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(TABLES)?;
    for article in ARTICLES {
        let values = (article.uri(), article.title, article.body);
        connection.execute("INSERT INTO articles VALUES (?, ?, ?)", values)?;
    }
    Ok(connection)
}

/// A full-text query for any of the words in `text`. Each is quoted, so none is read as an operator.
pub(super) fn any_word(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!("\"{}\"", words.collect::<Vec<_>>().join("\" OR \""))
}
