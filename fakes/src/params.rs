//! Fake `NCCL_*` variables, so that no test touches the environment.
//!
//! ```
//! use ginproof_seams::params::Param;
//!
//! let rig = ginproof_fakes::Rig::new();
//! rig.set_param("NCCL_DEPTH", "0x10");
//! let depth = Param { name: "NCCL_DEPTH", default: 8 };
//! assert_eq!(depth.read(&*rig.host().params), 16);
//! assert_eq!(rig.take_logs().to_string(), "INFO NCCL_DEPTH is set to 16\n");
//! ```

use std::collections::BTreeMap;

use ginproof_seams::params::Params;
use parking_lot::Mutex;

use crate::{Fake, Rig, World, fake_seam};

/// [`Params`] with only what the test has set.
pub struct FakeParams {
    world: World,
    values: Mutex<BTreeMap<String, String>>,
}

impl Fake for FakeParams {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            values: Mutex::default(),
        }
    }
}

fake_seam! {
    impl Params for FakeParams as "params" {
        GetParam = fn get(&self, name: &str as String) -> Option<String> => on_get;
    }
}

impl FakeParams {
    /// Sets a variable.
    pub fn set(&self, name: &str, value: String) {
        self.values.lock().insert(name.to_owned(), value);
    }

    /// Every variable that is set, for a subject that reads the real environment.
    pub fn all(&self) -> BTreeMap<String, String> {
        self.values.lock().clone()
    }

    fn on_get(&self, call: GetParam) -> Option<String> {
        self.values.lock().get(&call.name).cloned()
    }
}
