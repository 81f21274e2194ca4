//! Kinds of input file, and the diagram.

use trunkline::trace::Side::{Client, Server};
use trunkline_inspect::explain::Diagram;

use super::*;

#[test]
fn a_desktop_clients_log_is_read_server_by_server() {
    let logged = |second: u8, server: &str, from: &str, message: Value| {
        format!(
            "2026-08-01T10:00:0{second}.000Z [{server}] [info] Message from {from}: {message} {{ metadata: undefined }}\r\n"
        )
    };
    let file = [
        "\u{feff}2026-08-01T10:00:00.000Z [files] [info] Server started { metadata: undefined }\r\n".into(),
        logged(1, "files", "client", call(1, "read")),
        logged(2, "git", "client", call(1, "log")),
        logged(4, "files", "server", tool_result(1, "No disk", true)),
    ];
    let told = calls(&file.concat())
        .into_iter()
        .map(|it| (it.server, it.outcome, it.duration.map(|it| it.as_secs())));
    let expected = [
        ("files".into(), Outcome::ToolFailed, Some(3)),
        ("git".into(), Outcome::OutcomeUnknown, None),
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
}

#[test]
fn the_calls_of_a_batch_are_told_one_by_one() {
    let batches = [
        json!([call(1, "a"), call(2, "b")]),
        json!([tool_result(2, "No", true), tool_result(1, "42", false)]),
    ];
    assert_eq!(outcomes(&lines(&batches)), [Outcome::ToolFailed, Outcome::Ok]);
}

#[test]
fn a_trace_cut_anywhere_and_mixed_with_a_log_is_explained_as_far_as_it_goes() {
    let whole = trace(|link| {
        send(link, Client, &call(1, "add"));
        send(link, Server, &tool_result(1, "42", false));
    });
    let answer = whole.trim_end().rfind('\n').unwrap() + 1;
    for end in answer + 1..whole.len() - 1 {
        let file = format!(
            "starting\n{{\"level\": \"info\", \"id\": 1, \"error\": 2}}\n{}",
            &whole[..end]
        );
        let mut explanation = Explanation::new(file.as_bytes()).unwrap();
        explanation.by_ref().for_each(drop);
        assert_eq!(
            (explanation.summary().skipped, outcomes(&file)),
            (3, vec![Outcome::OutcomeUnknown])
        );
    }
    for start in answer + 1..whole.len() {
        assert!(
            entries(&whole[start..]).is_empty() || whole[start..].starts_with([':', '{']),
            "{}",
            &whole[start..]
        );
    }
    let prefixed: String = whole.lines().map(|line| format!("gateway-1 | {line}\n")).collect();
    assert_eq!(outcomes(&prefixed), [Outcome::Ok]);
}

#[test]
fn requests_that_are_never_answered_are_let_go_before_the_file_ends() {
    let file: String = (0..10_100).map(|id| format!("{}\n", call(id, "add"))).collect();
    let mut explanation = Explanation::new(file.as_bytes()).unwrap();
    explanation.find(|entry| matches!(entry, Ok(TimelineEntry::Call(_)))).unwrap().unwrap();
    assert_eq!(explanation.summary().understood, 10_001);
    explanation.by_ref().for_each(drop);
    assert_eq!(explanation.summary().failed, 10_100);
}

#[test]
fn a_servers_text_stays_inside_its_label() {
    let text = "a;b\nend %%{init: {}}%% <b>`x`</b> #35; $$y$$";
    let mut diagram = Diagram::default();
    let drawn: String = entries(&lines(&[call(1, "x:;"), tool_result(1, text, true)]))
        .iter()
        .map(|it| diagram.draw(it))
        .collect();
    let expected = [
        "participant p0 as client",
        "participant p1 as server",
        "p0->>p1: tools/call x#58;#59;",
        "p1-->>p0: result with isError",
        "Note over p0,p1: tool_failed#58; a#59;b end #37;#37;#123;init#58; #123;#125;#125;#37;#37; \
         #60;b#62;#96;x#96;#60;/b#62; #35;35#59; #36;#36;y#36;#36;<br/>transport ok, protocol ok, tool failed",
    ];
    assert_eq!(drawn.lines().map(str::trim).collect::<Vec<_>>(), expected);
}
