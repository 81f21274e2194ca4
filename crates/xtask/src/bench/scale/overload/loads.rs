//! The bad servers and greedy callers of `scale-overload`, and what each must be told.
//!
//! The servers that flood the log, or send requests and never read, need no caller.

use std::net::TcpStream;
use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::Run;
use crate::bench::scale::deployment::{Answer, Deployment, User};
use crate::http::Message;

const MOMENT: Duration = Duration::from_millis(100);
const SECOND: Duration = Duration::from_secs(1);
const MIB: usize = 1 << 20;

type Load = Box<dyn FnOnce(&Run<'_>) -> Result<()> + Send>;
type NewUser<'a> = &'a dyn Fn(&str, &[&str]) -> Result<User>;

pub(super) fn configure(deployment: &mut Deployment<'_>) -> Result<()> {
    for (name, kind) in [
        ("wide", "tools-500"),
        ("patterns", "patterns"),
        ("costly", "costly-schemas"),
        ("uploads", "plain"),
        ("slow", "plain"),
        ("chatty", "floods-log"),
        ("noisy", "floods-stderr"),
        ("deaf", "never-reads"),
        ("long", "long-description"),
    ] {
        deployment.mock(name, kind, "shared = true")?;
    }
    deployment.mock("renames", "renames", "shared = true\ntrust = \"follow\"")?;
    deployment.mock("many", "many-tools", "shared = true\ntrust = \"follow\"")?;
    deployment.mock("stubborn", "ignores-eof", "")?;
    deployment.policy += r#"@approval("security") permit (principal in Group::"asking", action, resource == Tool::"slow/quick");"#;
    for number in 0..100 {
        deployment.policy += &format!(
            r#"forbid (principal, action, resource in Server::"wide") when {{ context.arguments has path && context.arguments.path like "/secret/{number}/*" }};"#
        );
    }
    Ok(())
}

pub(super) fn all(new_user: NewUser<'_>) -> Result<Vec<(&'static str, Load)>> {
    let mut loads = Vec::<(_, Load)>::new();
    let mut add = |name, group: &str, count, load: fn(&Run<'_>, &[User]) -> Result<()>| {
        let user = |number| new_user(&format!("user-{}-{number}", loads.len()), &[group]);
        let users = (0..count).map(user).collect::<Result<Vec<_>>>()?;
        loads.push((name, Box::new(move |run| load(run, &users))));
        anyhow::Ok(())
    };
    add("lists under 100 forbids on arguments", "wide", 20, list_and_call)?;
    add("a tool with 100 patterns", "patterns", 1, match_patterns)?;
    add("1 MB of choices among 250", "costly", 1, choose)?;
    add("15 MB of them, and hanging up", "costly", 1, choose_and_hang_up)?;
    add("15 MiB of tiny objects", "costly", 1, import)?;
    add("15 MiB calls to a slow tool", "uploads", 1, upload)?;
    add("large calls with no rights", "nobody", 1, call_without_rights)?;
    add("every call that a server allows", "slow", 2, hold_calls)?;
    add("every subscription", "demo", 2, hold_subscriptions)?;
    add("approvals of 1 MiB", "asking", 2, ask_for_approvals)?;
    add("a server that ignores the end of input", "stubborn", 150, call_in_turn)?;
    add("lists of tools that are renamed", "renames", 1, list)?;
    add("lists of 50,000 tools", "many", 1, list)?;
    add("lists with a description of 15 MiB", "long", 1, list)?;
    Ok(loads)
}

fn list_and_call(run: &Run<'_>, users: &[User]) -> Result<()> {
    for user in users.iter().cycle().take_while(|_| run.goes_on()) {
        ensure!(user.list()? == 500, "a user wasn't listed all 500 tools");
        run.expect(user.call("wide__t7", r#"{"path":"/public/a"}"#), "ok", "done")?;
        run.expect(user.call("wide__t7", r#"{"path":"/secret/99/a"}"#), "denied", "")?;
        sleep(MOMENT);
    }
    Ok(())
}

fn match_patterns(run: &Run<'_>, users: &[User]) -> Result<()> {
    let names = serde_json::Value::from_iter((0..100).map(|it| (format!("p{it}"), "Ada Lovelace")));
    run.repeat(SECOND, || {
        run.expect(users[0].call("patterns__pinned", &names.to_string()), "ok", "done")?;
        run.expect(users[0].call("patterns__pinned", r#"{"p0":"7"}"#), "invalid_arguments", "p0")
    })
}

fn choices(bytes: usize) -> String {
    json!({ "items": vec!["choice-249"; bytes / r#""choice-249","#.len()] }).to_string()
}

fn choose(run: &Run<'_>, users: &[User]) -> Result<()> {
    let arguments = choices(1_000_000);
    run.repeat(MOMENT, || run.expect(users[0].call("costly__choose", &arguments), "ok", "done"))
}

fn choose_and_hang_up(run: &Run<'_>, users: &[User]) -> Result<()> {
    let arguments = choices(15_000_000);
    run.repeat(SECOND, || {
        let _call = users[0].begin("costly__choose", &arguments)?;
        sleep(MOMENT);
        run.count("hung up");
        Ok(())
    })
}

/// It may be refused while the uploads hold most of the memory for requests.
fn import(run: &Run<'_>, users: &[User]) -> Result<()> {
    let rows = r#"{"a":1},"#.repeat(15 * MIB / 8);
    let arguments = format!(r#"{{"name":"rows","rows":[{rows}{{}}]}}"#);
    run.repeat(SECOND, || match users[0].call("costly__import", &arguments)? {
        answer if answer.outcome == "503" => run.expect(Ok(answer), "503", "(receive_memory)"),
        answer => run.expect(Ok(answer), "ok", "done"),
    })
}

fn text_of(bytes: usize) -> String {
    json!({ "text": "x".repeat(bytes) }).to_string()
}

fn upload(run: &Run<'_>, users: &[User]) -> Result<()> {
    let arguments = text_of(15 * MIB);
    let begin = || users[0].begin("uploads__wait", &arguments);
    hold(run, begin, SECOND, "503", "(receive_memory)")
}

/// Begins calls that are never answered until the run ends, and checks the refusals among them.
fn hold(
    run: &Run<'_>,
    begin: impl Fn() -> Result<TcpStream>,
    pause: Duration,
    outcome: &str,
    limit: &str,
) -> Result<()> {
    let (mut held, mut refused) = (Vec::new(), 0);
    run.repeat(pause, || {
        let call = begin()?;
        call.set_nonblocking(true)?;
        held.push(call);
        for answered in held.extract_if(.., |call| call.peek(&mut [0]).is_ok()) {
            answered.set_nonblocking(false)?;
            run.expect(Answer::read(answered), outcome, limit)?;
            refused += 1;
        }
        Ok(())
    })?;
    held.iter().for_each(|_| run.count("held"));
    ensure!(refused > 0, "the limit {limit} was never reached");
    Ok(())
}

fn call_without_rights(run: &Run<'_>, users: &[User]) -> Result<()> {
    let (arguments, mut number) = (text_of(100_000), 0);
    run.repeat(Duration::from_millis(1), || {
        number += 1;
        let tool = if number % 2 == 0 { "demo__echo".into() } else { format!("tool{number}") };
        run.expect(users[0].call(&tool, &arguments), "unknown_tool", "")
    })
}

/// Runs a greedy user's load, and meanwhile another user's request again and again.
fn beside(
    run: &Run<'_>,
    greedy: impl FnOnce() -> Result<()> + Send,
    other: impl Fn() -> Result<()>,
) -> Result<()> {
    scope(|scope| {
        let greedy = scope.spawn(greedy);
        let other = run.repeat(SECOND, || other().map(|()| run.count("served to another")));
        greedy.join().map_err(|_| anyhow!("the greedy user panicked"))?.and(other)
    })
}

fn hold_calls(run: &Run<'_>, users: &[User]) -> Result<()> {
    let begin = || users[0].begin("slow__wait", "{}");
    let greedy = || hold(run, begin, MOMENT / 10, "denied", "(concurrent_calls)");
    beside(run, greedy, || users[1].call("slow__quick", "{}")?.require("ok").map(drop))
}

fn hold_subscriptions(run: &Run<'_>, users: &[User]) -> Result<()> {
    let greedy = || {
        let mut held = Vec::new();
        run.repeat(Duration::ZERO, || {
            // Sent many at a time, so that the limit is reached early in the run.
            let begun = (0..100).map(|_| users[0].subscribe()).collect::<Result<Vec<_>>>()?;
            for stream in begun {
                let response = Message::read(stream)?;
                if response.status() == 200 {
                    held.push(response.body.into_inner());
                    run.count("held");
                } else {
                    run.expect(Answer::of(response), "503", "(subscriptions)")?;
                    sleep(MOMENT / 10);
                }
            }
            Ok(())
        })
    };
    beside(run, greedy, || {
        let response = Message::read(users[1].subscribe()?)?;
        ensure!(response.status() == 200, "another user got {}", response.first_line());
        Ok(())
    })
}

fn ask_for_approvals(run: &Run<'_>, users: &[User]) -> Result<()> {
    let (text, mut number) = ("x".repeat(MIB - 100), 0);
    let greedy = || {
        run.repeat(MOMENT, || {
            number += 1;
            let arguments = json!({ "text": text, "number": number }).to_string();
            match users[0].call("slow__quick", &arguments)? {
                answer if answer.outcome == "denied" => run.expect(Ok(answer), "denied", "limit"),
                answer => run.expect(Ok(answer), "input_required", "approval"),
            }
        })
    };
    beside(run, greedy, || users[1].call("slow__quick", "{}")?.require("input_required").map(drop))
}

fn call_in_turn(run: &Run<'_>, users: &[User]) -> Result<()> {
    let mut users = users.iter().cycle().take_while(|_| run.goes_on());
    users.try_for_each(|user| run.expect(user.call("stubborn__quick", "{}"), "ok", "done"))
}

fn list(run: &Run<'_>, users: &[User]) -> Result<()> {
    run.repeat(SECOND * 3, || users[0].list().map(|count| run.count(&format!("of {count} tools"))))
}
