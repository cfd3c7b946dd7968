# shellcheck shell=bash
# Sourced by the scripts that gate real CMake projects. Enters a scratch directory.

# shellcheck source-path=SCRIPTDIR source=mutants-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/mutants-lib.sh"
need_debian cmake ninja-build g++ dpkg-dev jq time

# debian_source PACKAGE: unpacks Debian's source of it as ./PACKAGE.
debian_source() {
    local apt=$scratch/apt-lists
    # The machine's own lists stay as they are.
    local private=(-qq -o "APT::Sandbox::User=$(id -un)" -o Dir::Etc::sourcelist=/dev/null
        -o "Dir::Etc::sourceparts=$apt" -o "Dir::State::lists=$apt/lists" -o "Dir::Cache=$apt/cache")
    if [[ ! -d $apt ]]; then
        mkdir -p "$apt/lists/partial" "$apt/cache"
        # shellcheck disable=SC2016 # These are apt's own variables.
        apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' |
            grep -E '/debian(-security)?/? ' | sort -u >"$apt/debian.list"
        apt-get "${private[@]}" update
    fi
    apt-get "${private[@]}" --download-only source "$1" >/dev/null
    dpkg-source --extract --no-check "$1"_*.dsc "$1" >/dev/null
}

# real_project NAME: makes ./NAME, with settings that choose its quick tests.
real_project() {
    local args='"-GNinja"' tests=''
    case $1 in
    leveldb)
        need_debian libgmock-dev libbenchmark-dev
        args+=', "-DLEVELDB_BUILD_BENCHMARKS=OFF", "-DCMAKE_CXX_STANDARD=14"'
        tests='"coding_test", "log_test", "filter_block_test", "write_batch_test"'
        ;;
    cli11)
        need_debian catch2
        args+=', "-DCLI11_BUILD_DOCS=OFF"'
        tests='"HelpersTest"'
        ;;
    esac
    debian_source "$1"
    printf 'version = 1\n[cmake]\nargs = [%s]\ntest-binaries = [%s]\n' "$args" "$tests" >"$1/ginproof.toml"
}

# check_project NAME: at least 98% of the mutants that compile must be woven, and 50 of their
# verdicts must equal a rebuild's. SANITIZER=true adds the second run, which doubles the time.
check_project() {
    real_project "$1"
    printf '[mutants]\naddress-sanitizer = %s\n' "${SANITIZER:-false}" >>"$1/ginproof.toml"
    # None of these projects catches every mutant.
    expect 1 "mutant-survived" "$ginproof" gate --dir "$1" --out "$1.out" --verify 50
    jq --exit-status --raw-output --arg name "$1" '
        .sweep as $run
        | [$run.outcomes[] | select(.verdict | IN("caught", "timeout", "missed"))] as $all
        | ([$all[] | select(.fallback == null)] | length) as $woven
        | "\($name): \($woven) of \($all | length) woven, \($run.verified) verified, differences: \($run.differences)",
          $woven * 100 >= 98 * ($all | length) and $run.verified == 50 and $run.differences == []
              and $run.unreliable_tests == [] and .unparsed == null
    ' "$1.out/results.json" >&2
}
