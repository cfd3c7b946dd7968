//! Test programs with `harness = false`.

use rstest::rstest;

use crate::tree::{DOUBLE, TEST, Tree, YES};

fn with_program(main: &str) -> Tree {
    let tree = Tree::package(&[DOUBLE, TEST, YES]);
    tree.configure("floors.src = 100\n[[test]]\nname = 'my-plain'\nharness = false")
        .write("tests/my-plain.rs", format!("fn main() {{ {main} }}"));
    tree
}

#[rstest]
#[case::silent_when_listed("if std::env::args().len() == 1 { assert!(!tiny::yes()) }")]
#[case::seems_to_list(
    "println!(\"running: test\"); assert!(tiny::yes() && std::env::args().len() > 1)"
)]
#[case::whatever_it_is_asked("tiny::yes(); std::process::exit(3)")]
fn a_failing_program_fails_the_gate(#[case] main: &str) {
    let tree = with_program(main);
    let finding = &tree.json("gate").finds(&["test-failed"])["findings"][0];
    assert_eq!(finding["message"], "tiny::my-plain (program) fails");
    tree.replay(finding).notes("test failed, to rerun");
}

#[rstest]
fn a_program_covers_lines_and_kills_mutants(#[values("woven", "rebuild")] engine: &str) {
    let tree = with_program("assert!(tiny::yes()); println!(\"all good\")");
    let summary = "2 of 2 tests passed, 4 of 4 lines covered, 1 of 1 mutant caught";
    assert_eq!(
        tree.json(&format!("gate -F yes --engine {engine}"))
            .passes()["summary"],
        summary
    );
    let as_nextest = format!("mutants -F yes --engine {engine} --test-tool nextest");
    tree.json(&as_nextest).finds(&["mutant-survived"]);
}

#[test]
fn a_test_beside_a_program_can_be_replayed() {
    let tree = with_program("tiny::yes(); println!(\"all good\")");
    tree.edit("src/lib.rs", "6", "7");
    let finding = &tree.json("coverage").finds(&["test-failed"])["findings"][0];
    let _ = tree.replay(finding).exits(100);
}
