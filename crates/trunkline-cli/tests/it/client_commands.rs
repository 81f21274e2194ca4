//! What `list`, `call`, `read` and `prompt` send, and what they make of a good answer.

use serde_json::json;

use crate::support::{Home, Script, assert_has, http, names};

const DEMO: &str = "-- trunkline sample demo";

#[test]
fn every_kind_of_target_gives_the_same_answer() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    let (_demo, url) = home.listen("trunkline sample demo");
    let targets = [
        format!("add a=19 b=23 {DEMO}"),
        format!("add a=19 b=23 --url {url}"),
        format!("--url {url} --era legacy add a=19 b=23"),
        "add a=19 b=23 --config trunkline.toml --server demo".into(),
        "demo__add a=19 b=23 --config trunkline.toml".into(),
    ];
    for target in targets {
        let finished = home.run(&format!("trunkline call {target}")).exits(0);
        assert_eq!((&*finished.stdout, &*finished.stderr), ("The sum is 42\n", ""), "{target}");
    }
}

#[test]
fn lists_are_under_the_protocols_own_keys() {
    let home = Home::new();
    let list = |kind| home.run(&format!("trunkline list {kind} --json {DEMO}")).exits(0).json();
    let keys = |kind| list(kind).as_object().unwrap().keys().cloned().collect::<Vec<_>>();

    assert_eq!(keys("tools"), ["tools"]);
    assert_eq!(keys("prompts"), ["prompts"]);
    assert_eq!(keys("resources"), ["resources", "resourceTemplates"]);
    assert_eq!(list(""), list("tools"));
    let mut tools =
        names(&list("tools")["tools"]).into_iter().map(String::from).collect::<Vec<_>>();
    tools.sort();
    assert_eq!(tools, ["add", "echo"]);
}

#[test]
fn a_list_shows_how_to_call_each_tool() {
    let home = Home::new();
    let properties = json!({ "path": { "type": "string" }, "depth": { "type": ["null", "integer"] }, "order": { "enum": ["up", "down"] } });
    Script::new(":")
        .with_tool("description", json!("Walks a tree.\nAnd much more."))
        .with_tool(
            "inputSchema",
            json!({ "type": "object", "properties": properties, "required": ["path"] }),
        )
        .save(&home, "server");

    let listed = home.run("trunkline list -- sh server").exits(0);
    assert_eq!(
        listed.stdout,
        "work path=STRING [depth=INTEGER] [order=up|down]\n    Walks a tree. …\n"
    );
    let none = home.run("trunkline list prompts -- sh server").exits(0);
    assert_eq!((&*none.stdout, &*none.stderr), ("", "There are no prompts.\n"));
}

#[test]
fn values_are_typed_by_the_tools_schema() {
    let home = Home::new();
    let kinds = [
        ("code", "string"),
        ("flag", "string"),
        ("count", "integer"),
        ("deep", "boolean"),
        ("tags", "array"),
    ];
    let properties: serde_json::Map<_, _> =
        kinds.iter().map(|(name, kind)| ((*name).into(), json!({ "type": kind }))).collect();
    Script::replying(&json!({ "content": [] }))
        .with_tool("inputSchema", json!({ "type": "object", "properties": properties }))
        .save(&home, "server");

    home.run(r#"trunkline call work code=007 flag=true count=7 deep=true 'tags=["a"]' note=a=b empty= -- sh server"#).exits(0);
    assert_eq!(
        home.receives("server", "tools/call")["params"]["arguments"],
        json!({ "code": "007", "flag": "true", "count": 7, "deep": true, "tags": ["a"], "note": "a=b", "empty": "" })
    );
}

#[test]
fn json_is_passed_as_it_was_written_in_both_directions() {
    let big = "123456789012345678901234567890";
    let home =
        Script::new(&format!(r#"reply '{{"content":[],"structuredContent":{{"n":{big}}}}}'"#))
            .in_new_home();

    let line = format!(r#"trunkline call work --args '{{"n":{big}}}'"#);
    assert_has!(home.run(&format!("{line} --json -- sh server")).exits(0).stdout, big);
    assert_has!(home.read("server.received"), big);
    assert_eq!(home.run(&format!("{line} -- sh server")).stdout, format!("{{\"n\":{big}}}\n"));
}

#[test]
fn a_listed_resource_can_be_read() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    for target in [DEMO, "--config trunkline.toml"] {
        let listed = home.run(&format!("trunkline list resources --json {target}")).json();
        let uri = listed["resources"][0]["uri"].as_str().unwrap();

        let report = home.run(&format!("trunkline read {uri} --json {target}")).outcome("ok", 0);
        let text = report["result"]["contents"][0]["text"].as_str().unwrap();
        assert_eq!(
            home.run(&format!("trunkline read {uri} {target}")).stdout.trim_end(),
            text.trim_end()
        );
        home.run(&format!("trunkline read no:such --json {target}")).outcome("unknown_tool", 3);
    }
}

#[test]
fn a_prompts_arguments_stay_text() {
    let home = Home::new();
    let listed = home.run(&format!("trunkline list prompts --json {DEMO}")).json();
    let prompt = &listed["prompts"][0];
    let line =
        format!("trunkline prompt {} {}=4711", prompt["name"], prompt["arguments"][0]["name"]);

    let report = home.run(&format!("{line} --json {DEMO}")).outcome("ok", 0);
    assert_has!(report["result"]["messages"][0]["content"]["text"], "4711");
    assert_has!(home.run(&format!("{line} {DEMO}")).exits(0).stdout, "user: ", "4711");
    home.run(&format!("trunkline prompt absent --json {DEMO}")).outcome("unknown_tool", 3);
}

#[test]
fn credentials_reach_the_server_and_no_message() {
    let lines = [
        ("trunkline list --token s3cret", "bearer s3cret"),
        ("env TRUNKLINE_TOKEN=s3cret trunkline list", "bearer s3cret"),
        ("env TRUNKLINE_TOKEN=other trunkline list --token s3cret", "bearer s3cret"),
        (
            "env TRUNKLINE_TOKEN=other trunkline list --header 'Authorization: Basic s3cret'",
            "basic s3cret",
        ),
    ];
    for (line, sent) in lines {
        let (url, heads) = http::refusing("401 Unauthorized");
        let line = format!(
            "env TRUNKLINE_LOG=debug TRUNKLINE_TOKEN_URL={url} {line} --header 'X-Team: a:b' --url {url}?key=s3cret"
        );
        let refused = Home::new().run(&line).exits(5);

        let head = heads.recv().unwrap();
        assert_has!(head, format!("authorization: {sent}\r\n"), "x-team: a:b\r\n");
        assert!(!head.contains("other") && !refused.stderr.contains("s3cret"), "{head}{refused:?}");
    }
}

#[test]
fn a_call_starts_only_the_server_that_it_names() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo"), ("other", "touch started")]);
    home.run("trunkline call demo__echo message=hi --config trunkline.toml").exits(0);
    home.run("trunkline list --config trunkline.toml --server demo").exits(0);
    assert!(!home.path("started").exists());

    let listed = home.run("trunkline list --config trunkline.toml").exits(0);
    assert_has!(listed.stdout, "demo__echo");
    assert_has!(listed.stderr, "warning: ", "\"other\"", "touch started");
    home.run("trunkline list --json --config trunkline.toml --server other")
        .outcome("transport", 4);
    home.run("trunkline call other__work --json --config trunkline.toml").outcome("transport", 4);
}
