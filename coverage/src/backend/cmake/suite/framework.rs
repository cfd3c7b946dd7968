//! GoogleTest and Catch2: how to list a program's cases, run one, and see that it ran.

use std::path::Path;

use super::case::Program;
use crate::files;

/// What GoogleTest prints for a flag that it doesn't know, before it exits with 0.
const HELP: &str = "This program contains tests written using Google Test";
const RAN_NOTHING: [&str; 3] = [
    "] 0 tests from 0 test",
    "No test cases matched",
    "\nNo tests ran",
];
/// What Catch2 3 exits with if it skips every case.
const CATCH_SKIPPED: i32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framework {
    GoogleTest,
    Catch2,
    Catch3,
}

/// What a report says of the one case that was asked for.
#[derive(PartialEq)]
pub(super) enum Reported {
    Ran,
    Skipped,
    Absent,
}

impl Framework {
    /// By what the file holds, since an unknown program may do anything with a flag.
    pub fn of(file: &Path) -> Option<Self> {
        let bytes = std::fs::read(file)
            .ok()
            .filter(|it| it.starts_with(b"\x7fELF"))?;
        let has = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
        match () {
            () if has("N7testing4TestE") || has("_ZN7testing8UnitTest") => Some(Self::GoogleTest),
            () if has("--list-test-names-only") => Some(Self::Catch2),
            () if has("N5Catch") => Some(Self::Catch3),
            () => None,
        }
    }

    /// The program that lists the cases which `program` runs. `report` is a file that it may write.
    pub fn lister(self, program: &Program, report: &Path) -> Program {
        let words = match self {
            Self::GoogleTest => vec![
                "--gtest_list_tests".into(),
                self.report_flags(report).concat(),
            ],
            Self::Catch2 => vec!["--list-test-names-only".into()],
            Self::Catch3 => ["--list-tests", "--verbosity", "quiet"]
                .map(Into::into)
                .into(),
        };
        program.with(words)
    }

    /// `None` if the program did not list them, as when its `main` ignores its arguments.
    pub fn cases(self, output: &str, report: &Path) -> Option<Vec<String>> {
        if self != Self::GoogleTest {
            let names = output.lines().filter(|it| !it.is_empty());
            let unquoted = names.map(|it| {
                it.strip_prefix("\"#")
                    .map_or(it.into(), |it| format!("#{}", it.trim_end_matches('"')))
            });
            return Some(unquoted.collect());
        }
        let text = files::read_text(report).ok()?;
        let document = roxmltree::Document::parse(&text).ok()?;
        let cases = document
            .descendants()
            .filter(|it| it.has_tag_name("testcase"));
        cases
            .map(|it| {
                Some(format!(
                    "{}.{}",
                    it.parent()?.attribute("name")?,
                    it.attribute("name")?
                ))
            })
            .collect()
    }

    /// Catch2 adds a name to the ones that it has, and so can't narrow them.
    pub fn can_split(self, program: &Program) -> bool {
        program.rules.hold_for_each_case()
            && (self == Self::GoogleTest || program.arguments.len() == 1)
    }

    pub fn is_disabled(self, program: &Program, case: &str) -> bool {
        let runs_all = |it: &String| it.trim_end_matches("=1") == "--gtest_also_run_disabled_tests";
        self == Self::GoogleTest
            && case.split(['.', '/']).any(|it| it.starts_with("DISABLED_"))
            && !program.arguments.iter().any(runs_all)
    }

    /// Whether the project has told the program which cases to run.
    pub fn is_filtered(self, program: &Program) -> bool {
        match self {
            Self::GoogleTest => {
                program.variables.contains_key("GTEST_FILTER")
                    || program
                        .arguments
                        .iter()
                        .any(|it| it.contains("gtest_filter"))
            }
            _ => program.arguments.len() > 1,
        }
    }

    pub fn only(self, program: &Program, case: &str) -> Program {
        let escaped = |it: char| {
            ["\\", ""][usize::from(!"\\,[]\"~*".contains(it))].to_owned()
                + it.encode_utf8(&mut [0; 4])
        };
        let mut program = program.with([match self {
            Self::GoogleTest => format!("--gtest_filter={case}"),
            _ => case.chars().map(escaped).collect(),
        }]);
        if self == Self::Catch3 {
            program.rules.skip_status.get_or_insert(CATCH_SKIPPED);
        }
        program
    }

    pub fn report_flags(self, report: &Path) -> Vec<String> {
        match self {
            Self::GoogleTest => vec![format!("--gtest_output=xml:{}", report.display())],
            _ => vec![
                "--reporter=xml".into(),
                "--out".into(),
                report.display().to_string(),
            ],
        }
    }

    /// It looks for text, since a test's own output may keep the report from being valid XML.
    pub fn reported(self, report: &Path) -> Reported {
        let text = files::read_text(report).unwrap_or_default();
        match self {
            Self::GoogleTest if text.contains(" result=\"skipped\"") => Reported::Skipped,
            Self::GoogleTest if text.contains(" status=\"run\"") => Reported::Ran,
            Self::Catch2 | Self::Catch3 if text.contains("<TestCase ") => Reported::Ran,
            _ => Reported::Absent,
        }
    }
}

/// For a program that was not split, and may stand behind a script: why its pass is none.
pub(super) fn ran_nothing(output: &str) -> Option<&'static str> {
    let has_passed = output.contains("[       OK ]") || output.contains("All tests passed");
    match () {
        () if has_passed => None,
        () if output.contains(HELP) => Some("GoogleTest rejects its flags, and runs no case"),
        () => RAN_NOTHING
            .iter()
            .any(|it| output.contains(it))
            .then_some("its filter matches no case"),
    }
}
