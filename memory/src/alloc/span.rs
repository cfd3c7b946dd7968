//! The physical segments under a buffer (A18).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{AllocationProperties, Handle, Location};

use crate::error::{Attempt, Result, require};
use crate::resource::Owned;
use crate::{Allocators, Error};

/// One block or mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its first byte.
    pub start: DevicePtr,
    /// Its size.
    pub bytes: usize,
}

/// The segments under a buffer, which lie side by side. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span(Vec<Segment>);

impl Span {
    /// Where the first segment starts.
    pub fn start(&self) -> DevicePtr {
        self.0[0].start
    }

    /// The size of all the segments.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|segment| segment.bytes).sum()
    }

    /// The segments, by address.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

impl Allocators {
    /// The whole segments that hold `bytes` at `start`.
    pub fn span(&self, start: DevicePtr, bytes: usize) -> Result<Span> {
        let end = start.0.checked_add(bytes as u64);
        let end = DevicePtr(end.ok_or(Error::TooLarge(bytes))?);
        let (mut segments, mut cursor) = (Vec::new(), start);
        loop {
            let segment = self.segment_at(cursor)?;
            segments.push(segment);
            cursor = segment.start.offset(segment.bytes);
            if cursor >= end {
                return Ok(Span(segments));
            }
        }
    }

    /// Whether a segment of `span`, which must be VMM memory, lies in host memory.
    pub fn has_host_segment(&self, span: &Span) -> Result<bool> {
        if !self.has_host_vmm() {
            return Ok(false);
        }
        for segment in span.segments() {
            let handle = self.retain(segment.start)?;
            let location = self.properties_of(handle.get())?.location;
            handle.close()?;
            if !matches!(location, Location::Device(_)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn segment_at(&self, address: DevicePtr) -> Result<Segment> {
        let range = self.hip().address_range(address);
        let (base, bytes) = range.trying_to("find the range of an address")?;
        // Some runtimes leave the base out.
        let start = if base == DevicePtr::NULL {
            address
        } else {
            base
        };
        let holds = (start..start.offset(bytes)).contains(&address);
        require(holds, Error::StrayRange(address))?;
        Ok(Segment { start, bytes })
    }

    /// The handle of what is mapped at `address`. Where a retain takes no reference, it
    /// lasts only as long as a mapping or its owner's reference does (A22).
    pub(crate) fn retain(&self, address: DevicePtr) -> Result<Owned<Handle>> {
        let handle = self.hip().mem_retain(address);
        let handle = handle.trying_to("retain physical memory")?;
        Ok(if self.runtime().retain_takes_reference() {
            self.own(handle, Self::release_handle)
        } else {
            Owned::borrowed(handle)
        })
    }

    pub(crate) fn properties_of(&self, handle: Handle) -> Result<AllocationProperties> {
        let properties = self.hip().mem_properties(handle);
        properties.trying_to("get the properties of physical memory")
    }
}
