//! The capabilities and lists layers: fetches each list, and compares it with what is advertised.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;
use trunkline::Limits;
use trunkline::model::List;
use trunkline::wire::{Object, Raw, code, method};

use super::client::Client;
use super::handshake::{Handshake, wants_session};
use super::report::{Check, Findings, Layer};
use crate::text::counted;

/// For all the pages of one list together.
const MAX_BYTES: usize = 64 << 20;

/// Returns the tools.
pub(super) async fn check(
    client: &mut Client,
    opened: &Handshake,
    findings: &mut Findings,
) -> Vec<Object> {
    let capabilities = opened.result.object("capabilities").unwrap_or_default();
    let (mut tools, mut counts, mut unhinted) = (Vec::new(), Vec::new(), Vec::new());
    if opened.is_modern {
        unhinted.extend(missing_hints(method::DISCOVER, &opened.result));
    }
    for list in List::ALL {
        let (capability, noun) = capability_and_noun(list);
        let is_advertised = capabilities.object(capability).is_some();
        let fetched = fetch(client, list, is_advertised, opened.is_modern).await;
        let FetchedList { items, lacks, has_empty_cursor } = match fetched {
            Ok(listed) => listed,
            Err(check) if opened.is_modern && mentions_session(&check) => {
                findings.add(wants_session().evidence(check.evidence));
                return tools;
            }
            // Many servers with resources have no templates, and clients go on without.
            Err(check) if list == List::Templates && check.name == "not-served" => continue,
            Err(check) if !is_advertised && !is_fatal(&check) => continue,
            Err(check) => {
                findings.add(Layer::Capabilities.pass("What it listed so far is advertised"));
                findings.add(check.blame(Layer::Lists));
                return tools;
            }
        };
        if has_empty_cursor {
            findings.add(empty_cursor(list));
        }
        if is_advertised {
            counts.push(counted(items.len(), noun));
            unhinted.extend(lacks.filter(|_| opened.is_modern));
            check_items(list, &items, findings);
        } else if !items.is_empty() {
            findings.add(not_advertised(list, items.len(), &capabilities));
        }
        if list == List::Tools {
            tools = items;
        }
    }
    let names: Vec<_> = capabilities.iter().map(|(name, _)| name).collect();
    let names = if names.is_empty() { "nothing".into() } else { names.join(", ") };
    findings.add(Layer::Capabilities.pass(format!("Advertises {names}; the lists agree")));
    findings.add(match counts.iter().all(|count| count.starts_with("0 ")) {
        true => Layer::Lists.warn("empty", "It lists no tools, prompts or resources").advice(
            "Register them before serving. Behind a gateway, see `trunkline trust status` and \
             `trunkline policy explain`.",
        ),
        false => Layer::Lists.pass(counts.join(", ")),
    });
    let summary = "Results lack the cache hints that 2026-07-28 requires";
    let check = match unhinted.iter().all(|it| it.starts_with(method::DISCOVER)) {
        true => Layer::Lists.warn("cache-hints", summary),
        false => Layer::Lists.fail("cache-hints", summary),
    };
    let advice = "Add \"resultType\": \"complete\", ttlMs (0 or more) and cacheScope (\"public\" or \
        \"private\"). The official TypeScript and Python clients refuse a list without them.";
    findings.add_cases(check.advice(advice), unhinted);
    tools
}

struct FetchedList {
    items: Vec<Object>,
    /// The cache hints that are missing, from the first page that lacks any.
    lacks: Option<String>,
    has_empty_cursor: bool,
}

async fn fetch(
    client: &mut Client,
    list: List,
    is_advertised: bool,
    is_modern: bool,
) -> Result<FetchedList, Check> {
    let (capability, _) = capability_and_noun(list);
    let (method, limits) = (list.method(), Limits::default());
    let mut listed = FetchedList { items: Vec::new(), lacks: None, has_empty_cursor: false };
    let (mut params, mut cursors, mut size) = (json!({}), HashSet::new(), 0);
    loop {
        let answer = match is_advertised {
            true => client.request(method, params).await?,
            false => client.request_briefly(method, params).await?,
        };
        let page = answer.map_err(|refusal| {
            let check = match refusal.code {
                code::METHOD_NOT_FOUND => Layer::Capabilities
                    .fail("not-served", format!("It advertises {capability}, and has no {method}"))
                    .advice("Serve the list, even an empty one, or drop the capability."),
                _ => Layer::Lists
                    .fail("refused", format!("It refuses {method}"))
                    .advice("Read the error, and the server's log."),
            };
            check.evidence([format!("{method}: {refusal}")])
        })?;
        let Some(items) = page.get(list.key()).and_then(Raw::items) else {
            let summary = format!("The result of {method} has no array `{}`", list.key());
            let check = Layer::Lists.fail("malformed", summary).evidence([Raw::from(page).json()]);
            return Err(check.advice("Put the items in an array of that name."));
        };
        listed.items.extend(items.iter().map(|item| item.object().unwrap_or_default()));
        listed.lacks = listed.lacks.or_else(|| missing_hints(method, &page));
        size += page.iter().map(|(_, value)| value.json().len()).sum::<usize>();
        let Some(cursor) = page.text("nextCursor") else { return Ok(listed) };
        listed.has_empty_cursor |= cursor.is_empty();
        if cursor.is_empty() && !is_modern {
            return Ok(listed);
        }
        let fault = if !cursors.insert(cursor.to_string()) {
            "it gave the same nextCursor twice".into()
        } else if cursors.len() >= limits.list_pages
            || listed.items.len() > limits.list_items
            || size > MAX_BYTES
        {
            let Limits { list_pages, list_items, .. } = limits;
            format!("it passed {list_pages} pages, {list_items} items or {} MiB", MAX_BYTES >> 20)
        } else {
            params = json!({ "cursor": cursor });
            continue;
        };
        let check = Layer::Lists.fail("endless", format!("{method} doesn't end: {fault}"));
        return Err(check.advice("Read `cursor`, and leave nextCursor out of the last page."));
    }
}

fn check_items(list: List, items: &[Object], findings: &mut Findings) {
    let (key, noun) = (list.identifier(), capability_and_noun(list).1);
    let (mut counts, mut nameless) = (BTreeMap::<_, usize>::new(), Vec::new());
    for (index, item) in items.iter().enumerate() {
        match item.text(key).filter(|it| !it.is_empty() && item.text("name").is_some()) {
            Some(name) => *counts.entry(name).or_default() += 1,
            None => nameless.push(format!("number {}: {}", index + 1, Raw::from(item))),
        }
    }
    let needs = if key == "name" { "name".into() } else { format!("name or no {key}") };
    let check = Layer::Lists.fail("malformed", format!("A {noun} has no {needs}"));
    let advice = "Add what is missing. A client that validates refuses the whole list.";
    findings.add_cases(check.advice(advice), nameless);

    let invalid = items.iter().filter_map(|item| {
        let (_, mut fields) = list.without_invalid_fields(item);
        // These fields have their own checks.
        let has_output = item.get("outputSchema").is_some_and(|it| it.json() != "null");
        fields.retain(|it| it != "name" && !it.starts_with("inputSchema"));
        fields.retain(|it| it != "outputSchema" || !has_output);
        fields.dedup();
        let name = item.text(key).filter(|_| !fields.is_empty())?;
        Some(format!("{name}: {}", fields.join(", ")))
    });
    let check = Layer::Lists.fail("invalid-field", format!("A {noun} has an invalid field"));
    let advice = "Give it the type that the specification names, and leave out what is null. The \
        official clients refuse the whole list.";
    findings.add_cases(check.advice(advice), invalid.collect());

    let duplicates = counts.iter().filter(|(_, count)| **count > 1);
    let duplicates =
        duplicates.map(|(name, count)| format!("{name:?} is listed {count} times")).collect();
    let summary = format!("Duplicate {noun} {key}s");
    let check = match list {
        List::Tools => Layer::Lists.fail("duplicate", summary),
        _ => Layer::Lists.warn("duplicate", summary),
    };
    findings.add_cases(check.advice("Rename or remove one. Only one can be reached."), duplicates);
}

fn empty_cursor(list: List) -> Check {
    let advice = "Leave nextCursor out of the last page. Some clients stop at an empty one, and \
        others ask for its page, as 2026-07-28 requires.";
    let summary = format!("A page of {} has \"nextCursor\": \"\"", list.method());
    Layer::Lists.warn("empty-cursor", summary).advice(advice)
}

fn not_advertised(list: List, count: usize, capabilities: &Object) -> Check {
    let (capability, noun) = capability_and_noun(list);
    let summary = format!("It serves {} without advertising `{capability}`", counted(count, noun));
    let advice =
        format!("Add \"{capability}\": {{}} to its capabilities. Clients don't ask without.");
    let check = Layer::Capabilities.fail("not-advertised", summary);
    check.evidence([format!("capabilities: {}", Raw::from(capabilities))]).advice(advice)
}

fn missing_hints(method: &str, result: &Object) -> Option<String> {
    let ttl = result.get("ttlMs").and_then(|it| it.decode::<f64>().ok());
    let hints = [
        ("resultType", result.text("resultType").is_some()),
        ("ttlMs", ttl.is_some_and(|it| it >= 0.0)),
        ("cacheScope", matches!(result.text("cacheScope").as_deref(), Some("public" | "private"))),
    ];
    let missing: Vec<_> = hints.iter().filter(|(_, is_there)| !is_there).map(|it| it.0).collect();
    (!missing.is_empty()).then(|| format!("{method}: no valid {}", missing.join(", ")))
}

fn mentions_session(check: &Check) -> bool {
    let says =
        |line: &String| ["session", "initializ"].iter().any(|it| line.to_lowercase().contains(it));
    matches!(check.name, "refused" | "status" | "path") && check.evidence.iter().any(says)
}

/// Whether a failure on an unadvertised list would also break the checks that follow.
fn is_fatal(check: &Check) -> bool {
    check.layer == Layer::Framing || check.name == "exited"
}

fn capability_and_noun(list: List) -> (&'static str, &'static str) {
    match list {
        List::Tools => ("tools", "tool"),
        List::Prompts => ("prompts", "prompt"),
        List::Resources => ("resources", "resource"),
        List::Templates => ("resources", "resource template"),
    }
}
