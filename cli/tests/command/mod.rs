//! Runs the program, and checks what it printed.

// Each test binary uses a part.
#![allow(dead_code)]

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

pub const GINPROOF: &str = env!("CARGO_BIN_EXE_ginproof");

/// Runs a line of `sh` in `folder`, with `ginproof` on its `PATH`.
pub fn shell(folder: impl AsRef<Path>, line: &str) -> Run {
    let bin = Path::new(GINPROOF).parent().unwrap();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -c 0; {line}")]);
    Run::of(shell.env("PATH", path).current_dir(folder.as_ref()))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The value of `key` in each object of an array.
pub fn column<'a>(array: &'a Value, key: &str) -> Vec<&'a Value> {
    Vec::from_iter(array.as_array().unwrap().iter().map(|it| &it[key]))
}

/// The value of `attribute` in each element of this name.
pub fn attributes(xml: &str, element: &str, attribute: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let nodes = document.descendants().filter(|it| it.has_tag_name(element));
    Vec::from_iter(nodes.map(|it| it.attribute(attribute).unwrap().into()))
}

#[must_use]
#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert_eq!(self.status, Some(status), "\n{stdout}\n{stderr}");
        self
    }

    /// Checks the status and all of standard output, and that standard error has only progress.
    #[track_caller]
    pub fn prints(self, status: i32, all: &str) {
        let run = self.exits(status);
        assert_eq!(run.stdout, all);
        assert_eq!(run.stderr.lines().find(|it| !it.ends_with(" left")), None);
    }

    #[track_caller]
    pub fn shows(&self, part: &str) -> &Self {
        assert!(self.stdout.contains(part), "no {part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn omits(&self, part: &str) -> &Self {
        assert!(!self.stdout.contains(part), "{part:?} in {self:#?}");
        self
    }

    /// Checks that standard error has `part`.
    #[track_caller]
    pub fn notes(&self, part: &str) -> &Self {
        assert!(self.stderr.contains(part), "no {part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn passes(self) -> Value {
        self.finds(&[])
    }

    /// The JSON object, after checking that its findings have exactly these ids.
    #[track_caller]
    pub fn finds(self, ids: &[&str]) -> Value {
        let object = self.exits(i32::from(!ids.is_empty())).object();
        assert_eq!(column(&object["findings"], "id"), ids, "{object:#}");
        object
    }

    /// The one finding, which has this id.
    #[track_caller]
    pub fn finding(self, id: &str) -> Value {
        self.finds(&[id])["findings"][0].take()
    }

    /// Checks that there is no verdict, and that the message names the `cause`.
    #[track_caller]
    pub fn refuses(self, status: i32, cause: &str) {
        self.exits(status).notes(cause).omits("PASS");
    }

    pub fn object(&self) -> Value {
        let object: Value = serde_json::from_str(&self.stdout).expect(&self.stderr);
        assert_eq!(object["version"], 1, "{object:#}");
        object
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}
