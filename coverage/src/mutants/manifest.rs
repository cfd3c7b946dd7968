//! Makes Cargo's files mean in the copy what they meant in the original.

use std::fs;
use std::path::Path;

use toml::{Table, Value};

use crate::files;
use crate::workspace::normalized;

/// The text that the file at `place` needs in `copy`, if that differs from `bytes`.
pub(super) fn relocated(
    bytes: &[u8],
    place: &Path,
    original: &Path,
    copy: &Path,
) -> Option<String> {
    let base = if place.ends_with("Cargo.toml") {
        place.parent()?
    } else if place.ends_with(".cargo/config.toml") || place.ends_with(".cargo/config") {
        place.parent()?.parent()?
    } else {
        return None;
    };
    let before: Table = files::clean_text(bytes).parse().ok()?;
    let mut after = before.clone();
    fix_paths(&mut after, &|path| {
        let whole = normalized(&original.join(base).join(path));
        match whole.strip_prefix(original) {
            Ok(inside) if normalized(&copy.join(base).join(path)) == copy.join(inside) => None,
            Ok(inside) => copy.join(inside).to_str().map(Into::into),
            Err(_) => whole.to_str().map(Into::into),
        }
    });
    if place == Path::new("Cargo.toml") && !after.contains_key("workspace") {
        after.insert("workspace".into(), lone_workspace(original).into());
    }
    (after != before).then(|| after.to_string())
}

fn fix_paths(table: &mut Table, fix: &dyn Fn(&str) -> Option<String>) {
    for (key, value) in table {
        let values = match value {
            Value::Array(values) => values.as_mut_slice(),
            value => std::slice::from_mut(value),
        };
        for value in values {
            match value {
                Value::Table(table) if key != "metadata" && key != "env" => fix_paths(table, fix),
                Value::String(path) if key == "path" || key == "paths" => {
                    if let Some(fixed) = fix(path) {
                        *path = fixed;
                    }
                }
                _ => {}
            }
        }
    }
}

/// Keeps a lone package out of any workspace around the copy, without gaining members.
fn lone_workspace(original: &Path) -> Table {
    let entries = fs::read_dir(original).into_iter().flatten().flatten();
    let mut dirs: Vec<String> = entries
        .filter(|entry| entry.path().is_dir())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    dirs.sort();
    Table::from_iter([("exclude".into(), dirs.into())])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::inside("../b", None)]
    #[case::outside("../../other", Some("/home/other"))]
    #[case::absolute_inside("/home/ws/b", Some("/copy/b"))]
    #[case::out_and_back_in("../../ws/b", Some("/copy/b"))]
    #[case::absolute_outside("/opt/c", None)]
    fn a_dependency_keeps_its_meaning(#[case] path: &str, #[case] expected: Option<&str>) {
        let manifest =
            |path: &str| format!("[target.unix.dev-dependencies.b]\npath = \"{path}\"\n");
        let [place, original, copy] = ["a/Cargo.toml", "/home/ws", "/copy"].map(Path::new);
        assert_eq!(
            relocated(manifest(path).as_bytes(), place, original, copy),
            expected.map(manifest)
        );
    }
}
