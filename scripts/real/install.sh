#!/usr/bin/env bash
# Installs ginproof from a git URL and from its packages, and runs each away from any source.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
source "$(dirname "$0")/../gate-fixture.sh"

need_debian g++ libamdhip64-dev
library=$(wheel nvidia-nccl-cu13 2.32.7)
g++ -D__HIP_PLATFORM_AMD__ "$repo"/examples/staging/{upload,staging}.cpp -lamdhip64 -o upload
cargo build --quiet --manifest-path "$repo/Cargo.toml" --package ginproof-rma-shm
cp "$target/debug/libginproof_rma_shm.so" plugin.so

# The working tree as a repository of its own, which can be deleted before the runs.
sources=$(mktemp -d)
trap 'rm -rf "$scratch" "$sources"' EXIT
mkdir "$sources/git" "$sources/packages"
git -C "$repo" ls-files -z --cached --others --exclude-standard |
    tar -C "$repo" --null --files-from - --ignore-failed-read -c | tar -C "$sources/git" -x
git -C "$sources/git" init --quiet
git -C "$sources/git" add --all
git -C "$sources/git" -c user.name=test -c user.email=test@localhost commit --quiet --message Snapshot

# Unoptimized, to save minutes. Not in the checkout's own folder, where a library's file has no hash
# in its name and would be overwritten.
export CARGO_PROFILE_DEV_DEBUG=false
install() { cargo install --quiet --debug --target-dir "$target/install" "$@"; }

install --root from-git --locked --git "file://$sources/git" ginproof

(cd "$sources/git" && cargo package --quiet --workspace --no-verify --target-dir "$sources/out")
patches=()
for package in "$sources"/out/package/*.crate; do
    tar -C "$sources/packages" -xf "$package"
    name=$(basename "$package" .crate)
    # Stands in for the registry that the packages would be published to.
    patches+=(--config "patch.crates-io.${name%-*}.path='$sources/packages/$name'")
done
install --root from-packages --path "$sources"/packages/ginproof-[0-9]* "${patches[@]}" 2> >(grep -v 'was not used' >&2)
rm -rf "$sources"

for root in from-git from-packages; do
    installed=$scratch/$root/bin/ginproof
    expect 1 "5 of 8 mutants caught" "$installed" gate
    expect 0 "PASS" "$installed" check
    expect 0 "PASS" "$installed" check --library "$library" --allow-known
    expect 0 "PASS" "$installed" check --plugin ./plugin.so
    expect 1 "from call 3, hipMalloc, is still live" "$installed" torture -- ./upload
    expect 0 "include/ginproof" "$installed" torture --export "$root"
    expect 0 "PASS" "$installed" testbed --quick --ranks 2 --timeout 120
    echo "installed $root: ok"
done
