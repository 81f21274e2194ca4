//! Colour and progress are for a terminal, and a pipe gets neither.

use crate::support::{Home, Process, Script, assert_has};

const ESCAPE: char = '\x1b';

#[test]
fn progress_is_shown_only_on_a_terminal() {
    let home = Home::new();
    let on_call = r#"token=${line#*\"progressToken\":}; token=${token%%[,\}]*}
        for step in 1 2; do
          printf '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":%s,"total":2,"message":"copying"}}\n' "$token" $step
        done
        reply '{"content":[]}'"#;
    Script::new(on_call).save(&home, "server");
    home.configure(&[("only", "sh server")]);

    for target in ["-- sh server", "--config trunkline.toml --server only"] {
        let line = format!("trunkline call work --json {target}");
        let piped = home.run(&line);
        assert_eq!(piped.stderr, "");
        piped.outcome("ok", 0);

        let shown = |line: &str| Process::on_terminal(home.command(line)).wait().exits(0).stderr;
        assert_eq!(shown(&line), "progress: 1/2 copying\r\x1b[Kprogress: 2/2 copying\r\x1b[K");
        let plain = "progress: 1/2 copying\r\nprogress: 2/2 copying\r\n";
        assert_eq!(shown(&format!("env TERM=dumb {line}")), plain);
    }
}

#[test]
fn colour_needs_a_terminal_that_has_not_refused_it() {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    home.write(".cursor/mcp.json", "{}");
    home.write("calls.jsonl", crate::support::call("add", serde_json::json!({})));
    let has_colour = |shown: &str| shown.replace("\x1b[K", "").contains(ESCAPE);
    let commands = [
        "--help",
        "lisst",
        "doctor -- trunkline sample demo",
        "explain calls.jsonl",
        "trust status",
        "init --dry-run",
    ];
    for command in commands {
        let shown = |variables: &str| {
            let line = format!("env TERM=xterm {variables} trunkline {command}");
            Process::on_screen(home.command(&line)).wait().stderr
        };
        assert!(has_colour(&shown("NO_COLOR=")), "{command}");
        assert!(!has_colour(&shown("NO_COLOR=1")), "{command}");
        assert!(!shown("TERM=dumb").contains(ESCAPE), "{command}");

        let line = format!("env TERM=xterm trunkline {command}");
        let piped = home.run(&line);
        assert!(!(piped.stdout + &piped.stderr).contains([ESCAPE, '\r']), "{command}");
        let redirected = Process::on_terminal(home.command(&line)).wait();
        assert!(!redirected.stdout.contains(ESCAPE), "{command}");
    }
}

#[test]
fn each_shell_gets_completions() {
    let home = Home::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = home.run(&format!("trunkline completions {shell}")).exits(0).stdout;
        assert_has!(script, "approvals", "undo");
        home.write(shell, script);
    }
    let complete = "COMP_WORDS=(trunkline init --un); COMP_CWORD=2; _trunkline trunkline --un init";
    let completed = home.run(&format!("bash -c '. ./bash; {complete}; echo $COMPREPLY'"));
    assert_eq!(completed.exits(0).stdout, "--undo\n");
}

#[test]
fn the_version_is_the_crates() {
    let printed = Home::new().run("trunkline --version").exits(0).stdout;
    assert_eq!(printed, concat!("trunkline ", env!("CARGO_PKG_VERSION"), "\n"));
}
