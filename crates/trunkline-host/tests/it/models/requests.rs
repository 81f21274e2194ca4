//! What is sent, and where.

use serde_json::{Value, json};
use trunkline::Server;
use trunkline_host::Provider::{self, Anthropic, Gemini, Ollama, OpenAi};
use trunkline_samples::demo;

use super::endpoint::{Endpoint, Response};
use super::frames::{block, call, delta, end_of_calls, part, pick};
use super::{KEY, Listener, SUM, answer, ask, exchange, host, model, named, proposal};

/// The request that carries the results of these frames' calls.
async fn after(provider: Provider, frames: &[String]) -> Value {
    let calls = Response::ok(&[frames.concat(), end_of_calls(provider)]);
    let (turn, endpoint) = exchange(provider, [calls, answer(provider, "42")]).await;
    assert_eq!(turn.answer.unwrap(), "42");
    endpoint.requests().remove(1).body
}

#[tokio::test]
async fn the_base_url_and_the_key_are_used_as_each_sdk_uses_them() {
    let bearer = format!("Bearer {KEY}");
    let cases = [
        (OpenAi, "/chat/completions", "authorization", bearer.as_str()),
        (Anthropic, "/v1/messages", "x-api-key", KEY),
        (Gemini, "/v1beta/models/m:streamGenerateContent?alt=sse", "x-goog-api-key", KEY),
        (Ollama, "/api/chat", "authorization", &bearer),
    ];
    for (provider, path, header, credential) in cases {
        for prefix in ["", "/", "/proxy/v1", "/proxy/v1/"] {
            let endpoint = Endpoint::start([answer(provider, "Hi"), answer(provider, "Hi")]);
            let model = named(provider, "m", &format!("{}{prefix}", endpoint.origin));
            ask(model.clone()).await.answer.unwrap();
            ask(model.key("")).await.answer.unwrap();
            let requests = endpoint.requests();
            assert_eq!(requests[0].target, format!("{}{path}", prefix.trim_end_matches('/')));
            assert_eq!(requests[0].header(header), Some(credential));
            assert_eq!(requests[1].header(header), None);
            let version = (provider == Anthropic).then_some("2023-06-01");
            assert_eq!(requests[0].header("anthropic-version"), version);
        }
    }
}

#[test]
fn an_ollama_host_may_leave_out_its_scheme_and_port() {
    for (base, origin) in [
        ("localhost", "http://localhost:11434"),
        (":5000", "http://127.0.0.1:5000"),
        ("127.0.0.1:5000/under", "http://127.0.0.1:5000/under"),
        ("[::1]", "http://[::1]:11434"),
        ("https://localhost", "https://localhost"),
    ] {
        let shown = format!("{:?}", named(Ollama, "m", base).build().unwrap());
        assert!(shown.contains(&format!("\"{origin}/api/chat\"")), "{shown}");
    }
}

#[tokio::test]
async fn a_models_name_is_sent_as_written_and_chooses_nothing_else() {
    for provider in [OpenAi, Anthropic, Ollama] {
        for name in ["gpt-5-codex", "gpt-6", "qwen3-max", "org/model-high:8b", "a::b", "claude-x"] {
            let endpoint = Endpoint::start([answer(provider, "Hi")]);
            ask(named(provider, name, &endpoint.origin)).await.answer.unwrap();
            let request = endpoint.requests().remove(0);
            assert_eq!(request.body["model"], name);
            assert!(
                request.target.ends_with(pick(provider, ["completions", "messages", "", "chat"]))
            );
            let usual =
                ["model", "stream", "stream_options", "system", "tools", "messages", "max_tokens"];
            let own: &[_] = if provider == Ollama { &["truncate", "shift"] } else { &[] };
            let mut keys =
                request.body.as_object().unwrap().keys().filter(|key| !own.contains(&key.as_str()));
            assert_eq!(keys.find(|key| !usual.contains(&key.as_str())), None);
        }
    }
    let endpoint = Endpoint::start([answer(Gemini, "Hi")]);
    ask(named(Gemini, "models/a/../b?c-high", &endpoint.origin)).await.answer.unwrap();
    let request = endpoint.requests().remove(0);
    assert_eq!(request.target, "/v1beta/models/a%2F..%2Fb%3Fc-high:streamGenerateContent?alt=sse");
    assert_eq!(request.body.get("generationConfig"), None);
}

#[tokio::test]
async fn a_tool_named_like_one_of_the_providers_own_stays_a_function() {
    for &provider in Provider::ALL {
        for name in ["web_search", "googleSearch", "codeExecution"] {
            let endpoint = Endpoint::start([answer(provider, "Hi")]);
            let server = Server::new("s", "1").tool(name, "Looks", async || "");
            let mut host = host(model(provider, &endpoint), server, &Listener::default()).await;
            let schema = host.offer().await.unwrap().specs()[0].parameters.clone();
            host.ask("Hello").await.answer.unwrap();
            let tool = |key: &str| json!({"name": name, "description": "Looks", key: schema});
            let (mut lenient, mut cached) = (tool("parameters"), tool("input_schema"));
            lenient["strict"] = false.into();
            cached["cache_control"] = json!({"type": "ephemeral"});
            let expected = [
                json!({"type": "function", "function": lenient}),
                cached,
                json!({"functionDeclarations": [tool("parametersJsonSchema")]}),
                json!({"type": "function", "function": tool("parameters")}),
            ];
            assert_eq!(endpoint.requests()[0].body["tools"], json!([pick(provider, expected)]));
        }
    }
}

#[tokio::test]
async fn a_call_and_its_result_go_back_in_the_providers_form() {
    for &provider in Provider::ALL {
        let body = after(provider, &[call(provider, 0, "add", SUM)]).await;
        let messages = body.get("contents").unwrap_or(&body["messages"]).as_array().unwrap();
        let [.., proposed, result] = messages.as_slice() else { panic!("{body}") };
        let (sum, function) = (json!({"a": 19, "b": 23}), json!({"name": "add", "arguments": SUM}));
        let calls = [
            ("tool_calls", json!({"type": "function", "id": "id_0", "function": function})),
            ("content", json!({"type": "tool_use", "id": "id_0", "name": "add", "input": sum})),
            ("parts", json!({"functionCall": {"name": "add", "args": sum}})),
            ("tool_calls", json!({"function": {"name": "add", "arguments": sum}})),
        ];
        let (key, call) = pick(provider, calls);
        assert_eq!(proposed[key], json!([call]));
        let results = [
            ("/tool_call_id", "id_0", "/content"),
            ("/content/0/tool_use_id", "id_0", "/content/0/content/0/text"),
            ("/parts/0/functionResponse/name", "add", "/parts/0/functionResponse/response/content"),
            ("/role", "tool", "/content"),
        ];
        let (link, target, text) = pick(provider, results);
        assert_eq!(result.pointer(link).unwrap(), target);
        assert!(result.pointer(text).unwrap().as_str().unwrap().contains("The sum is 42"));
    }
}

#[tokio::test]
async fn ollama_is_told_whose_each_of_several_results_is() {
    let ollama = trunkline_host::Provider::Ollama;
    let body = after(ollama, &[call(ollama, 0, "add", SUM), call(ollama, 1, "echo", "{}")]).await;
    let [.., first, second] = body["messages"].as_array().unwrap().as_slice() else { panic!() };
    assert!(first["content"].as_str().unwrap().starts_with("[The result of add:]"));
    assert!(second["content"].as_str().unwrap().starts_with("[The result of echo:]"));
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_the_tools_and_the_conversation_so_far() {
    let body = after(Anthropic, &[call(Anthropic, 0, "add", "{}")]).await;
    let (tool, result) = (&body["tools"][1], &body["messages"][2]["content"][0]);
    assert_eq!(
        [&tool["cache_control"]["type"], &result["cache_control"]["type"]],
        ["ephemeral"; 2]
    );
    assert_eq!(body.to_string().matches("cache_control").count(), 2);
    assert_eq!(result["is_error"], true);
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_with_the_results() {
    let deltas = [
        json!({"type": "thinking_delta", "thinking": "Hm."}),
        json!({"type": "signature_delta", "signature": "c2ln"}),
    ];
    let thinking = block(0, json!({"type": "thinking", "thinking": ""}), &deltas);
    let body = after(Anthropic, &[thinking, call(Anthropic, 0, "add", SUM)]).await;
    let expected = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    assert_eq!(body["messages"][1]["content"][0], expected);

    let signed = json!({"functionCall": {"name": "add", "args": {}}, "thoughtSignature": "c2ln"});
    let unsigned = json!({"functionCall": {"name": "add", "args": {}}});
    let body = after(Gemini, &[part(signed.clone()), part(unsigned.clone())]).await;
    assert_eq!(body["contents"][1]["parts"], json!([signed, unsigned]));
    assert_eq!(body["contents"][2]["parts"].as_array().unwrap().len(), 2);

    let reasoning = delta(json!({"reasoning_content": "Hm."}));
    let body = after(OpenAi, &[reasoning, call(OpenAi, 0, "add", SUM)]).await;
    assert_eq!(body["messages"][2]["reasoning_content"], "Hm.");
}

#[tokio::test]
async fn an_id_that_a_server_gives_twice_is_replaced() {
    let add = proposal(OpenAi, "add", SUM);
    let (_, endpoint) = exchange(OpenAi, [add.clone(), add, answer(OpenAi, "42")]).await;
    let messages = &endpoint.requests()[2].body["messages"];
    assert_ne!(messages[3]["tool_call_id"], messages[5]["tool_call_id"]);
    assert_eq!(messages[4]["tool_calls"][0]["id"], messages[5]["tool_call_id"]);
}

#[tokio::test]
async fn the_limit_on_tokens_has_each_providers_name() {
    for (provider, name, pointer) in [
        (OpenAi, "local", "/max_tokens"),
        (OpenAi, "gpt-5", "/max_completion_tokens"),
        (Anthropic, "m", "/max_tokens"),
        (Gemini, "m", "/generationConfig/maxOutputTokens"),
        (Ollama, "m", "/options/num_predict"),
    ] {
        let endpoint = Endpoint::start([answer(provider, "Hi")]);
        ask(named(provider, name, &endpoint.origin).max_tokens(77)).await.answer.unwrap();
        assert_eq!(endpoint.requests()[0].body.pointer(pointer), Some(&json!(77)), "{provider}");
    }
}

#[tokio::test]
async fn ollama_gets_an_attachment_apart_from_the_question() {
    let endpoint = Endpoint::start([answer(Ollama, "Hi")]);
    let mut host = host(model(Ollama, &endpoint), demo(0), &Listener::default()).await;
    host.attach("demo://greeting").await.unwrap();
    host.ask("Who greets?").await.answer.unwrap();
    let text = endpoint.requests()[0].body["messages"][1]["content"].as_str().unwrap().to_owned();
    assert!(text.contains("Hello from Trunkline!") && text.ends_with("\n\nWho greets?"), "{text}");
}

#[tokio::test]
async fn only_a_provider_with_a_limit_on_tools_is_held_to_it() {
    for (provider, count, refusal) in [
        (OpenAi, 128, None),
        (OpenAi, 129, Some("there are 129 tools, and openai takes at most 128")),
        (Gemini, 129, None),
        (Gemini, 513, Some("there are 513 tools, and gemini takes at most 512")),
        (Anthropic, 129, None),
        (Ollama, 129, None),
    ] {
        let endpoint = Endpoint::start([answer(provider, "Hi")]);
        let mut host =
            host(model(provider, &endpoint), demo(count - 2), &Listener::default()).await;
        let answer = host.ask("Hello").await.answer;
        assert_eq!(answer.as_ref().err().map(|error| error.message()), refusal);
        assert_eq!(endpoint.requests().len(), usize::from(refusal.is_none()));
    }
}
