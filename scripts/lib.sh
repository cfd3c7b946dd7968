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

# apt_get ARGUMENT...: runs apt-get as root, and one at a time.
apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    flock "$cache/apt.lock" "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=600 "$@" >/dev/null
}

# need_debian PACKAGE...: installs those that the machine lacks.
need_debian() {
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt_get update && apt_get install --yes --no-install-recommends "${missing[@]}"
}

# unpack_debian DIR PACKAGE...: makes DIR of the packages' files. Run `apt_get update` first.
unpack_debian() (
    download=$(mktemp -d "$1.XXXXXX") && cd "$download" || exit
    trap 'rm -rf "$download"' EXIT
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}" >&2 &&
        printf '%s\n' ./*.deb | xargs -I{} dpkg-deb --extract {} root &&
        mv --no-target-directory root "$1"
)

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
    local want=$1 text=$2 status=0 output
    shift 2
    output=$("$@" 2>&1) || status=$?
    if [[ $status != "$want" || $output != *"$text"* ]]; then
        printf '%s\nexpected status %s and "%s" from %s; got %s\n' "$output" "$want" "$text" "$*" "$status" >&2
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
