#!/usr/bin/env bash
# The gate, check --plugin and the test bed under a real Slurm of one node: as ranks of srun, and in
# the shells and batch jobs that only inherit its variables.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

if [[ ${1-} != --inside ]]; then
    # shellcheck source-path=SCRIPTDIR source=../gate-fixture.sh
    source "$here/../gate-fixture.sh"
    need_debian bsdutils iproute2 libhwloc15 libmunge2 libnuma1 openmpi-bin tmux

    # Unpacked, not installed: that would start the daemons, and enable them at boot.
    slurm=$cache/slurm
    if [[ ! -d $slurm ]]; then
        apt_get update
        unpack_debian "$slurm" munge slurm-client slurm-wlm-basic-plugins slurmctld slurmd
    fi

    # Slurm listens on every address, so it gets a network of its own, where its resolver wants an
    # address besides 127.0.0.1. It gets its own process ids too, so that no job can outlive us.
    # It runs as nobody, since as root it would set groups, which a user namespace forbids.
    GINPROOF=$ginproof unshare --net --uts --pid --fork --kill-child --mount-proc --map-root-user sh -c '
        ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost &&
        exec unshare --map-user=65534 --map-group=65534 "$@"' sh "$here/slurm.sh" --inside "$slurm"
    exit
fi

# shellcheck source-path=SCRIPTDIR source=../lib.sh
source "$here/../lib.sh"
ginproof=${GINPROOF:?}
slurm=$2 state=$(mktemp -d) daemons=()
trap 'kill "${daemons[@]}" && wait; rm -rf "$state"' EXIT

unset "${!SLURM_@}" "${!SBATCH_@}" "${!SALLOC_@}" TMUX
# A CI job may have neither. tmux would then start nobody's login shell, which refuses to run.
export SHELL=/bin/bash TERM=dumb
plugins=$(echo "$slurm"/usr/lib/*/slurm-wlm)
export PATH=$slurm/usr/bin:$slurm/usr/sbin:$PATH LD_LIBRARY_PATH=$plugins SLURM_CONF=$state/slurm.conf
# Without this file, any of Slurm's commands would look for a controller by DNS.
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
PluginDir=$plugins
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
InteractiveStepOptions="--interactive --preserve-env --pty /bin/bash --norc"
NodeName=localhost CPUs=64
PartitionName=all Nodes=localhost Default=YES MaxTime=10
CONF

# daemon COMMAND...
daemon() {
    "$@" >"$state/$1.log" 2>&1 &
    daemons+=($!)
}

# await COMMAND...: until it succeeds, for about a minute.
await() {
    for _ in {1..300}; do
        "$@" && return
        sleep 0.2
    done
    tail "$state"/*.log >&2
    echo "gave up on: $*" >&2
    exit 1
}

node_is_idle() {
    [[ $(sinfo --noheader --format %t) == idle ]]
}

mungekey --create --keyfile "$state/munge.key"
daemon munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munged.pid" --seed-file "$state/munged.seed"
await test -S "$state/munge.socket"
daemon slurmctld-wlm -D
daemon slurmd-wlm -D -d "$slurm/usr/sbin/slurmstepd-wlm"
await node_is_idle

# typed LAUNCHER LINE: types the line into the shell that the launcher opens on a terminal.
typed() {
    echo "$2; exit" | HISTFILE=$state/history timeout 300 script --quiet --return --command "$1" /dev/null
}

# batch FLAG... LINE: runs the line as a batch job, and prints its output.
batch() {
    sbatch --quiet --output "$state/batch.out" "${@:1:$#-1}" --wrap "${*: -1}; echo \$? >$state/batch.status"
    await test -s "$state/batch.status"
    cat "$state/batch.out"
    return "$(cat "$state/batch.status" && rm "$state/batch.status")"
}

# sharded RANKS COMMAND...: the command must leave that many shards, which merge into the whole.
sharded() {
    rm -rf target/ginproof/shard-*
    expect 1 "mutant-survived" "${@:2}"
    expect 0 "" test -d "target/ginproof/shard-0-of-$1"
    expect 1 "$whole" "$ginproof" merge target/ginproof
}

whole="FAIL: 1 of 1 test passed, 3 of 6 lines covered, 4 of 6 mutants caught"
gate="${ginproof@Q} gate --operators cargo-mutants"
shell="srun -n 8 --pty bash --norc"
pmi_shell="srun -n 8 --mpi=pmi2 --pty bash --norc"
export NO_COLOR=1 state
export -f await batch

echo "srun's tasks are ranks" >&2
sharded 3 srun -n 3 "$ginproof" gate --operators cargo-mutants
sharded 2 batch -n 2 "srun --mpi=pmi2 sh -c \"$gate; exit\""
expect 0 "Shm: RMA v17, ranks: 3, cases: 2" srun -n 3 "$ginproof" check --plugin shm --case R15 --timeout 120
expect 0 "PASS: 30 passed, 0 failed, 0 not run" srun -n 3 "$ginproof" testbed --case reg-off --timeout 120
expect 2 "--ranks is 3, but the launcher started 2 processes" srun -n 2 "$ginproof" check --plugin shm --ranks 3
expect 0 "ranks: 3, cases: 2" typed "srun -n 3 --pty ${ginproof@Q} check --plugin shm --case R15 --timeout 120" ""

echo "a shell or a batch job is no rank" >&2
expect 1 "$whole" typed "$shell" "$gate"
expect 1 "$whole" typed "$shell" "exec $gate"
expect 1 "$whole" typed "$pmi_shell" "$gate"
expect 1 "$whole" typed "salloc -n 8" "$gate"
expect 1 "$whole" typed "salloc -n 8 bash --norc" "$gate"
expect 1 "$whole" batch -n 8 "$gate"
expect 1 "$whole" srun -n 2 bash -c "((SLURM_PROCID)) || batch -n 8 ${gate@Q}"
tmux="tmux -S $state/tmux"
expect 0 "$whole" typed "$shell" "$tmux new -d \"$gate >$state/out 2>&1; $tmux wait -S end; cat\" \; wait end \; kill-server; cat $state/out"
expect 0 "ranks: 2, cases: 2" typed "$shell" "${ginproof@Q} check --plugin shm --ranks 2 --case R15 --timeout 120"

echo "a launch from such a shell has ranks again" >&2
sharded 2 typed "$pmi_shell" "srun --overlap --mpi=none -n 2 $gate"
sharded 2 typed "salloc -n 2" "srun $gate"
sharded 2 typed "$pmi_shell" "mpirun.openmpi -np 2 --oversubscribe --bind-to none --mca oob_tcp_if_include lo $gate"
echo "ginproof under Slurm: ok"
