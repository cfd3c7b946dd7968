//! `--help` and completions, of every command that there is.

use crate::tree::{Run, Tree};

fn commands(tree: &Tree) -> Vec<String> {
    let help = tree.text("--help").exits(0).stdout;
    let rows = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    rows.take_while(|row| !row.is_empty())
        .filter_map(|row| row.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .map(String::from)
        .collect()
}

#[test]
fn help_has_examples_and_fits_80_columns() {
    let tree = Tree::empty();
    let commands = commands(&tree);
    assert!(commands.contains(&"gate".into()), "{commands:?}");
    for command in commands.iter().map(String::as_str).chain([""]) {
        for flag in ["-h", "--help"] {
            let help = tree.text(&format!("{command} {flag}")).exits(0).stdout;
            let wide = help.lines().find(|line| line.chars().count() > 80);
            assert_eq!(wide, None, "in `ginproof {command} {flag}`");
            let examples = help.split_once("Examples:\n").map_or("", |parts| parts.1);
            assert!(examples.contains(&format!("ginproof {command}")), "{help}");
        }
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let tree = Tree::empty();
    tree.write("script", tree.text("completions bash").exits(0).stdout);
    let complete = r#"source ./script; COMP_WORDS=(ginproof "$@"); COMP_CWORD=$#
        _ginproof ginproof "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [("mut", "mutants\n"), ("gate --in", "--in-diff\n")] {
        let mut bash = tree.program("bash");
        bash.args(["-c", complete, "bash"]).args(typed.split(' '));
        assert_eq!(Run::of(&mut bash).exits(0).stdout, offered);
    }
}

#[test]
fn the_other_shells_get_a_script_with_every_command() {
    let tree = Tree::empty();
    let commands = commands(&tree);
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = tree.text(&format!("completions {shell}")).exits(0).stdout;
        assert!(commands.iter().all(|it| script.contains(it)), "{shell}");
    }
}
