//! Checks the help text. These are unit tests, to parse each example without running it.

use clap::{Command, CommandFactory};

use crate::Cli;

/// Checks the examples of a command that is called as `path`, and of all that are under it.
fn check(command: &Command, path: &[&str]) {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  ")).collect();
    assert!(help.starts_with("Example") && !examples.is_empty(), "{path:?} has no example");
    for example in examples {
        let words = shlex::split(example).unwrap_or_else(|| panic!("no shell reads {example}"));
        let words = words.iter().map(String::as_str);
        let words: Vec<_> = words.take_while(|word| !["<", ">"].contains(word)).collect();
        assert!(words.starts_with(path), "{example} is no example of {path:?}");
        if let Err(error) = Cli::command().try_get_matches_from(words) {
            panic!("{example}\n{error}");
        }
    }
    for subcommand in command.get_subcommands().filter(|it| it.get_name() != "help") {
        check(subcommand, &[path, &[subcommand.get_name()]].concat());
    }
}

#[test]
fn every_command_has_examples_that_parse() {
    let mut command = Cli::command();
    command.build();
    check(&command, &["trunkline"]);
}

/// The doc comment of a flattened struct would take the place of the command's own.
#[test]
fn a_command_is_described_alike_in_the_list_and_in_its_own_help() {
    let abouts = |command: &Command| -> Vec<_> {
        let commands = command.get_subcommands().filter(|it| it.get_name() != "help");
        commands.map(|it| it.get_about().unwrap().to_string()).collect()
    };
    let mut built = Cli::command();
    built.build();
    assert_eq!(abouts(&built), abouts(&Cli::command()));
}
