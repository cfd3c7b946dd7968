//! This process's place among those that `mpirun` or `srun` started together.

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

    fn rank_with(variables: &str) -> Result<Option<(usize, usize)>, String> {
        let found = rank_in(|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        });
        Ok(found?.map(|Rank { rank, size }| (rank, size)))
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
