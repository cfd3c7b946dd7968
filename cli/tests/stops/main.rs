//! Time in which a command is stopped, as by Ctrl-Z, counts towards none of its limits.

#[path = "../command/mod.rs"]
mod command;

use rstest::rstest;

const PROGRAM: &str = "int hipSetDevice(int); int main(void) { return hipSetDevice(0) != 0; }";

#[rstest]
#[case::plugin("leaping check --plugin shm --ranks 2 --timeout 600 --case R11")]
#[case::testbed("leaping testbed --ranks 2 --timeout 600 --case Reduce.reg-off")]
#[case::launched(
    "export PMI_JOBID=1 PMI_SIZE=2 MPI_LOCALNRANKS=2 GINPROOF_MEET_DIR=.
     job='testbed --timeout 600 --case Reduce.reg-off'
     PMI_RANK=1 leaping $job & PMI_RANK=0 leaping $job && wait $!"
)]
#[case::torture(
    "ginproof torture --export hip >/dev/null && cc program.c -Lhip/lib -lamdhip64 &&
     leaping torture --timeout 600 -- ./a.out"
)]
fn a_command_that_is_stopped_for_days_passes(#[case] line: &str) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(folder.path().join("leaps.c"), include_str!("leaps.c")).unwrap();
    std::fs::write(folder.path().join("program.c"), PROGRAM).unwrap();
    let script = format!(
        "cc -shared -fPIC -o leaps.so leaps.c || exit
         leaping() {{ LD_PRELOAD=./leaps.so ginproof \"$@\"; }}
         {line}"
    );
    command::shell(&folder, &script).exits(0).shows("PASS: ");
}
