//! Events, and the waits for them.

use ginproof_suites::hip::prelude::*;

use StreamFlags::{Blocking, NonBlocking};

const NOT_READY: Result<(), HipError> = Err(HipError::NOT_READY);

cases!(
    #[rules(Events)]
    fn an_event_that_was_never_recorded_holds_up_nothing(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, event) = (gpu.extras(), gpu.event(0));
        assert_eq!(calls.event_query(*event), Ok(()));
        assert_eq!(calls.event_synchronize(*event), Ok(()));
        assert_eq!(calls.stream_wait(Stream::NULL, *event), Ok(()));
        assert_eq!(gpu.stream_synchronize(Stream::NULL), Ok(()));
    }

    #[rules(Events)]
    fn unknown_flags_and_a_timed_event_for_other_processes_are_refused(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        for flags in [0x100, INTERPROCESS] {
            let created = gpu.extras().event_create(flags);
            assert_eq!(created, Err(HipError::INVALID_VALUE), "{flags}");
        }
    }

    #[rules(Events)]
    fn an_event_is_reached_after_the_work_before_it_and_no_other(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, event, stream) = (gpu.extras(), gpu.event(0), gpu.stream(NonBlocking));
        let before = gpu.gate(*stream);
        calls.event_record(*event, *stream).unwrap();
        let after = gpu.gate(*stream);
        assert_eq!(calls.event_query(*event), NOT_READY);
        drop(before);
        calls.event_synchronize(*event).unwrap();
        assert_eq!(calls.event_query(*event), Ok(()));
        assert_eq!(gpu.stream_query(*stream), NOT_READY);
        drop(after);
        gpu.stream_synchronize(*stream).unwrap();
    }

    #[rules(Events)]
    fn a_stream_waits_for_an_event_even_if_that_is_destroyed(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [first, second] = [NonBlocking; 2].map(|flags| gpu.stream(flags));
        let (block, event) = (gpu.block(4), gpu.event(UNTIMED));
        let gate = gpu.gate(*first);
        gpu.fill(*block, 1, 4, *first).unwrap();
        gpu.order(*first, *second, *event);
        drop(event);
        gpu.fill(*block, 2, 2, *second).unwrap();
        assert_eq!(gpu.stream_query(*second), NOT_READY);
        drop(gate);
        gpu.stream_synchronize(*second).unwrap();
        assert_eq!(gpu.read(*block, 4), [2, 2, 1, 1]);
    }

    #[rules(Events)]
    fn a_wait_is_for_the_record_before_it_and_not_for_a_later_one(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [first, second] = [NonBlocking; 2].map(|flags| gpu.stream(flags));
        let (calls, event) = (gpu.extras(), gpu.event(UNTIMED));
        gpu.order(*first, *second, *event);
        let gate = gpu.gate(*first);
        calls.event_record(*event, *first).unwrap();
        gpu.stream_synchronize(*second).unwrap();
        assert_eq!(calls.event_query(*event), NOT_READY);
        drop(gate);
        calls.event_synchronize(*event).unwrap();
    }

    #[rules(Events, Order)]
    fn an_event_on_the_default_stream_follows_the_blocking_ones(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, event, stream) = (gpu.extras(), gpu.event(0), gpu.stream(Blocking));
        let gate = gpu.gate(*stream);
        calls.event_record(*event, Stream::NULL).unwrap();
        assert_eq!(calls.event_query(*event), NOT_READY);
        drop(gate);
        calls.event_synchronize(*event).unwrap();
        assert_eq!(gpu.stream_query(*stream), Ok(()));
    }

    #[rules(Events)]
    fn the_time_between_events_is_known_once_both_are_reached(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, stream) = (gpu.extras(), gpu.stream(NonBlocking));
        let [start, stop] = [0; 2].map(|flags| gpu.event(flags));
        calls.event_record(*start, *stream).unwrap();
        let gate = gpu.gate(*stream);
        calls.event_record(*stop, *stream).unwrap();
        assert_eq!(calls.event_elapsed(*start, *stop), Err(HipError::NOT_READY));
        drop(gate);
        calls.event_synchronize(*stop).unwrap();
        assert!(calls.event_elapsed(*start, *stop).unwrap() >= 0.0);
    }

    #[rules(Events)]
    fn an_event_that_is_untimed_or_unrecorded_has_no_time(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [timed, untimed, unrecorded] = [0, UNTIMED, 0].map(|flags| gpu.event(flags));
        for event in [*timed, *untimed] {
            gpu.extras().event_record(event, Stream::NULL).unwrap();
        }
        gpu.device_synchronize().unwrap();
        for stop in [*untimed, *unrecorded] {
            let time = gpu.extras().event_elapsed(*timed, stop);
            assert_eq!(time, Err(HipError::INVALID_HANDLE));
        }
    }
);
