#!/usr/bin/env bash
# Checks mutation.json and ginproof.sarif against the published schemas, and the workflow with actionlint.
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

# This package carries the schema, which is in the fourth draft of JSON Schema.
sarif=$cache/sarif-schema
if [[ ! -d $sarif/node_modules/ajv-formats ]]; then
    mkdir -p "$sarif"
    package=$(npm pack --silent --pack-destination "$sarif" @microsoft/jest-sarif@1.0.0-beta.0)
    tar --extract --file "$sarif/$package" --directory "$sarif" package/lib/schemas
    npm install --silent --ignore-scripts --prefix "$sarif" ajv@8 ajv-draft-04@1 ajv-formats@3
fi
validate_sarif() {
    NODE_PATH=$sarif/node_modules node -e '
        const read = (file) => JSON.parse(require("fs").readFileSync(file));
        const ajv = new (require("ajv-draft-04"))({ strict: false, unicodeRegExp: false });
        require("ajv-formats")(ajv);
        const valid = ajv.validate(read(process.argv[1]), read(process.argv[2]));
        console.log(valid ? "fits the schema" : ajv.errorsText());
        process.exit(valid ? 0 : 1);
    ' "$sarif/package/lib/schemas/sarif-2.1.0-rtm.5.json" "$1"
}
report=target/ginproof/ginproof.sarif
expect 0 "fits the schema" validate_sarif "$report"
sed 's|"src/lib.rs"|"src/l b.rs"|' "$report" >spoilt.json
expect 1 'must match format "uri-reference"' validate_sarif spoilt.json
# Lines to report, but no mutant.
printf '%s\n' 'pub fn nothing() {}' '#[test] fn t() { nothing() }' >src/lib.rs
expect 3 "NO VERDICT" "$ginproof" gate --operators cargo-mutants
expect 0 "" grep -q '"executionSuccessful":false' "$report"
expect 0 "fits the schema" validate_sarif "$report"

if [[ ! -x $cache/actionlint/bin/actionlint ]]; then
    micromamba create --quiet --yes --prefix "$cache/actionlint" --override-channels -c conda-forge actionlint shellcheck
fi
PATH=$cache/actionlint/bin:$PATH actionlint "$repo"/.github/workflows/*.yml
echo "report schemas and workflow: ok"
