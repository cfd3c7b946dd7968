//! The groups of mutants that `--operators` chooses among.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Exactly that tool's list.
    CargoMutants,
    /// Its operators, in the code that it passes over.
    Unseen,
    Statements,
    Errors,
    Conditions,
    Booleans,
    Integers,
    Boundaries,
    Arguments,
    /// This group and those after it are for C and C++. In Rust, cargo-mutants has their like.
    Relational,
    Logical,
    Arithmetic,
    Bitwise,
    /// Characters and floating-point numbers.
    Constants,
    Returns,
    Jumps,
}

const NAMES: [(&str, Operator); 16] = [
    ("cargo-mutants", Operator::CargoMutants),
    ("unseen", Operator::Unseen),
    ("statements", Operator::Statements),
    ("errors", Operator::Errors),
    ("conditions", Operator::Conditions),
    ("booleans", Operator::Booleans),
    ("integers", Operator::Integers),
    ("boundaries", Operator::Boundaries),
    ("arguments", Operator::Arguments),
    ("relational", Operator::Relational),
    ("logical", Operator::Logical),
    ("arithmetic", Operator::Arithmetic),
    ("bitwise", Operator::Bitwise),
    ("constants", Operator::Constants),
    ("returns", Operator::Returns),
    ("jumps", Operator::Jumps),
];

/// A set of groups, by default all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operators(u32);

impl Operators {
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);
    pub const CARGO_MUTANTS: Self = Self::only(Operator::CargoMutants);

    const fn only(operator: Operator) -> Self {
        Self(1 << operator as u32)
    }

    pub fn has(self, operator: Operator) -> bool {
        self.0 & Self::only(operator).0 != 0
    }
}

impl Default for Operators {
    fn default() -> Self {
        Self::ALL
    }
}

impl FromStr for Operators {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut set = 0;
        for name in list.split(',').map(str::trim) {
            set |= match NAMES.iter().find(|it| it.0 == name) {
                Some(&(_, operator)) => Self::only(operator).0,
                None if name == "all" => Self::ALL.0,
                None => {
                    let names = NAMES.map(|it| it.0).join(", ");
                    return Err(format!("{name:?} is none of all, {names}"));
                }
            };
        }
        Ok(Self(set))
    }
}

impl fmt::Display for Operators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = NAMES.iter().filter(|it| self.has(it.1)).map(|it| it.0);
        f.pad(&Vec::from_iter(names).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_groups_in_any_order() {
        let set: Operators = "errors, cargo-mutants,errors".parse().unwrap();
        assert_eq!(set.to_string(), "cargo-mutants,errors");
        assert_eq!("integers,all".parse(), Ok(Operators::ALL));
        assert_eq!(Operators::ALL.to_string().parse(), Ok(Operators::ALL));
        for wrong in ["", "error", "all,"] {
            assert!(wrong.parse::<Operators>().unwrap_err().contains("errors"));
        }
    }
}
