//! The rules in Claude Code's subagents, commands and skills.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{CLAUDE, client, demo, notes, reason};
use crate::support::{Home, assert_has};

const AGENT: &str = ".claude/agents/reader.md";

/// Claude Code has `db-mcp` and `web`, and knows the repository `shop` by its folder `api`.
fn home_with(file: &str, front_matter: &str) -> Home {
    let home = Home::new();
    let projects = json!({ home.path("shop/api").to_str().unwrap(): {} });
    let servers = json!({ "db-mcp": demo(), "web": demo() });
    home.write(CLAUDE, json!({ "mcpServers": servers, "projects": projects }));
    home.write("shop/.git/HEAD", "");
    home.write(file, format!("---\nname: reader\n{front_matter}\n---\nAvoid mcp__web__add.\n"));
    home
}

#[test]
fn a_server_stays_if_a_subagent_a_command_or_a_skill_restricts_it() {
    for (file, front_matter) in [
        (AGENT, "disallowedTools: mcp__db-mcp__add"),
        (AGENT, "disallowedTools: Write,mcp__db-mcp # not mcp__web"),
        (AGENT, "description: Use when: asked\r\n\"disallowedTools\":\r\n- mcp__db-mcp__*\r"),
        (AGENT, "disallowedTools: Bash(echo: *), mcp__db-mcp__add\ntools: mcp__web"),
        (AGENT, "risky: &risky [mcp__db-mcp__add]\ndisallowedTools: *risky"),
        (AGENT, "hooks:\n  PreToolUse:\n    - matcher: mcp__db-mcp__.*"),
        (AGENT, "mcpServers:\n  - db-mcp:\n      command: other"),
        (".claude/agents/review/deep.md", "disallowedTools: [Edit, 'mcp__db-mcp__add']"),
        (".claude/commands/git/push.md", "disallowed-tools: Edit mcp__db-mcp__add"),
        (".claude/skills/audit/SKILL.md", "disallowed-tools: >\n  Edit\n  mcp__db-mcp"),
        ("shop/api/.claude/agents/reader.md", "disallowedTools: mcp__db-mcp__add"),
        ("shop/.claude/commands/check.md", "disallowed-tools: mcp__db-mcp__add"),
        ("shop/apps/site/.claude/skills/ship/SKILL.md", "disallowed-tools: mcp__db-mcp__add"),
    ] {
        let report = home_with(file, front_matter).init();
        let claude = client(&report, "Claude Code");
        assert_eq!(claude["moved"], json!(["web"]), "{file}: {front_matter}");
        assert_has!(reason(claude, "db-mcp"), file);
    }
}

#[test]
fn links_to_skills_are_followed_once() {
    let home = home_with("kept/audit/SKILL.md", "disallowed-tools: mcp__db-mcp__add");
    home.write(".claude/skills/README.md", "");
    for (target, link) in [("kept/audit", "audit"), (".claude/skills", "loop"), ("gone", "gone")] {
        symlink(home.path(target), home.path(".claude/skills").join(link)).unwrap();
    }
    assert_has!(reason(client(&home.init(), "Claude Code"), "db-mcp"), "audit/SKILL.md");
}

#[test]
fn a_rule_that_nothing_escapes_keeps_no_server() {
    for (file, front_matter) in [
        (AGENT, "disallowedTools: mcp__*"),
        (AGENT, "disallowedTools: Write, mcp__trunkline, mcp__other"),
        (AGENT, "description: Never mcp__web: it is slow\ntools: *"),
        (".claude/skills/audit/example.md", "disallowed-tools: mcp__web"),
    ] {
        let report = home_with(file, front_matter).init();
        let moved = &client(&report, "Claude Code")["moved"];
        assert_eq!(*moved, json!(["db-mcp", "web"]), "{front_matter}");
    }
}

#[test]
fn a_subagents_rule_takes_no_tool_from_claude_codes_own_file() {
    let home = home_with(AGENT, "disallowedTools: mcp__web__add");
    assert_has!(home.run(&format!("trunkline list --config {CLAUDE}")).exits(0).stdout, "web__add");
}

#[test]
fn their_allow_lists_that_will_stop_matching_are_named() {
    let one = "mcp__trunkline__web__add for mcp__web__add.";
    for (file, front_matter, expected) in [
        (AGENT, "tools: Read, mcp__web__add", one),
        (AGENT, "mcpServers: [web]", "mcp__trunkline__web__* in `tools`"),
        (".claude/commands/sum.md", "allowed-tools: Bash(git add:*) mcp__web__add", one),
        (
            "shop/.claude/skills/sum/SKILL.md",
            "allowed-tools:\n  - mcp__web",
            "web__* for mcp__web.",
        ),
    ] {
        let said = notes(&home_with(file, front_matter).init());
        assert_has!(said, &format!("{file} will stop matching"), expected);
    }
}
