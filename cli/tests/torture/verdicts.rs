//! Small programs with the commonest bugs of HIP code, and correct ones that look like them.

use rstest::rstest;

use crate::Folder;
use crate::command::{column, text};
use crate::programs::programs;

const SOURCE: &str = include_str!("verdicts.c");

#[test]
fn each_program_gets_its_verdict() {
    let folder = Folder::with_library();
    folder.compile("cases", SOURCE);
    let cases = SOURCE
        .lines()
        .filter_map(|it| it.strip_prefix("CASE(")?.split_once(')'));
    let (mut got, mut owed) = (Vec::new(), Vec::new());
    for (case, _) in cases {
        let [name, verdict, settings] = Vec::from_iter(case.split(", ")).try_into().unwrap();
        let report = folder.json(&format!("--hip {settings} -- ./cases {name}"));
        assert_ne!(report["status"], "could_not_run", "{name}: {report}");
        let ids = Vec::from_iter(column(&report["findings"], "id").into_iter().map(text));
        got.push(format!("{name}: {}", ids.join(" ")));
        owed.push(format!("{name}: {}", verdict.replace("none", "")));
    }
    assert_eq!((got.len(), got), (14, owed));
}

#[rstest]
#[case("devices=1", 1)]
#[case("devices=0", 100)]
fn with_no_device_a_bad_argument_is_not_looked_at(
    programs: Folder,
    #[case] settings: &str,
    #[case] error: i32,
) {
    let line = format!("GINPROOF_HIP={settings} LD_LIBRARY_PATH=hip/lib ./program passes_null");
    programs.shell(&line).prints(error, "");
}
