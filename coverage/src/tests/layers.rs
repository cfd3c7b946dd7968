//! The layers of this crate import only downwards, as its documentation says.

use std::path::Path;

use regex::Regex;

use crate::files;

/// From the bottom. `Error`, `Progress`, `error` and `process` are the harness's.
const LAYERS: [&str; 7] = [
    "model",
    "Error Progress error process files git globs step words",
    "engine",
    "backend",
    "gate",
    "report",
    "commands",
];

/// A name that `lib.rs` re-exports counts as above every layer.
fn layer(module: &str) -> usize {
    let has_it = |names: &&str| names.split(' ').any(|name| name == module);
    LAYERS.iter().position(has_it).unwrap_or(LAYERS.len())
}

#[test]
fn no_layer_imports_a_higher_one_and_only_the_back_end_names_cargo() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let imports = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    let cargo = Regex::new(r"\bcargo::|\b(syn|quote|proc_macro2)::").unwrap();
    for file in files::walk(&src, &|dir| dir != src.join("tests")) {
        let path = files::relative(&src, &file).unwrap();
        let module = path.split(['/', '.']).next().unwrap();
        if module == "lib" || !files::is_rust(&file) {
            continue;
        }
        assert!(layer(module) < LAYERS.len(), "{path} is in no layer");
        let text = files::read_text(&file).unwrap();
        for import in imports.captures_iter(&text) {
            for item in import[1].trim_matches(['{', '}']).split_terminator(',') {
                let name = item.trim().split(':').next().unwrap();
                let is_below = name.is_empty() || layer(name) <= layer(module);
                assert!(is_below, "{path} imports {name}");
            }
        }
        assert!(
            module == "backend" || !cargo.is_match(&text),
            "{path} needs Cargo"
        );
    }
}
