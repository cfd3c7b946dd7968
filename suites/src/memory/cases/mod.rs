//! Every memory case. The test binary `allocator` compiles this module too.

mod shadow;
pub mod space;

/// Every case that holds for any offset allocator and shadow pool.
#[allow(dead_code)]
pub fn all() -> Vec<ginproof_suites::Case> {
    [space::cases(), shadow::cases()]
        .into_iter()
        .flatten()
        .collect()
}
