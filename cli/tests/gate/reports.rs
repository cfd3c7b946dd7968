//! What each report says, and that the user's text stays text in it.

use rstest::rstest;
use serde_json::{Value, json};

use crate::command::{attributes, column};
use crate::tree::{DOUBLE, NOT_RUN, Run, TEST, Tree};

const HOSTILE: &str = "pub fn markup() -> usize { \"</td><script>{{ 7*7 }}]]>```%0A\".len() }\n";

#[rstest]
fn the_junit_file_may_be_among_the_reports(#[values("junit.xml", "mine.xml")] name: &str) {
    let tree = Tree::package(&[DOUBLE, TEST]);
    for _ in 0..2 {
        tree.json(&format!("coverage -o out --junit out/{name}"))
            .passes();
        let junit = tree.read(&format!("out/{name}"));
        assert_eq!(attributes(&junit, "testsuites", "tests"), ["1"]);
    }
}
#[test]
fn every_report_carries_the_verdict_and_escapes_the_source() {
    let tree = Tree::package(&[DOUBLE, HOSTILE, TEST]);
    tree.configure("floors.src = 100");
    let github = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_STEP_SUMMARY", "step.md"),
    ];
    let run = Run::of(
        tree.command("gate --operators cargo-mutants --json --out out")
            .envs(github),
    );
    let stderr = run.stderr.clone();
    let annotations = Vec::from_iter(stderr.lines().filter(|line| line.starts_with("::")));
    run.finds(&[
        "floor-missed",
        NOT_RUN,
        "mutant-survived",
        "mutant-survived",
    ]);

    assert_eq!(annotations.len(), 4);
    let start = "::error file=src/lib.rs,line=4,title=floor-missed::3 of 4";
    assert!(annotations[0].starts_with(start));
    assert!(annotations[0].contains("```%250A"));

    let page = tree.read("out/report.html");
    assert!(page.contains("<title>ginproof: FAIL</title>"));
    assert!(page.contains("&lt;script&gt;{{ 7*7 }}") && !page.contains("<script>"));
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.contains("<tr id=\"f0-4\" class=\"uncovered\">"));
    assert!(page.contains("href=\"#f0-4\""));
    assert_eq!(page.matches("<tr class=\"survivor\">").count(), 2);
    assert!(!page.contains("http://") && !page.contains("https://") && !page.contains("src="));

    let summary = tree.read("out/summary.md");
    assert!(summary.starts_with("## ginproof: FAIL"));
    assert!(summary.contains("| tiny | 1/1 | 3/4  75.0% | 4/6 |"));
    assert!(summary.contains(&format!("````diff\n   4 | {HOSTILE}````\n")));
    assert_eq!(tree.read("step.md"), summary);

    let lcov = "SF:src/lib.rs\nDA:1,1\nDA:2,1\nDA:3,1\nDA:4,0\nLF:4\nLH:3\nend_of_record\n";
    assert_eq!(tree.read("out/lcov.info"), lcov);

    let junit = tree.read("out/junit.xml");
    assert_eq!(attributes(&junit, "failure", "type").len(), 4);
    assert_eq!(attributes(&junit, "testsuites", "tests"), ["9"]);
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let failure = junit.descendants().find(|it| it.has_tag_name("failure"));
    assert!(failure.unwrap().text().unwrap().contains(HOSTILE));

    let stored = |name| serde_json::from_str::<Value>(&tree.read(&format!("out/{name}"))).unwrap();
    for name in ["results.json", "mutants.out/ginproof.json"] {
        assert_eq!(stored(name)["version"], 1, "{name}");
    }
    let elements = stored("mutation.json");
    assert_eq!(elements["schemaVersion"], "2");
    let file = &elements["files"]["src/lib.rs"];
    assert_eq!(file["source"], tree.read("src/lib.rs"));
    let statuses = [&["Killed"; 4][..], &["NoCoverage"; 2]].concat();
    assert_eq!(column(&file["mutants"], "status"), statuses);
    let operator = json!({"start": {"line": 2, "column": 7}, "end": {"line": 2, "column": 8}});
    assert_eq!(file["mutants"][2]["location"], operator);
}

#[test]
fn many_survivors_take_a_line_each_and_the_table_comes_last() {
    let weak = "pub fn sum(x: u32) -> u32 {\n    x + x + x + x + x + x\n}\n";
    let tree = Tree::package(&[weak, "#[test] fn t() { sum(0); }\n"]);
    let text = tree.text("mutants --operators cargo-mutants");
    let text = text.exits(1).stdout;
    let start = "mutant-survived: 12 mutants not caught\n  at: src/lib.rs\n    sum\n      \
                 2:5     replace sum -> u32 with 0\n";
    assert!(text.starts_with(start), "{text}");
    let end = "tiny             0/12\n\nReport: target/ginproof/report.html\n\nFAIL: 0 of 12";
    assert!(text.contains(end), "{text}");
    let replay = text.lines().find_map(|it| it.strip_prefix("  replay: "));
    let again = tree.replay(&json!({ "replay": replay }));
    again.finds(&["mutant-survived"; 12]);
}

#[test]
fn a_tests_name_and_output_stay_text() {
    let tree = Tree::package(&[DOUBLE]);
    let harness = r#"fn main() {
        let args: Vec<String> = std::env::args().collect();
        if args.iter().any(|arg| arg == "--ignored") { return; }
        if args.iter().any(|arg| arg == "--list") { return println!("<img>&\"*x*: test"); }
        panic!("<script>\x07");
    }"#;
    tree.write("tests/odd.rs", harness)
        .configure("[[test]]\nname = 'odd'\nharness = false");
    let finding = tree.json("coverage --out out").finding("test-failed");
    assert_eq!(finding["message"], "tiny::odd <img>&\"*x* fails");
    for file in ["report.html", "junit.xml"] {
        let text = tree.read(&format!("out/{file}"));
        assert!(text.contains("&lt;img&gt;&amp;&quot;") && text.contains("&lt;script&gt;"));
        assert!(!text.contains("<img") && !text.contains("<script>") && !text.contains('\x07'));
    }
    let summary = tree.read("out/summary.md");
    assert!(summary.contains(r#"&lt;img&gt;&amp;"\*x\* fails"#));
}

#[test]
fn no_source_or_output_reaches_the_runner_as_a_command() {
    let source = "pub fn text() -> usize {\n\"\n::warning::a ##[error]b\n\".len()\n}
        #[test] fn t() { text(); assert!(std::env::var(\"LOUD\").is_err(), \"\\n::stop-commands::x\\n\\x1b[2J\") }";
    let tree = Tree::package(&[source]);
    for (loud, shown) in [
        (None, "::warning::a"),
        (Some(("LOUD", "1")), "::stop-commands::x"),
    ] {
        let mut gate = tree.command("gate");
        let run = Run::of(gate.env("GITHUB_ACTIONS", "true").envs(loud)).exits(1);
        run.shows(shown);
        for line in run.stdout.lines().chain(run.stderr.lines()) {
            let is_command = line.trim_start().starts_with("::") || line.contains("##[");
            assert!(!is_command || line.starts_with("::error "), "{line}");
        }
        assert!(!tree.read("target/ginproof/summary.md").contains('\x1b'));
    }
}

#[rstest]
fn the_users_own_files_under_out_are_kept(
    #[values("gate", "gate -p nobody", "merge s0")] command: &str,
) {
    let tree = Tree::package(&[DOUBLE, TEST]);
    tree.write("docs/summary.md", "mine");
    tree.text(&format!("{command} --out docs"))
        .refuses(2, "docs/summary.md is not as ginproof wrote it");
    assert_eq!(tree.read("docs/summary.md"), "mine");
    assert_eq!(tree.root.join("docs").read_dir().unwrap().count(), 1);
}

#[test]
fn reports_may_lie_beside_files_that_the_build_needs() {
    let includes = "#![doc= include_str!(\"../docs/intro.md\")]\n";
    let tree = Tree::package(&[includes, DOUBLE, TEST]);
    tree.write("docs/intro.md", "Words.");
    for _ in 0..2 {
        tree.json("mutants --out docs").passes();
    }
}
