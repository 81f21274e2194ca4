//! The frames of a streamed reply, as each provider documents them.

use serde_json::{Value, json};
use trunkline_host::Provider::{self, Anthropic, Gemini, Ollama, OpenAi};

pub(super) fn frame(provider: Provider, data: Value) -> String {
    match provider {
        OpenAi => format!("data: {data}\n\n"),
        Anthropic => format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap()),
        Gemini => format!("data: {data}\r\n\r\n"),
        _ => format!("{data}\n"),
    }
}

pub(super) fn delta(delta: Value) -> String {
    frame(OpenAi, json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
}

pub(super) fn block(index: usize, start: Value, deltas: &[Value]) -> String {
    let start = json!({"type": "content_block_start", "index": index, "content_block": start});
    let deltas = deltas.iter();
    let deltas =
        deltas.map(|it| json!({"type": "content_block_delta", "index": index, "delta": it}));
    let stop = json!({"type": "content_block_stop", "index": index});
    [start].into_iter().chain(deltas).chain([stop]).map(|it| frame(Anthropic, it)).collect()
}

pub(super) fn part(part: Value) -> String {
    frame(Gemini, json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}))
}

pub(super) fn text(provider: Provider, text: &str) -> String {
    match provider {
        OpenAi => delta(json!({"content": text})),
        Anthropic => {
            let start = json!({"type": "text", "text": ""});
            block(0, start, &[json!({"type": "text_delta", "text": text})])
        }
        Gemini => part(json!({"text": text})),
        _ => {
            frame(Ollama, json!({"message": {"role": "assistant", "content": text}, "done": false}))
        }
    }
}

/// Gemini and Ollama send arguments as a value, the others as text in pieces.
pub(super) fn call(provider: Provider, index: usize, name: &str, arguments: &str) -> String {
    let (id, (start, rest)) = (format!("id_{index}"), arguments.split_at(arguments.len() / 2));
    let value = || serde_json::from_str(arguments).unwrap_or(Value::from(arguments));
    match provider {
        OpenAi => {
            let function = json!({"name": name, "arguments": start});
            let first = json!({"index": index, "id": id, "type": "function", "function": function});
            let second = json!({"index": index, "function": {"arguments": rest}});
            delta(json!({"tool_calls": [first]})) + &delta(json!({"tool_calls": [second]}))
        }
        Anthropic => {
            let pieces =
                [start, rest].map(|it| json!({"type": "input_json_delta", "partial_json": it}));
            block(
                index + 1,
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                &pieces,
            )
        }
        Gemini => part(json!({"functionCall": {"name": name, "args": value()}})),
        _ => {
            let calls = json!([{"function": {"name": name, "arguments": value()}}]);
            let message = json!({"role": "assistant", "content": "", "tool_calls": calls});
            frame(Ollama, json!({"message": message, "done": false}))
        }
    }
}

/// It counts 100 tokens read, 60 of them from the cache, and 10 written.
pub(super) fn end_for(provider: Provider, reason: &str) -> String {
    match provider {
        OpenAi => {
            let last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]});
            let details = json!({"cached_tokens": 60});
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": details});
            let counts = json!({"choices": [], "usage": usage});
            frame(OpenAi, last) + &frame(OpenAi, counts) + "data: [DONE]\n\n"
        }
        Anthropic => {
            let usage =
                json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10});
            let last =
                json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage});
            frame(Anthropic, last) + &frame(Anthropic, json!({"type": "message_stop"}))
        }
        Gemini => {
            let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 10});
            frame(Gemini, json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage}))
        }
        _ => {
            let last = json!({
                "message": {"role": "assistant", "content": ""}, "done": true, "done_reason": reason,
                "prompt_eval_count": 100, "prompt_eval_cached_count": 60, "eval_count": 10,
            });
            frame(Ollama, last)
        }
    }
}

pub(super) fn end(provider: Provider) -> String {
    end_for(provider, pick(provider, ["stop", "end_turn", "STOP", "stop"]))
}

pub(super) fn end_of_calls(provider: Provider) -> String {
    end_for(provider, pick(provider, ["tool_calls", "tool_use", "STOP", "stop"]))
}

/// The provider's report that it is overloaded: the body of a refusal, or a frame.
pub(super) fn overloaded(provider: Provider, message: &str) -> Value {
    let forms = [
        json!({"error": {"message": message, "type": "server_error", "code": null}}),
        json!({"type": "error", "error": {"type": "overloaded_error", "message": message}}),
        json!({"error": {"code": 503, "message": message, "status": "UNAVAILABLE"}}),
        json!({"error": message}),
    ];
    pick(provider, forms)
}

/// The one for this provider, of one for each of OpenAI, Anthropic, Gemini and Ollama.
pub(super) fn pick<T>(provider: Provider, each: [T; 4]) -> T {
    let mut pairs = [OpenAi, Anthropic, Gemini, Ollama].into_iter().zip(each);
    pairs.find(|(it, _)| *it == provider).unwrap().1
}
