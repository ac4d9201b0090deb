//! An allocator that refuses what no small input can justify, even if it is never touched.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

const LARGEST_BLOCK: usize = 512 << 20;
/// That of the block in which faer packs a product's factors. Whatever the input, it has twice the
/// size of the processor's L3 cache, which can be 300 MiB.
const PACKING_ALIGNMENT: usize = 4096;

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

fn within_cap(bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if bytes <= LARGEST_BLOCK { allocate() } else { ptr::null_mut() }
}

// SAFETY: each call fails, or goes to the system's allocator with the caller's promises.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let allocate = || unsafe { System.alloc(layout) };
        if layout.align() == PACKING_ALIGNMENT {
            allocate()
        } else {
            within_cap(layout.size(), allocate)
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        within_cap(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        within_cap(bytes, || unsafe { System.realloc(block, layout, bytes) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
