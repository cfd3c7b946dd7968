//! The gate's line counts, held to those of a bare `cargo llvm-cov nextest`.

use std::collections::BTreeMap;

use ginproof_coverage::tools::{Tool, Toolchain};

use crate::tree::{NOT_RUN, Run, Tree};

const LIBRARY: &str = r#"mod shapes;
pub use shapes::*;

pub fn sign(x: i32) -> &'static str {
    if x < 0 {
        return "minus";
    }
    match x {
        0 => "zero",
        _ => "plus",
    }
}

pub fn sum(texts: &[&str]) -> Result<u32, std::num::ParseIntError> {
    let mut sum = 0;
    for text in texts {
        // A comment, and a blank line.

        sum += text.parse::<u32>()?;
    }
    Ok(sum)
}

pub fn unused() -> u32 {
    42
}
"#;

const SHAPES: &str = r"macro_rules! twice {
    ($x:expr) => {
        $x + $x
    };
}

pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b {
        a
    } else {
        b
    }
}

pub fn doubled(x: Option<u32>) -> u32 {
    x.map_or_else(
        || {
            eprintln!();
            0
        },
        |x| twice!(x),
    )
}
";

/// Two binaries, each with its own instance of the generic function.
const TESTS: [&str; 2] = [
    "#[test] fn t() { assert_eq!((tiny::sign(1), tiny::larger(2, 1)), (\"plus\", 2)); }",
    "#[test] fn t() {
        assert_eq!((tiny::sum(&[\"1\", \"2\", \"3\"]), tiny::sign(0)), (Ok(6), \"zero\"));
        assert_eq!((tiny::larger('a', 'b'), tiny::doubled(Some(2))), ('b', 4));
    }",
];

/// How often each line ran, by file name and line.
type Counts = BTreeMap<(String, u32), u64>;

fn counts(lcov: &str) -> Counts {
    let (mut counts, mut file) = (Counts::new(), "");
    for line in lcov.lines() {
        match line.split_once(':') {
            Some(("SF", path)) => file = path.rsplit('/').next().unwrap(),
            Some(("DA", pair)) => {
                let (line, hits) = pair.split_once(',').unwrap();
                counts.insert((file.into(), line.parse().unwrap()), hits.parse().unwrap());
            }
            _ => {}
        }
    }
    counts
}

fn counted_by_llvm_cov(tree: &Tree) -> Counts {
    let toolchain = Toolchain::of(&tree.root).unwrap();
    let find = |tool| toolchain.find(tool).unwrap().path;
    let installed = [Tool::CargoLlvmCov, Tool::Nextest].map(|tool| find(tool).with_file_name(""));
    let path = std::env::var_os("PATH").unwrap();
    let path = installed.into_iter().chain(std::env::split_paths(&path));
    let mut cargo = tree.program("cargo");
    cargo.args(["llvm-cov", "nextest", "--lcov"]);
    cargo.env("PATH", std::env::join_paths(path).unwrap());
    cargo.env("LLVM_COV", find(Tool::LlvmCov));
    cargo.env("LLVM_PROFDATA", find(Tool::LlvmProfdata));
    counts(&Run::of(&mut cargo).exits(0).stdout)
}

#[test]
fn every_line_has_the_count_that_cargo_llvm_cov_gives_it() {
    let tree = Tree::package(&[LIBRARY]);
    tree.write("src/shapes.rs", SHAPES);
    tree.write("tests/one.rs", TESTS[0])
        .write("tests/two.rs", TESTS[1]);
    let report = tree.json("coverage").finds(&[NOT_RUN]);
    let theirs = counted_by_llvm_cov(&tree);
    assert_eq!(counts(&tree.read("target/ginproof/lcov.info")), theirs);

    let covered = theirs.values().filter(|&&hits| hits != 0).count();
    let lines = &report["units"][0]["lines"];
    assert_eq!(
        [&lines["covered"], &lines["total"]],
        [covered, theirs.len()]
    );
    let at = |line| theirs[&("lib.rs".to_owned(), line)];
    assert_eq!([at(5), at(6), at(19), at(25)], [2, 0, 3, 0]);
}
