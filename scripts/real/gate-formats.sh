#!/usr/bin/env bash
# Checks mutation.json against the published schema, and the workflow with actionlint.
# Needs npm and micromamba.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
source "$(dirname "$0")/../gate-fixture.sh"

schema=$cache/report-schema
if [[ ! -d $schema/node_modules/ajv ]]; then
    npm install --silent --ignore-scripts --prefix "$schema" mutation-testing-report-schema@3 ajv@8
fi
validate() {
    NODE_PATH=$schema/node_modules node -e '
        const read = (file) => JSON.parse(require("fs").readFileSync(file));
        const ajv = new (require("ajv"))({ strict: false, validateFormats: false });
        const valid = ajv.validate(read(process.argv[1]), read(process.argv[2]));
        console.log(valid ? "fits the schema" : ajv.errorsText());
        process.exit(valid ? 0 : 1);
    ' "$schema/node_modules/mutation-testing-report-schema/dist/src/mutation-testing-report-schema.json" "$1"
}

# With these, the report has a mutant of every status.
cat >>src/lib.rs <<'RUST'
pub struct Opaque;
pub fn unviable() -> Opaque { Opaque }
#[cfg(windows)]
pub fn not_built() -> bool { true }
pub fn unnoticed() -> bool { true }
pub fn done() -> bool { true }
#[test]
fn waits() { unnoticed(); while !done() {} }
RUST
expect 1 "mutant-survived" "$ginproof" gate
report=target/ginproof/mutation.json
for status in Killed Survived NoCoverage Timeout CompileError Ignored; do
    expect 0 "" grep -q "\"$status\"" "$report"
done
expect 0 "fits the schema" validate "$report"
sed 's/"Killed"/"Slain"/' "$report" >spoilt.json
expect 1 "status must be equal to one of the allowed values" validate spoilt.json

if [[ ! -x $cache/actionlint/bin/actionlint ]]; then
    micromamba create --quiet --yes --prefix "$cache/actionlint" --override-channels -c conda-forge actionlint shellcheck
fi
PATH=$cache/actionlint/bin:$PATH actionlint "$repo"/.github/workflows/*.yml
echo "report schema and workflow: ok"
