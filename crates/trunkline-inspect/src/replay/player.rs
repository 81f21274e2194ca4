//! An endpoint that answers from a recording.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use trunkline::endpoint::{BoxFuture, Caller, Changes, Endpoint};
use trunkline::model::{Filter, Level};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, method};
use trunkline::{Error, Result};
use trunkline_redact::REDACTED;

use super::matching::{canonical, describe, fits, identity};
use super::recording::{Call, Recording, Round};
use crate::protocol::filter_members;

/// Answers each request as the recorded server did, and one that wasn't recorded with an error.
#[derive(Debug)]
pub struct Player {
    recording: Recording,
    groups: Vec<Group>,
    by_identity: HashMap<String, usize>,
    /// The groups whose request has a redacted part.
    redacted: Vec<usize>,
    changes: Changes,
}

/// The recorded calls that have the same request. There is at least one.
#[derive(Debug, Default)]
struct Group {
    calls: Vec<usize>,
    played: AtomicUsize,
}

impl Player {
    /// A repeated request gets its recorded answers in order, counted across all callers.
    pub fn new(recording: Recording) -> Self {
        let (mut groups, mut by_identity, mut redacted) = (Vec::new(), HashMap::new(), Vec::new());
        for (index, call) in recording.calls.iter().enumerate() {
            let key = canonical(&first_request(&call.request));
            let group = *by_identity.entry(key).or_insert_with_key(|key: &String| {
                redacted.extend(key.contains(REDACTED).then_some(groups.len()));
                groups.push(Group::default());
                groups.len() - 1
            });
            groups[group].calls.push(index);
        }
        Self { recording, groups, by_identity, redacted, changes: Changes::default() }
    }

    async fn answer(&self, request: Request, caller: Caller) -> Result<Reply> {
        let Recording { calls, discovery, .. } = &self.recording;
        match request.method() {
            method::DISCOVER => return Ok(Reply::complete(discovery.clone())),
            method::LISTEN => {
                let filter = discovery.supported_changes(&Filter::of(request.params())?);
                return self.changes.listen(filter, &caller).await;
            }
            _ => {}
        }
        let found = match request.state()? {
            Some(state) => self.resume(&request, &state),
            None => self.begin(&request),
        };
        let Position { group, call, round } = found.inspect_err(|it| tracing::warn!("{it}"))?;
        let Call { rounds, changes, .. } = &calls[call];
        let Round { notifications, response, .. } = &rounds[round];
        for notification in notifications.iter().filter(|it| is_wanted(it, &request)) {
            caller.notify(notification.clone()).await;
        }
        let Some(input_required) = rounds[round].input_required() else {
            changes.iter().for_each(|change| self.changes.announce(change.clone()));
            return response.clone();
        };
        request.capabilities().require(input_required.asks()?.iter().map(|(_, ask)| ask))?;
        let mut input_required = input_required.clone();
        input_required.insert("requestState", format!("{group}.{call}.{round}"));
        Ok(input_required)
    }

    fn begin(&self, request: &Request) -> Result<Position> {
        let key = first_request(request);
        let group = self.by_identity.get(&canonical(&key)).copied().or_else(|| {
            let fitting = self.redacted.iter().copied();
            let fitting = fitting.filter(|it| fits(&first_request(self.request_of(*it)), &key));
            let fitting = Vec::from_iter(fitting);
            let is_fresh = |it: &&usize| {
                self.groups[**it].played.load(Ordering::Relaxed) < self.groups[**it].calls.len()
            };
            fitting.iter().find(is_fresh).or(fitting.last()).copied()
        });
        let group = group.ok_or_else(|| self.not_recorded(request))?;
        let Group { calls, played } = &self.groups[group];
        let call = calls[played.fetch_add(1, Ordering::Relaxed).min(calls.len() - 1)];
        Ok(Position { group, call, round: 0 })
    }

    /// Finds the round after these answers, in this call or in another with the same history.
    fn resume(&self, request: &Request, state: &str) -> Result<Position> {
        let Position { group, call, round } = self.position(request, state).ok_or_else(|| {
            Error::invalid_params("requestState is not one that this replay gave for this request")
        })?;
        let (calls, given) = (&self.recording.calls, comparable(&request.answers()?));
        let so_far = &calls[call].rounds[..=round];
        let goes_on = |other: &usize| {
            let rounds = &calls[*other].rounds;
            rounds.len() > round + 1
                && rounds.iter().zip(so_far).all(|(a, b)| a.asks() == b.asks())
                && rounds.iter().zip(&so_far[..round]).all(|(a, b)| a.answers == b.answers)
                && rounds[round].answers.as_ref().is_some_and(|it| fits(&comparable(it), &given))
        };
        let mut candidates = [call].into_iter().chain(self.groups[group].calls.iter().copied());
        if let Some(call) = candidates.find(goes_on) {
            return Ok(Position { group, call, round: round + 1 });
        }
        let what = describe(request);
        Err(Error::invalid_params(match so_far[round].answers.as_ref().map(comparable) {
            Some(recorded) if !fits(&recorded, &given) => format!(
                "These answers to the ask of {what} weren't recorded. The recorded ones are {recorded}"
            ),
            _ => format!("What follows the ask of {what} wasn't recorded"),
        }))
    }

    fn position(&self, request: &Request, state: &str) -> Option<Position> {
        let numbers: Vec<usize> =
            state.split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let [group, call, round] = numbers.try_into().ok()?;
        self.groups.get(group)?.calls.binary_search(&call).ok()?;
        let recorded = &self.recording.calls[call];
        recorded.rounds.get(round)?.input_required()?;
        let is_same_request = fits(&identity(&recorded.request), &identity(request));
        is_same_request.then_some(Position { group, call, round })
    }

    /// The request itself isn't quoted, since it hasn't been redacted and this goes to the log.
    fn not_recorded(&self, request: &Request) -> Error {
        let (wanted, name) = (members(request), head(request.name()));
        let recorded = (0..self.groups.len()).map(|group| self.request_of(group));
        let nearest = recorded.filter(|it| it.method() != method::DISCOVER).min_by_key(|it| {
            let theirs = members(it);
            let shared = wanted.iter().filter(|(key, value)| {
                theirs.get(*key).is_some_and(|recorded| fits(recorded, value))
            });
            (
                strsim::levenshtein(head(it.method()), head(request.method())),
                strsim::levenshtein(head(it.name()), name),
                wanted.len().max(theirs.len()) - shared.count(),
            )
        });
        let what = format!("{} {name}", head(request.method()));
        let nearest = nearest.map_or("none".into(), describe);
        Error::invalid_params(format!(
            "This {} request wasn't recorded. The nearest that was: {nearest}",
            what.trim_end()
        ))
    }

    fn request_of(&self, group: usize) -> &Request {
        &self.recording.calls[self.groups[group].calls[0]].request
    }
}

impl Endpoint for Player {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.answer(request, caller))
    }
}

/// A round of a recorded call. It is sent as the `requestState` and needs no seal, since it can
/// only select a recorded answer to the same request.
struct Position {
    group: usize,
    call: usize,
    round: usize,
}

/// The key of a call's first request, which may already carry answers.
fn first_request(request: &Request) -> Raw {
    Raw::from_iter([identity(request), comparable(&request.answers().unwrap_or_default())])
}

/// Answers without the members that SDKs add.
fn comparable(answers: &Object) -> Raw {
    let plain = |answer: &Raw| -> Object {
        filter_members(&answer.object().unwrap_or_default(), |key, value| {
            !matches!((key, value.json()), ("_meta" | "resultType", _) | (_, "null" | "{}"))
        })
    };
    answers.iter().map(|(key, answer)| (key, plain(answer))).collect::<Object>().into()
}

fn members(request: &Request) -> HashMap<String, Raw> {
    let arguments = request.arguments().and_then(Raw::object);
    let members = arguments.as_ref().unwrap_or(request.params()).iter();
    members.map(|(key, value)| (key.to_owned(), value.clone())).collect()
}

fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(128)]
}

/// The transport drops progress that wasn't asked for.
fn is_wanted(notification: &Notification, request: &Request) -> bool {
    let level = notification.params().get("level").and_then(|it| it.decode::<Level>().ok());
    notification.method() != method::LOG
        || level.zip(request.log_level()).is_some_and(|(level, lowest)| level >= lowest)
}
