//! The files in `fixtures/stored-59dc239`, which that commit's `ginproof` wrote. Never edit them.
//!
//! They are two shards of `gate` on one small package, and the `ginproof.json` of their merge.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use super::*;

fn read(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn the_shards_of_an_earlier_release_lose_nothing_and_merge_as_they_did() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/stored-59dc239");
    let shard = |index: usize| {
        let file = stored.join(format!("shard-{index}/results.json"));
        let mut written = read(&file);
        written["language"] = json!("rust");
        assert_eq!(json!(Results::read(&file).unwrap()), written);
        written
    };
    let [mut whole, _] = [0, 1].map(shard);
    (whole["shard"], whole["sweep"]) = (Value::Null, read(&stored.join("ginproof.json")));

    let out = TempDir::new().unwrap();
    let merged = crate::merge(&[stored], &merging(out.path(), out.path())).unwrap();
    let written = |name| read(&out.path().join(name));
    assert_eq!(written("results.json"), whole);
    assert_eq!(written("mutants.out/ginproof.json"), whole["sweep"]);
    assert_eq!(ids(&merged), ["floor-missed", "mutant-survived"]);
    assert_eq!(
        merged.summary(),
        "1 of 1 test passed, 1 of 2 lines covered, 1 of 2 mutants caught"
    );
}
