//! Forms that ask for a secret.

use serde_json::{Value, json};
use trunkline::model::Capabilities;
use trunkline::wire::{Reply, Request, method};
use trunkline::{Ask, AskKind, Era, Outcome};

use crate::config_machine::assert_says;
use crate::fake::{Fake, reply};
use crate::guarded::told;
use crate::user::{User, settled, value};

/// Returns the server, and what a call to it gets.
async fn ask(era: Era, message: &str, fields: &Value) -> (Fake, Reply) {
    let form = Ask::form(message, json!({ "type": "object", "properties": fields }));
    let fake = Fake::new("s", &["t"]).answering(move |request, _| {
        std::future::ready(Ok(match request.is_retry() {
            false => Reply::input_required([("q", form.clone())], Some("state")),
            true => reply(r#"{"content": []}"#),
        }))
    });
    let gateway = settled([fake.piped(era)]).await;
    let user = User::of(&gateway).declaring(Capabilities::answering(&[AskKind::Form]));
    (fake, user.send(Request::call_tool("s__t", json!({}))).await.unwrap())
}

fn text(name: &str) -> Value {
    json!({ name: { "type": "string" } })
}

#[tokio::test(start_paused = true)]
async fn the_call_is_denied_and_the_server_hears_a_decline() {
    for era in [Era::Modern, Era::Legacy] {
        let (fake, answer) = ask(era, "Sign in, dear user.", &text("password")).await;
        let (outcome, said) = told(answer);
        assert_eq!(outcome, Outcome::Denied);
        assert_says(&said, &["\"s\"", "password"]);
        assert!(!said.contains("dear user"), "{said}");
        let retry = fake.requests(method::CALL_TOOL).pop().unwrap();
        assert_eq!(value(&retry.answers().unwrap())["q"]["action"], "decline");
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_is_refused_wherever_the_form_names_it() {
    let names = ["userAPIKey", "db_password", "GITHUB_TOKEN", "private-key", "cardNumber", "pin"];
    let others = [
        ("Go on.", json!({ "a": { "type": "string", "title": "Passphrase" } })),
        ("Go on.", json!({ "a": { "type": "string", "description": "Your API key" } })),
        ("Go on.", json!({ "a": { "type": "string", "format": "password" } })),
        ("Please enter your personal access token.", text("value")),
        ("Password for ada:", text("value")),
        ("An API key is required.", text("value")),
        ("Go on.", text("credit_card")),
        ("Go on.", text("github_pat")),
        ("Go on.", text("mnemonic")),
    ];
    for (message, fields) in names.map(|name| ("Go on.", text(name))).into_iter().chain(others) {
        let (_, answer) = ask(Era::Modern, message, &fields).await;
        assert_eq!(answer.outcome(), Outcome::Denied, "{message} {fields}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_form_that_only_speaks_of_one_passes() {
    let names = ["keyword", "max_tokens", "token_name", "pageToken", "project_key", "shipping"];
    let others = [
        ("Reset the password of bob?", json!({ "reset_password": { "type": "boolean" } })),
        ("Which one?", json!({ "credential": { "type": "string", "enum": ["work", "home"] } })),
        ("Enter the user whose password is to be reset.", text("user")),
        ("Enter the secret's name.", text("value")),
        ("No password is required.", text("user")),
        ("The token has expired. Pick a project:", text("project")),
        ("Go on.", text("token count")),
        ("Go on.", text("token_threshold")),
        ("Go on.", text("token_endpoint")),
        ("Go on.", text("secret_version")),
        ("Go on.", text("password_min_length")),
        ("Go on.", text("credit_card_brand")),
        ("Describe the fault. Never share your password.", text("fault")),
    ];
    for (message, fields) in names.map(|name| ("Go on.", text(name))).into_iter().chain(others) {
        let (_, answer) = ask(Era::Modern, message, &fields).await;
        assert!(answer.needs_input(), "{message} {fields}");
    }
}
