//! A model, a key or a command line that is wrong.

use serde_json::json;

use super::{DEMO, Fixture, SCRIPT, outcomes, working_server};
use crate::scripted::{Ending, FORMATS, call, say};
use crate::support::{Home, assert_has, http};

#[test]
fn a_tool_that_doesnt_exist_and_broken_json_reach_no_server() {
    for format in FORMATS {
        let script = [call("wrok", "{}").and("work", r#"{"a": "#), say("All done.")];
        let fixture = Fixture::with_format(format, script).with(working_server());
        let report = fixture.run(&format!("ask go --yes --json {SCRIPT}")).exits(1).json();
        assert_eq!(report["answer"], "All done.");
        assert_eq!(outcomes(&report["failures"]), ["unknown_tool", "invalid_arguments"]);
        assert_eq!(report["calls"][1]["arguments"], r#"{"a": "#);
        assert_has!(fixture.model.told()[0], "unknown_tool", "wrok");
        assert_has!(fixture.model.told()[1], "invalid_arguments", "JSON");
        assert_eq!(fixture.calls_received(), 0);
    }
}

#[test]
fn a_model_that_loops_hits_the_limit() {
    for format in FORMATS {
        let fixture =
            Fixture::with_format(format, vec![call("work", "{}"); 9]).with(working_server());
        let asked = fixture.run(&format!("ask go --yes --max-turns 3 {SCRIPT}")).exits(1);
        assert_has!(asked.stderr, "error: the model gave no answer in 3 turns", "--max-turns");
        assert_eq!((fixture.model.requests().len(), fixture.calls_received()), (3, 2));
    }
}

#[test]
fn a_reply_that_breaks_off_is_an_error_and_its_calls_arent_made() {
    let endings = [(Ending::Broken, "broke off", 4), (Ending::AtTokenLimit, "--max-tokens", 1)];
    for (format, (ending, hint, status)) in
        FORMATS.into_iter().flat_map(|it| endings.map(|ending| (it, ending)))
    {
        let reply = say("The answer is").and("work", "{}").ending(ending);
        let fixture = Fixture::with_format(format, [reply.clone(), reply]).with(working_server());
        let asked = fixture.run(&format!("ask go --yes --trace trace {SCRIPT}")).exits(status);
        assert_eq!(asked.stdout, "The answer is\n");
        assert_has!(asked.stderr, "error: the model", hint);
        assert!(!asked.stderr.contains("advice:"), "a tool's advice: {asked:?}");
        assert_has!(fixture.home.run("trunkline explain trace").stdout, "host → user  failed as");

        let report = fixture.run(&format!("ask go --yes --json {SCRIPT}")).exits(status).json();
        assert_eq!((&report["answer"], &report["model_calls"]), (&json!(null), &json!(1)));
        assert_has!(report["error"].to_string(), hint);
        assert_eq!(fixture.calls_received(), 0);
    }
}

#[test]
fn a_missing_key_names_its_variable() {
    for (provider, variable) in [("openai", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY")] {
        let (url, _heads) = http::refusing("401 Unauthorized");
        let line = format!("trunkline ask hi --model {provider}:m --base-url {url} {DEMO}");
        assert_has!(Home::new().run(&line).exits(5).stderr, format!("set {variable}"));
    }
}

#[test]
fn the_providers_key_goes_only_where_its_own_variable_points() {
    let (url, heads) = http::refusing("401 Unauthorized");
    let ask =
        format!("OPENAI_API_KEY=walnut trunkline ask hi --model openai:m --base-url {url} {DEMO}");
    let said = Home::new().run(&format!("env {ask}")).exits(5).stderr;
    assert_has!(said, "was not sent", "OPENAI_BASE_URL");
    assert!(!heads.recv().unwrap().contains("walnut"));
    Home::new().run(&format!("env OPENAI_BASE_URL={url} {ask}")).exits(5);
    assert_has!(heads.recv().unwrap(), "bearer walnut");
}

#[test]
fn with_too_many_tools_a_pattern_chooses() {
    let fixture = Fixture::new([say("Hello.")]);
    let large = format!("{DEMO} --extra-tools 127");
    let refused = fixture.run(&format!("ask hi --json {large}")).exits(2);
    assert_has!(refused.stderr, "129 tools", "128", "--tools PATTERN");
    assert_eq!(refused.stdout, "");
    assert_has!(fixture.run(&format!("ask hi --tools 'ad' {large}")).exits(2).stderr, "\"ad\"");

    fixture.run(&format!("ask hi --tools add --tools '*_012*' {large}")).exits(0);
    assert_eq!(fixture.model.offered()[..3], ["add", "report_0120", "report_0121"]);
    assert_eq!(fixture.model.offered().len(), 9);
}

#[test]
fn a_wrong_command_line_starts_nothing() {
    let fixture = Fixture::new([]);
    let lines = [
        ("ask ' '", "the question is empty"),
        ("ask hi --max-turns 0", "--max-turns"),
        ("ask hi --max-result-size big", "200kB"),
        ("ask hi --trace absent/trace", "absent/trace"),
        ("chat --answer []", "not a JSON object"),
    ];
    for (line, hint) in lines {
        assert_has!(fixture.run(&format!("{line} -- touch started")).exits(2).stderr, hint);
    }
    let url = fixture.model.base_url();
    let line = format!("trunkline ask hi --model gpt --base-url {url} -- touch started");
    assert_has!(fixture.home.run(&line).exits(2).stderr, "PROVIDER:NAME", "anthropic");
    assert!(!fixture.home.path("started").exists() && fixture.model.requests().is_empty());
}

#[test]
fn a_server_that_doesnt_start_is_reported_before_the_model_is_asked() {
    let fixture = Fixture::new([]);
    fixture.home.configure(&[("shop", "./absent")]);
    for target in ["-- ./absent", "--config trunkline.toml"] {
        let report = fixture.run(&format!("ask hi --json {target}")).exits(4).json();
        assert_eq!((&report["answer"], &report["model_calls"]), (&json!(null), &json!(0)));
        assert_eq!(report["error"]["outcome"], "transport");
    }
}

#[test]
fn a_server_that_stops_answering_doesnt_hold_the_answer_back() {
    let deaf = crate::support::Script::new("reply '{\"content\":[]}'; cat >/dev/null");
    let fixture = Fixture::new([call("work", "{}"), say("Done.")]).with(deaf);
    let asked = fixture.run("ask go --yes -- sh server").exits(0);
    assert_eq!(asked.stdout, "Done.\n");
    assert_has!(asked.stderr, "can't list the tools again", "no answer came");
}
