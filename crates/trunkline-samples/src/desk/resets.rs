//! Password resets. They are only recorded, so that one can see which calls reached the server.
//!
//! Nothing here asks who may reset whose password: that is for a gateway's policy to decide.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trunkline::{Args, Json, State, ToolResult};

use super::database::Database;

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Reset {
    /// The user's login name.
    #[schemars(length(min = 1, max = 200))]
    user: String,
}

pub(super) async fn reset(
    database: State<Database>,
    Args(Reset { user }): Args<Reset>,
) -> ToolResult<String> {
    tracing::debug!("resetting {user:?}");
    let done = format!("The password of {user} has been reset.");
    database.run(move |sql| sql.execute("INSERT INTO resets VALUES (?)", [user])).await?;
    Ok(done)
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Resets {
    /// The oldest first.
    resets: Vec<Reset>,
}

pub(super) async fn list(database: State<Database>) -> ToolResult<Json<Resets>> {
    let resets = database.run(|sql| {
        sql.prepare("SELECT user FROM resets ORDER BY rowid")?
            .query_map([], |row| Ok(Reset { user: row.get(0)? }))?
            .collect()
    });
    Ok(Json(Resets { resets: resets.await? }))
}
