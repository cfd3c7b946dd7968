//! The two ways to define C entry points. Both write `NAMES`, which lists them.

/// Entry points whose body makes at most one call that the journal records: one of the seam's, or
/// a `record`. The first parameter of each is the runtime, which C doesn't pass.
///
/// `#[also("hipX_spt")]` exports the same function under further names.
macro_rules! entry_points {
    ($(
        $(#[doc = $doc:literal])*
        $(#[also($($alias:literal),+)])?
        fn $name:ident $parameters:tt $body:block
    )*) => {
        pub const NAMES: &[$crate::api::Entry] = &[$(
            $crate::api::macros::named!(stringify!($name)),
            $($($crate::api::macros::named!($alias),)+)?
        )*];

        $(
            $crate::api::macros::export!(stringify!($name), $parameters $body);
            $($($crate::api::macros::export!($alias, $parameters $body);)+)?
        )*
    };
}

/// The [`Entry`](super::Entry) of a function that this crate exports under that name.
macro_rules! named {
    ($name:expr) => {{
        unsafe extern "C" {
            #[link_name = $name]
            fn function();
        }
        ($name, function)
    }};
}

macro_rules! export {
    ($name:expr, ($hip:ident: &$runtime:ty $(, $argument:ident: $type:ty)* $(,)?) $body:block) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn function($($argument: $type),*) -> u32 {
                use std::ffi::c_void;
                type Hooked = unsafe extern "C" fn(*mut c_void $(, $type)*) -> u32;
                $crate::entry::enter(
                    $name,
                    // SAFETY: a hook's functions take its context and then these arguments.
                    &|hook| unsafe {
                        let function: Hooked = std::mem::transmute(hook.function);
                        function(hook.context $(, $argument)*)
                    },
                    &|$hip: &$runtime| {
                        $(
                            #[allow(unused_variables, reason = "the fake ignores HIP's hints")]
                            let $argument = $crate::api::arguments::Argument::of($argument, $name);
                        )*
                        let body = || -> Result<(), ginproof_seams::hip::HipError> { $body };
                        Ok(body()?)
                    },
                )
            }
        };
    };
}

/// Entry points for what the seam lacks. The whole body is one call in the journal, shown by its
/// [`Argument`](super::arguments::Argument)s, and doesn't run if a fault fails it. So it must use
/// only methods of `FakeHip` that are not the seam's.
macro_rules! recorded_entry_points {
    ($(
        $(#[doc = $doc:literal])*
        $(#[also($($alias:literal),+)])?
        fn $name:ident($hip:ident: &$runtime:ty $(, $argument:ident: $type:ty)* $(,)?) $body:block
    )*) => {
        $crate::api::macros::entry_points!($(
            $(#[also($($alias),+)])?
            fn $name(runtime: &$runtime $(, $argument: $type)*) {
                $crate::api::arguments::record(runtime, &[$(&$argument),*], &|$hip| $body)
            }
        )*);
    };
}

pub(crate) use named;
pub(super) use {entry_points, export, recorded_entry_points};
