//! This process's place among those that `mpirun` or `srun` started together.

use std::path::PathBuf;

use ginproof_suites::worker::{Meeting, Team};

use crate::output::Failure;

/// The variables that hold the rank and the size. MPI's come first, because `mpirun` inside a
/// Slurm job inherits the job's.
const LAUNCHERS: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    // Not SLURM_NTASKS: a batch script has that too, though it runs only once.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// Variables that tell one launch from another.
const JOB_NAMES: [&str; 6] = [
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "PMI_JOBID",
    "PMI_KVSNAME",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
];

/// Variables that count the processes on this machine.
const LOCAL_SIZES: [&str; 3] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
];

/// One of `size` processes, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rank {
    pub rank: usize,
    pub size: usize,
}

/// The rank that a launcher gave this process, if one started it.
pub fn rank() -> Result<Option<Rank>, Failure> {
    rank_in(|name| std::env::var(name).ok()).map_err(Failure::bad_input)
}

/// The ranks that a launcher started, once all have met. `None` without a launcher, or if
/// it started only this process. `asked` is the user's `--ranks`.
pub fn team(asked: &[u32]) -> Result<Option<Team>, Failure> {
    let Some(place) = rank()?.filter(|place| place.size > 1) else {
        return Ok(None);
    };
    if let Some(asked) = asked.iter().find(|&&asked| asked as usize != place.size) {
        let size = place.size;
        let text = format!("--ranks is {asked}, but the launcher started {size} processes");
        return Err(Failure::bad_input(text));
    }
    let meeting = meeting(place, |name| {
        std::env::var(name).ok().filter(|text| !text.is_empty())
    });
    let team = Team::meet(&meeting).map_err(|error| {
        Failure::could_not_run(format!(
            "the ranks could not meet: {error}\n\
             GINPROOF_MEET_DIR and GINPROOF_MEET_HOST say where they should."
        ))
    })?;
    Ok(Some(team))
}

/// Leaves the report and the exit status to rank 0. A launcher ends the job at the first
/// process that fails, and would cut the report short.
pub fn exit_unless_leading(team: &Team) {
    if !team.leads() {
        std::process::exit(0);
    }
}

fn meeting(place: Rank, variable: impl Fn(&str) -> Option<String>) -> Meeting {
    let one_machine = match LOCAL_SIZES.into_iter().find_map(&variable) {
        Some(here) => here == place.size.to_string(),
        None => variable("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"),
    };
    let mut job: Vec<String> = JOB_NAMES.into_iter().filter_map(&variable).collect();
    if job.is_empty() && one_machine {
        job.push(std::os::unix::process::parent_id().to_string());
    }
    let job = job
        .join("-")
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    // On a cluster the working directory is the one most likely to be shared.
    let default = || {
        if one_machine {
            std::env::temp_dir()
        } else {
            ".".into()
        }
    };
    let folder = variable("GINPROOF_MEET_DIR").map_or_else(default, PathBuf::from);
    let file = folder.join(format!(".ginproof-meet-{job}"));
    let mut meeting = Meeting::new(place.rank as u32, place.size as u32, file);
    meeting.host = variable("GINPROOF_MEET_HOST").or(meeting.host.filter(|_| one_machine));
    meeting
}

fn rank_in(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Rank>, String> {
    for (rank_name, size_name) in LAUNCHERS {
        let (Some(rank), Some(size)) = (variable(rank_name), variable(size_name)) else {
            continue;
        };
        return match (rank.parse(), size.parse()) {
            (Ok(rank), Ok(size)) if rank < size => Ok(Some(Rank { rank, size })),
            _ => Err(format!(
                "{rank_name}={rank} is not a rank among {size_name}={size} processes"
            )),
        };
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(variables: &str) -> impl Fn(&str) -> Option<String> {
        move |name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        }
    }

    fn rank_with(variables: &str) -> Result<Option<(usize, usize)>, String> {
        Ok(rank_in(among(variables))?.map(|Rank { rank, size }| (rank, size)))
    }

    fn meeting_with(variables: &str) -> (PathBuf, Option<String>) {
        let meeting = meeting(Rank { rank: 1, size: 4 }, among(variables));
        (meeting.file, meeting.host)
    }

    #[test]
    fn ranks_on_one_machine_meet_on_loopback() {
        let file = std::env::temp_dir().join(".ginproof-meet-7-0");
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=1";
        assert_eq!(meeting_with(step), (file, Some("127.0.0.1".into())));
    }

    #[test]
    fn ranks_on_several_machines_meet_in_the_working_directory_unless_told() {
        let job = "OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=a/b@1";
        assert_eq!(meeting_with(job), ("./.ginproof-meet-a-b-1".into(), None));
        let told = format!("{job} GINPROOF_MEET_DIR=/nfs GINPROOF_MEET_HOST=ib0.example");
        let place = (
            "/nfs/.ginproof-meet-a-b-1".into(),
            Some("ib0.example".into()),
        );
        assert_eq!(meeting_with(&told), place);
    }

    #[test]
    fn mpirun_wins_over_the_job_around_it() {
        let job = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2";
        let both = format!("{job} OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4");
        assert_eq!(rank_with(job), Ok(Some((0, 2))));
        assert_eq!(rank_with(&both), Ok(Some((3, 4))));
    }

    #[test]
    fn a_batch_script_is_not_a_rank() {
        assert_eq!(rank_with("SLURM_PROCID=0 SLURM_NTASKS=8"), Ok(None));
    }

    #[test]
    fn a_rank_outside_the_size_is_refused() {
        let error = rank_with("PMI_RANK=2 PMI_SIZE=2").unwrap_err();
        assert_eq!(error, "PMI_RANK=2 is not a rank among PMI_SIZE=2 processes");
    }
}
