//! One of the suites' fuzz targets under libFuzzer. `run.sh` builds and starts it.
#![no_main]

#[path = "../../checks/tests/fuzz/targets.rs"]
mod targets;

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> =
    LazyLock::new(|| targets::named(&env::var("FUZZ_TARGET").unwrap()));

libfuzzer_sys::fuzz_target!(
    init: {
        let corpus = PathBuf::from(env::var_os("FUZZ_CORPUS").unwrap());
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    },
    |bytes: &[u8]| {
        (TARGET.run)(bytes);
    }
);
