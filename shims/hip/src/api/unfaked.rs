//! The rest of HIP's symbols, so that any program links and loads, and so that no call
//! falls through to a real runtime with a fake address in it.

use std::ffi::c_void;

use crate::entry::{Refusal, enter};

/// The arguments stay unread, so one signature serves them all.
fn refuse(name: &'static str) -> u32 {
    enter(name, &|_| 0, &|_| Err(Refusal::NotFaked(name.to_owned())))
}

macro_rules! unfaked {
    ($($name:ident)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name() -> u32 {
                refuse(stringify!($name))
            }
        )*
    };
}

macro_rules! ignored {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> *const c_void {
            c"".as_ptr().cast()
        }
    )*};
}

// What hipcc's start-up code calls for a program's kernels, launched or not, and what
// returns a name in place of a status.
ignored! {
    __hipRegisterFatBinary __hipRegisterFunction __hipRegisterManagedVar __hipRegisterSurface
    __hipRegisterTexture __hipRegisterVar __hipUnregisterFatBinary
    hipApiName hipGetCmdName hipKernelNameRef hipKernelNameRefByPtr
}

unfaked! {
    __hipGetPCH __hipPopCallConfiguration __hipPushCallConfiguration hipArray3DCreate
    hipArray3DGetDescriptor hipArrayCreate hipArrayDestroy hipArrayGetDescriptor hipArrayGetInfo
    hipBindTexture hipBindTexture2D hipBindTextureToArray hipBindTextureToMipmappedArray
    hipChooseDevice hipChooseDeviceR0000 hipChooseDeviceR0600 hipConfigureCall hipCreateChannelDesc
    hipCreateSurfaceObject hipCreateTextureObject hipCtxCreate hipCtxDestroy
    hipCtxDisablePeerAccess hipCtxEnablePeerAccess hipCtxGetApiVersion hipCtxGetCacheConfig
    hipCtxGetCurrent hipCtxGetDevice hipCtxGetFlags hipCtxGetSharedMemConfig hipCtxPopCurrent
    hipCtxPushCurrent hipCtxSetCacheConfig hipCtxSetCurrent hipCtxSetSharedMemConfig
    hipCtxSynchronize hipDestroyExternalMemory hipDestroyExternalSemaphore hipDestroySurfaceObject
    hipDestroyTextureObject hipDevResourceGenerateDesc hipDevSmResourceSplit
    hipDevSmResourceSplitByCount hipDeviceComputeCapability hipDeviceDisablePeerAccess
    hipDeviceEnablePeerAccess hipDeviceGetByPCIBusId hipDeviceGetCacheConfig
    hipDeviceGetDefaultMemPool hipDeviceGetDevResource hipDeviceGetExecutionCtx
    hipDeviceGetGraphMemAttribute hipDeviceGetLimit hipDeviceGetMemPool hipDeviceGetP2PAttribute
    hipDeviceGetSharedMemConfig hipDeviceGetTexture1DLinearMaxWidth hipDeviceGetUuid
    hipDeviceGraphMemTrim hipDevicePrimaryCtxGetState hipDevicePrimaryCtxRelease
    hipDevicePrimaryCtxReset hipDevicePrimaryCtxRetain hipDevicePrimaryCtxSetFlags hipDeviceReset
    hipDeviceSetCacheConfig hipDeviceSetGraphMemAttribute hipDeviceSetLimit hipDeviceSetMemPool
    hipDeviceSetSharedMemConfig hipDrvGraphAddMemFreeNode hipDrvGraphAddMemcpyNode
    hipDrvGraphAddMemsetNode hipDrvGraphExecMemcpyNodeSetParams hipDrvGraphExecMemsetNodeSetParams
    hipDrvGraphMemcpyNodeGetParams hipDrvGraphMemcpyNodeSetParams hipDrvLaunchKernelEx
    hipDrvMemDiscardAndPrefetchBatchAsync hipDrvMemDiscardBatchAsync hipDrvMemcpy2DUnaligned
    hipDrvMemcpy3D hipDrvMemcpy3DAsync hipDrvPointerGetAttributes hipEnableActivityCallback
    hipEventCreate hipEventCreateWithFlags hipEventDestroy hipEventElapsedTime hipEventQuery
    hipEventRecord hipEventRecordWithFlags hipEventRecord_spt hipEventSynchronize
    hipExecutionCtxDestroy hipExecutionCtxGetDevResource hipExecutionCtxGetDevice
    hipExecutionCtxGetId hipExecutionCtxRecordEvent hipExecutionCtxStreamCreate
    hipExecutionCtxSynchronize hipExecutionCtxWaitEvent hipExtDisableLogging hipExtEnableLogging
    hipExtGetLastError hipExtGetLinkTypeAndHopCount hipExtLaunchKernel
    hipExtLaunchMultiKernelMultiDevice hipExtModuleLaunchKernel hipExtSetLoggingParams
    hipExtStreamCreateWithCUMask hipExtStreamGetCUMask hipExternalMemoryGetMappedBuffer
    hipExternalMemoryGetMappedMipmappedArray hipFreeArray hipFreeMipmappedArray hipFuncGetAttribute
    hipFuncGetAttributes hipFuncSetAttribute hipFuncSetCacheConfig hipFuncSetSharedMemConfig
    hipGLGetDevices hipGetChannelDesc hipGetDeviceFlags hipGetDeviceProperties
    hipGetDevicePropertiesR0000 hipGetDriverEntryPoint hipGetDriverEntryPoint_spt
    hipGetFuncBySymbol hipGetMipmappedArrayLevel hipGetProcAddress hipGetProcAddress_spt
    hipGetStreamDeviceId hipGetSymbolAddress hipGetSymbolSize hipGetTextureAlignmentOffset
    hipGetTextureObjectResourceDesc hipGetTextureObjectResourceViewDesc
    hipGetTextureObjectTextureDesc hipGetTextureReference hipGraphAddBatchMemOpNode
    hipGraphAddChildGraphNode hipGraphAddDependencies hipGraphAddEmptyNode
    hipGraphAddEventRecordNode hipGraphAddEventWaitNode hipGraphAddExternalSemaphoresSignalNode
    hipGraphAddExternalSemaphoresWaitNode hipGraphAddHostNode hipGraphAddKernelNode
    hipGraphAddMemAllocNode hipGraphAddMemFreeNode hipGraphAddMemcpyNode hipGraphAddMemcpyNode1D
    hipGraphAddMemcpyNodeFromSymbol hipGraphAddMemcpyNodeToSymbol hipGraphAddMemsetNode
    hipGraphAddNode hipGraphBatchMemOpNodeGetParams hipGraphBatchMemOpNodeSetParams
    hipGraphChildGraphNodeGetGraph hipGraphClone hipGraphCreate hipGraphDebugDotPrint
    hipGraphDestroy hipGraphDestroyNode hipGraphEventRecordNodeGetEvent
    hipGraphEventRecordNodeSetEvent hipGraphEventWaitNodeGetEvent hipGraphEventWaitNodeSetEvent
    hipGraphExecBatchMemOpNodeSetParams hipGraphExecChildGraphNodeSetParams hipGraphExecDestroy
    hipGraphExecEventRecordNodeSetEvent hipGraphExecEventWaitNodeSetEvent
    hipGraphExecExternalSemaphoresSignalNodeSetParams
    hipGraphExecExternalSemaphoresWaitNodeSetParams hipGraphExecGetFlags
    hipGraphExecHostNodeSetParams hipGraphExecKernelNodeSetParams hipGraphExecMemcpyNodeSetParams
    hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemcpyNodeSetParamsFromSymbol
    hipGraphExecMemcpyNodeSetParamsToSymbol hipGraphExecMemsetNodeSetParams
    hipGraphExecNodeSetParams hipGraphExecUpdate hipGraphExternalSemaphoresSignalNodeGetParams
    hipGraphExternalSemaphoresSignalNodeSetParams hipGraphExternalSemaphoresWaitNodeGetParams
    hipGraphExternalSemaphoresWaitNodeSetParams hipGraphGetEdges hipGraphGetNodes
    hipGraphGetRootNodes hipGraphHostNodeGetParams hipGraphHostNodeSetParams hipGraphInstantiate
    hipGraphInstantiateWithFlags hipGraphInstantiateWithParams hipGraphKernelNodeCopyAttributes
    hipGraphKernelNodeGetAttribute hipGraphKernelNodeGetParams hipGraphKernelNodeSetAttribute
    hipGraphKernelNodeSetParams hipGraphLaunch hipGraphLaunch_spt hipGraphMemAllocNodeGetParams
    hipGraphMemFreeNodeGetParams hipGraphMemcpyNodeGetParams hipGraphMemcpyNodeSetParams
    hipGraphMemcpyNodeSetParams1D hipGraphMemcpyNodeSetParamsFromSymbol
    hipGraphMemcpyNodeSetParamsToSymbol hipGraphMemsetNodeGetParams hipGraphMemsetNodeSetParams
    hipGraphNodeFindInClone hipGraphNodeGetDependencies hipGraphNodeGetDependentNodes
    hipGraphNodeGetEnabled hipGraphNodeGetType hipGraphNodeSetEnabled hipGraphNodeSetParams
    hipGraphReleaseUserObject hipGraphRemoveDependencies hipGraphRetainUserObject hipGraphUpload
    hipGraphicsGLRegisterBuffer hipGraphicsGLRegisterImage hipGraphicsMapResources
    hipGraphicsResourceGetMappedPointer hipGraphicsSubResourceGetMappedArray
    hipGraphicsUnmapResources hipGraphicsUnregisterResource hipGreenCtxCreate
    hipHccModuleLaunchKernel hipHostGetFlags hipHostRegister hipHostUnregister
    hipImportExternalMemory hipImportExternalSemaphore hipInitActivityCallback hipIpcCloseMemHandle
    hipIpcGetEventHandle hipIpcGetMemHandle hipIpcOpenEventHandle hipIpcOpenMemHandle
    hipKernelGetAttribute hipKernelGetFunction hipKernelGetLibrary hipKernelGetName
    hipKernelGetParamInfo hipKernelSetAttribute hipLaunchByPtr hipLaunchCooperativeKernel
    hipLaunchCooperativeKernelMultiDevice hipLaunchCooperativeKernel_spt hipLaunchHostFunc
    hipLaunchHostFunc_spt hipLaunchKernel hipLaunchKernelExC hipLaunchKernel_spt
    hipLibraryEnumerateKernels hipLibraryGetGlobal hipLibraryGetKernel hipLibraryGetKernelCount
    hipLibraryGetManaged hipLibraryLoadData hipLibraryLoadFromFile hipLibraryUnload hipLinkAddData
    hipLinkAddFile hipLinkComplete hipLinkCreate hipLinkDestroy hipMalloc3D hipMalloc3DArray
    hipMallocArray hipMallocAsync hipMallocManaged hipMallocMipmappedArray hipMallocPitch
    hipMemAdvise hipMemAdvise_v2 hipMemAllocHost hipMemAllocPitch
    hipMemDiscardAndPrefetchBatchAsync hipMemDiscardBatchAsync hipMemGetAccess hipMemGetMemPool
    hipMemMapArrayAsync hipMemPoolExportPointer hipMemPoolExportToShareableHandle
    hipMemPoolGetAccess hipMemPoolGetAttribute hipMemPoolImportFromShareableHandle
    hipMemPoolImportPointer hipMemPoolSetAccess hipMemPoolSetAttribute hipMemPoolTrimTo
    hipMemPrefetchAsync hipMemPrefetchAsync_v2 hipMemPrefetchBatchAsync hipMemPtrGetInfo
    hipMemRangeGetAttribute hipMemRangeGetAttributes hipMemSetMemPool hipMemcpy2D
    hipMemcpy2DArrayToArray hipMemcpy2DAsync hipMemcpy2DAsync_spt hipMemcpy2DFromArray
    hipMemcpy2DFromArrayAsync hipMemcpy2DFromArrayAsync_spt hipMemcpy2DFromArray_spt
    hipMemcpy2DToArray hipMemcpy2DToArrayAsync hipMemcpy2DToArrayAsync_spt hipMemcpy2DToArray_spt
    hipMemcpy2D_spt hipMemcpy3D hipMemcpy3DAsync hipMemcpy3DAsync_spt hipMemcpy3DBatchAsync
    hipMemcpy3DPeer hipMemcpy3DPeerAsync hipMemcpy3D_spt hipMemcpyAsync_spt hipMemcpyAtoA
    hipMemcpyAtoD hipMemcpyAtoH hipMemcpyAtoHAsync hipMemcpyBatchAsync hipMemcpyDtoA
    hipMemcpyDtoDAsync hipMemcpyDtoHAsync hipMemcpyFromArray hipMemcpyFromArray_spt
    hipMemcpyFromSymbol hipMemcpyFromSymbolAsync hipMemcpyFromSymbolAsync_spt
    hipMemcpyFromSymbol_spt hipMemcpyHtoA hipMemcpyHtoAAsync hipMemcpyHtoDAsync hipMemcpyParam2D
    hipMemcpyParam2DAsync hipMemcpyPeer hipMemcpyPeerAsync hipMemcpyToArray hipMemcpyToSymbol
    hipMemcpyToSymbolAsync hipMemcpyToSymbolAsync_spt hipMemcpyToSymbol_spt hipMemcpyWithStream
    hipMemcpy_spt hipMemset2D hipMemset2DAsync hipMemset2DAsync_spt hipMemset2D_spt hipMemset3D
    hipMemset3DAsync hipMemset3DAsync_spt hipMemset3D_spt hipMemsetAsync_spt hipMemsetD16
    hipMemsetD16Async hipMemsetD2D16 hipMemsetD2D16Async hipMemsetD2D32 hipMemsetD2D32Async
    hipMemsetD2D8 hipMemsetD2D8Async hipMemsetD32 hipMemsetD32Async hipMemsetD8 hipMemsetD8Async
    hipMemset_spt hipMipmappedArrayCreate hipMipmappedArrayDestroy hipMipmappedArrayGetLevel
    hipMipmappedArrayGetMemoryRequirements hipModuleGetFunction hipModuleGetFunctionCount
    hipModuleGetGlobal hipModuleGetTexRef hipModuleLaunchCooperativeKernel
    hipModuleLaunchCooperativeKernelMultiDevice hipModuleLaunchKernel hipModuleLoad
    hipModuleLoadData hipModuleLoadDataEx hipModuleLoadFatBinary
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    hipModuleOccupancyMaxPotentialBlockSize hipModuleOccupancyMaxPotentialBlockSizeWithFlags
    hipModuleUnload hipOccupancyAvailableDynamicSMemPerBlock
    hipOccupancyMaxActiveBlocksPerMultiprocessor
    hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags hipOccupancyMaxActiveClusters
    hipOccupancyMaxPotentialBlockSize hipOccupancyMaxPotentialClusterSize hipPointerGetAttributes
    hipPointerSetAttribute hipProfilerStart hipProfilerStop hipRegisterActivityCallback
    hipRegisterApiCallback hipRegisterTracerCallback hipRemoveActivityCallback hipRemoveApiCallback
    hipSetDeviceFlags hipSetValidDevices hipSetupArgument hipSignalExternalSemaphoresAsync
    hipStreamAddCallback hipStreamAddCallback_spt hipStreamAttachMemAsync hipStreamBatchMemOp
    hipStreamBeginCapture hipStreamBeginCaptureToGraph hipStreamBeginCapture_spt
    hipStreamCopyAttributes hipStreamEndCapture hipStreamEndCapture_spt hipStreamGetAttribute
    hipStreamGetCaptureInfo hipStreamGetCaptureInfo_spt hipStreamGetCaptureInfo_v2
    hipStreamGetCaptureInfo_v2_spt hipStreamGetDevResource hipStreamGetDevice hipStreamGetFlags
    hipStreamGetFlags_spt hipStreamGetId hipStreamGetPriority hipStreamGetPriority_spt
    hipStreamIsCapturing hipStreamIsCapturing_spt hipStreamQuery_spt hipStreamSetAttribute
    hipStreamSynchronize_spt hipStreamUpdateCaptureDependencies hipStreamWaitEvent
    hipStreamWaitEvent_spt hipStreamWaitValue32 hipStreamWaitValue64 hipStreamWriteValue32
    hipStreamWriteValue64 hipTexObjectCreate hipTexObjectDestroy hipTexObjectGetResourceDesc
    hipTexObjectGetResourceViewDesc hipTexObjectGetTextureDesc hipTexRefGetAddress
    hipTexRefGetAddressMode hipTexRefGetArray hipTexRefGetBorderColor hipTexRefGetFilterMode
    hipTexRefGetFlags hipTexRefGetFormat hipTexRefGetMaxAnisotropy hipTexRefGetMipMappedArray
    hipTexRefGetMipmapFilterMode hipTexRefGetMipmapLevelBias hipTexRefGetMipmapLevelClamp
    hipTexRefSetAddress hipTexRefSetAddress2D hipTexRefSetAddressMode hipTexRefSetArray
    hipTexRefSetBorderColor hipTexRefSetFilterMode hipTexRefSetFlags hipTexRefSetFormat
    hipTexRefSetMaxAnisotropy hipTexRefSetMipmapFilterMode hipTexRefSetMipmapLevelBias
    hipTexRefSetMipmapLevelClamp hipTexRefSetMipmappedArray hipUnbindTexture hipUserObjectCreate
    hipUserObjectRelease hipUserObjectRetain hipWaitExternalSemaphoresAsync
}
