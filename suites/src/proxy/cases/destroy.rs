//! Destroying contexts.

use ginproof_fakes::rma::DestroyContext;
use ginproof_suites::proxy::prelude::*;

cases!(
    #[rules(P8)]
    fn the_plugins_context_ends_before_anything_is_released(rig: &Rig) {
        let comm = rig.connect();
        let ctx = comm.create(rig.config()).unwrap();
        let (_, calls) = rig.record(|| ctx.close().unwrap());
        assert_eq!(calls.names()[0], "rma.destroy_context");
    }

    #[rules(P8)]
    fn destroying_a_null_context_succeeds(rig: &Rig) {
        let _never = rig.on::<DestroyContext>().never();
        assert_eq!(rig.destroy_null_context(), Ok(()));
    }

    /// The ledger reports any leak, and any memory that is freed while it is registered.
    #[rules(P8, G3, G11)]
    fn destroy_releases_everything_and_deregisters_first(rig: &Rig) {
        let ctx = rig.context(rig.config().contexts(2).signals(5).counters(7));
        assert_eq!(ctx.close(), Ok(()));
    }

    #[rules(P8)]
    fn a_failure_to_end_the_plugins_context_is_reported(rig: &Rig) {
        let _stuck = rig.on::<DestroyContext>().fail(Status::Remote);
        assert_eq!(rig.context(rig.config()).close(), Err(Status::Remote));
    }
);
