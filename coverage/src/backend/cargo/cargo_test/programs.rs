//! Test programs with `harness = false`.
//!
//! nextest asks each program for a list of its tests. Some answer, such as those made with
//! libtest-mimic. For the others, our runner answers that the whole program is one test.

use std::path::Path;
use std::slice;

use super::{CargoConfig, TargetRunner};
use crate::backend::cargo::workspace::{Package, Workspace};
use crate::{Error, files};

/// The name of that one test.
pub(crate) const WHOLE_PROGRAM: &str = "(program)";

/// Each program is asked once, and its answer is kept in `$dir`. One that gives the same list when
/// it is asked for its ignored tests does not support listing.
const SCRIPT: &str = r#"
file=${1##*/}
[[ " ${programs[*]} " == *" $CARGO_PKG_NAME/${file%-*} "* ]] || exec "${next[@]}" "$@"
if [[ $2 != --list ]]; then
    [[ -e $dir/$file.plain ]] && exec "${next[@]}" "$1"
    exec "${next[@]}" "$@"
fi
{
    flock 9
    if [[ ! -e $dir/$file.asked ]]; then
        ask=(timeout "$timeout_seconds" "${next[@]}" "$1" --list --format terse)
        list=$("${ask[@]}" 2>/dev/null) && ! grep -qvE ': (test|benchmark)$' <<<"$list" &&
            [[ $("${ask[@]}" --ignored 2>/dev/null) != "$list" ]] || touch "$dir/$file.plain"
        touch "$dir/$file.asked"
    fi
} 9>"$dir/$file.lock"
[[ -e $dir/$file.plain ]] || exec "${next[@]}" "$@"
[[ " $* " == *" --ignored "* ]] || for name in "${names[@]}"; do echo "$name: test"; done
"#;

/// A runner for nextest, unless the workspace has no such program. It starts each test through
/// `next`. If `runs_them` is false, a program that can't list its tests has none.
pub(crate) fn runner(
    workspace: &Workspace,
    config: &CargoConfig,
    dir: &Path,
    next: &[String],
    runs_them: bool,
) -> Result<Option<TargetRunner>, Error> {
    let programs: Vec<_> = workspace.packages.iter().flat_map(programs_of).collect();
    if programs.is_empty() {
        return Ok(None);
    }
    files::remove(dir)?;
    let names = Vec::from_iter(runs_them.then(|| WHOLE_PROGRAM.to_owned()));
    let lists = [("programs", &*programs), ("names", &names), ("next", next)];
    config.write_runner(dir, &lists, SCRIPT).map(Some)
}

/// `PACKAGE/CRATE` for each. `cargo metadata` doesn't say which targets have a harness.
fn programs_of(package: &Package) -> Vec<String> {
    let manifest = files::read_text(package.manifest_path.as_ref()).unwrap_or_default();
    let manifest: toml::Table = manifest.parse().unwrap_or_default();
    let mut programs = Vec::new();
    let kinds = ["lib", "bin", "test", "bench", "example"];
    for tables in kinds.iter().filter_map(|kind| manifest.get(*kind)) {
        for table in tables
            .as_array()
            .map_or(slice::from_ref(tables), Vec::as_slice)
        {
            let name = table.get("name").and_then(|it| it.as_str());
            let name = name.unwrap_or(&package.name).replace('-', "_");
            let mut tested = package.targets.iter().filter(|it| it.test);
            if table.get("harness") == Some(&false.into())
                && tested.any(|it| it.name.replace('-', "_") == name)
            {
                programs.push(format!("{}/{name}", package.name));
            }
        }
    }
    programs
}
