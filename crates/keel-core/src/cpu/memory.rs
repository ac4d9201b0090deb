//! Host memory that fails with an error rather than with the kernel's out-of-memory killer.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use bytemuck::Zeroable;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::allocation_failure::count_allocation;
use crate::error::{Error, Result};
use crate::info::MemoryInfo;

const HUGE_PAGE: usize = 2 << 20;
/// Linux grants memory that it does not have, so requests this large are checked first.
const CHECKED_FROM: usize = 64 << 20;
/// Under a ulimit, this much is kept for the small allocations whose failure would abort.
const RESERVE: usize = 8 << 20;
/// Smaller requests count among those.
const RESERVE_KEPT_FROM: usize = 64 << 10;

/// A zeroed vector, or [`Error::OutOfMemory`] naming `purpose`.
pub fn try_vec<T: Zeroable>(len: usize, purpose: &str) -> Result<Vec<T>> {
    let requested = len.saturating_mul(size_of::<T>());
    count_allocation(requested)?;
    let vector = fits(requested).then(|| bytemuck::try_zeroed_vec::<T>(len).ok()).flatten();
    let mut vector = vector.ok_or_else(|| Error::OutOfMemory {
        purpose: purpose.into(),
        requested,
        shortage: shortage(),
    })?;
    prefer_huge_pages(vector.as_mut_ptr().cast(), requested);
    Ok(vector)
}

/// Fails unless the stacks of this many more threads fit under the process's ulimits.
pub fn check_room_for_threads(count: usize) -> Result<()> {
    /// That of Rust's threads.
    const STACK_BYTES: usize = 2 << 20;
    let requested = count * STACK_BYTES;
    match fits_under_ulimits(requested) {
        true => Ok(()),
        false => Err(Error::OutOfMemory {
            purpose: "threads' stacks".into(),
            requested,
            shortage: shortage(),
        }),
    }
}

/// Memory that this process could still use, within its own limits and its control group's.
pub(crate) fn info() -> MemoryInfo {
    let refresh = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let Ok(system) = System::new_with_specifics(refresh) else {
        return MemoryInfo { free: usize::MAX, total: usize::MAX };
    };
    let mut free = system.available_memory() + system.free_swap();
    let mut total = system.total_memory() + system.total_swap();
    if let Some(group) = system.cgroup_limits() {
        free = free.min(group.total_memory.saturating_sub(group.rss) + group.free_swap);
        total = total.min(group.total_memory + system.total_swap());
    }
    let allowed = tightest_ulimit().map_or(usize::MAX, |limit| limit.left);
    MemoryInfo { free: allowed.min(free as usize), total: total as usize }
}

/// Says what keeps the host from giving more memory.
pub fn shortage() -> String {
    let free = info().free;
    match tightest_ulimit().filter(|limit| limit.left <= free.saturating_add(HUGE_PAGE)) {
        Some(Ulimit { bytes, option, .. }) => format!(
            "only {free} bytes are free under this process's limit of {bytes} (ulimit {option})"
        ),
        None => format!("the host has only {free} bytes free"),
    }
}

struct Ulimit {
    bytes: usize,
    left: usize,
    option: &'static str,
}

fn fits_under_ulimits(bytes: usize) -> bool {
    tightest_ulimit().is_none_or(|limit| bytes <= limit.left)
}

/// The limit on addresses or on data that leaves the least, if there is any.
fn tightest_ulimit() -> Option<Ulimit> {
    // The columns of statm count the pages of all mappings, and of data.
    let limits = [(libc::RLIMIT_AS, 0, "-v"), (libc::RLIMIT_DATA, 5, "-d")].into_iter();
    let read = |(resource, column, option)| {
        let bytes = ulimit(resource)?;
        let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
        let pages: usize = statm.split_whitespace().nth(column)?.parse().ok()?;
        Some(Ulimit { bytes, left: bytes.saturating_sub(pages * page_size() + RESERVE), option })
    };
    limits.filter_map(read).min_by_key(|limit| limit.left)
}

pub(super) fn ulimit(resource: u32) -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the output is valid.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

pub(crate) fn page_size() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub(crate) fn allocate(bytes: usize) -> Option<NonNull<u8>> {
    let layout = layout(bytes).filter(|_| fits(bytes))?;
    // SAFETY: `layout` never has size 0.
    let block = NonNull::new(unsafe { alloc::alloc(layout) })?;
    prefer_huge_pages(block.as_ptr(), bytes);
    // SAFETY: the block is ours. Safe Rust that misses a wait may read it before any work has run.
    unsafe { block.write_bytes(0, bytes) };
    Some(block)
}

/// # Safety
/// `block` came from [`allocate`] with the same `bytes`, and is not used again.
pub(crate) unsafe fn release(block: NonNull<u8>, bytes: usize) {
    let layout = layout(bytes).expect("the block was allocated with this layout");
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(block.as_ptr(), layout) }
}

fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.max(1), 256).ok()
}

pub(super) fn fits(bytes: usize) -> bool {
    match bytes {
        ..RESERVE_KEPT_FROM => true,
        RESERVE_KEPT_FROM..CHECKED_FROM => fits_under_ulimits(bytes),
        _ => bytes <= info().free,
    }
}

/// Huge pages make the first touch of a large block several times faster.
pub(super) fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    let skipped = start.align_offset(HUGE_PAGE);
    let whole_pages = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole_pages > 0 {
        // SAFETY: the range lies inside the block, and this advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}
