//! `--base` and `--in-diff` on a CMake project.

use super::*;

const SURVIVED: &str = "mutant-survived";

#[test]
fn a_change_answers_for_its_own_lines() {
    let tree = Tree::ring(&[FREE, FULL], CHECKS_ROOM);
    tree.settings("[branch-floors]\nsrc = 100").commit_as_old();
    tree.edit("src/ring.c", "size - used", "-used + size")
        .write("notes.md", "Prose.")
        .write("build/CMakeCache.txt", "")
        .write("build/a.c", "");
    assert_eq!(
        tree.json("gate --base old").passes()["total"]["mutants"]["caught"],
        3
    );
    tree.edit(
        "src/ring.c",
        "    return -used",
        "    if (used < 0)\n        return size;\n    return -used",
    );
    tree.write("change.diff", tree.git("diff"));
    let report = tree.json("gate --in-diff change.diff").exits(1).object();
    assert_eq!(report["findings"][0]["location"], "src/ring.c:2");
    assert!(
        tree.survivors()
            .iter()
            .all(|it| it.ends_with("in ring_free")),
        "{:?}",
        tree.survivors()
    );
}

#[test]
fn a_weakened_test_answers_for_what_it_no_longer_checks() {
    let checks_all =
        "return ring_free(3, 10) != 7 || ring_is_full(3, 10) || !ring_is_full(11, 10);";
    let tree = Tree::ring(&[FREE, FULL], checks_all);
    tree.settings("[branch-floors]\nsrc = 100")
        .commit_as_old()
        .tested_by(CHECKS_ROOM);
    tree.json("gate --base old")
        .finds(&["branch-floor-missed", SURVIVED]);
    assert_eq!(
        tree.survivors(),
        ["replace condition used >= size with false in ring_is_full"]
    );
}
