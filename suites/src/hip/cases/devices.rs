//! Devices, errors, and what the runtime keeps for each thread.

use ginproof_suites::hip::prelude::*;

fn on_another_thread<T: Send>(hip: &dyn Hip, ask: impl FnOnce(&dyn Hip) -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| ask(hip)).join().unwrap())
}

cases!(
    #[rules(Devices)]
    fn every_ordinal_below_the_count_is_a_device(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        for ordinal in 0..gpu.device_count().unwrap() {
            assert_eq!(gpu.device_get(ordinal), Ok(ordinal));
            assert_eq!(gpu.set_device(ordinal), Ok(()));
            assert_eq!(gpu.get_device(), Ok(ordinal));
        }
    }

    #[rules(Devices)]
    fn any_other_ordinal_is_refused(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let refused = Some(HipError::INVALID_DEVICE);
        for ordinal in [-1, gpu.device_count().unwrap()] {
            assert_eq!(gpu.set_device(ordinal).err(), refused);
            assert_eq!(gpu.device_get(ordinal).err(), refused);
            assert_eq!(gpu.device_properties(ordinal).err(), refused);
            assert_eq!(gpu.pci_bus_id(ordinal).err(), refused);
            assert_eq!(gpu.can_access_peer(0, ordinal).err(), refused);
            let bus = gpu.device_attribute(Attribute::PciBus, ordinal);
            assert_eq!(bus.err(), refused);
        }
        assert_eq!(gpu.get_device(), Ok(0));
    }

    #[rules(Devices)]
    fn a_new_thread_starts_on_device_0(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        gpu.set_device(gpu.device_count().unwrap() - 1).unwrap();
        assert_eq!(on_another_thread(&*gpu, |hip| hip.get_device()), Ok(0));
    }

    #[rules(Devices)]
    fn the_bus_id_spells_the_pci_attributes(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let [domain, bus, device] = [
            Attribute::PciDomain,
            Attribute::PciBus,
            Attribute::PciDevice,
        ]
        .map(|attribute| gpu.device_attribute(attribute, 0).unwrap());
        let id = gpu.pci_bus_id(0).unwrap().to_lowercase();
        let expected = format!("{domain:04x}:{bus:02x}:{device:02x}.");
        assert!(id.contains(&expected), "{id} is not {expected}N");
    }

    #[rules(Devices)]
    fn the_properties_agree_with_the_memory_info(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let properties = gpu.device_properties(0).unwrap();
        let (free, total) = gpu.memory_info().unwrap();
        assert!(!properties.name.is_empty() && !properties.architecture.is_empty());
        assert_eq!(properties.total_memory, total);
        assert!(0 < free && free <= total, "{free} of {total}");
    }

    #[rules(Devices)]
    fn no_device_is_its_own_peer(rig: &Rig) {
        assert_eq!(GpuRuntime::of(rig).can_access_peer(0, 0), Ok(false));
    }

    #[rules(Errors)]
    fn peeking_leaves_the_last_error_and_taking_clears_it(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let error = gpu.set_device(-1).err();
        assert_eq!(gpu.peek_last_error(), error);
        assert_eq!(gpu.peek_last_error(), error);
        assert_eq!(gpu.take_last_error(), error);
        assert_eq!(gpu.take_last_error(), None);
    }

    #[rules(Errors)]
    fn a_later_success_clears_the_last_error_only_before_hip_7(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let is_sticky = gpu.runtime().has(Feature::StickyLastError);
        let error = gpu.set_device(-1).err();
        gpu.get_device().unwrap();
        assert_eq!(gpu.take_last_error(), error.filter(|_| is_sticky));
    }

    #[rules(Errors)]
    fn a_later_error_replaces_the_last_one(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        gpu.set_device(-1).unwrap_err();
        gpu.malloc(1 << 50).unwrap_err();
        assert_eq!(gpu.take_last_error(), Some(HipError::OUT_OF_MEMORY));
    }

    #[rules(Errors)]
    fn the_last_error_belongs_to_its_thread(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let error = gpu.set_device(-1).err();
        assert_eq!(on_another_thread(&*gpu, |hip| hip.take_last_error()), None);
        assert_eq!(gpu.take_last_error(), error);
    }

    #[rules(Errors)]
    fn only_known_errors_have_a_text(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let text = |error| gpu.error_string(error);
        assert_eq!(text(HipError::OUT_OF_MEMORY).unwrap(), "out of memory");
        assert_eq!(text(HipError::INVALID_VALUE).unwrap(), "invalid argument");
        assert_eq!(text(HipError(123_456)), Err(HipError::INVALID_VALUE));
    }

    #[rules(Streams)]
    fn the_capture_mode_is_exchanged_for_this_thread_alone(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let old = gpu.exchange_capture_mode(CaptureMode::Relaxed).unwrap();
        let restore = |hip: &dyn Hip| hip.exchange_capture_mode(CaptureMode::Global);
        assert_eq!(old, CaptureMode::Global);
        assert_eq!(on_another_thread(&*gpu, restore), Ok(CaptureMode::Global));
        assert_eq!(restore(&*gpu), Ok(CaptureMode::Relaxed));
    }
);
