//! The commands that show a finding again.

use super::Results;
use crate::backend::cargo::cargo_test::doctests;
use crate::backend::cargo::cargo_test::programs::WHOLE_PROGRAM;
use crate::model::Test;

impl Results {
    pub(super) fn replay_sweep(&self, only: &[&str]) -> String {
        self.replay("mutants", &self.sweep_flags, only)
    }

    pub(super) fn replay(&self, command: &str, flags: &[String], only: &[&str]) -> String {
        let profile = self.profile.iter().flat_map(|name| ["--profile", name]);
        let flags = self.workspace_flags.iter().chain(flags).map(String::as_str);
        let flags = profile.chain(flags);
        shell_line(
            ["ginproof", command]
                .into_iter()
                .chain(flags)
                .chain(only.iter().copied()),
        )
    }

    pub(super) fn replay_test(&self, binary_id: &str, name: &str) -> String {
        let (manifest, features) = match &self.workspace_flags[..] {
            [flag, dir, rest @ ..] if flag == "--dir" => {
                (Some(format!("--manifest-path={dir}/Cargo.toml")), rest)
            }
            all => (None, all),
        };
        let (package, binary) = binary_id.split_once("::").unwrap_or((binary_id, ""));
        let target = match binary.split_once('/') {
            Some((kind, name)) => format!("--{kind}={name}"),
            None if binary.is_empty() => "--lib".into(),
            None => format!("--test={binary}"),
        };
        let is_program = |it: &Test| it.package == package && it.name == WHOLE_PROGRAM;
        let (tool, only) = if binary_id.ends_with(doctests::BINARY) {
            // rustdoc splits a filter at spaces.
            let item = name.split(" - ").nth(1).and_then(|it| it.split_once(' '));
            let item = item.map(|it| it.0).filter(|it| !it.starts_with('('));
            (&["test"][..], ["--doc"].into_iter().chain(item).collect())
        } else if name == WHOLE_PROGRAM {
            (&["test"][..], vec![&*target])
        } else if self.tests().iter().any(is_program) {
            // nextest can't list that program.
            (
                &["nextest", "run"][..],
                vec![&*target, "--", "--exact", name],
            )
        } else {
            (&["nextest", "run"][..], vec!["--", "--exact", name])
        };
        let flags = manifest.iter().chain(features).map(String::as_str);
        let words = ["cargo"].iter().chain(tool).copied().chain(flags);
        shell_line(words.chain(["-p", package]).chain(only))
    }
}

/// Quotes only where a shell needs it: `shell_words` would quote every `--flag=value` too.
fn shell_line<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let word = |word: &'a str| match word.split_once('=') {
        Some((flag, value)) if flag.starts_with("--") => {
            format!("{flag}={}", shell_words::quote(value))
        }
        _ => shell_words::quote(word).into_owned(),
    };
    words.map(word).collect::<Vec<_>>().join(" ")
}
