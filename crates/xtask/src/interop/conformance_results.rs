//! Reads the conformance suite's result files. Its own summary can't be trusted: it passes a scenario
//! that only warned or checked nothing, even against a closed port.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::workspace::read;

/// One entry of a scenario's `checks.json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
    id: String,
    status: String,
    #[serde(default)]
    description: String,
    error_message: Option<String>,
    #[serde(default)]
    details: Value,
}

/// Fails unless each scenario passed, naming all that didn't. Returns a summary.
pub(super) fn require_passes(results: &Path, scenarios: &[String]) -> Result<String> {
    let mut passing = Vec::new();
    let mut faults = Vec::new();
    for scenario in scenarios {
        match findings(&results.join(scenario)).and_then(require_pass) {
            Ok(findings) => passing.extend(findings),
            Err(fault) => faults.push(format!("{scenario}: {fault:#}")),
        }
    }
    let (failed, all) = (faults.len(), scenarios.len());
    ensure!(failed == 0, "{failed} of {all} scenarios didn't pass\n{}", faults.join("\n"));
    let count = |status| passing.iter().filter(|finding| finding.status == status).count();
    Ok(format!("the suite passed {} checks and skipped {}", count("SUCCESS"), count("SKIPPED")))
}

fn findings(scenario: &Path) -> Result<Vec<Finding>> {
    let folder = folder_of(scenario).context("no result")?;
    Ok(serde_json::from_str(&read(folder.join("checks.json"))?)?)
}

fn folder_of(scenario: &Path) -> Option<PathBuf> {
    let mut folders = fs::read_dir(scenario.parent()?).ok()?.flatten().map(|entry| entry.path());
    folders.find(|folder| folder.to_str().and_then(without_time) == scenario.to_str())
}

/// The suite appends the time to a scenario's name, and one name may be the start of another.
fn without_time(folder: &str) -> Option<&str> {
    folder.get(..folder.len().checked_sub("-2026-07-28T12-00-00-000Z".len())?)
}

/// Returns the findings if the scenario passed.
fn require_pass(findings: Vec<Finding>) -> Result<Vec<Finding>> {
    let faults: Vec<String> = findings.iter().filter_map(Finding::fault).collect();
    ensure!(faults.is_empty(), faults.join("\n  "));
    // Any scenario gets this one for well-formed messages, even if none was the one under test.
    let mut own = findings.iter().filter(|finding| finding.id != "wire-schema-valid");
    ensure!(own.any(|finding| finding.status == "SUCCESS"), "nothing was checked");
    Ok(findings)
}

impl Finding {
    fn fault(&self) -> Option<String> {
        let Self { id, status, description, error_message, details } = self;
        if status == "FAILURE" || status == "WARNING" {
            let message = error_message.as_ref().unwrap_or(description);
            return Some(format!("{status} {id}: {message}"));
        }
        // This check takes any text, even that of an error which says that the tool is missing.
        let result = &details["result"];
        (id == "tools-call-simple-text" && result["isError"] == true)
            .then(|| format!("the tool failed: {result}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(findings: Value) -> bool {
        require_pass(serde_json::from_value(findings).unwrap()).is_ok()
    }

    #[test]
    fn a_pass_needs_a_success_and_no_warning() {
        let with = |status| json!({ "id": "check", "status": status });
        assert!(passes(json!([with("INFO"), with("SUCCESS")])));
        assert!(!passes(json!([with("SUCCESS"), with("WARNING")])));
        assert!(!passes(json!([with("SUCCESS"), with("FAILURE")])));
        assert!(!passes(json!([with("INFO"), with("SKIPPED")])));
        assert!(!passes(json!([{ "id": "wire-schema-valid", "status": "SUCCESS" }])));
        assert!(!passes(json!([])));
    }

    #[test]
    fn an_error_is_not_simple_text() {
        let with = |failed| {
            let details = json!({ "result": { "isError": failed } });
            json!([{ "id": "tools-call-simple-text", "status": "SUCCESS", "details": details }])
        };
        assert!(passes(with(false)));
        assert!(!passes(with(true)));
    }

    #[test]
    fn a_folder_belongs_to_one_scenario() {
        let folder = "json-schema-2020-12-preservation-2026-09-01T08-30-00-123Z";
        assert_eq!(without_time(folder), Some("json-schema-2020-12-preservation"));
    }
}
