//! The share of its lines that each file under a path must have covered.

use std::collections::BTreeMap;

use globset::GlobSet;

use crate::{Error, globs};

#[derive(Debug)]
pub(super) struct Floor {
    pub path: String,
    pub percent: f64,
    glob: GlobSet,
}

impl Floor {
    pub fn parse_all(floors: &BTreeMap<String, f64>) -> Result<Vec<Self>, Error> {
        let parse = |(path, &percent): (&String, _)| {
            let path = String::from(path.trim_start_matches("./").trim_end_matches('/'));
            let glob = globs::of_paths(match &*path {
                "" | "." => vec!["**".to_owned()],
                _ => vec![path.clone(), format!("{path}/**")],
            })?;
            Ok(Self {
                path,
                percent,
                glob,
            })
        };
        floors.iter().map(parse).collect()
    }

    /// Of the floors that match `file`, the most exact, and then the highest.
    pub fn of<'a>(floors: &'a [Self], file: &str) -> Option<&'a Self> {
        let matching = floors.iter().filter(|floor| floor.matches(file));
        matching.max_by(|a, b| {
            let by_exactness = a.exactness(file).cmp(&b.exactness(file));
            by_exactness.then(a.percent.total_cmp(&b.percent))
        })
    }

    /// The file's own name comes first, and then the longest path. Parts that match any name only
    /// break ties, or `src/**/*.rs` would outrank `src/ring`.
    fn exactness(&self, file: &str) -> (bool, usize, usize) {
        let any_file = format!("*.{}", file.rsplit('.').next().unwrap_or_default());
        let names =
            (self.path.split('/')).filter(|part| ![".", "*", "**", &any_file].contains(part));
        let length = names.map(|name| name.len() + 1).sum();
        (self.path == file, length, self.path.len())
    }

    pub fn matches(&self, file: &str) -> bool {
        self.glob.is_match(file)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn floors(table: &[(&str, f64)]) -> Result<Vec<Floor>, Error> {
        Floor::parse_all(&table.iter().map(|it| (it.0.into(), it.1)).collect())
    }

    #[test]
    fn a_bad_glob_is_refused() {
        let error = floors(&[("src/[", 90.0)]).unwrap_err().to_string();
        assert!(error.contains("src/["), "{error}");
    }

    #[rstest]
    #[case("proxy/src/ring.rs", 100.0)]
    #[case("proxy/src/hw/verbs.rs", 20.0)]
    #[case("proxy2/src/lib.rs", 50.0)]
    fn the_longest_path_sets_the_floor(#[case] file: &str, #[case] percent: f64) {
        let floors = floors(&[(".", 50.0), ("./proxy/", 100.0), ("*/src/hw", 20.0)]).unwrap();
        assert_eq!(Floor::of(&floors, file).unwrap().percent, percent);
    }

    #[rstest]
    #[case("src/lib.rs", "src/**/*.rs")]
    #[case("src/lib.rs", "src/{lib,main}.rs")]
    #[case("src", "**/*.rs")]
    #[case("src/*.rs", "src")]
    #[case("src/l*.rs", "src/**/*.rs")]
    fn wildcards_make_no_path_more_exact(#[case] winner: &str, #[case] loser: &str) {
        let floors = floors(&[(winner, 10.0), (loser, 20.0)]).unwrap();
        assert!(floors.iter().all(|floor| floor.matches("src/lib.rs")));
        assert_eq!(Floor::of(&floors, "src/lib.rs").unwrap().path, winner);
    }
}
