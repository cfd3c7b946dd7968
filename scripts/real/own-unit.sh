#!/usr/bin/env bash
# Gates a copy of examples/own-unit outside the checkout, and holds docs/own-unit.md to it.
set -euo pipefail
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

build_ginproof --bins
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
example=$repo/examples/own-unit
# The checkout's lock file spares a second choice of versions.
cp -r "$example/src" "$repo/Cargo.lock" "$scratch"
sed "s|\.\./\.\.|$repo|" "$example/Cargo.toml" >"$scratch/Cargo.toml"
cd "$scratch"
unset CARGO_TARGET_DIR

# quoted LANGUAGE FILE...: each line of the guide's blocks in that language is in the files.
quoted() {
    local fence='```' language=$1 line
    shift
    sed -n "/^$fence$language/,/^$fence\$/p" "$repo/docs/own-unit.md" | grep -v -e "^$fence" -e '^\$ ' -e '^\.\.\.$' |
        while read -r line; do
            grep -qF -- "$line" "$@" || { echo "docs/own-unit.md is out of date: $line" >&2 && exit 1; }
        done
}

cargo fmt --check
"$ginproof" gate | tee passed
quoted rust src/*.rs
quoted console passed

# The guide's mistake: the page gets its owner only after a call that can fail.
sed -i '/let memory = /{h;d};/let bell = /G' src/mailbox.rs
if "$ginproof" coverage >failed 2>&1; then
    echo "the leak was not found" >&2 && exit 1
fi
quoted text failed

# The mocks of ginproof's seams need only the feature, and mix with the rig.
echo "ginproof-seams = { path = \"$repo/seams\", features = [\"mock\"] }" >seams.toml
sed -i '/^\[dev-dependencies\]/r seams.toml' Cargo.toml
mkdir tests
cat >tests/mocks.rs <<'RUST'
use ginproof_seams::params::{MockParams, Param};

#[test]
fn a_mock_stands_in_for_one_seam() {
    let (rig, mut params) = (ginproof_fakes::Rig::new(), MockParams::new());
    params.expect_get().once().return_const(Some("16".to_owned()));
    let mut host = rig.host();
    host.params = std::sync::Arc::new(params);
    assert_eq!(Param { name: "DEPTH", default: 8 }.read(&*host.params), 16);
    assert_eq!(rig.take_logs().to_string(), "INFO DEPTH is set to 16\n");
}
RUST
expect 0 "1 passed" cargo test --test mocks
