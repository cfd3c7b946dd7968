//! The keys of `mutants.toml` that cargo-mutants doesn't apply for us.

use crate::tree::{REPORTS, Tree, YES};

#[test]
fn output_says_where_the_reports_go_unless_a_flag_does() {
    let tree = Tree::package(&[YES, "#[test] fn t() { assert!(yes()) }"]);
    tree.write("mutants.toml", "output = 'reports'");
    tree.json("coverage --out other").passes();
    assert_eq!(tree.reports_in("reports"), [""; 0]);
    tree.json("gate").passes();
    assert_eq!(tree.reports_in("reports"), REPORTS);
}

#[test]
fn with_a_multiplier_a_slow_mutant_has_the_time_to_survive() {
    let slow = "#[test] fn t() {
        let ticks = || {
            let stat = std::fs::read_to_string(\"/proc/self/stat\").unwrap();
            stat.rsplit(\") \").next().unwrap().split(' ').skip(11).take(2)
                .map(|it| it.parse::<u32>().unwrap()).sum::<u32>()
        };
        while !yes() && ticks() < 200 {}
    }";
    let tree = Tree::package(&[YES, slow]);
    tree.write("mutants.toml", "timeout_multiplier = 50");
    tree.json("mutants").finds(&["mutant-survived"]);
}

#[test]
fn a_key_that_cannot_be_honoured_is_refused_before_any_build() {
    let tree = Tree::package(&["nonsense"]);
    tree.write("mutants.toml", "copy_target = true");
    tree.text("gate").refuses(2, "copy_target");
}
