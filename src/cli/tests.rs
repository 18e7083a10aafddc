use clap::{Command, CommandFactory};

use super::Arguments;

fn help_of(command: &mut Command, all: &mut String) {
    let path = command.get_bin_name().unwrap_or("layby").to_owned();
    for argument in command.get_arguments() {
        let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        assert!(!help.is_empty() && !help.starts_with('['), "{path}: {argument} needs a help");
    }
    all.push_str(&format!("$ {path} --help\n{}\n", command.render_help()));
    for below in command.get_subcommands_mut().filter(|it| it.get_name() != "help") {
        help_of(below, all);
    }
}

#[test]
fn every_argument_has_a_help_and_all_are_as_released() {
    let (mut command, mut all) = (Arguments::command(), String::new());
    command.build();
    help_of(&mut command, &mut all);
    expect_test::expect_file!["../../tests/snapshots/help.txt"].assert_eq(&all);
}
