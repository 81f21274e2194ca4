//! Removes from a reply or a notification what this caller may not see.

use std::collections::HashMap;

use trunkline::model::{Change, List};
use trunkline::wire::{Notification, Raw, Reply};
use trunkline::{Result, work};

use super::asks::AsksChecked;
use super::unambiguous::Unambiguous;
use crate::catalog::{Route, Target, Viewer};
use crate::upstream::Upstream;

/// The specification allows 100. Each costs a decision, so those past this are left out.
const MAX_COMPLETIONS: usize = 1000;
/// A policy reads no longer URI, so expanding a template stops past this.
const MAX_URI_LENGTH: usize = 64 << 10;
/// An update during a call is decided on the serving thread, so one with a longer URI is dropped.
const MAX_UPDATED_URI_LENGTH: usize = 4 << 10;

pub(super) struct Inspected<T>(T);

impl<T> Inspected<T> {
    pub(super) fn into_inner(self) -> T {
        self.0
    }
}

pub(super) fn check(
    result: AsksChecked,
    route: &Route,
    viewer: &Viewer,
) -> Inspected<Result<Reply>> {
    let mut result = result.into_result();
    if let Ok(reply) = &mut result
        && asks_the_policy(route, viewer)
    {
        hide_unreadable_values(reply, route, viewer);
    }
    Inspected(result)
}

/// Whether each value of the reply takes a decision, so that even a small one may take long.
pub(super) fn asks_the_policy(route: &Route, viewer: &Viewer) -> bool {
    matches!(route.target(), Target::Completion(None)) && viewer.policy().is_some()
}

pub(super) fn check_notification(
    notification: Unambiguous<Notification>,
    server: &Upstream,
    viewer: &Viewer,
) -> Option<Inspected<Notification>> {
    let notification = notification.into_inner();
    let sees = |uri: &str| {
        (uri.len() <= MAX_UPDATED_URI_LENGTH || viewer.policy().is_none())
            && viewer.sees(List::Resources, server, uri)
    };
    match Change::of(&notification) {
        Some(Change::Resource(uri)) if !sees(&uri) => None,
        _ => Some(Inspected(notification)),
    }
}

/// A template's completions are the names of resources.
fn hide_unreadable_values(reply: &mut Reply, route: &Route, viewer: &Viewer) {
    let params = route.request().params();
    let [reference, argument, context] =
        ["ref", "argument", "context"].map(|key| params.object(key).unwrap_or_default());
    let (template, name) = (reference.text("uri").unwrap_or_default(), argument.text("name"));
    let filled = context.object("arguments").unwrap_or_default();
    let filled = filled.iter().filter_map(|(name, value)| Some((name, value.text()?)));
    let filled: HashMap<_, _> = filled.collect();
    let is_readable = |value: &Raw| {
        let (Some(name), Some(value)) = (&name, value.text()) else { return false };
        let sees = |value: &str| {
            let uri = expand(&template, |it| {
                if it == name { Some(value) } else { filled.get(it).map(|it| &**it) }
            });
            viewer.sees(List::Templates, route.server(), &uri)
        };
        // A folder is a step toward what is in it.
        sees(&value) || (value.ends_with('/') && sees(&format!("{value}{{rest}}")))
    };
    reply.edit("completion", |completion| {
        let values = completion.get("values").and_then(Raw::items).unwrap_or_default();
        let values =
            values.into_iter().take(MAX_COMPLETIONS).take_while(|_| work::spend(1).is_ok());
        let shown: Vec<_> = values.filter(is_readable).collect();
        // A larger total would count what is hidden.
        if completion.get("total").is_some_and(|total| total.decode().ok() != Some(shown.len())) {
            completion.remove("total");
        }
        completion.insert("values", Raw::from_iter(shown));
    });
}

/// Puts in the variables that have values, and leaves the others.
fn expand<'a>(template: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut pieces = template.split('{');
    let mut uri = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (expression, after) = piece.split_once('}').unwrap_or((piece, ""));
        let (prefix, separator) = match expression.chars().next() {
            Some('/') => ("/", "/"),
            Some('.') => (".", "."),
            Some('#') => ("#", ","),
            Some(';') => (";", ";"),
            Some('?') => ("?", "&"),
            Some('&') => ("&", "&"),
            _ => ("", ","),
        };
        let names = expression.trim_start_matches(['+', '/', '.', '#', ';', '?', '&']).split(',');
        for (index, name) in names.filter_map(|it| it.split([':', '*']).next()).enumerate() {
            if uri.len() > MAX_URI_LENGTH {
                return uri;
            }
            let lead = if index == 0 { prefix } else { separator };
            uri.push_str(&match value_of(name) {
                Some(value) if matches!(separator, ";" | "&") => format!("{lead}{name}={value}"),
                Some(value) => format!("{lead}{value}"),
                None => format!("{{{name}}}"),
            });
        }
        uri.push_str(after);
    }
    uri
}
