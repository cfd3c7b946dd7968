//! Contexts. In HIP a context is just its device, so there is nothing to leak.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::HipError;

use super::arguments::{INVALID, Out, require, unshown};
use super::macros::recorded_entry_points;

/// A `hipCtx_t`: the device's ordinal, added to [`FIRST`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
struct Context(u64);

unshown!(Context);

const FIRST: u64 = 0x4354_5800;

thread_local! {
    // Never dropped, because destructors call HIP while a thread exits.
    static STACK: ManuallyDrop<RefCell<Vec<Context>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn context_of(hip: &FakeHip, device: i32) -> Result<Context, HipError> {
    hip.with_device(device, |_| Context(FIRST + device as u64))
}

fn push(hip: &FakeHip, context: Context) -> Result<(), HipError> {
    let device = context.0.wrapping_sub(FIRST).try_into().unwrap_or(-1);
    hip.choose_device(device)
        .map_err(|_| HipError::INVALID_CONTEXT)?;
    STACK.with(|stack| stack.borrow_mut().push(context));
    Ok(())
}

recorded_entry_points!(
    fn hipCtxCreate(hip: &FakeHip, context: Out<Context>, flags: u32, device: i32) {
        let made = context_of(hip, device).map_err(|_| INVALID)?;
        context.set(|| Ok(made))?;
        STACK.with(|stack| stack.borrow_mut().push(made));
        Ok(())
    }

    fn hipCtxDestroy(_hip: &FakeHip, context: Context) {
        STACK.with(|stack| stack.borrow_mut().pop_if(|top| *top == context));
        require(context.0 != 0)
    }

    fn hipCtxPushCurrent(hip: &FakeHip, context: Context) {
        push(hip, context)
    }

    fn hipCtxPopCurrent(_hip: &FakeHip, context: Out<Context>) {
        let popped = STACK.with(|stack| stack.borrow_mut().pop());
        popped
            .map(|it| context.set_if_wanted(it))
            .ok_or(HipError::INVALID_CONTEXT)
    }

    fn hipCtxSetCurrent(hip: &FakeHip, context: Context) {
        STACK.with(|stack| stack.borrow_mut().pop());
        if context.0 == 0 {
            Ok(())
        } else {
            push(hip, context)
        }
    }

    fn hipCtxGetCurrent(hip: &FakeHip, context: Out<Context>) {
        context.set(|| context_of(hip, hip.current_device()))
    }

    fn hipDevicePrimaryCtxRetain(hip: &FakeHip, context: Out<Context>, device: i32) {
        context.set(|| context_of(hip, device))
    }

    #[also("hipDevicePrimaryCtxReset")]
    fn hipDevicePrimaryCtxRelease(hip: &FakeHip, device: i32) {
        context_of(hip, device).map(drop)
    }
);
