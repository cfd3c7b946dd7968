//! Streams.

use ginproof_fakes::Ledger;
use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::{CaptureMode, Hip, HipError, Stream, StreamFlags};

use super::arguments::{Argument, In, On, Out, require, variant};
use super::attributes::current;
use super::extras::extras;
use super::macros::{entry_points, recorded_entry_points};

/// A stream's number, which differs from run to run.
#[repr(transparent)]
struct Id(u64);

impl Argument for Id {
    fn text(&self, _: &Ledger) -> String {
        "an id".to_owned()
    }
}

pub mod of_the_seam {
    use super::*;

    entry_points!(
        fn hipDeviceGetStreamPriorityRange(hip: &FakeHip, least: Out<i32>, greatest: Out<i32>) {
            let range = hip.stream_priority_range()?;
            least.set_if_wanted(range.least);
            greatest.set_if_wanted(range.greatest);
            Ok(())
        }

        fn hipStreamCreate(hip: &FakeHip, made: Out<u64>) {
            made.set(|| Ok(hip.stream_create(StreamFlags::Blocking)?.0))
        }

        fn hipStreamCreateWithFlags(hip: &FakeHip, made: Out<u64>, flags: u32) {
            let flags = variant!(flags, StreamFlags: Blocking | NonBlocking)?;
            made.set(|| Ok(hip.stream_create(flags)?.0))
        }

        fn hipStreamCreateWithPriority(hip: &FakeHip, made: Out<u64>, flags: u32, priority: i32) {
            let flags = variant!(flags, StreamFlags: Blocking | NonBlocking)?;
            made.set(|| Ok(hip.stream_create_with_priority(flags, priority)?.0))
        }

        #[also("hipStreamQuery_spt")]
        fn hipStreamQuery(hip: &FakeHip, on: On) {
            hip.stream_query(on.stream())
        }

        #[also("hipStreamSynchronize_spt")]
        fn hipStreamSynchronize(hip: &FakeHip, on: On) {
            hip.stream_synchronize(on.stream())
        }

        fn hipStreamDestroy(hip: &FakeHip, on: On) {
            hip.stream_destroy(on.stream())
        }

        fn hipThreadExchangeStreamCaptureMode(hip: &FakeHip, mode: Out<u32>) {
            let new = capture_mode(mode.input().get()?)?;
            mode.set(|| Ok(hip.exchange_capture_mode(new)? as u32))?;
            // A service thread sets its mode for good, and C has no way to tell us so.
            if !is_the_main_thread() {
                hip.keep_capture_mode();
            }
            Ok(())
        }
    );
}

recorded_entry_points!(
    #[also("hipStreamGetFlags_spt")]
    fn hipStreamGetFlags(hip: &FakeHip, on: On, flags: Out<u32>) {
        require(on.0 != 0)?;
        flags.set(|| Ok(hip.stream_info(on.stream())?.flags as u32))
    }

    #[also("hipStreamGetPriority_spt")]
    fn hipStreamGetPriority(hip: &FakeHip, on: On, priority: Out<i32>) {
        priority.set(|| Ok(hip.stream_info(on.stream())?.priority))
    }

    fn hipStreamGetDevice(hip: &FakeHip, on: On, device: Out<i32>) {
        device.set(|| Ok(hip.stream_info(on.stream())?.device))
    }

    fn hipStreamGetId(hip: &FakeHip, on: On, id: Out<Id>) {
        id.set(|| {
            hip.stream_info(on.stream())
                .map(|it| Id(it.id + it.device as u64))
        })
    }

    fn hipExtStreamCreateWithCUMask(hip: &FakeHip, made: Out<On>, words: u32, mask: In<u32>) {
        if made.is_null() {
            return Err(HipError::INVALID_HANDLE);
        }
        require(words != 0)?;
        let mask = mask.all(words as usize)?;
        let Stream(stream) = hip.add_stream(StreamFlags::Blocking, 0)?;
        extras(|it| it.unit_masks.insert(stream, mask));
        made.set(|| Ok(On(stream)))
    }

    /// A mask with none of the device's units stands for all of them.
    fn hipExtStreamGetCUMask(hip: &FakeHip, on: On, words: u32, mask: Out<u32>) {
        let units = current(hip, "MultiprocessorCount")? as u32;
        require(!mask.is_null() && words >= units.div_ceil(32))?;
        let all = (0..units)
            .step_by(32)
            .map(|first| u32::MAX >> (first + 32).saturating_sub(units));
        let own = extras(|it| it.unit_masks.get(&on.0).cloned()).unwrap_or_default();
        let own = Vec::from_iter(all.clone().zip(own).map(|(all, own)| all & own));
        let words = if own.iter().any(|&it| it != 0) {
            own
        } else {
            all.collect()
        };
        words
            .into_iter()
            .enumerate()
            .for_each(|(at, word)| mask.at(at).set_if_wanted(word));
        Ok(())
    }
);

pub fn capture_mode(number: u32) -> Result<CaptureMode, HipError> {
    variant!(number, CaptureMode: Global | ThreadLocal | Relaxed)
}

fn is_the_main_thread() -> bool {
    // SAFETY: the call takes no argument, and can't fail.
    unsafe { libc::syscall(libc::SYS_gettid) == i64::from(std::process::id()) }
}
