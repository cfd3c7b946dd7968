//! A library that calls HIP, with a proxy of each version before GIN v14.

use ginproof_fakes::gpu::{Gpu, Slots, put, put_inline};
use ginproof_fakes::rma::{Connect, CreateContext, Properties};
use ginproof_fakes::{Finding, FindingKind, Rig};
use ginproof_seams::Status;
use ginproof_seams::gin::{Comm, Config, Gin};
use ginproof_seams::rma::MrFlags;
use ginproof_shims::library::{Image, Library};
use rstest::rstest;
use serial_test::serial;

use crate::stand_in::StandIn;

fn load(gin: u32) -> Library {
    // SAFETY: the library is ours.
    unsafe { Library::load(&Image::open(&StandIn::build(gin, &[]).path).unwrap()) }.unwrap()
}

fn connect(proxy: &dyn Gin) -> Result<Box<dyn Comm>, Status> {
    let listener = proxy.listen(0)?;
    listener.connect(&[listener.address(); 2], 0, None)
}

#[test]
#[serial]
fn rocm_is_stood_in_for_and_what_is_not_faked_fails() {
    let (library, rig) = (load(13), Rig::new());
    assert_eq!((library.version(), library.interface().hip), (23004, true));
    let unfaked = "hipProfilerStart rsmi_init hsa_init _Z24hipExtModuleLaunchKernelv";
    for what in unfaked.split(' ') {
        rig.expect(Finding::new(FindingKind::NotFaked, what));
    }
    let _attached = library.attach(&rig);
    crate::running::call(&library, "use_rocm");
    assert_eq!(rig.take_logs().to_string(), "WARN 1 and 2.0\n");
}

#[rstest]
#[case(11, Slots::NarrowIds, 1)]
#[case(12, Slots::Unversioned, 2)]
#[case(13, Slots::Versioned, 2)]
#[serial]
fn the_proxy_serves_the_rigs_gpu(#[case] gin: u32, #[case] slots: Slots, #[case] contexts: i32) {
    let (library, rig) = (load(gin), Rig::new());
    assert_eq!(library.interface().gin, gin);
    let buffer = rig.device_buffer("buf", 8);
    let comm = connect(&library.gin(&rig)).unwrap();
    let window = comm.register(buffer.region(), MrFlags::NONE).unwrap();
    let config = Config::default().contexts(contexts).signals(2).counters(3);
    let refused = comm.create_context(&config.clone().layout(2)).err();
    assert_eq!(refused, Some(Status::InvalidUsage));
    let mut set = comm.create_context(&config.layout(1)).unwrap();
    let last = contexts as usize - 1;
    let gpu = Gpu::attach_with(&rig, set.device_handle().contexts, 1, last, slots);

    gpu.post(1, put_inline(8, 9).to(window.handle(), 0).counter(2));
    gpu.post(1, put(8).signal_add(1, 0x1_0007));
    for _ in 0..3 {
        set.progress().unwrap();
        rig.nic().complete_all();
    }
    let lanes = rig.nic().take_ops().into_iter().map(|op| op.lane);
    let lanes = Vec::from_iter(lanes.map(|lane| (lane.context as usize, lane.peer)));
    assert_eq!(lanes, [(last, 1); 2]);
    assert_eq!((gpu.consumed(1), gpu.counter(2)), (2, 1));
    assert_eq!((gpu.signal(1), buffer.read()[0]), (0x1_0007, 9));
    assert_eq!(set.last_error(), Ok(false));
}

/// The ledger reports what is left.
#[test]
#[serial]
fn a_proxy_with_no_table_is_refused_what_it_lacks_and_fails_cleanly() {
    let (library, rig) = (load(11), Rig::new());
    let proxy = library.gin(&rig);
    let two = Config::default().layout(1).contexts(2);
    let created = connect(&proxy).unwrap().create_context(&two).err();
    assert_eq!(created, Some(Status::InvalidUsage));
    let _last = rig.on::<CreateContext>().fail(Status::System);
    assert_eq!(connect(&proxy).err(), Some(Status::System));
    let _second = rig.on::<Connect>().fail(Status::Remote);
    assert_eq!(connect(&proxy).err(), Some(Status::Remote));
    let _first = rig.on::<Properties>().fail(Status::Timeout);
    assert_eq!(connect(&proxy).err(), Some(Status::Timeout));
}

#[rstest]
#[case::no_dwarf("-g0", "no debug information of gin_host_proxy.cc gives ncclComm;")]
#[case::compressed("-gz", "neither split nor compressed")]
#[case::renamed("-DnRanks=other", "gives ncclComm::nRanks;")]
#[case::incomplete("-DINCOMPLETE", "no symbol starts with _Z26ncclGinProxyQueryLastError")]
fn a_proxy_with_no_table_that_cannot_be_driven_is_still_a_proxy(
    #[case] flag: &str,
    #[case] cause: &str,
) {
    let why = Image::open(&StandIn::build(12, &[flag]).path).unwrap_err();
    let why = why.to_string();
    assert!(why.starts_with("has a GIN host proxy"), "{why}");
    assert!(why.contains(cause), "{why}");
}
