//! Servers that are child processes. Each is a shell script.

use tracing::Level;
use trunkline::Outcome;
use trunkline_gateway::config::PARENT_VARIABLE;
use trunkline_gateway::{Gateway, ServerState};

use crate::config_machine::{Machine, assert_says};
use crate::log::LOG;
use crate::user::{User, is_down, start, until};

/// A modern server with one tool, which makes it exit.
const SERVER: &str = r#"
while read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *server/discover*) result='"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}' ;;
    *tools/list*) result='"tools":[{"name":"crash","inputSchema":{"type":"object"}}]' ;;
    *) echo "last words" >&2; exit 42 ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{$result}}"
done
"#;

async fn run(machine: &Machine, script: &str, settings: &str) -> Gateway {
    machine.write("server.sh", script);
    let file = format!("[servers.s]\ncommand = 'sh'\nera = 'modern'\n{settings}");
    start(machine.load("trunkline.toml", file)).await
}

#[tokio::test]
async fn the_log_says_how_a_server_died_and_the_caller_is_not_told() {
    let log = &*LOG;
    let machine = Machine::new(&[]);
    let gateway = run(&machine, SERVER, "args = ['server.sh']").await;

    let (outcome, text) = User::of(&gateway).try_call("s__crash").await.unwrap();
    assert_eq!(outcome, Outcome::OutcomeUnknown);
    for private in ["42", "server.sh", "last words"] {
        assert!(!text.contains(private), "{text}");
    }
    assert_says(log.at(Level::INFO), &["exited with status 42", "sh server.sh", "last words"]);
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_missing_command_is_named_to_the_operator_alone() {
    let machine = Machine::new(&[]);
    let gateway =
        start(machine.load("trunkline.toml", "[servers.s]\ncommand = './absent-program'")).await;

    assert_says(format!("{:?}", until(&gateway, is_down).await), &["absent-program", "not found"]);
    let (outcome, text) = User::of(&gateway).try_call("s__t").await.unwrap();
    assert_eq!(outcome, Outcome::Transport);
    assert!(!text.contains("absent-program"), "{text}");
}

#[tokio::test]
async fn secrets_stay_out_of_the_report_even_if_the_server_prints_them() {
    let machine = Machine::new(&[
        ("ONE", "expanded-secret"),
        ("TWO", "pin"),
        ("LONG", &"a-secret".repeat(99)),
    ]);
    let settings = "args = ['server.sh', '--login=${ONE}', '${TWO}', '--api-key', 'literal-secret',
        'postgres://me:url-secret@db/main', 'Authorization: Bearer header-secret', '--port', '80']
        env = { TOKEN = 'variable-secret', LONG = '${LONG}' }";
    let script = r#"printf '\033[2J%s\n' "${1#*=} $4 $5 $6 $TOKEN" "$LONG" >&2; exit 1"#;
    let gateway = run(&machine, script, settings).await;

    let ServerState::Down(error) = until(&gateway, is_down).await else { unreachable!() };
    let report = format!("{error:#} {:?}", gateway.config());
    assert!(
        !report.contains("-secret") && !report.contains(" pin ") && !report.contains('\x1b'),
        "{report}"
    );
    let command = "sh server.sh --login=${ONE} ${TWO} --api-key *** postgres://db/*** Authorization:*** --port 80";
    assert_says(report, &[command, "${TOKEN}", "${LONG}"]);
    gateway.shutdown().await;
}

#[tokio::test]
async fn secrets_stay_out_of_the_log_wherever_a_running_server_prints_them() {
    let log = &*LOG;
    let machine = Machine::new(&[]);
    let settings = r#"args = ['server.sh']
        env = { PASS = 'hush-hush', PEM = "first hush-hush\nsecond-hush" }"#;
    let prelude = r#"echo "banner $PASS"; echo "stderr $PEM" >&2
        echo '{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"note '$PASS'"}}'"#;
    let gateway = run(&machine, &format!("{prelude}{SERVER}"), settings).await;
    gateway.settled().await;
    gateway.shutdown().await;

    let log = log.at(Level::TRACE);
    assert_says(&log, &["banner ${PASS}", "stderr ${PEM}", "note ${PASS}"]);
    assert!(!log.contains("-hush"), "{log}");
}

#[tokio::test]
async fn a_child_gets_the_base_variables_and_the_rest_only_if_it_inherits() {
    for inherits in [false, true] {
        let machine = Machine::new(&[]);
        let settings =
            format!("args = ['server.sh']\nenv = {{ OWN = 'x' }}\ninherit_env = {inherits}");
        let gateway = run(&machine, &format!("env > variables{SERVER}"), &settings).await;
        gateway.settled().await;
        gateway.shutdown().await;

        let variables =
            format!("\n{}", std::fs::read_to_string(machine.path("variables")).unwrap());
        let parent = format!("\n{PARENT_VARIABLE}={}\n", machine.text_path("trunkline.toml"));
        let path = format!("\nPATH={}\n", std::env::var("PATH").unwrap());
        assert_says(&variables, &["\nOWN=x\n", &parent, &path]);
        // Cargo sets this for a test.
        assert_eq!(variables.contains("\nCARGO_PKG_NAME="), inherits);
    }
}

#[tokio::test]
async fn shutting_down_leaves_no_process_whether_it_was_ready_or_not() {
    for rest in [SERVER, "\nexec sleep 600"] {
        let machine = Machine::new(&[]);
        let pipe = machine.path("alive");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        // The pipe ends when the last process that holds it is gone.
        let script = format!("exec 3> alive; echo $$ >&3; sleep 600 &{rest}");
        let gateway = run(&machine, &script, "args = ['server.sh']").await;
        let opened = tokio::task::spawn_blocking(move || {
            let mut lines = std::io::BufRead::lines(std::io::BufReader::new(
                std::fs::File::open(pipe).unwrap(),
            ));
            (lines.next().unwrap().unwrap(), lines)
        });
        let (id, mut lines) = opened.await.unwrap();

        gateway.shutdown().await;
        let probe = std::process::Command::new("sh").args(["-c", "kill -0 $0", &id]).output();
        assert!(!probe.unwrap().status.success(), "the server is still there");
        assert!(lines.next().is_none());
    }
}
