//! Work that spans several calls. A handle names it, the user is asked before it is applied, and
//! the database makes sure that it is applied once. No computer is touched: the fix is only recorded.

use rusqlite::OptionalExtension;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trunkline::{Args, Context, Json, State, ToolError, ToolResult};

use super::database::Database;

const FIX: &str = "flush the DNS cache and restart the VPN client";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Computer {
    /// The computer's name, such as "laptop-42".
    #[schemars(length(min = 1, max = 253))]
    host: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Diagnosis {
    /// Names the diagnosis. `start_diagnosis` makes it, and `run_remediation` takes it.
    handle: String,
}

pub(super) async fn diagnose(
    cx: Context,
    database: State<Database>,
    Args(Computer { host }): Args<Computer>,
) -> ToolResult<Json<Diagnosis>> {
    tracing::debug!("diagnosing {host:?}");
    let insert = "INSERT INTO diagnoses (handle, owner, host)
                  VALUES ('dx_' || lower(hex(randomblob(16))), ?, ?) RETURNING handle";
    let values = (cx.principal().name().to_owned(), host);
    let handle = database.run(move |sql| sql.query_one(insert, values, |row| row.get(0))).await?;
    Ok(Json(Diagnosis { handle }))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Plan {
    host: String,
    fix: String,
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    /// Apply the fix.
    approve: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Report {
    applied: Plan,
}

/// Runs twice: up to the question, and again from the top with the answer.
pub(super) async fn run(
    cx: Context,
    database: State<Database>,
    Args(Diagnosis { handle }): Args<Diagnosis>,
) -> ToolResult<Json<Report>> {
    // `once` carries the plan into the second round, so what is applied is what the user saw.
    let plan = cx.once("plan", database.plan(&handle, cx.principal().name())).await?;
    let question = format!("On {}: {}?", plan.host, plan.fix);
    let Consent { approve } = cx.ask("consent", question).await?;
    if !approve {
        return Err(ToolError::new("The remediation was not approved."));
    }
    database.consume(handle).await?;
    tracing::debug!("repaired {:?}", plan.host);
    Ok(Json(Report { applied: plan }))
}

impl Database {
    /// A handle is a name, not a permission: to anyone but its owner, it doesn't exist.
    async fn plan(&self, handle: &str, owner: &str) -> ToolResult<Plan> {
        let select = "SELECT host, applied FROM diagnoses WHERE handle = ? AND owner = ?";
        let values = (handle.to_owned(), owner.to_owned());
        let found =
            self.run(move |sql| sql.query_one(select, values, |row| row.try_into()).optional());
        match found.await? {
            Some((host, false)) => {
                tracing::debug!("planned a fix for {host:?}");
                Ok(Plan { host, fix: FIX.into() })
            }
            Some((_, true)) => Err(already_applied()),
            None => Err(ToolError::new("No diagnosis has that handle. Call `start_diagnosis`.")),
        }
    }

    /// A client can send its answer twice, even to two instances at once. Only one gets past this.
    async fn consume(&self, handle: String) -> ToolResult<()> {
        let update = "UPDATE diagnoses SET applied = TRUE WHERE handle = ? AND NOT applied";
        match self.run(move |sql| sql.execute(update, [handle])).await? {
            0 => Err(already_applied()),
            _ => Ok(()),
        }
    }
}

fn already_applied() -> ToolError {
    ToolError::new("This remediation has already been applied, and was not run again.")
}
