#!/usr/bin/env bash
# Runs a command where there is a verbs device: in an emulated Debian kernel with Soft-RoCE.
#
#   scripts/guest/run.sh [--timeout SECONDS] [--writable DIR] COMMAND...
#
# The guest has no network card. It sees this machine's files, and what it writes outside
# DIR is lost. The command starts in the current directory with PATH, HOME, and the
# NCCL_*, GINPROOF_*, RUST_* and UT_* variables. The exit status is the command's, 124 if
# the time ran out (default: 600 s), and 125 if the guest could not be started.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=../lib.sh
source "$here/../lib.sh"

give_up() {
    echo "guest: $1" >&2
    exit "${2:-125}"
}

# Debian's kernel, unpacked and never installed, with the modules that `init` loads.
fetch_kernel() {
    local image module
    apt_get update
    image=$(apt-cache depends linux-image-amd64 | grep --only-matching --max-count 1 'linux-image-[0-9].*')
    unpack_debian "$work/deb" "$image"
    local release=${image#linux-image-}
    /sbin/depmod --basedir "$work/deb" "$release"
    mkdir -p "$work/kernel/modules"
    cp "$work/deb/boot/vmlinuz-$release" "$work/kernel/image"
    /sbin/modprobe --dirname "$work/deb" --set-version "$release" --config /dev/null --show-depends \
        --all 9p 9pnet_virtio virtio_pci overlay dummy crc32_generic rdma_rxe |
        while read -r verb module _; do
            [[ $verb == insmod && ! -e $work/kernel/modules/${module##*/} ]] || continue
            cp "$module" "$work/kernel/modules"
            echo "${module##*/}" >>"$work/kernel/modules/order"
        done
    # Another run may have got there first.
    mv --no-target-directory "$work/kernel" "$kernel" 2>/dev/null || [[ -e $kernel/image ]]
}

# share TAG DIR [OPTIONS]: lets the guest mount DIR. To qemu, two commas are one.
share() {
    shares+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}")
}

limit=600 writable=
while [[ ${1-} == --* ]]; do
    case $1 in
    --timeout) [[ ${2-} =~ ^[1-9][0-9]*$ ]] || give_up "--timeout takes seconds" && limit=$2 ;;
    --writable) [[ -d ${2-} ]] || give_up "--writable takes a folder" && writable=$(realpath "$2") ;;
    *) give_up "unknown option $1" ;;
    esac
    shift 2
done
(($#)) || give_up "usage: $0 [--timeout SECONDS] [--writable DIR] COMMAND..."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
set -E
trap 'give_up "could not be prepared"' ERR
need_debian qemu-system-x86 busybox-static kmod iproute2 ibverbs-providers
kernel=$cache/guest-kernel
[[ -d $kernel ]] || fetch_kernel

mkdir -p "$work/job" "$work/boot"
cp -r "$here/init" "$kernel/modules" /bin/busybox "$work/boot"
(cd "$work/boot" && find . | ./busybox cpio -o -H newc 2>/dev/null) >"$work/boot.cpio"
{
    declare -p PATH HOME "${!NCCL_@}" "${!GINPROOF_@}" "${!RUST_@}" "${!UT_@}"
    echo "cd ${PWD@Q} && exec ${*@Q}"
} >"$work/job/command"

shares=()
share files / readonly=on
share job "$work/job"
if [[ -n $writable ]]; then
    share writable "$writable"
    printf %s "$writable" >"$work/job/writable"
fi
# On a busy machine the kernel would take a late tick for a broken timer.
options="console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"
# The three serial ports are the kernel's console, and the command's two outputs.
ended=0
timeout --foreground "$limit" qemu-system-x86_64 -nodefaults -nic none -display none -no-reboot \
    -accel tcg -cpu max -smp 2 -m 2G "${shares[@]}" \
    -kernel "$kernel/image" -initrd "$work/boot.cpio" -append "$options" \
    -serial "file:$work/console" -serial stdio -serial file:/dev/fd/3 </dev/null 3> >(cat >&2) || ended=$?
wait

[[ ! -s $work/job/status ]] || exit "$(<"$work/job/status")"
[[ ! -e $work/console ]] || tail -n 30 "$work/console" >&2
((ended != 124)) || give_up "the command did not end within $limit s" 124
give_up "the kernel stopped before the command ended"
