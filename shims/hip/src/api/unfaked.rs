//! The rest of HIP's symbols, so that any program links and loads, and so that no call
//! falls through to a real runtime with a fake address in it.

use std::ffi::c_void;

use super::Entry;
use super::macros::named;
use crate::entry::{Refusal, enter};
use crate::hooks::Callback;

fn refuse(name: &'static str, call_back: &dyn Fn(Callback) -> u32) -> u32 {
    enter(name, call_back, &|_| {
        Err(Refusal::NotFaked(name.to_owned()))
    })
}

/// Defines a function that hands these parameters to a hook, after its context.
macro_rules! refusing {
    ($name:ident($($argument:ident: $type:ty),*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            type Hooked = unsafe extern "C" fn(*mut c_void $(, $type)*) -> u32;
            // SAFETY: a hook's function takes its context and then the real function's arguments.
            refuse(stringify!($name), &|hook| unsafe {
                let function: Hooked = std::mem::transmute(hook.function);
                function(hook.context $(, $argument)*)
            })
        }
    };
}

/// One signature serves all whose arguments each fit in a register or two: it has more words and
/// floats than any of them. What a caller didn't pass is passed on, and never looked at.
macro_rules! unfaked {
    ($($name:ident)*) => {
        pub const NAMES: &[Entry] = &[$(named!(stringify!($name))),*];

        $(refusing!($name(
            a: Word, b: Word, c: Word, d: Word, e: Word, f: Word, g: Word, h: Word, i: Word,
            j: Word, k: Word, l: Word, x: Float, y: Float
        ));)*
    };
}

type Word = std::mem::MaybeUninit<u64>;
type Float = std::mem::MaybeUninit<f64>;

/// Those that take a larger record by value.
pub mod with_records {
    use ginproof_fakes::hip::Size;

    use super::*;

    pub const NAMES: &[Entry] = &[named!("hipMallocMipmappedArray")];

    refusing!(hipMallocMipmappedArray(
        array: u64, channels: u64, extent: Size, levels: u32, flags: u32
    ));
}

macro_rules! ignored {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> *const c_void {
            c"".as_ptr().cast()
        }
    )*};
}

// What a program's start-up code calls for its textures, used or not, and what returns a name in
// place of a status.
ignored! {
    __hipRegisterSurface __hipRegisterTexture __hipUnregisterFatBinary hipApiName hipGetCmdName
}

unfaked! {
    __hipGetPCH hipBindTexture hipBindTexture2D hipBindTextureToArray hipBindTextureToMipmappedArray
    hipChooseDevice hipChooseDeviceR0000 hipConfigureCall hipCreateSurfaceObject
    hipCreateTextureObject hipCtxDisablePeerAccess hipCtxEnablePeerAccess hipCtxGetApiVersion
    hipCtxGetCacheConfig hipCtxGetFlags hipCtxGetSharedMemConfig hipCtxSetCacheConfig
    hipCtxSetSharedMemConfig hipDestroyExternalMemory hipDestroyExternalSemaphore
    hipDestroySurfaceObject hipDestroyTextureObject hipDevResourceGenerateDesc hipDevSmResourceSplit
    hipDevSmResourceSplitByCount hipDeviceFlushGPUDirectRDMAWrites hipDeviceGetDevResource
    hipDeviceGetExecutionCtx hipDeviceGetGraphMemAttribute hipDeviceGetLuid
    hipDeviceGetTexture1DLinearMaxWidth hipDeviceGraphMemTrim hipDevicePrimaryCtxGetState
    hipDevicePrimaryCtxSetFlags hipDeviceSetGraphMemAttribute hipDrvGraphAddMemFreeNode
    hipDrvGraphAddMemcpyNode hipDrvGraphAddMemsetNode hipDrvGraphExecMemcpyNodeSetParams
    hipDrvGraphExecMemsetNodeSetParams hipDrvGraphMemcpyNodeGetParams hipDrvGraphMemcpyNodeSetParams
    hipDrvMemDiscardAndPrefetchBatchAsync hipDrvMemDiscardBatchAsync hipEnableActivityCallback
    hipExecutionCtxDestroy hipExecutionCtxGetDevResource hipExecutionCtxGetDevice
    hipExecutionCtxGetId hipExecutionCtxRecordEvent hipExecutionCtxStreamCreate
    hipExecutionCtxSynchronize hipExecutionCtxWaitEvent hipExtDisableLogging hipExtEnableLogging
    hipExtMemcpyBatchAsync hipExtSetLoggingParams
    hipExternalMemoryGetMappedBuffer hipExternalMemoryGetMappedMipmappedArray hipFreeMipmappedArray
    hipGLGetDevices hipGetChannelDesc hipGetDeviceProperties hipGetDevicePropertiesR0000
    hipGetMipmappedArrayLevel hipGetStreamDeviceId hipGetTextureAlignmentOffset
    hipGetTextureObjectResourceDesc hipGetTextureObjectResourceViewDesc
    hipGetTextureObjectTextureDesc hipGetTextureReference hipGraphAddBatchMemOpNode
    hipGraphAddExternalSemaphoresSignalNode hipGraphAddExternalSemaphoresWaitNode
    hipGraphAddMemAllocNode hipGraphAddMemFreeNode hipGraphAddNode hipGraphBatchMemOpNodeGetParams
    hipGraphBatchMemOpNodeSetParams hipGraphChildGraphNodeGetGraph hipGraphDebugDotPrint
    hipGraphDestroyNode hipGraphEventRecordNodeGetEvent hipGraphEventRecordNodeSetEvent
    hipGraphEventWaitNodeGetEvent hipGraphEventWaitNodeSetEvent hipGraphExecBatchMemOpNodeSetParams
    hipGraphExecChildGraphNodeSetParams hipGraphExecEventRecordNodeSetEvent
    hipGraphExecEventWaitNodeSetEvent hipGraphExecExternalSemaphoresSignalNodeSetParams
    hipGraphExecExternalSemaphoresWaitNodeSetParams hipGraphExecGetFlags hipGraphExecGetId
    hipGraphExecHostNodeSetParams hipGraphExecKernelNodeSetParams hipGraphExecMemcpyNodeSetParams
    hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemcpyNodeSetParamsFromSymbol
    hipGraphExecMemcpyNodeSetParamsToSymbol hipGraphExecMemsetNodeSetParams
    hipGraphExecNodeSetParams hipGraphExecUpdate hipGraphExternalSemaphoresSignalNodeGetParams
    hipGraphExternalSemaphoresSignalNodeSetParams hipGraphExternalSemaphoresWaitNodeGetParams
    hipGraphExternalSemaphoresWaitNodeSetParams hipGraphGetId hipGraphHostNodeGetParams
    hipGraphHostNodeSetParams hipGraphInstantiateWithParams hipGraphKernelNodeCopyAttributes
    hipGraphKernelNodeGetAttribute hipGraphKernelNodeGetParams hipGraphKernelNodeSetAttribute
    hipGraphKernelNodeSetParams hipGraphMemAllocNodeGetParams hipGraphMemFreeNodeGetParams
    hipGraphMemcpyNodeGetParams hipGraphMemcpyNodeSetParams hipGraphMemcpyNodeSetParams1D
    hipGraphMemcpyNodeSetParamsFromSymbol hipGraphMemcpyNodeSetParamsToSymbol
    hipGraphMemsetNodeGetParams hipGraphMemsetNodeSetParams hipGraphNodeFindInClone
    hipGraphNodeGetDependencies hipGraphNodeGetDependentNodes hipGraphNodeGetEnabled
    hipGraphNodeGetLocalId hipGraphNodeGetToolsId hipGraphNodeGetType hipGraphNodeSetEnabled
    hipGraphNodeSetParams hipGraphRemoveDependencies hipGraphicsGLRegisterBuffer
    hipGraphicsGLRegisterImage hipGraphicsMapResources hipGraphicsResourceGetMappedPointer
    hipGraphicsSubResourceGetMappedArray hipGraphicsUnmapResources hipGraphicsUnregisterResource
    hipGreenCtxCreate hipImportExternalMemory hipImportExternalSemaphore hipInitActivityCallback
    hipInitDevice hipKernelGetAttribute hipKernelGetFunction hipKernelGetLibrary hipKernelGetName
    hipKernelGetParamInfo hipKernelSetAttribute hipKernelSetAttributeForDevice
    hipKernelSetCacheConfig hipLaunchByPtr hipLibraryEnumerateKernels hipLibraryGetGlobal
    hipLibraryGetKernel hipLibraryGetKernelCount hipLibraryGetManaged hipLibraryGetModule
    hipLibraryLoadData hipLibraryLoadFromFile hipLibraryUnload hipLinkAddData hipLinkAddFile
    hipLinkComplete hipLinkCreate hipLinkDestroy hipMemDiscardAndPrefetchBatchAsync
    hipMemDiscardBatchAsync hipMemGetDefaultMemPool hipMemGetMemPool hipMemMapArrayAsync
    hipMemPoolExportPointer hipMemPoolExportToShareableHandle hipMemPoolImportFromShareableHandle
    hipMemPoolImportPointer hipMemPrefetchBatchAsync hipMemSetMemPool hipMemcpy3DBatchAsync
    hipMemcpy3DPeer hipMemcpy3DPeerAsync hipMipmappedArrayCreate hipMipmappedArrayDestroy
    hipMipmappedArrayGetLevel hipMipmappedArrayGetMemoryRequirements hipModuleEnumerateFunctions
    hipModuleGetFunctionCount hipModuleGetGlobal hipModuleGetTexRef hipModuleLaunchCooperativeKernel
    hipModuleLaunchCooperativeKernelMultiDevice hipModuleLoadFatBinary
    hipOccupancyAvailableDynamicSMemPerBlock hipOccupancyMaxActiveClusters
    hipOccupancyMaxPotentialClusterSize hipProfilerDisableExt hipProfilerEnableExt
    hipProfilerGetRecordsExt hipProfilerRegisterChunkCallbackExt hipProfilerStart hipProfilerStop
    hipRegisterActivityCallback hipRegisterApiCallback hipRegisterTracerCallback
    hipRemoveActivityCallback hipRemoveApiCallback hipSetValidDevices hipSetupArgument
    hipSignalExternalSemaphoresAsync hipStreamBeginCaptureToGraph hipStreamCopyAttributes
    hipStreamGetAttribute hipStreamGetDevResource hipStreamSetAttribute hipTexObjectCreate
    hipTexObjectDestroy hipTexObjectGetResourceDesc hipTexObjectGetResourceViewDesc
    hipTexObjectGetTextureDesc hipTexRefGetAddress hipTexRefGetAddressMode hipTexRefGetArray
    hipTexRefGetBorderColor hipTexRefGetFilterMode hipTexRefGetFlags hipTexRefGetFormat
    hipTexRefGetMaxAnisotropy hipTexRefGetMipMappedArray hipTexRefGetMipmapFilterMode
    hipTexRefGetMipmapLevelBias hipTexRefGetMipmapLevelClamp hipTexRefSetAddress
    hipTexRefSetAddress2D hipTexRefSetAddressMode hipTexRefSetArray hipTexRefSetBorderColor
    hipTexRefSetFilterMode hipTexRefSetFlags hipTexRefSetFormat hipTexRefSetMaxAnisotropy
    hipTexRefSetMipmapFilterMode hipTexRefSetMipmapLevelBias hipTexRefSetMipmapLevelClamp
    hipTexRefSetMipmappedArray hipUnbindTexture hipWaitExternalSemaphoresAsync
}
