//! Registration of memory.

use ginproof_fakes::hip::ExportDmaBuf;
use ginproof_fakes::rma::{Deregister, Register, RegisterDmaBuf};
use ginproof_seams::hip::{DmaBufMapping, HipError, Vendor};
use ginproof_seams::{PointerType, Region};
use ginproof_suites::proxy::prelude::*;

const ORDERED: MrFlags = MrFlags::NONE.force_strong_order(true);
const EXPORT: &str = "hip.export_dmabuf";
const BY_DMABUF: &str = "rma.register_dmabuf";
const BY_ADDRESS: &str = "rma.register";

/// Registers GPU memory, and returns the outcome with the exports and registrations tried.
fn register_device_memory(rig: &Rig) -> (Result<(), Status>, Vec<&'static str>) {
    let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", 4096));
    let (window, calls) = rig.record(|| comm.register(&buffer));
    (window.map(drop), calls.only(&[EXPORT, BY_ADDRESS]).names())
}

fn mappings(rig: &Rig) -> Vec<DmaBufMapping> {
    rig.journal()
        .of::<ExportDmaBuf>()
        .iter()
        .map(|call| call.mapping)
        .collect()
}

fn use_cuda(rig: &Rig) {
    rig.needs(Feature::Cuda);
    rig.hip()
        .configure(|runtime| (runtime.vendor, runtime.version) = (Vendor::Cuda, 13_000));
}

cases!(
    #[rules(P2)]
    fn host_memory_is_one_registration_by_address(rig: &Rig) {
        let (comm, buffer) = (rig.connect(), rig.host_buffer("buf", 100));
        let (_window, calls) =
            rig.record(|| comm.comm().register(buffer.region(), ORDERED).unwrap());
        let call = &calls.of::<Register>()[0];
        assert_eq!((call.region, call.flags), (buffer.region(), ORDERED));
        assert_eq!(calls.only(&["rma.", EXPORT]).names(), [BY_ADDRESS]);
    }

    #[rules(P2)]
    fn the_gpus_handle_is_the_plugins(rig: &Rig) {
        let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", 4096));
        let window = comm.register(&buffer).unwrap();
        assert_eq!(
            rig.nic().registration(window.handle()).unwrap().region,
            buffer.region()
        );
    }

    #[rules(P2)]
    fn other_pointer_types_are_invalid_usage(rig: &Rig, #[values(0, 3, 4)] other: i32) {
        let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", 4096));
        let region = buffer.region_as(PointerType(other));
        assert_eq!(
            comm.comm().register(region, ORDERED).err(),
            Some(Status::InvalidUsage)
        );
    }

    #[rules(P2)]
    fn a_refusal_of_host_memory_is_reported(rig: &Rig) {
        let (comm, buffer) = (rig.connect(), rig.host_buffer("buf", 100));
        let _refuse = rig.on::<Register>().fail(Status::Remote);
        assert_eq!(comm.register(&buffer).err(), Some(Status::Remote));
    }

    #[rules(P2)]
    fn a_failure_to_deregister_is_reported(rig: &Rig) {
        let (comm, buffer) = (rig.connect(), rig.host_buffer("buf", 100));
        let _stuck = rig.on::<Deregister>().fail(Status::Remote);
        assert_eq!(comm.register(&buffer).unwrap().close(), Err(Status::Remote));
    }

    #[rules(P3)]
    fn whole_pages_are_exported_and_the_exact_size_is_registered(
        rig: &Rig,
        #[values((1, 4096), (4096, 4096), (4097, 8192))] sizes: (usize, usize),
    ) {
        let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", sizes.0));
        let (_window, calls) =
            rig.record(|| comm.comm().register(buffer.region(), ORDERED).unwrap());
        let (export, call) = (
            &calls.of::<ExportDmaBuf>()[0],
            &calls.of::<RegisterDmaBuf>()[0],
        );
        assert_eq!(
            (export.start.0, export.bytes),
            (buffer.region().address(), sizes.1)
        );
        assert_eq!(
            (call.region, call.offset, call.flags),
            (buffer.region(), 0, ORDERED)
        );
    }

    /// On HIP, small blocks share the object that a DMA-BUF names.
    #[rules(P3, P4)]
    fn a_remote_signal_lands_in_the_signals_and_not_in_a_neighbour(rig: &Rig) {
        let neighbour = rig.device_buffer("neighbour", 64);
        let mut ctx = rig.context(rig.config().signals(1));
        ctx.issue(PEER, [put(8).signal_add(0, 7)]);
        ctx.settle().unwrap();
        assert_eq!((ctx.gpu().signal(0), neighbour.read()), (7, vec![0; 64]));
    }

    #[rules(P3)]
    fn a_put_lands_in_a_region_wherever_that_starts_in_its_block(
        rig: &Rig,
        #[values(0, 4096, 8184)] start: usize,
    ) {
        let [neighbour, block] = ["neighbour", "block"].map(|name| rig.device_buffer(name, 8192));
        let mut ctx = rig.context(rig.config());
        let address = block.region().address() + start as u64;
        // SAFETY: the range lies in the buffer, which outlives the window.
        let region = unsafe { Region::new(address, 8, PointerType::DEVICE) };
        let window = ctx.connection().comm().register(region, ORDERED).unwrap();
        ctx.issue(PEER, [put_inline(8, u64::MAX).to(window.handle(), 0)]);
        ctx.settle().unwrap();
        let written = |bytes: Vec<u8>| bytes.iter().position(|&byte| byte != 0);
        assert_eq!(
            [written(block.read()), written(neighbour.read())],
            [Some(start), None]
        );
    }

    #[rules(P3)]
    fn a_refused_dmabuf_is_exported_and_offered_again(rig: &Rig) {
        let _refuse = rig.on::<RegisterDmaBuf>().once().fail(Status::System);
        assert_eq!(
            register_device_memory(rig),
            (Ok(()), vec![EXPORT, BY_DMABUF, EXPORT, BY_DMABUF])
        );
    }

    #[rules(P3, G1)]
    fn the_second_refusal_is_final_and_both_descriptors_are_closed(rig: &Rig) {
        let _second = rig.on::<RegisterDmaBuf>().fail(Status::Remote);
        let _first = rig.on::<RegisterDmaBuf>().once().fail(Status::System);
        let tried = vec![EXPORT, BY_DMABUF, EXPORT, BY_DMABUF];
        assert_eq!(register_device_memory(rig), (Err(Status::Remote), tried));
    }

    #[rules(P3)]
    fn memory_that_cannot_be_exported_is_registered_by_address(rig: &Rig) {
        rig.set_param("NCCL_IB_DATA_DIRECT", 0);
        let _no_export = rig.on::<ExportDmaBuf>().fail(HipError::NOT_SUPPORTED);
        assert_eq!(
            register_device_memory(rig),
            (Ok(()), vec![EXPORT, BY_ADDRESS])
        );
    }

    #[rules(P3)]
    fn a_failed_second_export_also_falls_back(rig: &Rig) {
        let _refuse = rig.on::<RegisterDmaBuf>().fail(Status::System);
        let _no_export = rig
            .on::<ExportDmaBuf>()
            .nth(2)
            .fail(HipError::OUT_OF_MEMORY);
        let tried = vec![EXPORT, BY_DMABUF, EXPORT, BY_ADDRESS];
        assert_eq!(register_device_memory(rig), (Ok(()), tried));
    }

    #[rules(P3)]
    fn a_refusal_of_the_fallback_is_reported(rig: &Rig) {
        rig.nic().configure(|nic| nic.dmabuf = false);
        let _refuse = rig.on::<Register>().fail(Status::Remote);
        assert_eq!(
            register_device_memory(rig),
            (Err(Status::Remote), vec![BY_ADDRESS])
        );
    }

    #[rules(P3)]
    fn dmabuf_can_be_switched_off(rig: &Rig) {
        rig.set_param("NCCL_DMABUF_ENABLE", 0);
        assert_eq!(register_device_memory(rig), (Ok(()), vec![BY_ADDRESS]));
    }

    #[rules(P3)]
    fn a_plugin_without_dmabuf_is_offered_none(rig: &Rig) {
        rig.nic().configure(|nic| nic.dmabuf = false);
        assert_eq!(register_device_memory(rig), (Ok(()), vec![BY_ADDRESS]));
    }

    #[rules(P3)]
    fn cuda_asks_for_the_pcie_mapping_on_the_first_try_only(rig: &Rig) {
        use_cuda(rig);
        let _refuse = rig.on::<RegisterDmaBuf>().once().fail(Status::System);
        assert_eq!(register_device_memory(rig).0, Ok(()));
        assert_eq!(mappings(rig), [DmaBufMapping::Pcie, DmaBufMapping::Default]);
    }

    #[rules(P3)]
    fn cuda_falls_back_from_the_pcie_mapping(rig: &Rig) {
        use_cuda(rig);
        let _no_pcie = rig
            .on::<ExportDmaBuf>()
            .once()
            .fail(HipError::NOT_SUPPORTED);
        assert_eq!(
            register_device_memory(rig),
            (Ok(()), vec![EXPORT, EXPORT, BY_DMABUF])
        );
        assert_eq!(mappings(rig), [DmaBufMapping::Pcie, DmaBufMapping::Default]);
    }

    #[rules(P3)]
    fn the_pcie_mapping_can_be_switched_off(rig: &Rig) {
        use_cuda(rig);
        rig.set_param("NCCL_IB_DATA_DIRECT", 0);
        assert_eq!(register_device_memory(rig).0, Ok(()));
        assert_eq!(mappings(rig), [DmaBufMapping::Default]);
    }

    #[rules(P3, G1)]
    fn a_failed_registration_leaves_nothing_behind(rig: &Rig) -> Swept {
        let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", 4096));
        rig.armed(|| comm.register(&buffer)?.close())
    }
);
