//! Every memory case. The test binary `allocator` compiles this module too.

mod shadow;
pub mod space;

/// Every case that holds for any offset allocator and shadow pool.
#[allow(dead_code, reason = "the test binary has a test for each case instead")]
pub fn all() -> Vec<ginproof_suites::Case> {
    let files = [space::cases, shadow::cases];
    files.into_iter().flat_map(|cases| cases()).collect()
}
