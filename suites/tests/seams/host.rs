//! Status codes, addresses, parameters, and the seams that have a plain implementation.

use std::io::Read;
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::NonNull;

use ginproof_fakes::Rig;
use ginproof_seams::group::{Group, Queue, Ungrouped};
use ginproof_seams::os::{Fd, Os, System};
use ginproof_seams::params::{Env, MockParams, Param, Params};
use ginproof_seams::registry::{LocalRegistration, NoRegistry, Registry};
use ginproof_seams::{DevicePtr, HostPtr, PointerType, Region, Status};
use ginproof_suites::memory::MemoryRig;

use crate::assert_numbers;

#[test]
fn a_status_has_the_number_of_nccl_result_t_in_both_directions() {
    use Status::*;
    let failures = [
        Hip,
        System,
        Internal,
        InvalidArgument,
        InvalidUsage,
        Remote,
        InProgress,
        Timeout,
    ];
    for (code, result) in (0..).zip([Ok(())].into_iter().chain(failures.map(Err))) {
        assert_eq!((Status::code(result), Status::check(code)), (code, result));
    }
}

#[test]
fn a_code_that_nccl_does_not_define_is_an_internal_error() {
    assert_eq!([9, u32::MAX].map(Status::check), [Err(Status::Internal); 2]);
}

#[test]
fn pointer_types_have_nccls_bits() {
    assert_numbers! {
        PointerType::HOST.0 => 1,
        PointerType::DEVICE.0 => 2,
        PointerType::DMABUF.0 => 4,
    }
}

#[test]
fn a_mask_of_pointer_types_contains_only_those_with_no_other_bit() {
    let contains = |other| PointerType(5).contains(PointerType(other));
    assert_eq!([0, 1, 4, 5].map(contains), [true; 4]);
    assert_eq!([2, 3, 7].map(contains), [false; 3]);
}

#[test]
fn addresses_are_plain_numbers() {
    let start = HostPtr(NonNull::without_provenance(0x1230.try_into().unwrap()));
    assert_eq!(start.address(), 0x1230);
    assert_eq!(DevicePtr::NULL, DevicePtr(0));
    assert_eq!(DevicePtr(0x1000).offset(0x24), DevicePtr(0x1024));
}

#[test]
fn a_region_keeps_what_it_was_given() {
    // SAFETY: it is never registered.
    let region = unsafe { Region::new(0x1000, 64, PointerType::DEVICE) };
    assert_eq!((region.address(), region.size()), (0x1000, 64));
    assert_eq!(region.pointer_type(), PointerType::DEVICE);
}

/// The value of a parameter whose default is 5, and whose variable holds `text`.
fn read(text: Option<&str>) -> i64 {
    let (mut params, name, default) = (MockParams::new(), "NCCL_DEPTH", 5);
    let call = params.expect_get().withf(move |asked| asked == name);
    call.return_const(text.map(str::to_owned));
    Param { name, default }.read(&params)
}

#[test]
fn p7_a_parameter_is_read_as_strtoll_reads_it() {
    let _rig = Rig::new();
    let texts = ["0", "12", "-3", "0x10", "010", " 7 MB"];
    assert_eq!(texts.map(Some).map(read), [0, 12, -3, 16, 8, 7]);
}

#[test]
fn p7_an_unset_or_empty_parameter_has_its_default_in_silence() {
    let rig = Rig::new();
    assert_eq!([None, Some("")].map(read), [5; 2]);
    assert!(rig.take_logs().warnings().is_empty());
}

#[test]
fn p7_text_that_is_no_64_bit_integer_gets_a_warning_and_the_default() {
    let rig = Rig::new();
    for text in ["deep", "9223372036854775808", "1\0"] {
        assert_eq!(read(Some(text)), 5);
        let warning = format!("NCCL_DEPTH={text:?} is not a 64-bit integer; using 5");
        assert_eq!(rig.take_logs().warnings(), [warning]);
    }
}

#[test]
fn p7_an_overflow_does_not_spoil_the_next_parameter() {
    let _rig = Rig::new();
    assert_eq!(["9223372036854775808", "2"].map(Some).map(read), [5, 2]);
}

#[test]
fn the_environment_is_the_processes_own() {
    assert_eq!(Env.get("PATH"), Some(std::env::var("PATH").unwrap()));
    assert_eq!(Env.get("NCCL_NO_SUCH_VARIABLE"), None);
}

#[test]
fn the_page_size_is_the_kernels() {
    // SAFETY: the call takes no pointer.
    let kernels = unsafe { libc::getauxval(libc::AT_PAGESZ) };
    assert_eq!(System.page_size(), kernels as usize);
}

#[test]
fn closing_a_socket_hangs_up() {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    // SAFETY: the descriptor is ours.
    assert_eq!(unsafe { System.close(Fd(ours.into_raw_fd())) }, Ok(()));
    assert_eq!(theirs.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_close_that_fails_is_a_system_error() {
    // SAFETY: no descriptor has this number.
    assert_eq!(unsafe { System.close(Fd(-1)) }, Err(Status::System));
}

/// A tick makes it for every credit, and the real allocator leaves it to the trait.
#[test]
fn the_store_fence_calls_no_runtime() {
    let rig = Rig::new();
    let allocator = rig.allocators().host().allocator;
    let ((), calls) = rig.record(|| allocator.store_fence());
    assert_eq!(calls.to_string(), "");
}

#[test]
fn without_groups_work_runs_at_once_and_no_failure_is_kept() {
    Ungrouped.open();
    let queued = Ungrouped.enqueue(Queue::Tasks, Box::new(|| Err(Status::Remote)));
    Ungrouped.fail(Status::Remote);
    assert_eq!(queued, Err(Status::Remote));
    assert_eq!([Ungrouped.close(), Ungrouped.async_state()], [Ok(()); 2]);
}

#[test]
fn without_a_registry_every_call_succeeds() {
    let (buffer, entry) = (DevicePtr(0x1000), LocalRegistration(0x1000));
    assert_eq!(NoRegistry.register(buffer, 64), Ok(entry));
    assert_eq!(
        [NoRegistry.prepare_kernels(), NoRegistry.bind(buffer, 64)],
        [Ok(()); 2]
    );
    assert_eq!(
        [NoRegistry.unbind(buffer), NoRegistry.deregister(entry)],
        [Ok(()); 2]
    );
}
