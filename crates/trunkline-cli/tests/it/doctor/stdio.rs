//! Faults of the process, its framing and its handshake.

use rustix::process::Signal;
use serde_json::json;

use super::{examine, initialize_result, server};
use crate::support::{Home, MODERN, assert_has, eventually};

#[test]
fn sound_servers_pass_every_layer() {
    server().examine("").assert_all_pass();
    for sample in ["demo", "desk", "workshops"] {
        examine(&Home::new(), &format!("-- trunkline sample {sample}")).assert_all_pass();
    }
}

#[test]
fn a_command_that_cannot_start() {
    let home = Home::new();
    examine(&home, "-- no-such-program").assert_only("fail process.not-found", "no-such-program");
    home.write("plain", "");
    examine(&home, "-- ./plain").assert_only("fail process.not-started", "denied");
}

#[test]
fn an_exit_at_start_shows_its_stderr() {
    let checks = server().before("echo 'TOKEN is not set' >&2; exit 3").examine("");
    checks
        .assert_only("fail process.exited", "status 3 before answering\nstderr: TOKEN is not set");
}

#[test]
fn the_cause_of_an_exit_outlasts_a_stack_trace_and_a_banner() {
    let node = "echo 'Error: Cannot find module'; seq -f '    at frame %g' 20; echo Node.js";
    let checks = server().before(&format!("exec >&2; {node}; exit 1")).examine("");
    checks.assert_only(
        "fail process.exited",
        "Cannot find module\nstderr:     at frame 1\nstderr: Node",
    );
    let python = "seq 9; seq 20 >&2; echo KeyError >&2; exit 1";
    server().before(python).assert_only("fail process.exited", "stderr: KeyError");
}

#[test]
fn logging_on_stdout_whenever_it_comes() {
    server().before("echo Listening").assert_only("fail framing.stdout", "stdout: Listening");
    server().before("printf 'Loading '").assert_only("fail framing.stdout", "Loading {");
    server().before(r#"echo '{"level":30}'"#).assert_only("fail framing.stdout", "level");
    server().after("echo flushed").assert_only("fail framing.stdout", "flushed");
}

#[test]
fn an_answer_that_is_not_json_is_no_log() {
    let nan = server().on("tools/list", r#"reply '{"tools":[],"load":NaN}'"#);
    nan.assert_only("fail framing.malformed", "isn't JSON");
}

#[test]
fn a_server_that_never_answers() {
    let checks = examine(&Home::new(), "--timeout 500ms -- sleep 600");
    checks.assert_only("fail process.silent", "in 500ms");
}

#[test]
fn a_message_with_no_line_break() {
    let checks = server().before("printf '{}'; exec sleep 600").examine("--timeout 4s");
    checks.assert_only("fail framing.unterminated", "{}");
}

#[test]
fn a_slow_start_is_not_silence() {
    server().before("sleep 2.5").examine("").assert_all_pass();
    let ignoring = server().on("server/discover", ":").examine("");
    assert_eq!(ignoring.faults(), ["warn era.silent-probe", "warn era.legacy-only"]);
}

#[test]
fn a_server_that_ignores_the_end_of_input() {
    let checks = server().after("sleep 600").examine("--era modern");
    checks.assert_only("warn shutdown.ignores-eof", "input ended");
}

#[test]
fn a_flood_is_cut_off() {
    examine(&Home::new(), "-- cat /dev/zero").assert_only("fail framing.flood", "16 MiB");
    assert_has!(examine(&Home::new(), "-- yes").text_of("framing.flood"), "100000 lines");
    let checks = server().before("head -c 5000000 /dev/zero >&2").examine("");
    checks.assert_all_pass();
}

#[test]
fn a_wrong_response_id() {
    let constant = server().on("server/discover", "id=1; reply {}");
    constant.assert_only("fail framing.wrong-id", "sent 101, got 1");
    let quoted = server().on("tools/list", r#"id="\"$id\""; reply {}"#);
    quoted.assert_only("fail framing.wrong-id", r#"sent 102, got "102""#);
}

#[test]
fn an_answer_to_a_notification_is_not_taken_for_the_next_answer() {
    let early = r#"id=null; refuse -32601 'What is initialized'"#;
    let checks = server().on("tools/list", early).examine("--era legacy");
    checks.assert_only("fail framing.wrong-id", "never answer a notification");
}

#[test]
fn a_start_of_over_ten_seconds() {
    server()
        .before("sleep 10.1")
        .examine("--era modern")
        .assert_only("warn process.slow", "seconds");
}

#[test]
fn a_malformed_answer() {
    server().on("tools/list", "reply []").assert_only("fail framing.malformed", "an object");
}

#[test]
fn one_era_alone_names_the_clients_that_it_shuts_out() {
    let home = Home::new();
    let sample = |era| examine(&home, &format!("-- trunkline sample demo --era {era}"));
    sample("legacy").assert_only("warn era.legacy-only", "Inspector");
    sample("modern").assert_only("warn era.modern-only", "Codex");
}

#[test]
fn a_named_era_is_the_only_one_tried() {
    let home = Home::new();
    server().save(&home, "server");
    examine(&home, "--era legacy -- sh server").assert_all_pass();
    assert!(home.received("server", "server/discover").is_empty());
    let checks = examine(&home, "--era modern -- trunkline sample demo --era legacy");
    checks.assert_only("fail era.unsupported", MODERN);
}

#[test]
fn an_exit_on_the_probe() {
    server().on("server/discover", "exit 1").assert_only("warn era.exits-on-probe", "-32601");
}

#[test]
fn a_legacy_server_that_holds_a_lock() {
    let locking = server().before("mkdir lock || exit 1").on("server/discover", "refuse -32601 No");
    let checks = locking.examine("");
    assert_has!(checks.text_of("era.one-client"), "exited with status 1");
    assert_has!(checks.text_of("era.one-client"), "shared = true");
}

#[test]
fn a_broken_handshake() {
    let changed = |key: &str, value| {
        let mut result = initialize_result();
        result[key] = value;
        server().answering("initialize", result).examine("--era legacy")
    };
    changed("protocolVersion", json!("1.0")).assert_only("fail era.version", "\"1.0\"");
    changed("protocolVersion", json!(MODERN)).assert_only("fail era.session", "initialize");
    changed("serverInfo", json!({})).assert_only("fail era.handshake", "serverInfo");
}

#[test]
fn a_broken_handshake_beside_a_sound_discovery_is_not_modern_only() {
    let mut nameless = initialize_result();
    nameless["serverInfo"] = json!({});
    let checks = server().answering("initialize", nameless).examine("");
    checks.assert_only("fail era.handshake", "as a legacy client opens");
}

#[test]
fn a_modern_server_that_wants_initialize_first() {
    let checks = server().on("tools/list", "refuse -32600 'Not initialized'").examine("");
    checks.assert_only("fail era.session", "Not initialized");
}

#[test]
fn the_text_report_has_no_credential_and_no_escape() {
    let home = Home::new();
    home.write("server", r#"printf '\033[2Jbad %s %s\n' "$2" "$API_KEY" >&2; exit 1"#);
    let line = "env API_KEY=from-the-shell trunkline doctor -- sh server --token from-a-flag";
    let report = home.run(line).exits(1).stdout;
    assert_has!(report, "sh server --token ***\n", "  fail  process ", "[process.exited]");
    assert_has!(report, r"| stderr: \u{1b}[2Jbad *** ${API_KEY}", "help: ", "  skip  framing, era");
    assert!(report.ends_with("It fails at the process layer.\n"), "{report}");
}

#[test]
fn a_credential_is_hidden_by_its_variables_name_or_by_its_shape() {
    let home = Home::new();
    home.write("server", r#"echo "$DB_PASS $SECRET_KEY_BASE pg://ada:from-a-file@db $PWD" >&2"#);
    let line = "env DB_PASS=first-value SECRET_KEY_BASE=second-value trunkline doctor -- sh server";
    let report = home.run(line).exits(1).stdout;
    assert_has!(report, "stderr: ${DB_PASS} ${SECRET_KEY_BASE} pg://ada:[redacted]@db /");
    let tapped = line.replace("doctor", "tap --trace trace");
    home.run(&tapped).exits(0);
    assert_has!(home.read("trace"), "[redacted] [redacted] pg://ada:[redacted]@db /");
}

#[test]
fn an_interrupt_leaves_no_process() {
    let home = Home::new();
    home.run("mkfifo alive").exits(0);
    home.write("server", "exec 9>alive; trap '' TERM INT; sleep 600 & echo >started; wait");
    let pipe = home.path("alive");
    let holders = std::thread::spawn(|| std::fs::read(pipe).unwrap());
    let doctor = home.start("trunkline doctor -- sh server");
    eventually(|| home.path("started").exists().then_some(()).ok_or("a start".into()));
    doctor.signal(Signal::INT);
    doctor.wait().exits(130);
    eventually(|| holders.is_finished().then_some(()).ok_or("every process to end".into()));
}
