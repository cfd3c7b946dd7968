//! Living with survivors: `--accept`, skip comments, `--list`, `--iterate` and `--fail-fast`.

use serde_json::json;

use crate::tree::{DOUBLE, NOT_RUN, TEST, Tree, YES};

const UNTESTED: &str = "pub fn untested(a: u32) -> u32 { a + 5 }\n";
const FILE: &str = "ginproof-accepted.toml";
const SURVIVED: &str = "mutant-survived";
const THEIRS: &str = "--operators cargo-mutants";

#[test]
fn a_function_that_no_test_runs_fails_the_gate_with_no_floor_and_no_mutant() {
    let source = "pub enum Op { Put, Get }\npub fn first() -> Op { Op::Get }\n";
    let tree = Tree::package(&[DOUBLE, TEST, source]);
    let report = tree.json("gate").finds(&[NOT_RUN]);
    assert_eq!(report["findings"][0]["message"], "no test runs first");
    assert_eq!(report["no_viable_mutant"], json!(["src/lib.rs:9: first"]));
    tree.replay(&report["findings"][0]).finds(&[NOT_RUN]);
}

#[test]
fn a_nested_function_has_its_own_count_and_a_macros_body_may_have_none() {
    let source = "pub fn outer() -> u8 {
        fn short() -> u8 { 1 }
        fn long() -> u8 {
            2
        }
        hidden()
    }
    #[respan::it]
    fn hidden() -> u8 {
        3
    }
    #[test] fn t() { outer(); }";
    let respan = "use proc_macro::TokenStream;
        #[proc_macro_attribute]
        pub fn it(_: TokenStream, item: TokenStream) -> TokenStream { item.to_string().parse().unwrap() }";
    let tree = Tree::package(&[source]);
    tree.configure("units = ['tiny']\n[dependencies]\nrespan.path = 'respan'")
        .member("respan", "respan", "[lib]\nproc-macro = true", &[respan]);
    let report = tree.json("coverage").finds(&[NOT_RUN; 2]);
    assert_eq!(report["no_line_counts"], json!(["src/lib.rs:9: hidden"]));
}

#[test]
fn accepted_findings_outlast_edits_and_excuse_nothing_new() {
    let tree = Tree::package(&[DOUBLE, TEST, UNTESTED]);
    tree.configure("floors.src = 100");
    tree.json("gate --accept").passes();
    let written = tree.read(FILE);
    let formatted =
        "pub fn untested(\r\n    a: u32,\r\n) -> u32 {\r\n    a // Why.\r\n    + 5\r\n}\r\n";
    tree.library(&["// A new first line.\n", formatted, DOUBLE, TEST]);
    let report = tree.json("gate").passes();
    assert_eq!(report["accepted"][1]["message"], "no test runs untested");
    assert_eq!(report["stale"], json!([]));

    tree.library(&[DOUBLE, TEST, UNTESTED, YES]);
    tree.json("gate -F 'untested|yes ->'")
        .finds(&["floor-missed", NOT_RUN, SURVIVED]);
    tree.write(FILE, written.replace("version = 1", "version = 7"));
    tree.text("gate --accept").refuses(2, "version is 7");
}

#[test]
fn a_change_to_the_accepted_findings_tries_only_what_it_takes_back() {
    let tree = Tree::package(&[DOUBLE, TEST, YES, UNTESTED]);
    let mutants = |flags| tree.json(&format!("mutants {THEIRS} --accepted ci/ok.toml {flags}"));
    mutants("--accept").passes();
    tree.write(".gitignore", "target").commit_as_old();
    let old = tree.read("ci/ok.toml");
    let kept = old
        .split_inclusive('\n')
        .filter(|it| !it.contains("replace yes"));
    tree.write("ci/ok.toml", String::from_iter(kept));
    let report = mutants("--base old").finds(&[SURVIVED]);
    assert_eq!(report["summary"], "the change only: 0 of 1 mutant caught");

    // An edit to a test has all mutants tried, but what is accepted needs no run of the base.
    tree.write("ci/ok.toml", old)
        .edit("src/lib.rs", "(3), 6", "(4), 8");
    let run = mutants("--base old");
    assert!(!run.stderr.contains("the base"), "{}", run.stderr);
    assert_eq!(run.passes()["total"]["mutants"]["missed"], 5);
}

#[test]
fn a_merge_accepts_for_its_shards() {
    let tree = Tree::package(&[YES, "#[test] fn t() { yes(); }"]);
    tree.text("mutants --shard 0/1 --accept")
        .refuses(2, "give --accept to `merge`");
    tree.json(&format!("mutants {THEIRS} --shard 0/1 --out s0"))
        .finds(&[SURVIVED]);
    tree.json("merge s0 --accept").passes();
    tree.json("merge s0").passes();
    std::fs::rename(tree.root.join(FILE), tree.root.join("other.toml")).unwrap();
    tree.json("merge s0").finds(&[SURVIVED]);
    tree.json("merge s0 --accepted other.toml").passes();
}

#[test]
fn a_comment_skips_a_line_until_a_change_takes_it_away() {
    let comment = " // ginproof: skip only a tuning hint";
    let hint = format!(
        "pub fn hint() -> u32 {{ 40 + 2 }}{comment}\n#[test]\nfn touches() {{ hint(); }}\n"
    );
    let tree = Tree::package(&[DOUBLE, TEST, &hint]);
    let run = tree.text("gate").exits(0);
    run.shows("mutants: only a tuning hint")
        .shows("mutants skipped");

    let unused = "// ginproof: skip a type\npub struct S;\n";
    tree.write(".gitignore", "target")
        .commit_as_old()
        .library(&[DOUBLE, TEST, &hint.replace(comment, ""), unused]);
    let report = tree.json("gate --base old").exits(1).object();
    let mut ids = crate::command::column(&report["findings"], "id");
    ids.dedup();
    assert_eq!(ids, [SURVIVED, "skip-unused"]);
}

#[test]
fn the_list_has_what_a_run_would_try_and_needs_no_build() {
    let skipped = "pub fn no() -> bool { nonsense } // ginproof: skip why\n";
    let tree = Tree::package(&[skipped, DOUBLE, YES]);
    tree.write("target/ginproof/results.json", "the last run's");
    let list = |flags| format!("gate --list {THEIRS} {flags}");
    let run = tree.text(&list("-E double")).exits(0);
    assert_eq!(
        run.stdout,
        "src/lib.rs:5:24: replace yes -> bool with false\n"
    );
    let report = tree.json(&list("--shard 1/2")).exits(0).object();
    assert_eq!(report["mutants"].as_array().unwrap().len(), 2);
    assert_eq!(tree.read("target/ginproof/results.json"), "the last run's");
    assert_eq!(
        tree.root
            .join("target/ginproof")
            .read_dir()
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn iterating_outlasts_edits_and_a_broken_build_and_never_passes() {
    let tree = Tree::package(&[DOUBLE, TEST, YES]);
    let mutants = |flags: &str| format!("mutants {THEIRS} {flags}");
    tree.text(&mutants("--iterate"))
        .refuses(2, "no run has left any");
    tree.json(&mutants("")).finds(&[SURVIVED]);
    tree.library(&[YES, "#[test] fn t() { nonsense }"]);
    tree.text(&mutants("--iterate")).refuses(3, "nonsense");

    tree.library(&["\n", YES, DOUBLE, "#[test] fn t() { assert!(yes()) }"]);
    let shard = tree.json(&mutants("--iterate --shard 0/1")).passes();
    assert_eq!(shard["status"], "partial");
    let run = tree.text("merge target/ginproof --out merged").exits(0);
    run.shows("PARTIAL: earlier survivors only: 1 of 1 mutant caught")
        .omits("PASS");
    for report in ["summary.md", "report.html"] {
        assert!(
            tree.read(&format!("merged/{report}"))
                .contains("ginproof: PARTIAL")
        );
    }
}

#[test]
fn fail_fast_goes_on_past_accepted_survivors() {
    let tree = Tree::package(&[UNTESTED, DOUBLE, TEST]);
    tree.json(&format!("mutants {THEIRS} --accept")).passes();
    let report = tree
        .json(&format!("mutants {THEIRS} --fail-fast -j1"))
        .passes();
    assert_eq!(
        report["summary"],
        "4 of 8 mutants caught, 4 findings accepted"
    );
}

#[test]
fn the_settings_can_leave_a_function_that_no_test_runs_to_the_floors() {
    let tree = Tree::package(&[DOUBLE, TEST, "pub fn unrun() {}\n"]);
    tree.configure("allow-unrun-functions = true");
    tree.json("coverage").passes();
    tree.configure("allow-unrun-functions = true\nfloors.src = 100");
    let _ = tree.json("coverage").finds(&["floor-missed"]);
}

#[test]
fn a_function_that_only_the_compiler_runs_has_run_if_a_mutant_of_it_is_caught() {
    let source = "const fn yes() -> bool {\n true\n}\nconst YES: bool = yes();\n#[test] fn t() { assert!(YES) }";
    let report = Tree::package(&[DOUBLE, TEST, source]).json("gate").passes();
    assert_eq!(report["no_line_counts"], json!(["src/lib.rs:8: yes"]));
}

#[test]
fn by_default_a_dropped_call_and_an_ignored_error_are_found() {
    let source =
        "pub fn shut(log: &mut Vec<u8>, flush: fn(&mut Vec<u8>) -> Option<()>) -> Option<()> {
        flush(log)?;
        log.reverse();
        log.is_empty().then_some(())
    }
    #[test] fn t() {
        assert_eq!(shut(&mut vec![1], |it| Some(it.clear())), Some(()));
        assert_eq!(shut(&mut vec![1], |_| Some(())), None);
    }";
    let tree = Tree::package(&[source]);
    let _ = tree.json("gate").finds(&["mutant-survived"; 2]);
    let survivors = [
        "ignore the error of flush(log) in shut",
        "delete log.reverse() in shut",
    ];
    assert_eq!(tree.survivors(), survivors);
}

#[test]
fn what_is_accepted_under_one_feature_does_not_excuse_its_twin_under_another() {
    let twins = "#[cfg(feature = \"fast\")]\npub fn yes() -> bool { true }
        #[cfg(not(feature = \"fast\"))]\npub fn yes() -> bool { true }\n";
    let tree = Tree::package(&[DOUBLE, TEST, twins]);
    tree.configure("[features]\nfast = []");
    let _ = tree.json("gate --features fast --accept").exits(0);
    let _ = tree.json("gate").finds(&[NOT_RUN, "mutant-survived"]);
}
