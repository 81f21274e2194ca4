//! Full-text search over the articles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trunkline::{Args, Json, State, ToolResult};

use super::database::{Database, any_word};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    /// A question, or a few words from it.
    #[schemars(length(max = 1000))]
    query: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Matches {
    /// Up to three articles, the best first.
    articles: Vec<Match>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    /// Where to read it as a resource.
    uri: String,
    title: String,
    body: String,
}

pub(super) async fn search(
    database: State<Database>,
    Args(Search { query }): Args<Search>,
) -> ToolResult<Json<Matches>> {
    let articles = database.run(move |sql| {
        // A word in the title counts five times as much as one in the body.
        sql.prepare("SELECT * FROM articles(?) ORDER BY bm25(articles, 0, 5, 1) LIMIT 3")?
            .query_map([any_word(&query)], |row| {
                Ok(Match { uri: row.get("uri")?, title: row.get("title")?, body: row.get("body")? })
            })?
            .collect()
    });
    Ok(Json(Matches { articles: articles.await? }))
}
