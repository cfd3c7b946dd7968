//! Known bugs: each excuses one exact symptom, and is stale when that no longer shows.

/// One symptom of a bug that some implementations are known to have.
///
/// For a rig the symptom is a [`Finding`](crate::Finding): see
/// [`Rig::known_bug`](crate::Rig::known_bug). `ginproof check` has a type of its own, which also
/// describes a crash or a whole sweep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownBug<S> {
    /// Such as `G3`. A bug that shows in several ways has an entry for each, under one id.
    pub id: String,
    /// What is wrong, in one line. It may be empty.
    pub title: String,
    /// The implementations that have it, such as `NCCL 2.32.3`.
    pub implementations: Vec<String>,
    /// The case that must show it. `None` means every run that is compared with it.
    pub case: Option<String>,
    /// Whether other cases may show it too, as they do a bug in the teardown.
    pub in_any_case: bool,
    /// Exactly what it shows.
    pub symptom: S,
}

/// How the symptoms of one run compare with a list of known bugs.
#[derive(Clone, Debug)]
pub struct Comparison<'a, S> {
    /// For each symptom, the bug that it matches. That bug excuses it only if it
    /// [affects](KnownBug::affects) the implementation.
    pub matches: Vec<Option<&'a KnownBug<S>>>,
    /// The bugs that the run had to show, and did not.
    pub stale: Vec<&'a KnownBug<S>>,
}

impl<S: PartialEq> KnownBug<S> {
    /// Whether `implementation` is known to have it. `None` is one whose bugs nobody recorded.
    pub fn affects(&self, implementation: Option<&str>) -> bool {
        implementation.is_some_and(|name| self.implementations.iter().any(|it| it == name))
    }

    /// Whether `case` must show it, on an implementation that it affects.
    pub fn belongs_to(&self, case: Option<&str>) -> bool {
        self.case.is_none() || self.case.as_deref() == case
    }

    /// Matches each of `bugs` with at most one of the `symptoms` that `case` showed.
    pub fn compare<'a>(
        bugs: &'a [Self],
        implementation: Option<&str>,
        case: Option<&str>,
        symptoms: &[S],
    ) -> Comparison<'a, S> {
        let may_show = |bug: &&Self| bug.belongs_to(case) || bug.in_any_case;
        let mut bugs: Vec<_> = bugs.iter().filter(may_show).collect();
        // A bug that must show takes its symptom before one that only looks the same.
        bugs.sort_by_key(|bug| (!bug.affects(implementation), !bug.belongs_to(case)));
        let (mut matches, mut stale) = (vec![None; symptoms.len()], Vec::new());
        for bug in bugs {
            let mut pairs = symptoms.iter().zip(&mut matches);
            match pairs.find(|(symptom, matched)| matched.is_none() && **symptom == bug.symptom) {
                Some((_, matched)) => *matched = Some(bug),
                None if bug.affects(implementation) && bug.belongs_to(case) => stale.push(bug),
                None => {}
            }
        }
        Comparison { matches, stale }
    }
}
