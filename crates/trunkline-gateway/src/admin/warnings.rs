//! Warnings about what in the catalog will trouble a client or surprise the operator.

use std::collections::HashMap;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::excerpt;
use trunkline_redact::escape::quoted;

use crate::catalog::{AppServers, Catalog};
use crate::config::TOOL_CAPS;
use crate::upstream::Upstream;

/// Model APIs take names of 64 characters. Claude Code and Codex put `mcp__trunkline__` first.
const MAX_NAME_LENGTH: usize = 64 - "mcp__trunkline__".len();
const MAX_NAMES_SHOWN: usize = 3;
const MAX_RENAMED_SHOWN: usize = 20;

pub(super) fn of_catalog(catalog: &Catalog) -> Vec<String> {
    let tools = catalog.table(List::Tools, &Principal::local());
    let listed = || tools.rows.iter().filter(|row| !row.is_withheld);
    let mut warnings = Vec::from_iter(too_many_tools(listed().count()));
    let apps = AppServers::of(listed());
    let with_apps = catalog.view.servers.iter().filter(|server| apps.has(server));
    warnings.extend(several_apps(&with_apps.map(|server| server.name()).collect::<Vec<_>>()));
    let by_server = tools.rows.chunk_by(|a, b| a.server.name() == b.server.name());
    let by_server: HashMap<_, _> = by_server.map(|rows| (rows[0].server.name(), rows)).collect();
    for server in &catalog.view.servers {
        let rows = by_server.get(server.name()).copied().unwrap_or_default();
        let mut faults = faults(server);
        faults.extend(names(rows.iter().map(|row| &*row.name)));
        let mut renamed = rows
            .iter()
            .filter(|row| row.name != [&*server.config.prefix, &row.entry.name].concat());
        for row in renamed.by_ref().take(MAX_RENAMED_SHOWN) {
            faults.push(format!(
                "its tool {:?} is listed as {:?}, since another server's has that name; \
                 give one of them another `prefix`",
                row.entry.name, row.name
            ));
        }
        let more = renamed.count();
        faults
            .extend((more > 0).then(|| format!("{more} more of its tools are renamed like that")));
        warnings.extend(faults.iter().map(|fault| format!("server {:?}: {fault}", server.name())));
    }
    warnings
}

fn too_many_tools(tools: usize) -> Option<String> {
    let passed = TOOL_CAPS.iter().filter(|cap| tools > cap.tools);
    let passed: Vec<_> = passed.map(|cap| cap.limit).collect();
    (!passed.is_empty()).then(|| {
        format!(
            "the catalog has {tools} tools, but {}; set `enabled_tools` or `disabled_tools`, \
             or give such a client /mcp/NAME",
            passed.join(" and ")
        )
    })
}

fn several_apps(servers: &[&str]) -> Option<String> {
    (servers.len() > 1).then(|| {
        format!(
            "the servers {servers:?} each have an MCP App, so in the catalog the page of one can \
             call the tools of another, and a name that two share is refused to both; give a \
             client that shows Apps /mcp/NAME or `--server NAME` for each"
        )
    })
}

fn names<'a>(names: impl Iterator<Item = &'a str> + Clone) -> impl Iterator<Item = String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let long = first_few(names.clone().filter(|name| name.chars().count() > MAX_NAME_LENGTH)).map(|names| {
        format!(
            "names past {MAX_NAME_LENGTH} characters pass the 64 of model APIs once a client has added \
             its own prefix, and are cut or refused: {names}; set a shorter `prefix`"
        )
    });
    let odd = first_few(names.filter(|name| !name.chars().all(is_plain))).map(|names| {
        format!(
            "model APIs take only letters, digits, `_` and `-` in a name, so clients change or \
             refuse {names}"
        )
    });
    long.into_iter().chain(odd)
}

fn first_few<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown: Vec<_> =
        names.by_ref().take(MAX_NAMES_SHOWN).map(|it| quoted(&excerpt(it))).collect();
    match names.count() {
        _ if shown.is_empty() => None,
        0 => Some(shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

/// What was left out of its lists, and filters that name no tool.
fn faults(server: &Upstream) -> Vec<String> {
    let (local, mut faults) = (Principal::local(), Vec::new());
    for list in List::ALL {
        if let Some(error) =
            server.lists.redacted_failure(list).filter(|_| server.instances.is_ready())
        {
            faults.push(format!("{} failed: {}", list.method(), quoted(&excerpt(error.message()))));
        }
        faults.extend(server.lists.cached(list, &local).iter().flat_map(|it| it.faults.clone()));
    }
    let Some(tools) = server.lists.cached(List::Tools, &local) else { return faults };
    let known = || tools.entries.iter().map(|entry| &entry.name).chain(&tools.hidden);
    let config = &server.config;
    let enabled = config.enabled_tools.as_deref().unwrap_or_default();
    for (key, filter) in [("enabled_tools", enabled), ("disabled_tools", &config.disabled_tools)] {
        for name in filter.iter().filter(|name| !known().any(|it| it.trim() == name.trim())) {
            let bare = name.strip_prefix(&config.prefix).unwrap_or(name);
            let nearest = known().min_by_key(|known| (strsim::levenshtein(known, bare), *known));
            let help = nearest.map(|it| format!("; the nearest is {it:?}")).unwrap_or_default();
            faults.push(format!("`{key}` names {name:?}, and it has no such tool{help}"));
        }
    }
    faults
}
