#!/usr/bin/env bash
# Opens report.html in Chromium and uses its filters and links. Needs npm.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
source "$(dirname "$0")/../gate-fixture.sh"

need_debian chromium
driver=$cache/puppeteer
if [[ ! -d $driver/node_modules/puppeteer-core ]]; then
    npm install --silent --ignore-scripts --prefix "$driver" puppeteer-core@23
fi

echo 'pub mod clean; pub mod weak;' >>src/lib.rs
echo 'pub fn yes() -> bool { true } #[test] fn t() { assert!(yes()) }' >src/clean.rs
cat >src/weak.rs <<'RUST'
// </script><img src=x onerror="document.title = 'run'">
pub fn sum(x: u32) -> u32 { x + x }
#[test]
fn t() { sum(1); }
RUST
expect 1 "mutant-survived" "$ginproof" mutants --operators cargo-mutants
NODE_PATH=$driver/node_modules node "$repo/scripts/real/gate-page.js" "$PWD/target/ginproof/report.html"
echo "report page: ok"
