//! Whether a launcher's variables make this process a rank.
//!
//! They are inherited, so they also reach a shell, a tmux or a batch job that runs only once. A
//! rank does only its own part of the work, so in doubt a process is no rank.

use super::ancestors::Process;

struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// More variables that it sets, which tell a launch from one around it of the same size.
    marks: &'static [&'static str],
}

const MPI: [Launcher; 3] = [
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        marks: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Launcher {
        rank: "MV2_COMM_WORLD_RANK",
        size: "MV2_COMM_WORLD_SIZE",
        marks: &["MV2_COMM_WORLD_LOCAL_SIZE"],
    },
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        marks: &["PMI_JOBID", "PMI_KVSNAME", "PMI_FD", "MPI_LOCALNRANKS"],
    },
];

const SLURM: Launcher = Launcher {
    rank: "SLURM_PROCID",
    // Not SLURM_NTASKS: a batch script has that too, though it runs only once.
    size: "SLURM_STEP_NUM_TASKS",
    marks: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
};

/// Slurm numbers its own steps from here on, such as that of `salloc`'s shell.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

const OWN_TERMINAL: &str = "they come from a terminal that only one task has";

/// One of `size` processes, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rank {
    pub rank: usize,
    pub size: usize,
}

/// What the variables mean for this process.
#[derive(Debug, PartialEq)]
pub enum Membership {
    /// No launcher has set any, or it started only one process.
    Alone,
    Rank(Rank),
    /// The task on the terminal of `srun --pty`. Either all tasks run this command, or it has
    /// replaced a shell by `exec`. The text is for a caller that can't find out which.
    Perhaps(Rank, String),
    /// They are not meant for it. The text says why.
    Inherited(String),
}

/// What one launcher's variables say, and whom it gave them to.
struct Launch<'a> {
    launcher: &'a Launcher,
    rank: &'a str,
    size: &'a str,
    /// The index among our ancestors of the process that the launcher started.
    task: usize,
}

/// The place of the first process of `ancestors`.
pub fn place(ancestors: &[Process]) -> Result<Membership, String> {
    let slurm_task = ancestors[0].variable("SLURM_TASK_PID").and_then(|pid| {
        let is_task = |process: &Process| process.pid.to_string() == pid;
        ancestors.iter().position(is_task)
    });
    let slurm = Launch::by(&SLURM, ancestors).map(|launch| Launch {
        task: slurm_task.unwrap_or(launch.task),
        ..launch
    });
    // Launches nest, and the innermost counts. What Slurm's own task has of MPI's variables is
    // either a copy of Slurm's, or left over from where `srun` was typed.
    let is_own_launch = |mpi: &Launch| match (&slurm, slurm_task) {
        (_, Some(task)) => mpi.task < task,
        (Some(slurm), None) => {
            (mpi.rank, mpi.size, mpi.task) != (slurm.rank, slurm.size, slurm.task)
        }
        (None, None) => true,
    };
    let mpi = MPI.iter().filter_map(|it| Launch::by(it, ancestors));
    let mpi = mpi.filter(is_own_launch).min_by_key(|launch| launch.task);
    let (launch, doubt) = match (mpi, slurm) {
        (Some(mpi), _) => (mpi, None),
        (None, Some(slurm)) => (slurm, doubt_of_slurm(ancestors, slurm_task)),
        (None, None) => return Ok(Membership::Alone),
    };
    let Launcher { rank, size, .. } = launch.launcher;
    let rank = format!("{rank}={}", launch.rank);
    let size = format!("{size}={}", launch.size);
    let ignored = |why| format!("{rank} and {size} are ignored: {why}");
    let doubt = doubt.or(launch.doubt(ancestors));
    match (launch.rank.parse(), launch.size.parse(), doubt) {
        (Ok(0), Ok(1), _) => Ok(Membership::Alone),
        (_, _, Some(why)) => Ok(Membership::Inherited(ignored(why))),
        (Ok(rank), Ok(size), None) if rank < size => Ok(match launch.has_own_terminal(ancestors) {
            true => Membership::Perhaps(Rank { rank, size }, ignored(OWN_TERMINAL)),
            false => Membership::Rank(Rank { rank, size }),
        }),
        _ => Err(format!("{rank} is not a rank among {size} processes")),
    }
}

impl<'a> Launch<'a> {
    fn by(launcher: &'a Launcher, ancestors: &'a [Process]) -> Option<Self> {
        let us = &ancestors[0];
        let has_ours = |process: &Process| {
            let names = [&launcher.rank, &launcher.size].into_iter();
            let mut names = names.chain(launcher.marks);
            names.all(|name| process.variable(name) == us.variable(name))
        };
        Some(Self {
            launcher,
            rank: us.variable(launcher.rank)?,
            size: us.variable(launcher.size)?,
            // From the far end, since a set-uid wrapper on the way shows no variables.
            task: ancestors.iter().rposition(has_ours)?,
        })
    }

    /// Why the other ranks may not be running what we are, if a person may stand between the
    /// launcher and us.
    fn doubt(&self, ancestors: &[Process]) -> Option<&'static str> {
        if ancestors[..=self.task]
            .iter()
            .any(Process::is_interactive_shell)
        {
            return Some("they come from an interactive shell");
        }
        (self.task > 0 && self.has_own_terminal(ancestors)).then_some(OWN_TERMINAL)
    }

    /// Whether a terminal was opened below the launcher. All ranks may share the one above it.
    fn has_own_terminal(&self, ancestors: &[Process]) -> bool {
        let (below, above) = ancestors.split_at(self.task + 1);
        let outer = above.first().map_or(0, |launcher| launcher.terminal);
        below.iter().any(|it| ![0, outer].contains(&it.terminal))
    }
}

/// `task` is the index among our ancestors of the process that Slurm says it started.
fn doubt_of_slurm(ancestors: &[Process], task: Option<usize>) -> Option<&'static str> {
    let variable = |name| ancestors[0].variable(name);
    let step = variable("SLURM_STEP_ID").and_then(|step| step.parse::<u32>().ok());
    if step.is_some_and(|step| step >= FIRST_SPECIAL_STEP) {
        return Some("they are not those of a step that srun started");
    }
    match task {
        // `sbatch` passes on the variables of the step that it was run in. Only the title of
        // the script's parent, "slurmstepd: [7.batch]", tells the two apart.
        Some(task) => {
            let title = ancestors.get(task + 1)?.arguments.join(" ");
            (title.contains(".batch]"))
                .then_some("they come from where this batch job was submitted")
        }
        // An `srun` in the shell of `srun --pty` passes this on, but then its task is known.
        None if variable("SLURM_PTY_PORT").is_some() => Some("they come from srun --pty"),
        None => {
            // A container's own process ids hide the task. Its first process has our variables.
            let first = ancestors.last()?;
            let is_contained = first.pid == 1 && first.variable("SLURM_TASK_PID").is_some();
            (variable("SLURM_TASK_PID").is_some() && !is_contained)
                .then_some("this process has left the task that srun started")
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const STEP: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8";
    const PTY: &str = "SLURM_PTY_PORT=40000";
    const PMI: &str = "PMI_RANK=0 PMI_SIZE=8 PMI_JOBID=7.0";
    const OMPI: &str = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4";
    const NEXT_STEP: &str = "SLURM_STEP_ID=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";

    /// The place at the end of `line`, which lists processes from the first one down, with `>`
    /// between them. Each has its parent's variables and terminal, and its arguments, new
    /// variables and `tty:N` as words. `@task` makes it the one that Slurm started.
    fn place_of(line: &str) -> Result<Membership, String> {
        let (mut ancestors, mut process) = (Vec::new(), Process::default());
        for words in line.split(" > ") {
            (process.pid, process.arguments) = (process.pid + 1, Vec::new());
            let words = words.replace("@task", &format!("SLURM_TASK_PID={}", process.pid));
            for word in words.split(' ') {
                if let Some((name, value)) = word.split_once('=') {
                    process.variables.insert(name.into(), value.into());
                } else if let Some(terminal) = word.strip_prefix("tty:") {
                    process.terminal = terminal.parse().unwrap();
                } else {
                    process.arguments.push(word.into());
                }
            }
            ancestors.insert(0, process.clone());
        }
        place(&ancestors)
    }

    #[rstest]
    #[case::srun(format!("stepd > us @task {STEP}"), 0, 8)]
    #[case::srun_of_a_script(format!("stepd > sh job.sh @task {STEP} > us"), 0, 8)]
    #[case::srun_with_pmi(format!("stepd > us @task {STEP} {PMI}"), 0, 8)]
    #[case::srun_in_a_pty_shell(format!("stepd > sh job.sh @task {STEP} {PTY} > us"), 0, 8)]
    #[case::srun_with_stale_pmi(format!("stepd > us @task {PMI} {PTY} {NEXT_STEP}"), 1, 2)]
    #[case::srun_with_stale_ompi(format!("stepd > us @task {OMPI} {STEP}"), 0, 8)]
    #[case::srun_of_a_container(format!("starter {STEP} SLURM_TASK_PID=99 > us"), 0, 8)]
    #[case::mpirun_in_a_terminal(format!("bash tty:1 > mpirun > sh job.sh {OMPI} > us"), 3, 4)]
    #[case::mpirun_in_a_step(format!("test > us {STEP} {PTY} {OMPI}"), 3, 4)]
    #[case::mpirun_in_a_pty_shell(format!("stepd > bash tty:1 @task {STEP} {PTY} {PMI} > mpirun > us {OMPI}"), 3, 4)]
    #[case::hydra_in_a_pmi_shell(format!("stepd > bash tty:1 @task {STEP} {PTY} {PMI} > proxy > us MPI_LOCALNRANKS=8"), 0, 8)]
    #[case::hydra_in_an_ompi_rank(format!("mpirun > sh job.sh {OMPI} > proxy > us {PMI}"), 0, 8)]
    #[case::set_by_hand(format!("init > bash tty:1 > us {STEP}"), 0, 8)]
    fn a_launched_process_has_the_rank_of_the_innermost_launch(
        #[case] line: String,
        #[case] rank: usize,
        #[case] size: usize,
    ) {
        assert_eq!(place_of(&line), Ok(Membership::Rank(Rank { rank, size })));
    }

    #[rstest]
    #[case::pty_shell(format!("stepd > bash tty:1 @task {STEP} {PTY} > us"), "interactive shell")]
    #[case::pty_shell_with_pmi(format!("stepd > bash tty:1 @task {STEP} {PTY} {PMI} > us"), "interactive shell")]
    #[case::pty_editor(format!("stepd > vim tty:1 @task {STEP} {PTY} > us"), "a terminal")]
    #[case::pty_with_no_task(format!("test > us {STEP} {PTY}"), "srun --pty")]
    #[case::pty_and_pmi_with_no_task(format!("test > us {STEP} {PTY} {PMI}"), "srun --pty")]
    #[case::shell_on_a_pipe(format!("mpirun > bash {OMPI} > us"), "interactive shell")]
    #[case::tmux(format!("init > tmux {OMPI} > make tty:2 > us"), "a terminal")]
    #[case::daemon(format!("init > server {STEP} SLURM_TASK_PID=99 > us"), "has left the task")]
    #[case::salloc(format!("test > us {STEP} SLURM_STEP_ID=4294967290"), "not those of a step")]
    #[case::sbatch_in_a_step(format!("stepd: [8.batch] > sh job.sh @task {STEP} {PMI} > us"), "batch job")]
    fn variables_that_were_only_inherited_make_no_rank(#[case] line: String, #[case] why: &str) {
        let place = place_of(&line);
        assert!(
            matches!(&place, Ok(Membership::Inherited(text)) if text.contains(why)),
            "{place:?}"
        );
    }

    #[rstest]
    #[case::no_launcher("bash > us".into())]
    #[case::batch_script("stepd > us @task SLURM_PROCID=0 SLURM_NTASKS=8".into())]
    #[case::batch_script_of_a_rank(format!("stepd > us @task SLURM_PROCID=0 {OMPI}"))]
    #[case::one_task(format!("stepd > bash @task {STEP} {PMI} SLURM_STEP_NUM_TASKS=1 > us"))]
    fn a_process_that_runs_once_is_alone(#[case] line: String) {
        assert_eq!(place_of(&line), Ok(Membership::Alone));
    }

    #[test]
    fn the_task_on_the_terminal_may_be_the_only_one_left() {
        let place = place_of(&format!("stepd > us tty:1 @task {STEP} {PTY}"));
        let is_expected = matches!(place, Ok(Membership::Perhaps(Rank { rank: 0, size: 8 }, _)));
        assert!(is_expected, "{place:?}");
    }

    #[test]
    fn a_rank_outside_the_size_is_refused() {
        let error = place_of("us PMI_RANK=2 PMI_SIZE=2").unwrap_err();
        assert_eq!(error, "PMI_RANK=2 is not a rank among PMI_SIZE=2 processes");
    }
}
