//! The test that killed a mutant in one run goes first in the next.

use rstest::rstest;

use super::*;
use crate::model::Engine;

/// Without a memory both engines would start with `a`, which is first by name and quicker.
fn library(a_kills: bool) -> String {
    format!(
        "pub fn yes() -> bool {{ true }}
        pub fn other() -> bool {{ true }}
        #[test] fn a() {{ assert!(yes() || {}); assert!(other()) }}
        #[test] fn z() {{
            (0..5_000_000).for_each(|it| {{ std::hint::black_box(it); }});
            assert!(yes())
        }}",
        !a_kills
    )
}

fn killer(bench: &Bench) -> Option<String> {
    bench.run().outcomes[0].killed_by.clone()
}

#[rstest]
fn it_outlasts_moved_lines_and_a_filtered_run(
    #[values(Engine::Woven, Engine::Rebuild)] engine: Engine,
) {
    let mut bench = Bench::package(&library(false));
    bench.write(".config/nextest.toml", "profile.default.test-threads = 1");
    bench.options.mutation.engine = engine;
    bench.options.mutation.examine_re = vec!["yes".into()];
    assert_eq!(killer(&bench).unwrap(), "tiny z");
    bench.write("src/lib.rs", format!("\n\n{}", library(true)));
    bench.options.mutation.examine_re = vec!["other".into()];
    assert_eq!(killer(&bench).unwrap(), "tiny a");
    bench.options.mutation.examine_re = vec!["yes".into()];
    assert_eq!(killer(&bench).unwrap(), "tiny z");
}

#[rstest]
fn a_killer_that_is_gone_kills_nothing(#[values(Engine::Woven, Engine::Rebuild)] engine: Engine) {
    let mut bench = Bench::package("pub fn yes() -> bool { true }\n#[test] fn calls() { yes(); }");
    bench.write("tests/gone.rs", "#[test] fn t() { assert!(tiny::yes()) }");
    bench.options.mutation.engine = engine;
    assert_eq!(killer(&bench).unwrap(), "tiny::gone t");
    fs::remove_file(bench.root.join("tests/gone.rs")).unwrap();
    assert_eq!(verdicts(&bench.run()), ["missed"]);
}

#[test]
fn a_doctest_is_remembered_though_its_name_holds_its_line() {
    let library = |a: &str| {
        format!(
            "/// ```\n/// {a}\n/// ```\npub struct A;
            /// ```
            /// (0..5_000_000).for_each(|it| {{ std::hint::black_box(it); }});
            /// assert!(tiny::yes());
            /// ```
            pub fn yes() -> bool {{ true }}"
        )
    };
    let bench = Bench::package(&library("tiny::yes();"));
    assert!(killer(&bench).unwrap().ends_with("yes (line 5)"));
    bench.write(
        "src/lib.rs",
        "\n".to_owned() + &library("assert!(tiny::yes());"),
    );
    assert!(killer(&bench).unwrap().ends_with("yes (line 6)"));
}
