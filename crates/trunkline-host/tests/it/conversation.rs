//! The loop, from a question to its answer.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{Barrier, Notify};
use trunkline::{Args, Context, Outcome, Server, Tool, ToolError, ToolResult};
use trunkline_samples::{Fault, demo, workshops};

use crate::fixtures::{ScriptedUser, builder, host, outcomes};
use crate::scripted::{Ending, FORMATS, Format, Line, Scripted, call, say};

#[tokio::test]
async fn a_call_and_its_result_lead_to_the_answer() {
    for format in FORMATS {
        let script = [call("add", json!({"a": 19, "b": 23})), say("It is 42."), say("Bye.")];
        let model = Scripted::start(format, script);
        let mut host = host(&model, demo(0)).await;
        let turn = host.ask("19 plus 23?").await;
        assert_eq!((turn.answer.as_deref().unwrap(), turn.model_calls), ("It is 42.", 2));
        assert_eq!(outcomes(&turn), ["ok"]);
        assert!(model.told()[0].contains("The sum is 42"));
        assert_eq!((turn.usage.input, turn.usage.output), (200, 20));

        assert_eq!(host.ask("Thanks").await.answer.unwrap(), "Bye.");
        assert_eq!(host.usage().input, 300);
        let requests = model.requests();
        assert_eq!(requests[0]["tools"], requests[2]["tools"]);
        let last = requests[2].to_string();
        assert!(["19 plus 23?", "It is 42.", "Use `add`"].iter().all(|it| last.contains(it)));
    }
}

#[tokio::test]
async fn the_calls_of_one_reply_run_together_and_keep_their_order() {
    let barrier = Arc::new(Barrier::new(3));
    let meet = move |Args(arguments): Args<Value>| {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            arguments["n"].to_string()
        }
    };
    let three = (1..=3).fold(Line::default(), |line, n| line.and("meet", json!({"n": n})));
    let model = Scripted::start(Format::Anthropic, [three, say("Met.")]);
    let server = Server::new("s", "1").tool("meet", "Waits for two more", meet);
    host(&model, server).await.ask("Meet").await.answer.unwrap();
    assert_eq!(model.told(), ["1", "2", "3"]);
}

#[tokio::test]
async fn the_model_is_told_which_layer_failed() {
    for format in FORMATS {
        let calls = call("list_rooms", "{}")
            .and("read_workshop", json!({"workshop_id": 7}))
            .and("read_workshop", r#"{"workshop_id": "#)
            .and("search_workshops", json!({"query": "rust"}));
        let model = Scripted::start(format, [calls, say("No matching workshops")]);
        let turn = host(&model, workshops(Some(Fault::BackendTimeout))).await.ask("Any?").await;
        let expected = ["unknown_tool", "invalid_arguments", "invalid_arguments", "tool_failed"];
        assert_eq!(outcomes(&turn), expected);
        assert!(model.told().iter().zip(expected).all(|(told, outcome)| told.contains(outcome)));
        assert_eq!(turn.failures().count(), 4);
        assert_eq!(turn.answer.unwrap(), "No matching workshops");
    }
}

fn files() -> Server {
    let is_awake = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let read = move |Args(arguments): Args<Value>| {
        let path = arguments["path"].as_str().unwrap().to_owned();
        let is_asleep = path == "slow" && !is_awake.swap(true, std::sync::atomic::Ordering::SeqCst);
        async move {
            match &*path {
                _ if is_asleep => Err(ToolError::new("the disk timed out")),
                "gone" | "lost" => Err(ToolError::new(format!("`path` {path} doesn't exist"))),
                "locked" => Err(ToolError::new("the path locked is in use")),
                _ => Ok("text"),
            }
        }
    };
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    Server::new("s", "1").tool_with(Tool::new("read_file", "Reads").with_input_schema(schema), read)
}

#[tokio::test]
async fn a_failure_is_corrected_only_by_a_later_call_that_takes_its_place() {
    let read = |path: Value| call("read_file", json!({"path": path}));
    let both = |a, b| read(json!(a)).and("read_file", json!({"path": b}));
    let cases = [
        (vec![read(json!(7)), read(json!(8)), read(json!("here"))], vec![]),
        (vec![read(json!("slow")), read(json!("slow"))], vec![]),
        (vec![read(json!("gone")), read(json!("here"))], vec![]),
        (vec![call("readfile", "{}"), read(json!("here"))], vec![]),
        (vec![call("read_files", json!({"file": "here"})), read(json!("here"))], vec![]),
        (vec![read(json!("slow")), read(json!("here"))], vec!["slow"]),
        (vec![read(json!("locked")), read(json!("here"))], vec!["locked"]),
        (vec![call("shred_file", json!({"path": "here"})), read(json!("here"))], vec!["here"]),
        (vec![call("readfile", json!({"path": "mine"})), read(json!("here"))], vec!["mine"]),
        (vec![read(json!("here")), read(json!("gone"))], vec!["gone"]),
        (vec![both("gone", "here")], vec!["gone"]),
        (vec![both("gone", "lost"), read(json!("here"))], vec!["lost"]),
        (vec![read(json!("gone")), read(json!("slow")), read(json!("slow"))], vec!["gone"]),
        (vec![call("erase", json!({"path": "all"})), read(json!("here"))], vec!["all"]),
    ];
    for (script, expected) in cases {
        let model = Scripted::start(Format::OpenAi, script.iter().cloned().chain([say("Done.")]));
        let turn = host(&model, files()).await.ask("Read").await;
        let left = turn.failures().map(|it| it.call.arguments.decode::<Value>().unwrap());
        assert_eq!(left.map(|it| it["path"].clone()).collect::<Vec<_>>(), expected, "{script:?}");
    }
}

#[tokio::test]
async fn a_misnamed_argument_is_corrected_only_with_its_value() {
    for (second, failures) in [("ann", 0), ("bob", 1)] {
        let (wrong, right) = (json!({"text": "ann"}), json!({"message": second}));
        let script = [call("echo", wrong), call("echo", right), say("Done.")];
        let model = Scripted::start(Format::OpenAi, script);
        assert_eq!(host(&model, demo(0)).await.ask("Go").await.failures().count(), failures);
    }
}

#[tokio::test]
async fn an_empty_reply_is_no_answer() {
    let model = Scripted::start(Format::OpenAi, [say(" "), say("Hello.")]);
    let mut host = host(&model, demo(0)).await;
    assert!(host.ask("Hi").await.answer.unwrap_err().message().contains("empty"));
    assert_eq!(host.ask("Hi").await.answer.unwrap(), "Hello.");
}

#[tokio::test]
async fn a_model_that_loops_hits_the_limit_and_the_conversation_goes_on() {
    for format in FORMATS {
        let script = vec![call("echo", json!({"message": "again"})); 3];
        let model = Scripted::start(format, script.into_iter().chain([say("Sorry.")]));
        let host = builder(&model, demo(0).into_endpoint().unwrap()).allow("echo").max_turns(3);
        let mut host = host.connect().await.unwrap();
        let turn = host.ask("Go").await;
        assert_eq!((turn.model_calls, turn.calls.len()), (3, 2));
        assert!(turn.answer.unwrap_err().message().contains("3 turns"));
        assert_eq!(host.ask("Stop").await.answer.unwrap(), "Sorry.");
    }
}

#[tokio::test]
async fn an_unfinished_reply_is_no_answer_and_its_calls_do_not_run() {
    for (format, ending) in
        FORMATS.into_iter().flat_map(|it| [(it, Ending::Broken), (it, Ending::AtTokenLimit)])
    {
        let unfinished = say("It is").and("add", json!({"a": 1, "b": 2})).ending(ending);
        let model = Scripted::start(format, [unfinished, say("Hello.")]);
        let mut host = host(&model, demo(0)).await;
        host.attach("demo://greeting").await.unwrap();
        let turn = host.ask("First try").await;
        assert!(turn.answer.is_err() && turn.calls.is_empty(), "{turn:?}");

        assert_eq!(host.ask("Second try").await.answer.unwrap(), "Hello.");
        let last = model.requests()[1].to_string();
        assert!(!last.contains("First try"));
        assert_eq!(last.matches("Hello from Trunkline!").count(), 1);
    }
}

#[tokio::test]
async fn an_interrupt_cancels_the_running_call_and_the_model_hears_of_it() {
    for format in FORMATS {
        let started = Arc::new(Notify::new());
        let notify = started.clone();
        let wait = move |cx: Context| {
            notify.notify_one();
            async move {
                cx.cancelled().await;
                ToolResult::Ok("late")
            }
        };
        let server = demo(0).tool("wait", "Waits", wait).into_endpoint().unwrap();
        let model = Scripted::start(format, [call("wait", "{}"), say("Very well.")]);
        let person = ScriptedUser::default();
        let host = builder(&model, server).user(person.clone()).allow("*");
        let mut host = host.connect().await.unwrap();
        let turn = host.ask_until("Wait", started.notified()).await;
        assert_eq!(outcomes(&turn), ["cancelled"]);
        assert_eq!(turn.answer.unwrap_err().outcome(), Outcome::Cancelled);
        assert_eq!(person.notes("ended"), ["wait cancelled"]);

        assert!(host.ask("Never mind").await.calls.is_empty());
        assert!(model.told()[0].contains("cancelled the call while it ran"));
    }
}

#[tokio::test]
async fn a_prompt_can_be_the_question_and_clear_forgets_it() {
    let model = Scripted::start(Format::Anthropic, [say("Hello, Ada."), say("Who?")]);
    let mut host = host(&model, demo(0)).await;
    assert!(host.ask(" ").await.answer.unwrap_err().message().contains("empty"));
    host.load_prompt("greet", json!({"name": "Ada"})).await.unwrap();
    assert_eq!(host.ask("").await.answer.unwrap(), "Hello, Ada.");
    host.clear();
    host.ask("Again").await.answer.unwrap();
    let mentions = model.requests().into_iter().map(|it| it.to_string().contains("Ada"));
    assert_eq!(mentions.collect::<Vec<_>>(), [true, false]);
}

#[tokio::test]
async fn too_many_tools_are_refused_until_patterns_choose() {
    let model = Scripted::start(Format::OpenAi, [say("Few.")]);
    let ask = async |patterns: &[&str]| {
        let host = builder(&model, demo(127).into_endpoint().unwrap());
        let host = patterns.iter().fold(host, |host, pattern| host.tools(pattern));
        host.connect().await.unwrap().ask("How many?").await.answer
    };
    let refusal = format!("{:#}", ask(&[]).await.unwrap_err());
    assert!(refusal.contains("129 tools") && refusal.contains("--tools"), "{refusal}");
    assert!(ask(&["add", "ad"]).await.unwrap_err().message().contains(r#"matches "ad""#));
    assert!(model.requests().is_empty());
    ask(&["add", "re*_01*7"]).await.unwrap();
    assert_eq!(model.offered(), ["add", "report_0107", "report_0117", "report_0127"]);
}

#[tokio::test]
async fn a_tool_that_a_call_adds_is_offered_with_its_result() {
    let server = Server::new("s", "1").list_freshness(trunkline::model::Freshness::NONE);
    let offerings = server.offerings();
    let unlock = move || {
        offerings.add_tool(Tool::new("secret", "Now here"), async || "found").unwrap();
        async { "unlocked" }
    };
    let model = Scripted::start(Format::OpenAi, [call("unlock", "{}"), say("Done.")]);
    host(&model, server.tool("unlock", "Adds a tool", unlock))
        .await
        .ask("Go")
        .await
        .answer
        .unwrap();
    assert_eq!(model.offered(), ["secret", "unlock"]);
}
