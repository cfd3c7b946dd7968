//! Every proxy case. The test binary `proxy` compiles this module too.

mod connect;
mod create;
mod descriptors;
mod destroy;
mod errors;
mod progress;
mod register;
mod settings;

/// Every case that holds for any GIN host proxy.
#[allow(dead_code, reason = "the test binary has a test for each case instead")]
pub fn all() -> Vec<ginproof_suites::Case> {
    let files = [
        connect::cases,
        register::cases,
        create::cases,
        settings::cases,
        descriptors::cases,
        progress::cases,
        errors::cases,
        destroy::cases,
    ];
    files.into_iter().flat_map(|cases| cases()).collect()
}
