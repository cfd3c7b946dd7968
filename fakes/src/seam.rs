//! The macro that puts a seam's methods on the path that every fake call takes.

/// Implements a seam trait for a fake, each method written down once.
///
/// A line `Name = fn method(&self, ..) -> Reply => behaviour;` makes a public
/// struct `Name` of the arguments, which [`Rig::on`](crate::Rig::on) takes, and a
/// method that goes through the fault plan and the hooks to
/// `self.behaviour(Name)`, and into the journal.
///
/// - The fake needs a field `world` of type [`World`](crate::World).
/// - A borrowed argument names the type that keeps it: `text: &str as String`.
/// - `else method` is called with the arguments when a fault or a hook fails the
///   call in the fake's place. A call that releases something uses it to
///   [excuse](crate::Ledger::excuse) what the unit tried to release.
/// - `excuses id` is short for an `else` method that only excuses one resource. `id` is an
///   expression of the arguments, which it sees by reference.
/// - `with { .. }` after the list holds any further methods of the trait, written by hand.
///
/// ```
/// use ginproof_fakes::{Fake, Kind, Rig, World, fake_seam, sweep};
/// use ginproof_seams::Status;
///
/// trait Locks {
///     fn take(&self, lock: u64) -> Result<(), Status>;
///     fn give(&self, lock: u64) -> Result<(), Status>;
/// }
///
/// const LOCK: Kind = Kind::new("lock");
///
/// struct FakeLocks {
///     world: World,
/// }
///
/// impl Fake for FakeLocks {
///     fn attach(rig: &Rig) -> Self {
///         Self { world: rig.world().clone() }
///     }
/// }
///
/// fake_seam! {
///     impl Locks for FakeLocks as "locks" {
///         Take = fn take(&self, lock: u64) -> Result<(), Status> => on_take;
///         Give = fn give(&self, lock: u64) -> Result<(), Status> => on_give else stuck;
///     }
/// }
///
/// impl FakeLocks {
///     fn on_take(&self, call: Take) -> Result<(), Status> {
///         self.world.ledger().acquire(LOCK.id(call.lock));
///         Ok(())
///     }
///     fn on_give(&self, call: Give) -> Result<(), Status> {
///         self.world.ledger().release(LOCK.id(call.lock)).then_some(()).ok_or(Status::Internal)
///     }
///     fn stuck(&self, call: Give) {
///         self.world.ledger().excuse(LOCK.id(call.lock));
///     }
/// }
///
/// // This unit forgets lock 1 when it can't have lock 2.
/// fn take_both(locks: &dyn Locks) -> Result<(), Status> {
///     locks.take(1)?;
///     locks.take(2)?;
///     locks.give(2).and(locks.give(1))
/// }
///
/// let report = sweep(|rig| take_both(&*rig.fake::<FakeLocks>()));
/// assert!(report.to_string().contains("leak: lock#0 from call 1, locks.take, is still live"));
/// ```
#[macro_export]
macro_rules! fake_seam {
    (
        $(unsafe $(@$unsafe_impl:tt)?)? impl $seam:ident for $fake:ty as $prefix:literal {
            $(
                $call:ident = $(unsafe $(@$unsafe_fn:tt)?)? fn $method:ident(
                    &self $(, $argument:ident: $type:ty $(as $kept:ty)?)* $(,)?
                ) -> $reply:ty => $behaviour:ident $(else $failed:ident)? $(excuses $excused:expr)?;
            )*
        }
        $(with { $($written_out:tt)* })?
    ) => {
        $(
            #[doc = concat!("A call to [`", stringify!($seam), "::", stringify!($method), "`].")]
            #[derive(Clone, Debug)]
            pub struct $call {
                $(
                    #[doc = concat!("The argument `", stringify!($argument), "`.")]
                    pub $argument: $crate::fake_seam!(@kept $type $(, $kept)?),
                )*
            }

            impl $crate::Call for $call {
                const NAME: &'static str = concat!($prefix, ".", stringify!($method));
                type Reply = $reply;

                fn show_arguments(&self, _ledger: &$crate::Ledger) -> Vec<String> {
                    vec![$($crate::Show::show(&self.$argument, _ledger)),*]
                }
            }
        )*

        // SAFETY: whoever writes `unsafe impl` in the macro's input vouches for the fake.
        $(unsafe $($unsafe_impl)?)? impl $seam for $fake {
            $(
                $(unsafe $($unsafe_fn)?)? fn $method(&self $(, $argument: $type)*) -> $reply {
                    self.world.dispatch(
                        $call { $($argument: $argument.into()),* },
                        &|call| self.$behaviour(call),
                        &|_call| {
                            #[allow(unused_variables)]
                            let $call { $($argument),* } = &_call;
                            $(self.world.ledger().excuse($excused);)?
                            $(self.$failed(_call))?
                        },
                    )
                }
            )*

            $($($written_out)*)?
        }
    };
    (@kept $type:ty) => { $type };
    (@kept $type:ty, $kept:ty) => { $kept };
}
