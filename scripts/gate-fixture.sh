# shellcheck shell=bash
# Sourced by the scripts that try the gate with real tools. Builds ginproof and enters a scratch
# directory that holds the crate `tiny`: 8 mutants, of which 3 survive, and 3 of 6 lines covered.

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build_ginproof --bins
"$ginproof" doctor --install >/dev/null
unset CARGO_TARGET_DIR GITHUB_ACTIONS

cd "$scratch" || exit
mkdir src
cat >Cargo.toml <<'TOML'
[package]
name = "tiny"
version = "0.1.0"
edition = "2021"
TOML
cat >src/lib.rs <<'RUST'
pub fn double(x: u32) -> u32 {
    x * 2
}

pub fn answer() -> u32 {
    42
}

#[test]
fn doubles() {
    assert_eq!(double(3), 6);
}
RUST
