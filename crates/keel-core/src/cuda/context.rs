//! An opened GPU: its primary context, raw memory and recycled events.

use std::ptr::{self, NonNull};

use parking_lot::Mutex;

use super::driver::{check, driver};
use super::{Handle, cu, sys};
use crate::{GpuInfo, MemoryInfo, Result};

/// Lives until the process ends, so nothing can outlive the context.
pub(crate) struct Gpu {
    pub info: GpuInfo,
    pub context: Handle<sys::CUcontext>,
    /// Untimed events, then timed ones.
    spare_events: [Mutex<Vec<Handle<sys::CUevent>>>; 2],
}

/// Keeps the context current, and puts back the one that the caller had.
pub(crate) struct Entered {
    pushed: bool,
}

impl Gpu {
    pub(crate) fn open(info: GpuInfo) -> Result<&'static Self> {
        let (mut device, mut context) = (0, ptr::null_mut());
        // SAFETY: `info` proves that the driver is initialised, and the outputs are valid.
        unsafe {
            cu!(cuDeviceGet(&mut device, info.ordinal as i32))?;
            cu!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        }
        let gpu = Self { info, context: Handle(context), spare_events: Default::default() };
        Ok(Box::leak(Box::new(gpu)))
    }

    /// Makes the context current. A thread that had none keeps ours, as with the CUDA runtime.
    pub(crate) fn enter(&self) -> Result<Entered> {
        driver()?;
        let mut current = ptr::null_mut();
        // SAFETY: the context is retained for good, and the output is valid.
        unsafe {
            cu!(cuCtxGetCurrent(&mut current))?;
            if current.is_null() {
                cu!(cuCtxSetCurrent(self.context.0))?;
            } else if current != self.context.0 {
                cu!(cuCtxPushCurrent_v2(self.context.0))?;
                return Ok(Entered { pushed: true });
            }
        }
        Ok(Entered { pushed: false })
    }

    pub(crate) fn memory_info(&self) -> Result<MemoryInfo> {
        let _context = self.enter()?;
        let mut info = MemoryInfo { free: 0, total: 0 };
        // SAFETY: the outputs are valid.
        unsafe { cu!(cuMemGetInfo_v2(&mut info.free, &mut info.total))? };
        Ok(info)
    }

    /// `None` if memory ran out. `bytes` must not be 0.
    pub(crate) fn allocate(&self, bytes: usize, pinned: bool) -> Result<Option<NonNull<u8>>> {
        let _context = self.enter()?;
        let (mut host, mut device) = (ptr::null_mut(), 0);
        // SAFETY: the outputs are valid.
        let (call, status) = unsafe {
            if pinned {
                let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
                ("cuMemHostAlloc", sys::cuMemHostAlloc(&mut host, bytes, flags))
            } else {
                ("cuMemAlloc", sys::cuMemAlloc_v2(&mut device, bytes))
            }
        };
        if status == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Ok(None);
        }
        check(call, status)?;
        Ok(NonNull::new(if pinned { host.cast() } else { device as *mut u8 }))
    }

    /// Does nothing once the driver has shut down.
    ///
    /// # Safety
    /// `block` came from [`Self::allocate`] with the same `pinned`, and is not used again.
    pub(crate) unsafe fn release(&self, block: NonNull<u8>, pinned: bool) {
        let Ok(_context) = self.enter() else { return };
        // SAFETY: the caller's promise.
        unsafe {
            match pinned {
                true => sys::cuMemFreeHost(block.as_ptr().cast()),
                false => sys::cuMemFree_v2(block.as_ptr() as u64),
            }
        };
    }

    /// Whether the driver has page-locked this host address, so that copies from it are
    /// asynchronous. The context must be current.
    pub(crate) fn is_page_locked(&self, address: *const u8) -> Result<bool> {
        let mut memory_type = 0u32;
        let mut attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        let mut output = (&raw mut memory_type).cast();
        // SAFETY: one attribute with an output of its type. An unknown address yields 0.
        unsafe { cu!(cuPointerGetAttributes(1, &mut attribute, &mut output, address as u64))? };
        Ok(memory_type != 0)
    }

    /// The context must be current.
    pub(crate) fn take_event(&self, timed: bool) -> Result<Handle<sys::CUevent>> {
        if let Some(event) = self.spare_events[usize::from(timed)].lock().pop() {
            return Ok(event);
        }
        let flags = if timed { 0 } else { sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        let mut event = ptr::null_mut();
        // SAFETY: the output is valid.
        unsafe { cu!(cuEventCreate(&mut event, flags))? };
        Ok(Handle(event))
    }

    /// A wait already queued on the event is not affected by recording it again.
    pub(crate) fn recycle_event(&self, event: Handle<sys::CUevent>, timed: bool) {
        self.spare_events[usize::from(timed)].lock().push(event);
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: pops what `enter` pushed on this thread; the output is valid.
            unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        }
    }
}
