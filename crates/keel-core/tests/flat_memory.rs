//! Heap use over a million tasks, in a process of its own so that it can be counted.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use keel_core::{Buffer, Device, Order, PinnedBuffer, TaskGroup, TaskOptions, device_tests};

struct Counting;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it only counts what the system's allocator does.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

device_tests!(a_million_tasks_take_no_more_memory_than_a_few_thousand);

fn a_million_tasks_take_no_more_memory_than_a_few_thousand(device: &Device) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap();
    let mut on_device = Buffer::<u32>::zeroed(&device.current_stream(), 1).unwrap();
    let mut numbers = PinnedBuffer::<u32>::zeroed(device, 1000).unwrap();
    numbers.host().unwrap().iter_mut().zip(0..).for_each(|(place, number)| *place = number);
    let group = TaskGroup::new(device, Order::Ordered);
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    for task in 0..1_000_000 {
        let (target, source) =
            (on_device.view_mut().as_mut_ptr(), numbers.view().as_ptr().wrapping_add(task % 1000));
        // SAFETY: the buffers outlive the wait.
        unsafe { group.copy(target.cast(), source.cast(), 4, TaskOptions::default()).unwrap() };
    }
    group.wait().unwrap();
    assert!(PEAK.load(Relaxed) - before < 2 << 20, "{} bytes", PEAK.load(Relaxed) - before);
    assert_eq!(device.current_stream().download(on_device.view()).unwrap(), [999]);
}
