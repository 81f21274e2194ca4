//! A small issue tracker.

use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trunkline::{Args, Json, State, ToolError, ToolResult};

use super::database::{Database, any_word};

#[derive(Serialize, JsonSchema)]
pub(super) struct Issue {
    /// The issue's number.
    issue: i64,
    repo: String,
    title: String,
    /// The oldest first.
    comments: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct NewIssue {
    /// The repository, such as "acme/web".
    #[schemars(length(min = 1, max = 200))]
    repo: String,
    /// What is wrong, in one line.
    #[schemars(length(min = 1, max = 1000))]
    title: String,
}

pub(super) async fn create(
    database: State<Database>,
    Args(NewIssue { repo, title }): Args<NewIssue>,
) -> ToolResult<Json<Issue>> {
    let issue = database.run(move |sql| {
        sql.execute("INSERT INTO issues VALUES (?, ?)", (&repo, &title))?;
        Ok(Issue { issue: sql.last_insert_rowid(), repo, title, comments: Vec::new() })
    });
    Ok(Json(issue.await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    /// Words from the title or the repository's name.
    #[schemars(length(max = 1000))]
    query: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Matches {
    /// Up to ten issues, the best first.
    issues: Vec<Issue>,
}

pub(super) async fn search(
    database: State<Database>,
    Args(Search { query }): Args<Search>,
) -> ToolResult<Json<Matches>> {
    let issues = database.run(move |sql| {
        sql.prepare("SELECT rowid, repo, title FROM issues(?) ORDER BY rank LIMIT 10")?
            .query_map([any_word(&query)], |row| {
                let (issue, repo, title) = row.try_into()?;
                Ok(Issue { issue, repo, title, comments: comments(sql, issue)? })
            })?
            .collect()
    });
    Ok(Json(Matches { issues: issues.await? }))
}

fn comments(sql: &Connection, issue: i64) -> rusqlite::Result<Vec<String>> {
    sql.prepare("SELECT body FROM comments WHERE issue = ? ORDER BY rowid")?
        .query_map([issue], |row| row.get(0))?
        .collect()
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Comment {
    /// The issue's number, from `create_issue` or `search_issues`.
    issue: u32,
    /// The text of the comment.
    #[schemars(length(min = 1, max = 10_000))]
    body: String,
}

pub(super) async fn comment(
    database: State<Database>,
    Args(Comment { issue, body }): Args<Comment>,
) -> ToolResult<String> {
    let insert = "INSERT INTO comments SELECT rowid, ? FROM issues WHERE rowid = ?";
    match database.run(move |sql| sql.execute(insert, (body, issue))).await? {
        0 => Err(ToolError::new(format!("There is no issue {issue}. Try `search_issues`."))),
        _ => Ok(format!("Commented on issue {issue}.")),
    }
}
