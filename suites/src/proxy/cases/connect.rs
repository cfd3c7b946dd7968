//! Listening and connecting.

use ginproof_fakes::rma::{CloseColl, CloseListener, Connect, Listen, Properties};
use ginproof_seams::rma::{Abort, Address};
use ginproof_suites::proxy::prelude::*;

const OTHER: Address = Address([7; 128]);

cases!(
    #[rules(P1)]
    fn strong_and_va_signals_are_offered(rig: &Rig) {
        rig.needs(Feature::Properties);
        let properties = rig.start().properties().unwrap();
        assert!(properties.strong_signals && properties.va_signals);
    }

    #[rules(P1)]
    fn connect_first_reads_the_properties_of_the_listeners_device(rig: &Rig) {
        rig.needs(Feature::Connection);
        let proxy = rig.start();
        let listener = proxy.listen(1).unwrap();
        let (_comm, calls) =
            rig.record(|| listener.connect(&[listener.address()], 0, None).unwrap());
        assert_eq!(rig.journal().of::<Listen>()[0].device, 1);
        assert_eq!(calls.of::<Properties>()[0].device, 1);
        assert_eq!(
            calls.only(&["rma."]).names()[..2],
            ["rma.properties", "rma.connect"]
        );
    }

    #[rules(P1)]
    fn connect_passes_on_every_address_and_the_rank(rig: &Rig) {
        rig.needs(Feature::Connection);
        let proxy = rig.start();
        let listener = proxy.listen(0).unwrap();
        let addresses = [OTHER, OTHER, listener.address()];
        let _comm = listener.connect(&addresses, 2, None).unwrap();
        let call = rig.journal().of::<Connect>().remove(0);
        assert_eq!((call.addresses, call.rank), (addresses.to_vec(), 2));
    }

    #[rules(P1)]
    fn connect_passes_on_the_abort_flag(rig: &Rig) {
        rig.needs(Feature::AbortFlag);
        let proxy = rig.start();
        let listener = proxy.listen(0).unwrap();
        let flag = Abort::default();
        let _comm = listener
            .connect(&[listener.address()], 0, Some(flag.clone()))
            .unwrap();
        let passed = rig.journal().of::<Connect>().remove(0).abort.unwrap();
        assert!(passed == flag && !passed.is_raised());
        flag.raise();
        assert!(passed.is_raised());
    }

    #[rules(P1)]
    fn a_failed_listen_is_reported(rig: &Rig) {
        rig.needs(Feature::Connection);
        let _down = rig.on::<Listen>().fail(Status::Remote);
        assert_eq!(rig.start().listen(0).err(), Some(Status::Remote));
    }

    #[rules(P1)]
    fn nothing_connects_without_the_devices_properties(rig: &Rig) {
        rig.needs(Feature::Connection);
        let _down = rig.on::<Properties>().fail(Status::Timeout);
        let _never = rig.on::<Connect>().never();
        assert_eq!(rig.try_connect(RANKS).err(), Some(Status::Timeout));
    }

    #[rules(P1)]
    fn a_failed_connect_is_reported(rig: &Rig) {
        rig.needs(Feature::Connection);
        let _down = rig.on::<Connect>().fail(Status::Remote);
        assert_eq!(rig.try_connect(RANKS).err(), Some(Status::Remote));
    }

    #[rules(P1)]
    fn a_failure_to_stop_listening_is_reported(rig: &Rig) {
        rig.needs(Feature::Connection);
        let _stuck = rig.on::<CloseListener>().fail(Status::Timeout);
        let proxy = rig.start();
        assert_eq!(proxy.listen(0).unwrap().close(), Err(Status::Timeout));
    }

    #[rules(P1)]
    fn a_failure_to_disconnect_is_reported(rig: &Rig) {
        rig.needs(Feature::Connection);
        let _stuck = rig.on::<CloseColl>().fail(Status::Remote);
        assert_eq!(rig.connect().close(), Err(Status::Remote));
    }

    #[rules(P1)]
    fn a_failed_connection_leaves_nothing_behind(rig: &Rig) -> Swept {
        rig.needs(Feature::Connection);
        rig.try_connect(RANKS)?.close()
    }
);
