# shellcheck shell=bash
# Sourced by the scripts under real/ and bench/: where things are, and how to get what is missing.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$repo/target}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ginproof
mkdir -p "$cache"
# shellcheck disable=SC2034 # For the scripts that source this.
ginproof=$target/debug/ginproof

# build_ginproof [CARGO FLAG...]: makes $ginproof.
build_ginproof() {
    cargo build --quiet --manifest-path "$repo/Cargo.toml" --package ginproof "$@"
}

# need_debian PACKAGE...: installs those that the machine lacks.
need_debian() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    flock "$cache/apt.lock" "${apt[@]}" update >&2
    flock "$cache/apt.lock" "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# wheel PACKAGE VERSION: prints the path of that wheel from PyPI, downloaded once.
wheel() {
    local folder=$cache/wheels/$1-$2 download
    if [[ ! -d $folder ]]; then
        mkdir -p "$cache/wheels"
        download=$(mktemp -d "$folder.XXXXXX")
        python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
            --dest "$download" "$1==$2" >&2 || { rm -rf "$download" && return 1; }
        # Another script may have got there first.
        mv --no-target-directory "$download" "$folder" 2>/dev/null || rm -rf "$download"
    fi
    printf '%s\n' "$folder"/*.whl
}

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

# with_mpirun RANKS COMMAND...: Open MPI listens on every address, so it gets a network of its own.
with_mpirun() {
    need_debian openmpi-bin iproute2
    unshare --net --uts --map-root-user sh -c 'ip link set lo up && hostname localhost && exec "$@"' sh \
        mpirun.openmpi -np "$1" --oversubscribe --allow-run-as-root -H "localhost:$1" \
        --bind-to none --mca oob_tcp_if_include lo "${@:2}"
}
