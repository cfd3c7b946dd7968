//! This process's place among those that `mpirun` or `srun` started together.

mod ancestors;
mod rank;

use std::path::PathBuf;

use self::rank::{Membership, Rank};
use crate::ranks::{Rendezvous, Team};
use crate::text::note;
use crate::{Error, Progress, ProgressBar, Report};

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

/// The rank that a launcher gave this process, if it is sure to have started others like it.
pub fn rank() -> Result<Option<Rank>, Error> {
    Ok(sure_rank(place()?))
}

fn place() -> Result<Membership, Error> {
    rank::place(&ancestors::ancestors()).map_err(Error::bad_input)
}

fn sure_rank(place: Membership) -> Option<Rank> {
    match place {
        Membership::Rank(rank) => Some(rank),
        Membership::Alone => None,
        Membership::Inherited(why) | Membership::Perhaps(_, why) => {
            note(format_args!(
                "note: {why}, so this process does all the work"
            ));
            None
        }
    }
}

/// The ranks that a launcher started, once all have joined. `None` without a launcher, or if
/// it started only this process. `asked` is the user's `--ranks`.
pub fn team(asked: &[u32]) -> Result<Option<Team>, Error> {
    let place = match place()? {
        // If the others are not there, the rendezvous fails.
        Membership::Perhaps(rank, _) => Some(rank),
        place => sure_rank(place),
    };
    let Some(place) = place else {
        return Ok(None);
    };
    if let Some(asked) = asked.iter().find(|&&asked| asked as usize != place.size) {
        let size = place.size;
        let text = format!("--ranks is {asked}, but the launcher started {size} processes");
        return Err(Error::bad_input(text));
    }
    let rendezvous = rendezvous(place, |name| {
        std::env::var(name).ok().filter(|text| !text.is_empty())
    });
    let team = Team::join(&rendezvous).map_err(|error| {
        Error::cannot_run(format!(
            "the ranks could not meet: {error}\n\
             GINPROOF_MEET_DIR and GINPROOF_MEET_HOST say where they should."
        ))
    })?;
    Ok(Some(team))
}

/// Whether a launcher may have started this process as a rank other than the first.
pub fn is_follower() -> bool {
    matches!(place(), Ok(Membership::Rank(it) | Membership::Perhaps(it, _)) if it.rank > 0)
}

/// Runs `work` with a progress bar. A follower shows none, and then exits, unless the machine
/// failed: a launcher ends the job at the first process that fails, and would cut rank 0's
/// report short.
pub fn leave_report_to_rank_0(
    is_coordinator: bool,
    work: impl FnOnce(&dyn Fn(Progress)) -> Result<Report, Error>,
) -> Result<Report, Error> {
    if is_coordinator {
        let bar = ProgressBar::without_thread();
        return work(&|progress| bar.show(progress));
    }
    match work(&drop) {
        Err(error @ Error::CannotRun(_)) => Err(error),
        _ => std::process::exit(0),
    }
}

fn rendezvous(place: Rank, variable: impl Fn(&str) -> Option<String>) -> Rendezvous {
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
    let mut rendezvous = Rendezvous::new(place.rank as u32, place.size as u32, file);
    rendezvous.host = variable("GINPROOF_MEET_HOST").or(rendezvous.host.filter(|_| one_machine));
    rendezvous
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

    fn rendezvous_with(variables: &str) -> (PathBuf, Option<String>) {
        let rendezvous = rendezvous(Rank { rank: 1, size: 4 }, among(variables));
        (rendezvous.file, rendezvous.host)
    }

    #[test]
    fn ranks_on_one_machine_meet_on_loopback() {
        let file = std::env::temp_dir().join(".ginproof-meet-7-0");
        let step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=1";
        assert_eq!(rendezvous_with(step), (file, Some("127.0.0.1".into())));
    }

    #[test]
    fn ranks_on_several_machines_meet_in_the_working_directory_unless_told() {
        let job = "OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=a/b@1";
        assert_eq!(
            rendezvous_with(job),
            ("./.ginproof-meet-a-b-1".into(), None)
        );
        let told = format!("{job} GINPROOF_MEET_DIR=/nfs GINPROOF_MEET_HOST=ib0.example");
        let place = (
            "/nfs/.ginproof-meet-a-b-1".into(),
            Some("ib0.example".into()),
        );
        assert_eq!(rendezvous_with(&told), place);
    }
}
