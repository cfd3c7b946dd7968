#!/usr/bin/env bash
# The snapshots of `make test` hold our verdicts on coverage/fixtures. Here plain cargo-mutants
# has to give the same ones.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../mutants-lib.sh
source "$(dirname "$0")/../mutants-lib.sh"
need_debian time
# shellcheck disable=SC2119 # A debug build will do.
use_ginproof

# compare FIXTURE NAME FLAG...
compare() {
    local name=$2
    cp -a "$repo/coverage/fixtures/$1" "$name"
    shift 2
    measure "$name.woven" env --chdir "$name" "$ginproof" mutants "$its_mutants" --out "../$name.woven" "$@"
    # No fixture hangs, so only a busy machine could reach a timeout.
    measure "$name.stock" env --chdir "$name" cargo mutants --workspace \
        --in-place --baseline skip --timeout 600 --output "../$name.stock" "$@"
    same_verdicts "$name.woven" "$name.stock"
}

# Whatever fails, nothing may run on in the scratch directory.
trap 'wait; rm -rf "$scratch"' EXIT
compare syntax syntax "${like_cargo_mutants[@]}" &
syntax=$!
for fixture in constants disturbed lints; do
    compare $fixture $fixture "${like_cargo_mutants[@]}"
done
# With `cargo test`, a doctest judges too.
compare syntax doctests --cap-lints=true --test-tool=cargo --re documented
compare lints capped-lints --cap-lints=true --test-tool=nextest
compare members members "${like_cargo_mutants[@]}" --config together.toml
wait $syntax
