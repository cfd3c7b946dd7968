//! Kernel launches. They take their turn on a stream, and run nothing but a test's stand-in.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use ginproof_fakes::Ledger;
use ginproof_fakes::hip::{Command, Event, FakeHip, Manner};
use ginproof_seams::hip::HipError;

use super::arguments::{Argument, In, On, Out, require};
use super::attributes::current;
use super::copies::submit;
use super::kernels::Kernel;
use super::macros::recorded_entry_points;
use super::stand_ins;

/// A `dim3`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

impl Argument for Dim3 {
    fn text(&self, _: &Ledger) -> String {
        self.0.map(|it| it.to_string()).join("x")
    }
}

/// A list of pointers: to each argument, or, as `extra`, to one buffer that has them all.
pub type Pointers = In<In<u8>>;

/// How a kernel is launched: a `ginproof_launch`, and the start of a `hipLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: usize,
    pub on: On,
}

impl Shape {
    pub fn new(grid: Dim3, block: Dim3, shared_bytes: usize, on: On) -> Self {
        Self {
            grid,
            block,
            shared_bytes,
            on,
        }
    }
}

/// A `HIP_LAUNCH_CONFIG`, as far as it matters here.
#[repr(C)]
struct DriverShape {
    grid: Dim3,
    block: Dim3,
    shared_bytes: u32,
    on: On,
}

/// A `hipLaunchParams`.
#[repr(C)]
struct OneOfMany {
    kernel: Kernel,
    grid: Dim3,
    block: Dim3,
    arguments: Pointers,
    shared_bytes: usize,
    on: On,
}

thread_local! {
    // What stands between `<<<` and `>>>`. Never dropped, because destructors may launch.
    static CONFIGURED: ManuallyDrop<RefCell<Vec<Shape>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

#[unsafe(no_mangle)]
extern "C" fn __hipPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    on: On,
) -> u32 {
    CONFIGURED.with(|it| {
        it.borrow_mut()
            .push(Shape::new(grid, block, shared_bytes, on))
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn __hipPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared_bytes: Out<usize>,
    on: Out<On>,
) -> u32 {
    let Some(shape) = CONFIGURED.with(|it| it.borrow_mut().pop()) else {
        return HipError::MISSING_CONFIGURATION.0;
    };
    grid.set_if_wanted(shape.grid);
    block.set_if_wanted(shape.block);
    shared_bytes.set_if_wanted(shape.shared_bytes);
    on.set_if_wanted(shape.on);
    0
}

recorded_entry_points!(
    #[also("hipLaunchKernel_spt")]
    fn hipLaunchKernel(
        hip: &FakeHip,
        kernel: Kernel,
        grid: Dim3,
        block: Dim3,
        arguments: Pointers,
        shared_bytes: usize,
        on: On,
    ) {
        let shape = Shape::new(grid, block, shared_bytes, on);
        launch(hip, kernel, shape, [arguments, In::NULL])
    }

    #[also("hipLaunchCooperativeKernel_spt")]
    fn hipLaunchCooperativeKernel(
        hip: &FakeHip,
        kernel: Kernel,
        grid: Dim3,
        block: Dim3,
        arguments: Pointers,
        shared: u32,
        on: On,
    ) {
        let shape = Shape::new(grid, block, shared as usize, on);
        launch(hip, kernel, shape, [arguments, In::NULL])
    }

    fn hipExtLaunchKernel(
        hip: &FakeHip,
        kernel: Kernel,
        grid: Dim3,
        block: Dim3,
        arguments: Pointers,
        shared_bytes: usize,
        on: On,
        start: Event,
        stop: Event,
        flags: i32,
    ) {
        let shape = Shape::new(grid, block, shared_bytes, on);
        between(hip, [start, stop], on, || {
            launch(hip, kernel, shape, [arguments, In::NULL])
        })
    }

    fn hipLaunchKernelExC(hip: &FakeHip, shape: In<Shape>, kernel: Kernel, arguments: Pointers) {
        launch(hip, kernel, shape.get()?, [arguments, In::NULL])
    }

    fn hipDrvLaunchKernelEx(
        hip: &FakeHip,
        shape: In<DriverShape>,
        kernel: Kernel,
        arguments: Pointers,
        extra: Pointers,
    ) {
        let it = shape.get()?;
        let shape = Shape::new(it.grid, it.block, it.shared_bytes as usize, it.on);
        launch(hip, kernel, shape, [arguments, extra])
    }

    #[also("hipLaunchCooperativeKernelMultiDevice")]
    fn hipExtLaunchMultiKernelMultiDevice(
        hip: &FakeHip,
        launches: In<OneOfMany>,
        count: i32,
        flags: u32,
    ) {
        require((1..=hip.devices().len() as i32).contains(&count))?;
        for it in launches.all(count as usize)? {
            let shape = Shape::new(it.grid, it.block, it.shared_bytes, it.on);
            launch(hip, it.kernel, shape, [it.arguments, In::NULL])?;
        }
        Ok(())
    }

    fn hipModuleLaunchKernel(
        hip: &FakeHip,
        kernel: Kernel,
        blocks_x: u32,
        blocks_y: u32,
        blocks_z: u32,
        threads_x: u32,
        threads_y: u32,
        threads_z: u32,
        shared: u32,
        on: On,
        arguments: Pointers,
        extra: Pointers,
    ) {
        let (grid, block) = (
            Dim3([blocks_x, blocks_y, blocks_z]),
            Dim3([threads_x, threads_y, threads_z]),
        );
        let shape = Shape::new(grid, block, shared as usize, on);
        launch(hip, kernel, shape, [arguments, extra])
    }

    /// Its grid counts threads, and not blocks. Older headers ask for it by a C++ name. Its flags
    /// come last, and nothing reads them.
    #[also(
        "hipHccModuleLaunchKernel",
        "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
        "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_"
    )]
    fn hipExtModuleLaunchKernel(
        hip: &FakeHip,
        kernel: Kernel,
        all_x: u32,
        all_y: u32,
        all_z: u32,
        threads_x: u32,
        threads_y: u32,
        threads_z: u32,
        shared_bytes: usize,
        on: On,
        arguments: Pointers,
        extra: Pointers,
        start: Event,
        stop: Event,
    ) {
        let (all, block) = (
            [all_x, all_y, all_z],
            Dim3([threads_x, threads_y, threads_z]),
        );
        let grid = Dim3(std::array::from_fn(|axis| {
            all[axis].div_ceil(block.0[axis].max(1))
        }));
        let shape = Shape::new(grid, block, shared_bytes, on);
        between(hip, [start, stop], on, || {
            launch(hip, kernel, shape, [arguments, extra])
        })
    }
);

/// Checks a launch, and takes a copy of its arguments if a stand-in will want them.
pub fn command(
    hip: &FakeHip,
    kernel: Kernel,
    shape: Shape,
    [arguments, extra]: [Pointers; 2],
) -> Result<Command, HipError> {
    kernel.check()?;
    let threads: u128 = shape.block.0.iter().map(|&it| u128::from(it)).product();
    if shape.grid.0.contains(&0)
        || !(1..=current(hip, "MaxThreadsPerBlock")? as u128).contains(&threads)
    {
        return Err(HipError::INVALID_CONFIGURATION);
    }
    require(
        shape.shared_bytes == 0
            || shape.shared_bytes <= current(hip, "MaxSharedMemoryPerBlock")? as usize,
    )?;
    require(arguments.address() == 0 || extra.address() == 0)?;
    stand_ins::bind(kernel, shape, arguments, extra).map(Command::Kernel)
}

fn launch(
    hip: &FakeHip,
    kernel: Kernel,
    shape: Shape,
    arguments: [Pointers; 2],
) -> Result<(), HipError> {
    submit(
        hip,
        shape.on.stream(),
        command(hip, kernel, shape, arguments)?,
        Manner::Async,
    )
}

/// Records those of the two events that are not null, before and after.
fn between(
    hip: &FakeHip,
    events: [Event; 2],
    on: On,
    launch: impl FnOnce() -> Result<(), HipError>,
) -> Result<(), HipError> {
    let record = |event: Event| {
        if event.0 == 0 {
            Ok(())
        } else {
            hip.record_event(event, on.stream())
        }
    };
    record(events[0])
        .and_then(|()| launch())
        .and_then(|()| record(events[1]))
}
