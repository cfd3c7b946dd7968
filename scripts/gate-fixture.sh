# shellcheck shell=bash
# Sourced by the scripts that try the gate with real tools. Builds ginproof and enters a scratch
# directory that holds the crate `tiny`: 6 mutants, of which 2 survive, and 3 of 6 lines covered.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ginproof
mkdir -p "$cache"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo build --quiet --manifest-path "$repo/Cargo.toml" --package ginproof
ginproof=${CARGO_TARGET_DIR:-$repo/target}/debug/ginproof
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

# expect STATUS TEXT COMMAND...: the command must exit with STATUS and print TEXT.
expect() {
    local want=$1 text=$2 status=0 said
    shift 2
    said=$("$@" 2>&1) || status=$?
    if [[ $status != "$want" || $said != *"$text"* ]]; then
        printf '%s\nexpected status %s and "%s" from %s; got %s\n' "$said" "$want" "$text" "$*" "$status" >&2
        exit 1
    fi
}
