//! Each method of the seam, as a call of the real runtime.

use std::ffi::CStr;
use std::ptr::{self, NonNull};

use super::cuda::{self, LAST_ERROR};
use super::records::DMABUF_FD;
use super::symbols::{output, text};
use super::{Dialect, RealHip, convert};
use crate::hip::{
    AllocationProperties, AnyPtr, Attribute, CaptureMode, CopyKind, DeviceProperties, DmaBuf,
    DmaBufMapping, FabricHandle, Feature, Grant, Granularity, Handle, HandleType, Hip, HipError,
    HostFlags, MallocKind, PointerAttribute, Pool, PoolProperties, PriorityRange, Runtime,
    Shareable, Stream, StreamFlags,
};
use crate::os::Fd;
use crate::{DevicePtr, HostPtr};

impl Hip for RealHip {
    fn runtime(&self) -> Runtime {
        self.runtime
    }

    fn init(&self) -> Result<(), HipError> {
        self.started(|| (self.calls.init)(0).check())
    }

    fn take_last_error(&self) -> Option<HipError> {
        match &self.dialect {
            Dialect::Hip(hip) => (hip.take_last_error)().check().err(),
            Dialect::Cuda(_) => LAST_ERROR.take(),
        }
    }

    fn peek_last_error(&self) -> Option<HipError> {
        match &self.dialect {
            Dialect::Hip(hip) => (hip.peek_last_error)().check().err(),
            Dialect::Cuda(_) => LAST_ERROR.get(),
        }
    }

    fn error_string(&self, error: HipError) -> Result<String, HipError> {
        let message = output(|message| (self.calls.error_string)(error.0, message))?;
        let message = NonNull::new(message.cast_mut()).ok_or(HipError::INVALID_VALUE)?;
        // SAFETY: the runtime answers with a constant C string.
        let message = unsafe { CStr::from_ptr(message.as_ptr().cast()) };
        Ok(message.to_string_lossy().into_owned())
    }

    fn device_count(&self) -> Result<i32, HipError> {
        self.started(|| output(|count| (self.calls.device_count)(count)))
    }

    fn get_device(&self) -> Result<i32, HipError> {
        self.started(|| match &self.dialect {
            Dialect::Hip(hip) => output(|device| (hip.get_device)(device)),
            Dialect::Cuda(cuda) => cuda.get_device(),
        })
    }

    fn set_device(&self, device: i32) -> Result<(), HipError> {
        self.started(|| match &self.dialect {
            Dialect::Hip(hip) => (hip.set_device)(device).check(),
            Dialect::Cuda(cuda) => cuda.set_device(device),
        })
    }

    fn device_get(&self, ordinal: i32) -> Result<i32, HipError> {
        self.started(|| output(|device| (self.calls.device_get)(device, ordinal)))
    }

    fn device_attribute(&self, attribute: Attribute, device: i32) -> Result<i32, HipError> {
        let number = match self.dialect {
            Dialect::Hip(_) => attribute as u32,
            Dialect::Cuda(_) => cuda::attribute(attribute),
        };
        self.started(|| output(|value| (self.calls.device_attribute)(value, number, device)))
    }

    fn device_properties(&self, device: i32) -> Result<DeviceProperties, HipError> {
        self.started(|| match &self.dialect {
            Dialect::Hip(hip) => {
                output(|record| (hip.properties)(record, device)).map(|record| DeviceProperties {
                    name: text(&record.name),
                    architecture: text(&record.architecture),
                    total_memory: record.total_memory,
                })
            }
            Dialect::Cuda(cuda) => cuda.properties(&self.calls, device),
        })
    }

    fn pci_bus_id(&self, device: i32) -> Result<String, HipError> {
        let mut id = [0; 32];
        let (start, room) = (id.as_mut_ptr(), id.len() as i32);
        // SAFETY: the buffer has the room that is stated.
        self.started(|| unsafe { (self.calls.pci_bus_id)(start, room, device) }.check())?;
        // CUDA writes capitals; HIP and sysfs don't.
        Ok(text(&id).to_ascii_lowercase())
    }

    fn can_access_peer(&self, device: i32, peer: i32) -> Result<bool, HipError> {
        let can = self.started(|| output(|can| (self.calls.can_access_peer)(can, device, peer)));
        can.map(|can| can != 0)
    }

    fn device_synchronize(&self) -> Result<(), HipError> {
        self.run(|calls| (calls.device_synchronize)())
    }

    fn exchange_capture_mode(&self, mode: CaptureMode) -> Result<CaptureMode, HipError> {
        let mut mode = mode as u32;
        self.started(|| (self.calls.exchange_capture_mode)(&mut mode).check())?;
        let modes = [
            CaptureMode::Global,
            CaptureMode::ThreadLocal,
            CaptureMode::Relaxed,
        ];
        let old = modes.into_iter().find(|&known| known as u32 == mode);
        old.ok_or(HipError::UNKNOWN)
    }

    fn stream_priority_range(&self) -> Result<PriorityRange, HipError> {
        let (least, greatest) =
            self.ask(|calls, (least, greatest)| (calls.priority_range)(least, greatest))?;
        Ok(PriorityRange { least, greatest })
    }

    fn stream_create(&self, flags: StreamFlags) -> Result<Stream, HipError> {
        self.ask(|calls, stream| (calls.stream_create)(stream, flags as u32))
            .map(Stream)
    }

    fn stream_create_with_priority(
        &self,
        flags: StreamFlags,
        priority: i32,
    ) -> Result<Stream, HipError> {
        let flags = flags as u32;
        self.ask(|calls, stream| (calls.stream_create_with_priority)(stream, flags, priority))
            .map(Stream)
    }

    fn stream_query(&self, stream: Stream) -> Result<(), HipError> {
        self.run(|calls| (calls.stream_query)(stream.0))
    }

    fn stream_synchronize(&self, stream: Stream) -> Result<(), HipError> {
        self.run(|calls| (calls.stream_synchronize)(stream.0))
    }

    fn stream_destroy(&self, stream: Stream) -> Result<(), HipError> {
        self.run(|calls| (calls.stream_destroy)(stream.0))
    }

    fn memory_info(&self) -> Result<(usize, usize), HipError> {
        self.ask(|calls, (free, total)| (calls.memory_info)(free, total))
    }

    fn malloc(&self, bytes: usize) -> Result<DevicePtr, HipError> {
        // CUDA's driver would refuse it.
        if bytes == 0 && matches!(self.dialect, Dialect::Cuda(_)) {
            return self.on_device(|| Ok(DevicePtr::NULL));
        }
        self.ask(|calls, block| (calls.malloc)(block, bytes))
            .map(DevicePtr)
    }

    fn malloc_with_flags(&self, bytes: usize, kind: MallocKind) -> Result<DevicePtr, HipError> {
        match (&self.dialect, kind) {
            (Dialect::Hip(hip), _) => {
                output(|block| (hip.malloc_with_flags)(block, bytes, kind as u32)).map(DevicePtr)
            }
            // CUDA has one kind, and it is coherent.
            (Dialect::Cuda(_), MallocKind::Default | MallocKind::FineGrained) => self.malloc(bytes),
            (Dialect::Cuda(_), _) => self.started(|| Err(HipError::INVALID_VALUE)),
        }
    }

    fn free(&self, block: DevicePtr) -> Result<(), HipError> {
        self.run(|calls| (calls.free)(block.0))
    }

    fn host_malloc(&self, bytes: usize, flags: HostFlags) -> Result<Option<HostPtr>, HipError> {
        self.on_device(|| {
            let flags = match self.dialect {
                Dialect::Hip(_) => flags.0,
                Dialect::Cuda(_) => cuda::host_flags(flags)?,
            };
            let block = output(|block| (self.calls.host_malloc)(block, bytes, flags))?;
            Ok(NonNull::new(block).map(HostPtr))
        })
    }

    unsafe fn host_free(&self, block: HostPtr) -> Result<(), HipError> {
        // SAFETY: the caller owns the block, and is done with it.
        self.run(|calls| unsafe { (calls.host_free)(block.0.as_ptr()) })
    }

    fn pointer_attribute(
        &self,
        attribute: PointerAttribute,
        pointer: AnyPtr,
    ) -> Result<i32, HipError> {
        // SAFETY: each attribute that the seam can name is 32 bits long.
        self.ask(|calls, value| unsafe {
            (calls.pointer_attribute)(value, attribute as u32, pointer.0)
        })
    }

    unsafe fn memset(&self, start: DevicePtr, value: u8, bytes: usize) -> Result<(), HipError> {
        // SAFETY: the seam's contract is the runtime's.
        unsafe {
            match &self.dialect {
                Dialect::Hip(hip) => (hip.memset)(start.0, value.into(), bytes).check(),
                Dialect::Cuda(_) => self
                    .memset_async(start, value, bytes, Stream::NULL)
                    .and_then(|()| self.stream_synchronize(Stream::NULL)),
            }
        }
    }

    unsafe fn memset_async(
        &self,
        start: DevicePtr,
        value: u8,
        bytes: usize,
        Stream(stream): Stream,
    ) -> Result<(), HipError> {
        // SAFETY: the seam's contract is the runtime's.
        self.run(|_| unsafe {
            match &self.dialect {
                Dialect::Hip(hip) => (hip.memset_async)(start.0, value.into(), bytes, stream),
                Dialect::Cuda(cuda) => (cuda.calls.memset_async)(start.0, value, bytes, stream),
            }
        })
    }

    unsafe fn memcpy(
        &self,
        to: AnyPtr,
        from: AnyPtr,
        bytes: usize,
        kind: CopyKind,
    ) -> Result<(), HipError> {
        // SAFETY: the seam's contract is the runtime's.
        unsafe {
            match &self.dialect {
                Dialect::Hip(hip) => (hip.memcpy)(to.0, from.0, bytes, kind as u32).check(),
                Dialect::Cuda(_) => self.memcpy_async(to, from, bytes, kind, Stream::NULL),
            }
        }?;
        // Neither vendor's blocking copy waits for bytes that go from a GPU to a GPU.
        self.stream_synchronize(Stream::NULL)
    }

    unsafe fn memcpy_async(
        &self,
        AnyPtr(to): AnyPtr,
        AnyPtr(from): AnyPtr,
        bytes: usize,
        kind: CopyKind,
        Stream(stream): Stream,
    ) -> Result<(), HipError> {
        // SAFETY: the seam's contract is the runtime's.
        self.run(|_| unsafe {
            match &self.dialect {
                Dialect::Hip(hip) => (hip.memcpy_async)(to, from, bytes, kind as u32, stream),
                // The driver goes by the addresses.
                Dialect::Cuda(cuda) => (cuda.calls.memcpy_async)(to, from, bytes, stream),
            }
        })
    }

    fn pool_create(&self, properties: PoolProperties) -> Result<Pool, HipError> {
        self.ask(|calls, pool| (calls.pool_create)(pool, &convert::pool(properties)))
            .map(Pool)
    }

    fn pool_destroy(&self, pool: Pool) -> Result<(), HipError> {
        self.run(|calls| (calls.pool_destroy)(pool.0))
    }

    fn malloc_from_pool_async(
        &self,
        bytes: usize,
        pool: Pool,
        stream: Stream,
    ) -> Result<DevicePtr, HipError> {
        self.ask(|calls, block| (calls.malloc_from_pool)(block, bytes, pool.0, stream.0))
            .map(DevicePtr)
    }

    fn free_async(&self, block: DevicePtr, stream: Stream) -> Result<(), HipError> {
        self.run(|calls| (calls.free_async)(block.0, stream.0))
    }

    fn granularity(
        &self,
        properties: AllocationProperties,
        which: Granularity,
    ) -> Result<usize, HipError> {
        let record = convert::allocation(properties);
        self.ask(|calls, bytes| (calls.granularity)(bytes, &record, which as u32))
    }

    fn mem_create(
        &self,
        bytes: usize,
        properties: AllocationProperties,
    ) -> Result<Handle, HipError> {
        let record = convert::allocation(properties);
        self.ask(|calls, handle| (calls.mem_create)(handle, bytes, &record, 0))
            .map(Handle)
    }

    fn mem_retain(&self, address: DevicePtr) -> Result<Handle, HipError> {
        self.ask(|calls, handle| (calls.mem_retain)(handle, address.0))
            .map(Handle)
    }

    fn mem_release(&self, handle: Handle) -> Result<(), HipError> {
        self.run(|calls| (calls.mem_release)(handle.0))
    }

    fn mem_properties(&self, handle: Handle) -> Result<AllocationProperties, HipError> {
        self.ask(|calls, record| (calls.mem_properties)(record, handle.0))
            .and_then(convert::properties)
    }

    fn address_reserve(&self, bytes: usize, alignment: usize) -> Result<DevicePtr, HipError> {
        self.ask(|calls, start| (calls.address_reserve)(start, bytes, alignment, 0, 0))
            .map(DevicePtr)
    }

    fn address_free(&self, start: DevicePtr, bytes: usize) -> Result<(), HipError> {
        self.run(|calls| (calls.address_free)(start.0, bytes))
    }

    fn mem_map(&self, start: DevicePtr, bytes: usize, handle: Handle) -> Result<(), HipError> {
        self.run(|calls| (calls.mem_map)(start.0, bytes, 0, handle.0, 0))
    }

    fn mem_set_access(
        &self,
        start: DevicePtr,
        bytes: usize,
        grants: &[Grant],
    ) -> Result<(), HipError> {
        let grants: Vec<_> = grants.iter().map(convert::grant).collect();
        // SAFETY: the array is as long as its count says.
        self.run(|calls| unsafe {
            (calls.mem_set_access)(start.0, bytes, grants.as_ptr(), grants.len())
        })
    }

    unsafe fn mem_unmap(&self, start: DevicePtr, bytes: usize) -> Result<(), HipError> {
        // SAFETY: the caller is done with the range.
        self.run(|calls| unsafe { (calls.mem_unmap)(start.0, bytes) })
    }

    fn address_range(&self, address: DevicePtr) -> Result<(DevicePtr, usize), HipError> {
        let (start, bytes) =
            self.ask(|calls, (start, bytes)| (calls.address_range)(start, bytes, address.0))?;
        Ok((DevicePtr(start), bytes))
    }

    fn mem_export(&self, handle: Handle, handle_type: HandleType) -> Result<Shareable, HipError> {
        // SAFETY: there is room for the larger kind, a fabric handle, and it is aligned.
        let words = self.ask(|calls, words: &mut [i32; 16]| unsafe {
            (calls.mem_export)(words.as_mut_ptr().cast(), handle.0, handle_type as u32, 0)
        })?;
        match handle_type {
            HandleType::None => Err(HipError::INVALID_VALUE),
            HandleType::PosixFd => Ok(Shareable::Fd(Fd(words[0]))),
            HandleType::Fabric => {
                let mut bytes = [0; 64];
                bytes.copy_from_slice(words.map(i32::to_ne_bytes).as_flattened());
                Ok(Shareable::Fabric(FabricHandle(bytes)))
            }
        }
    }

    fn mem_import(&self, shareable: Shareable) -> Result<Handle, HipError> {
        let (argument, handle_type) = match &shareable {
            // HIP took the descriptor's address until 7.1, and its value since, as CUDA does.
            Shareable::Fd(Fd(fd)) if !self.runtime.has(Feature::ImportByValue) => {
                (ptr::from_ref(fd).cast(), HandleType::PosixFd)
            }
            Shareable::Fd(Fd(fd)) => (ptr::without_provenance(*fd as usize), HandleType::PosixFd),
            Shareable::Fabric(FabricHandle(bytes)) => (bytes.as_ptr(), HandleType::Fabric),
        };
        // SAFETY: the argument is what this runtime expects for the type, and outlives the call.
        self.ask(|calls, handle| unsafe {
            (calls.mem_import)(handle, argument, handle_type as u32)
        })
        .map(Handle)
    }

    fn export_dmabuf(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<Fd, HipError> {
        let export = self.dmabuf.as_ref().ok_or(HipError::NOT_SUPPORTED)?.export;
        // SAFETY: a handle of this type is one descriptor.
        self.ask(|_, fd| unsafe { export(fd, start.0, bytes, DMABUF_FD, mapping as u64) })
            .map(Fd)
    }

    fn export_dmabuf_with_offset(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<DmaBuf, HipError> {
        match self.dialect {
            Dialect::Hip(_) => self.export_through_rocr(start, bytes, mapping),
            Dialect::Cuda(_) => self
                .export_dmabuf(start, bytes, mapping)
                .map(DmaBuf::of_cuda),
        }
    }
}
