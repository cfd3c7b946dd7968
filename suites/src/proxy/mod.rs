//! The cases for a GIN host proxy, and the methods that drive one on a rig.
//!
//! A case sees only plugin calls and published memory, so it runs unchanged on our
//! proxy and on a released library's.
//!
//! ```
//! use ginproof_suites::proxy::prelude::*;
//!
//! let rig = Rig::new();
//! let mut ctx = rig.context(Config::default());
//! let [request] = ctx.issue(PEER, [put(8)]);
//! assert_eq!(ctx.gpu().consumed(PEER), 0);
//! rig.nic().complete(request);
//! ctx.tick();
//! assert_eq!(ctx.gpu().consumed(PEER), 1);
//! ```

mod cases;
mod session;
mod subject;

pub use cases::all as cases;
pub use session::{Connection, PEER, ProxyRig, RANKS, RegisteredBuffer, Session};
pub use subject::{Feature, Own, Subject};

/// What a proxy microtest uses.
pub mod prelude {
    pub use ginproof_fakes::gpu::{
        DESTINATION, Gfd, SOURCE, flush, get, put, put_inline, va_signal_add, va_signal_inc,
    };
    pub use ginproof_fakes::rma::{Action, Op};
    pub use ginproof_fakes::{Finding, Rig};
    pub use ginproof_seams::gin::Config;
    pub use ginproof_seams::rma::{Mr, MrFlags, Place};
    pub use ginproof_seams::{DevicePtr, Status};

    pub use super::{Feature, PEER, ProxyRig, RANKS, Session};
    pub use crate::{Swept, cases};
}
