//! The 626 cases.

use std::fmt;

use ginproof_harness::Selectable;

use super::number::Dtype::{self, Bf16, E4m3, E5m2, F16, F32, F64, U8, U32, U64};

const COPIED: &[Dtype] = &[U8, Bf16, U32, U64];
const SUMMED: &[Dtype] = &[F64, F32, F16, Bf16, E4m3, E5m2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    AllGather,
    AllReduce,
    AllToAll,
    Broadcast,
    Gather,
    Reduce,
    ReduceScatter,
    Scatter,
}

impl Collective {
    const ALL: [Self; 8] = [
        Self::AllGather,
        Self::AllReduce,
        Self::AllToAll,
        Self::Broadcast,
        Self::Gather,
        Self::Reduce,
        Self::ReduceScatter,
        Self::Scatter,
    ];

    pub fn sums(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter)
    }

    /// Whether only the root has an output.
    pub fn ends_at_root(self) -> bool {
        matches!(self, Self::Gather | Self::Reduce)
    }

    fn counts(self, graph: bool) -> &'static [usize] {
        match self {
            Self::AllGather | Self::ReduceScatter => &[1_048_576, 1_048_575, 5003, 4314, 7, 3, 1],
            Self::AllReduce => &[10_000_001, 5003, 4314, 7, 3, 1],
            Self::AllToAll if graph => &[5012, 5003, 4096, 1],
            Self::AllToAll => &[4314, 4096, 1],
            Self::Broadcast | Self::Gather | Self::Reduce => &[4314, 1],
            Self::Scatter => &[4096, 1],
        }
    }

    /// In each run of one type and placement the largest count comes first.
    fn cases(self, flag: bool) -> Vec<MatrixCase> {
        let dtypes = match (self.sums(), flag) {
            (true, true) => SUMMED,
            (false, true) => COPIED,
            (true, false) => &[F32],
            (false, false) => &[U32],
        };
        let counts = |graph| if flag { self.counts(graph) } else { &[4314] };
        let launches = |graph| counts(graph).iter().map(move |&count| (count, graph));
        let mut launches: Vec<_> = launches(false).chain(launches(true)).collect();
        launches.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
        let mut cases = Vec::new();
        for &dtype in dtypes {
            for in_place in [false, true] {
                cases.extend(launches.iter().map(|&(count, graph)| MatrixCase {
                    collective: self,
                    dtype,
                    count,
                    in_place,
                    graph,
                    flag,
                }));
            }
        }
        cases.retain(|case| !(case.in_place && self == Self::AllToAll));
        cases
    }
}

/// It displays as its name, such as `AllReduce.f32.n4314.in-place.graph.reg-on`.
#[derive(Clone, Copy, Debug)]
pub struct MatrixCase {
    pub collective: Collective,
    pub dtype: Dtype,
    pub count: usize,
    pub in_place: bool,
    pub graph: bool,
    /// `NCCL_SINGLE_PROC_MEM_REG_ENABLE`.
    pub flag: bool,
}

impl MatrixCase {
    pub fn all() -> Vec<Self> {
        let of = |collective: Collective| [collective.cases(true), collective.cases(false)];
        Collective::ALL.into_iter().flat_map(of).flatten().collect()
    }
}

impl Selectable for MatrixCase {
    fn name(&self) -> String {
        self.to_string()
    }

    /// Whether each word of `text` is a word of its name.
    fn has_in_name(&self, text: &str) -> bool {
        let name = self.to_string();
        let has = |word| name.split('.').any(|own| own.eq_ignore_ascii_case(word));
        text.split('.').all(has)
    }

    fn describe_match(text: &str) -> String {
        format!("every word of {text:?}")
    }
}

impl fmt::Display for MatrixCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dtype = format!("{:?}", self.dtype).to_lowercase();
        let placement = if self.in_place { "in" } else { "out-of" };
        let launch = if self.graph { "graph" } else { "direct" };
        let flag = if self.flag { "on" } else { "off" };
        let (collective, count) = (self.collective, self.count);
        write!(
            f,
            "{collective:?}.{dtype}.n{count}.{placement}-place.{launch}.reg-{flag}"
        )
    }
}
