//! Heap blocks and descriptors that leak because a call failed.

use rstest::rstest;

use crate::command::text;
use crate::{Folder, folder};

const SOURCE: &str = include_str!("leftovers.cpp");

impl Folder {
    fn build_leftovers(&self, flags: &str) {
        std::fs::write(self.0.path().join("leftovers.cpp"), SOURCE).unwrap();
        let files = "leftovers.cpp -o leftovers -Lhip/lib -lamdhip64 -ldl";
        self.build(&format!("c++ -pthread {flags} {files}"));
    }

    /// The evidence of the one finding, which is a leak.
    fn leaked(&self, command: &str) -> String {
        let finding = self
            .torture(&format!("--json -- {command}"))
            .finding("leak");
        assert_eq!(finding["message"], "when call 1, hipSetDevice, fails");
        text(&finding["detail"]).to_owned()
    }
}

fn line_of(mark: &str) -> usize {
    SOURCE.lines().position(|it| it.ends_with(mark)).unwrap() + 1
}

/// One test for each build, since that takes longer than all of the sweeps.
#[rstest]
fn what_an_error_leaks_is_found_and_nothing_else(
    folder: Folder,
    #[values("-O0", "-O2")] level: &str,
) {
    folder.build_leftovers(&format!("-g {level}"));
    each_allocator_is_followed_to_its_line(&folder);
    each_kind_of_descriptor_is_named(&folder);
    only_what_the_run_with_no_fault_lacks_is_counted(&folder);
    blocks_that_point_to_each_other_are_lost(&folder);
    for mode in [
        "with_or_without_an_error",
        "first_use_of_the_libraries",
        "kept_in_variables",
        "threads_and_forks",
    ] {
        folder
            .torture(&format!("--json -- ./leftovers {mode}"))
            .passes();
    }
    let script = "bash -c './leftovers kept_in_variables || exec 7</dev/null'";
    folder.torture(&format!("--json -- {script}")).passes();
}

fn each_allocator_is_followed_to_its_line(folder: &Folder) {
    let detail = folder.leaked("./leftovers each_allocator");
    let sizes = detail.split("a heap block (").skip(1);
    let mut sizes =
        Vec::<usize>::from_iter(sizes.map(|it| it.split(' ').next().unwrap().parse().unwrap()));
    sizes.sort();
    let expected = [
        12, 24, 24, 102, 104, 105, 106, 107, 109, 110, 111, 128, 1000,
    ];
    assert_eq!(sizes, expected, "{detail}");
    for (size, mark) in [
        (102, "// calloc"),
        (12, "// strdup"),
        (104, "// realloc"),
        (106, "// posix_memalign"),
        (1000, "// new"),
    ] {
        let place = format!("it was allocated at leftovers.cpp:{},", line_of(mark));
        let lines = format!("a heap block ({size} B) is still live\n  {place}");
        assert!(detail.contains(&lines), "no {lines} in {detail}");
    }
}

fn each_kind_of_descriptor_is_named(folder: &Folder) {
    let expected = "a descriptor of /dev/null is still open
  and so are 1 more
a descriptor (pipe) is still open
a descriptor (socket) is still open";
    assert_eq!(folder.leaked("./leftovers each_descriptor"), expected);
}

fn only_what_the_run_with_no_fault_lacks_is_counted(folder: &Folder) {
    let detail = folder.leaked("./leftovers beside_an_old_one");
    let lines = Vec::from_iter(detail.lines().filter(|it| !it.contains("allocated at")));
    let block = "a heap block (40 B) is still live";
    assert_eq!(lines, [block, "a descriptor of /dev/null is still open"]);
}

fn blocks_that_point_to_each_other_are_lost(folder: &Folder) {
    let detail = folder.leaked("sh -c './leftovers in_a_cycle && true'");
    assert_eq!(detail.matches("a heap block").count(), 2, "{detail}");
    let _ = folder
        .torture("--allow leak -- ./leftovers in_a_cycle")
        .exits(0);
}
