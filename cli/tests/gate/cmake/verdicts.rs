//! One verdict on a CMake project, and the commands and flags that it shares with Cargo.

use serde_json::json;

use super::*;
use crate::command::column;
use crate::tree::{REPORTS, Run};

const SURVIVED: &str = "mutant-survived";

#[test]
fn the_usual_project_needs_no_settings_and_is_only_read() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    std::fs::remove_file(tree.root.join("ginproof.toml")).unwrap();
    // A build of the user's own names their programs, and must play no part.
    let _ = Run::of(tree.program("cmake").args(["-S.", "-Bbuild"])).exits(0);
    tree.write("src/unused.c", "int unused(void) { return 1; }\n")
        .commit_as_old();
    let report = tree.json("gate --dir tests").passes();
    assert_eq!(
        report["summary"],
        "1 of 1 test passed, 2 of 2 lines covered, 2 of 2 mutants caught"
    );
    let files = json!({"unit": ["src/ring.c"], "test": ["tests/ring_test.c"], "not_built": ["src/unused.c"]});
    assert_eq!(report["files"], files);
    assert_eq!(tree.reports_in("target/ginproof"), REPORTS);
    assert_eq!(tree.git("status --porcelain"), "?? target/\n");

    // The builds are used again, and none may keep a mutant or miss an edit.
    tree.tested_by("ring_free(3, 10); return 0;");
    let finding = tree.json("gate").finds(&[SURVIVED; 2])["findings"][1].take();
    assert_eq!(
        tree.listed("missed")[1],
        "src/ring.c:2:17: replace - with + in ring_free"
    );
    tree.replay(&finding).finding(SURVIVED);
    tree.tested_by("return ring_free(3, 10) != 8;");
    let finding = tree.json("gate").finding("test-failed");
    let replay = crate::command::text(&finding["replay"]);
    assert_eq!(replay, "ginproof coverage -- --exact 'ring_test ring'");
    tree.text(&replay["ginproof ".len()..])
        .exits(1)
        .shows("ring_test ring fails");
}

#[test]
fn the_engines_agree() {
    let tree = Tree::ring(&[FREE, FULL], CHECKS_ROOM);
    tree.settings("[cmake]\nargs = ['-GNinja']");
    let lists = |args| {
        let _ = tree.json(args).exits(1);
        ["caught", "missed"].map(|it| tree.listed(it))
    };
    let woven = lists("mutants");
    assert_eq!(woven, lists("mutants --engine rebuild"));
    assert_eq!(woven.each_ref().map(Vec::len), [5, 3]);
    assert_eq!(
        tree.text("mutants --list")
            .exits(0)
            .stdout
            .matches("src/ring.c:")
            .count(),
        8
    );
    assert_eq!(
        lists("mutants --operators boundaries,returns -E 'return value'")
            .concat()
            .len(),
        1
    );
}

#[test]
fn survivors_can_be_skipped_or_accepted() {
    let tree = Tree::ring(&[FREE, FULL], CHECKS_ROOM);
    tree.settings("[floors]\nsrc = 100\n[branch-floors]\nsrc = 100");
    tree.json("gate").finds(&[
        "floor-missed",
        "branch-floor-missed",
        SURVIVED,
        SURVIVED,
        SURVIVED,
    ]);
    assert_eq!(
        column(&tree.json("gate --accept").passes()["accepted"], "id").len(),
        5
    );
    tree.edit(
        "src/ring.c",
        "int ring_is_full",
        "/* Moved down. */\n\nint ring_is_full",
    );
    tree.json("gate").passes();
    tree.edit("src/ring.c", "    return 0;", "    if (size < 0)\n        return 1; /* ginproof: skip no ring is so small */\n    return 0;");
    let findings = tree.json("coverage").finding("branch-floor-missed");
    assert_eq!(findings["detail"], "   9 | 1/2 |     if (size < 0)");

    std::fs::remove_file(tree.root.join("ginproof-accepted.toml")).unwrap();
    tree.edit(
        "src/ring.c",
        "int ring_is_full",
        "// ginproof: skip it is going away\nint ring_is_full",
    );
    tree.json("gate").passes();
    tree.edit(
        "src/ring.c",
        "int ring_free",
        "// ginproof: skip nothing\nint ring_size;\nint ring_free",
    );
    tree.json("gate").finding("skip-unused");
}

#[test]
fn shards_merge_into_one_verdict() {
    let tree = Tree::ring(&[FREE, FULL], CHECKS_ROOM);
    for shard in 0..2 {
        let _ = tree.json(&format!("gate --shard {shard}/2 --out s{shard}"));
    }
    let merged = tree.json("merge s0 s1").finds(&[SURVIVED; 3]);
    assert_eq!(
        merged["total"]["branches"],
        json!({"covered": 1, "total": 2})
    );
    tree.edit("tests/ring_test.c", "!= 7", "!=  7");
    tree.json("merge s0 s1").refuses(2, "stale shards");
}

#[test]
fn only_the_sanitizer_sees_a_dropped_free() {
    let unit = "#include <stdlib.h>\nvoid ring_drop(void *ring) {\n    free(ring);\n}\n";
    let body = "void ring_drop(void *);\nvoid *volatile kept = malloc(8);\nring_drop(kept);\nkept = argc > 1 ? malloc(8) : 0;\nkept = 0;";
    let tree = Tree::ring(&[unit], body);
    tree.json("mutants").finding(SURVIVED);
    tree.write("ginproof.toml", "").with_tests(&format!(
        "{ONE_TEST}add_test(NAME leaky COMMAND ring_test leak)\n"
    ));
    for engine in ["woven", "rebuild"] {
        let run = tree.text(&format!("mutants --engine {engine}")).exits(0);
        run.shows("Mutants caught only under AddressSanitizer:\n  src/ring.c:3:5: delete free(ring) in ring_drop");
        run.shows("ring_test leaky leaks without any mutant");
    }
    tree.with_tests(&format!("{ONE_TEST}target_compile_options(ring PRIVATE $<$<BOOL:1>:-fsanitize=thread>)\nset_target_properties(ring_test PROPERTIES LINK_FLAGS -fsanitize=thread)\n"));
    tree.text("mutants")
        .exits(1)
        .shows("survivors had no second run");
}

#[test]
fn the_way_in_which_files_are_saved_changes_no_verdict() {
    let unit = "/* caf\u{e9} */ int ring_free(int used, int size) { // \\\n    return 0;\n    return size /* \u{e9} */ -\n        used + !*\"\u{e9}\";\n}\n";
    let tree = Tree::ring(&[unit], CHECKS_FREE);
    let lists = || {
        let report = tree.json("gate").exits(1).object();
        let places = |list| {
            Vec::from_iter(
                tree.listed(list)
                    .iter()
                    .map(|it| it.split_once(' ').unwrap().0.to_owned()),
            )
        };
        (
            places("caught"),
            places("missed"),
            report["summary"].clone(),
        )
    };
    let plain = lists();
    for name in [
        "src/ring.c",
        "tests/ring_test.c",
        "CMakeLists.txt",
        "ginproof.toml",
    ] {
        let windows = tree.read(name).replace('\n', "\r\n");
        let latin_1 = windows.chars().map(|it| it as u8);
        tree.write(name, Vec::from_iter("\u{feff}".bytes().chain(latin_1)));
    }
    assert_eq!(lists(), plain);
}

#[test]
fn doctor_knows_what_a_cmake_project_needs() {
    let tree = Tree::ring(&[FREE], CHECKS_FREE);
    for (compilers, counter) in [(GCC, "gcov"), (CLANG, "llvm-profdata")] {
        let report = tree.compiled_by(compilers, "doctor").passes();
        assert!(
            column(&report["tools"], "name").contains(&&json!(counter)),
            "{report:#}"
        );
    }
    let report = tree
        .compiled_by(["no-such-cc", "g++"], "doctor")
        .exits(3)
        .object();
    assert_eq!(
        column(&report["findings"], "message"),
        ["no-such-cc is missing"]
    );
}

#[test]
fn settings_name_the_projects_own_checks_and_logging() {
    let unit = "#define TRY(call) do { if ((call) != 0) return 1; } while (0)\nint atoi(const char *);\n\
                int count(int n) { return 0; } // ginproof: skip a stub\nvoid tx_log(const char *text) {}\n\
                int ring_free(int used, int size) {\n    TRY(atoi(\"0\"));\n    count(1);\n    tx_log(\"a\");\n    return size;\n}\n";
    let tree = Tree::ring(&[unit], "ring_free(0, 0);");
    tree.write(
        "ginproof.toml",
        "[mutants]\ncheck-macros = ['TRY']\nskip-calls = ['count']\nmutate-calls = ['tx_log']\n",
    );
    let listed = tree
        .json("mutants --list --operators statements,errors")
        .object();
    let changes = [
        "6:5: ignore the error of atoi(\"0\")",
        "6:5: delete TRY(atoi(\"0\"))",
        "8:5: delete tx_log(\"a\")",
    ];
    assert_eq!(
        listed["mutants"],
        json!(changes.map(|it| format!("src/ring.c:{it} in ring_free")))
    );
    tree.edit("ginproof.toml", "TRY", "TYR")
        .text("mutants")
        .refuses(2, "TYR, which no unit calls");
}
