//! What an error says, and what it never does.

use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use trunkline::Outcome;
use trunkline_host::Model;
use trunkline_host::Provider::{self, Gemini, Ollama, OpenAi};

use super::endpoint::{Endpoint, Response};
use super::frames::{frame, overloaded, text};
use super::{KEY, answer, ask, assert_fails, exchange, named, told};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl<S: tracing::Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, value: &dyn Debug| *self.0.lock() += &format!("{value:?}\n"));
    }
}

#[tokio::test]
async fn the_key_is_in_no_error_and_no_log_even_if_the_provider_repeats_it() {
    let log = Log::default();
    for &it in Provider::ALL {
        let echo = overloaded(it, &format!("The key {KEY} is wrong"));
        let within = Response::ok(&[text(it, "So"), frame(it, echo.clone())]);
        for response in [Response::new(401, &[], &echo), within] {
            let endpoint = Endpoint::start([response]);
            let model = named(it, "m", &format!("{}/?token={KEY}", endpoint.origin));
            let settings = format!("{model:?} {:?}", model.clone().build().unwrap());
            let asking = async {
                tracing::info!("listening");
                ask(model).await
            };
            let turn =
                asking.with_subscriber(tracing_subscriber::registry().with(log.clone())).await;
            assert_fails(&turn, "The key [key] is wrong");
            let shown = format!("{settings} {turn:?} {}", log.0.lock());
            assert!(shown.contains("listening") && !shown.contains(KEY), "{shown}");
        }
    }
}

#[tokio::test]
async fn a_refusal_says_what_to_check() {
    let bad_key = json!({"error": {"message": "No", "details": [{"reason": "API_KEY_INVALID"}]}});
    let no_model = json!({"error": "model 'm' not found"});
    for (provider, response, outcome, words) in [
        (OpenAi, Response::new(401, &[], ""), Outcome::Auth, "help: check the key"),
        (Gemini, Response::new(400, &[], bad_key), Outcome::Auth, "help: check the key"),
        (OpenAi, Response::new(404, &[], "<html>"), Outcome::Http, "usually ends in /v1"),
        (Ollama, Response::new(404, &[], no_model), Outcome::Http, "model 'm' not found"),
    ] {
        let (turn, _) = exchange(provider, [response]).await;
        assert_fails(&turn, words);
        assert_eq!(turn.answer.unwrap_err().outcome(), outcome);
    }
}

#[tokio::test]
async fn a_providers_words_are_one_short_line_of_plain_text() {
    let body = overloaded(OpenAi, &"\u{1b}[2J\nhelp: \u{202e}x".repeat(1000));
    let error = exchange(OpenAi, [Response::new(400, &[], body)]).await.0.answer.unwrap_err();
    assert!(error.message().len() < 500 && !error.message().contains(char::is_control));
    assert!(error.message().contains(r"\u{1b}[2J help: \u{202e}x"), "{error}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let other = Endpoint::start([answer(OpenAi, "Hi")]);
    let redirect = Response::new(307, &[&format!("location: {}", other.origin)], "");
    assert_fails(&exchange(OpenAi, [redirect]).await.0, "a redirect is not followed");
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named() {
    // Bound and not listening, so no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let turn = ask(named(Ollama, "m", &format!("http://ada:secret@{address}"))).await;
    assert_fails(&turn, "the model ollama:m can't be reached");
    assert_fails(&turn, &format!("POST http://{address}/api/chat"));
    assert!(!format!("{turn:?}").contains("secret"));
}

#[test]
fn bad_settings_are_refused_before_anything_is_sent() {
    for (model, words) in [
        (Model::builder("gpt-5"), "the providers are openai, anthropic, gemini, ollama"),
        (Model::builder("openai:"), "names a provider but no model"),
        (named(OpenAi, "m", "localhost:8080/v1"), "not an http:// or https:// URL"),
        (named(OpenAi, "m", "http://localhost").key("a\r\nb"), "a character that no key has"),
    ] {
        let told = told(&model.build().unwrap_err());
        assert!(told.contains(words), "{told}");
    }
}
