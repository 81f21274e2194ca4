//! Forms that ask for a secret, which the specification forbids.
//!
//! It goes by whole English words, so "keyword" and "max tokens" pass. So does a field that is only
//! about a secret, such as "token name", and one that can't hold any, such as a tick box.

use trunkline::AskKind;
use trunkline::model::Ask;
use trunkline::wire::{Object, Raw};

const SECRETS: &str = "password passwords passwd pwd passphrase passcode secret secrets credential \
    credentials apikey apitoken accesstoken authtoken privatekey secretkey clientsecret token jwt \
    pin otp totp cvv cvc pat mnemonic";
/// Words that name a secret only after one of some others.
const PAIRS: [(&str, &str); 7] = [
    ("key keys", "api access secret private ssh signing encryption master license licence auth"),
    ("tokens", "api access auth bearer refresh session"),
    (
        "code codes",
        "2fa mfa otp totp recovery backup security authenticator authentication verification",
    ),
    ("phrase", "seed recovery pass mnemonic"),
    ("number numbers num details", "card cc"),
    ("card", "credit debit payment"),
    ("word", "pass"),
];
/// A token after one of these is no credential.
const OTHER_TOKENS: &str = "page next continuation pagination cursor sync stop max min design per \
    input output idempotency total prompt completion source target base quote";
/// A secret that one of these follows is only spoken of.
const ABOUT: &str = "name names id ids label hint length policy type kind file path url uri \
    count limit limits budget usage expiry expiration expires lifetime ttl scope scopes symbol \
    address amount reset resets rotation manager store provider description owner prefix question \
    santa location color colour strength requirements min max minimum maximum age cost price size \
    threshold window rate quota balance ticker decimals version arn endpoint issuer audience \
    profile format method mode status title holder brand";
const REQUESTS: &str = "enter provide paste type input supply give share send need needs \
    require requires confirm repeat retype what";
/// A secret that follows one of these isn't what is asked for.
const ASIDES: &str = "for of to with without whose which that why when if about in on from by \
    reset change rotate revoke delete forgot forgotten";
/// Said of a secret, each of these asks for it: "An API key is required".
const WANTED: &str = "required needed";
const NEGATIONS: &str = "not never no don dont";
/// How many words may stand between a request and its secret: "enter your personal GitHub token".
const REACH: usize = 5;

pub(super) fn asks_for_a_secret(ask: &Ask) -> bool {
    let fields = ask.schema().and_then(Raw::object).and_then(|it| it.object("properties"));
    let Some(fields) = fields.filter(|_| ask.kind() == AskKind::Form) else { return false };
    let fields = fields.iter().map(|(name, field)| (name, field.object().unwrap_or_default()));
    let open: Vec<_> = fields.filter(|(_, field)| takes_anything(field)).collect();
    let is_secret = |(name, field): &(&str, Object)| {
        let labels = ["title", "description", "format"].map(|key| field.text(key));
        field.is_true("writeOnly")
            || labels.iter().flatten().map(|it| &**it).chain([*name]).any(|it| names(it, true))
    };
    open.iter().any(is_secret) || (!open.is_empty() && names(&ask.message(), false))
}

fn takes_anything(field: &Object) -> bool {
    let has_choices =
        |field: &Object| ["enum", "oneOf", "anyOf"].iter().any(|key| field.get(key).is_some());
    field.text("type").is_none_or(|kind| kind != "boolean")
        && !has_choices(field)
        && !field.object("items").is_some_and(|items| has_choices(&items))
}

/// A label asks by naming, at its start. Other text needs a sign of request.
fn names(text: &str, is_label: bool) -> bool {
    let sentences = text.split(['.', '!', '?', ';', '\n']).filter(|it| !it.trim().is_empty());
    sentences.enumerate().any(|(index, sentence)| {
        let words = words(sentence);
        let end = words.iter().position(|word| is_in(NEGATIONS, word)).unwrap_or(words.len());
        (0..end).filter(|at| is_secret(&words, *at)).any(|at| {
            let next = words[at + 1..].iter().find(|word| !is_in("is are", word));
            // As on a terminal: "Password for ada:".
            let is_prompt = sentence.trim_end().ends_with(':') && next.is_none_or(|it| it == "for");
            let is_wanted = is_prompt || next.is_some_and(|next| is_in(WANTED, next));
            is_asked(&words[..at], is_wanted || (is_label && index == 0))
        })
    })
}

fn is_secret(words: &[String], at: usize) -> bool {
    let (word, before) = (&*words[at], at.checked_sub(1).map_or("", |before| &words[before]));
    let is_named = is_in(SECRETS, word)
        || PAIRS.iter().any(|(seconds, firsts)| is_in(seconds, word) && is_in(firsts, before));
    let is_other_token = word == "token" && is_in(OTHER_TOKENS, before);
    is_named && !is_other_token && !words.get(at + 1).is_some_and(|next| is_in(ABOUT, next))
}

fn is_asked(before: &[String], is_label: bool) -> bool {
    let mut near = before.iter().rev().take(REACH);
    match near.find(|word| is_in(REQUESTS, word) || is_in(ASIDES, word)) {
        Some(word) => is_in(REQUESTS, word),
        None => is_label && before.len() < REACH,
    }
}

/// In lower case, and divided at the humps of `userAPIKey` too.
fn words(text: &str) -> Vec<String> {
    let characters: Vec<_> = text.chars().collect();
    let mut spaced = String::new();
    for (at, character) in characters.iter().enumerate() {
        let before = at.checked_sub(1).map_or(' ', |before| characters[before]);
        let starts_word = characters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if character.is_uppercase() && (before.is_lowercase() || starts_word) {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
    }
    let words = spaced.split(|it: char| !it.is_alphanumeric());
    let words = words.map(|word| word.trim_end_matches(|it: char| it.is_ascii_digit()));
    // What is left of a possessive would stand between "the token's" and "name".
    words.filter(|word| !matches!(*word, "" | "s")).map(str::to_owned).collect()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}
