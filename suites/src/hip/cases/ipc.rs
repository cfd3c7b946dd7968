//! Blocks and events that a second process opens.

use ginproof_suites::hip::prelude::*;

/// As large as the pieces that a runtime takes from its driver, so that no other block shares it.
const BLOCK: usize = 2 << 20;

fn exchange(gpu: &GpuRuntime, block: DevicePtr, event: Option<Vec<u8>>, bytes: &[u8]) -> Vec<u8> {
    let errand = Errand::Exchange {
        event,
        memory: gpu.extras().ipc_export_memory(block).unwrap().0.into(),
        bytes: bytes.into(),
    };
    gpu.in_another_process(errand).unwrap()
}

cases!(
    #[rules(Ipc)]
    fn another_process_reads_and_writes_a_block(rig: &Rig, #[values(4, BLOCK)] bytes: usize) {
        let gpu = GpuRuntime::of(rig);
        let [_neighbour, block] = [bytes; 2].map(|bytes| gpu.block(bytes));
        gpu.write(*block, b"ours");
        assert_eq!(exchange(&gpu, *block, None, b"them"), b"ours");
        assert_eq!(gpu.read(*block, 4), b"them");
    }

    #[rules(Ipc)]
    fn a_process_cannot_open_its_own_handles(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, event) = (gpu.block(BLOCK), gpu.event(INTERPROCESS | UNTIMED));
        let calls = gpu.extras();
        let memory = calls.ipc_open_memory(calls.ipc_export_memory(*block).unwrap());
        let event = calls.ipc_open_event(calls.ipc_export_event(*event).unwrap());
        assert_eq!(
            [memory.err(), event.err()],
            [Some(HipError::INVALID_CONTEXT); 2]
        );
    }

    #[rules(Ipc)]
    fn only_an_event_that_was_made_for_it_has_a_handle(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let exported = gpu.extras().ipc_export_event(*gpu.event(UNTIMED));
        let refusal = gpu.either(HipError::INVALID_CONFIGURATION, HipError::INVALID_HANDLE);
        assert_eq!(exported, Err(refusal));
    }

    #[rules(Ipc, Events)]
    fn another_process_sees_whether_an_event_is_reached_and_waits_for_it(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (block, own) = (gpu.block(BLOCK), gpu.event(INTERPROCESS | UNTIMED));
        let (calls, stream) = (gpu.extras(), gpu.stream(StreamFlags::NonBlocking));
        let event = calls.ipc_export_event(*own).unwrap().0.to_vec();
        let query = Errand::Query {
            event: event.clone(),
        };
        assert_eq!(gpu.in_another_process(query.clone()), Ok(vec![]));
        let gate = gpu.gate(*stream);
        gpu.fill(*block, 7, 4, *stream).unwrap();
        calls.event_record(*own, *stream).unwrap();
        assert_eq!(gpu.in_another_process(query), Err(HipError::NOT_READY));
        drop(gate);
        assert_eq!(exchange(&gpu, *block, Some(event), b"them"), [7; 4]);
        gpu.stream_synchronize(*stream).unwrap();
        assert_eq!(gpu.read(*block, 4), b"them");
    }

    #[rules(Ipc, Events)]
    fn an_event_may_be_recorded_before_it_has_a_handle(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (calls, stream) = (gpu.extras(), gpu.stream(StreamFlags::NonBlocking));
        let own = gpu.event(INTERPROCESS | UNTIMED);
        let gate = gpu.gate(*stream);
        calls.event_record(*own, *stream).unwrap();
        let event = calls.ipc_export_event(*own).unwrap().0.to_vec();
        let answer = gpu.in_another_process(Errand::Query { event });
        assert_eq!(answer, Err(HipError::NOT_READY));
        drop(gate);
        gpu.stream_synchronize(*stream).unwrap();
    }
);
