//! GPU addresses that are given memory page by page: CUDA's virtual memory management.

use std::ops::Range;

use super::{Gpu, cu, sys};
use crate::{Error, Result};

impl Gpu {
    pub(crate) fn smallest_page(&self) -> Result<Option<usize>> {
        use sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED as PAGES;
        let _context = self.enter()?;
        let (mut device, mut supported, mut bytes) = (0, 0, 0);
        let least = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the outputs are valid.
        unsafe {
            cu!(cuCtxGetDevice(&mut device))?;
            cu!(cuDeviceGetAttribute(&mut supported, PAGES, device))?;
            if supported != 0 {
                cu!(cuMemGetAllocationGranularity(&mut bytes, &self.page_properties(), least))?;
            }
        }
        Ok((bytes > 0).then_some(bytes))
    }

    pub(crate) fn reserve_addresses(&self, bytes: usize) -> Result<usize> {
        let _context = self.enter()?;
        let mut start = 0;
        // SAFETY: the output is valid.
        unsafe { cu!(cuMemAddressReserve(&mut start, bytes, 0, 0, 0))? };
        Ok(start as usize)
    }

    /// Backs all the pages or none. `None` if memory ran out.
    ///
    /// # Safety
    /// The range is whole pages from [`Self::reserve_addresses`] that have no memory.
    pub(crate) unsafe fn back_pages(&self, pages: Range<usize>, page: usize) -> Result<Option<()>> {
        let _context = self.enter()?;
        let (properties, mut backed) = (self.page_properties(), pages.start..pages.start);
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: properties.location, flags };
        // SAFETY: the caller's promise. A mapping keeps its memory after the handle is released.
        let mut map_all = || unsafe {
            while backed.end < pages.end {
                let mut memory = 0;
                cu!(cuMemCreate(&mut memory, page, &properties, 0))?;
                let mapped = cu!(cuMemMap(backed.end as u64, page, 0, memory, 0));
                sys::cuMemRelease(memory);
                mapped?;
                backed.end += page;
            }
            cu!(cuMemSetAccess(pages.start as u64, pages.len(), &access, 1))
        };
        let Err(error) = map_all() else { return Ok(Some(())) };
        // SAFETY: these pages were just mapped, and nothing has used them.
        backed.step_by(page).for_each(|start| unsafe { self.release_page(start..start + page) });
        const RAN_OUT: u32 = sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;
        if matches!(error, Error::Cuda { code: RAN_OUT, .. }) { Ok(None) } else { Err(error) }
    }

    /// # Safety
    /// The range is one page that has memory, and nothing uses it any more.
    pub(crate) unsafe fn release_page(&self, page: Range<usize>) {
        let Ok(_context) = self.enter() else { return };
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemUnmap(page.start as u64, page.len()) };
    }

    /// # Safety
    /// The range is all that one [`Self::reserve_addresses`] gave, and none of it has memory.
    pub(crate) unsafe fn free_addresses(&self, addresses: Range<usize>) {
        let Ok(_context) = self.enter() else { return };
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemAddressFree(addresses.start as u64, addresses.len()) };
    }

    fn page_properties(&self) -> sys::CUmemAllocationProp {
        // SAFETY: the properties are plain data, for which zero is valid.
        let mut properties: sys::CUmemAllocationProp = unsafe { std::mem::zeroed() };
        properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        properties.location.id = self.info.ordinal as i32;
        properties
    }
}
