//! Copies and fills.

use std::ffi::c_void;

use keel_core::{Device, Place, Result, require};

use super::keel_view;
use crate::device::resolve;
use crate::ffi;
use crate::status::{guard, keel_status};

unsafe fn copy(
    target: *const keel_view,
    source: *const keel_view,
    host: fn(&Device) -> Place<'_>,
) -> Result<()> {
    // SAFETY: keel.h's rule for pointers.
    let (target, source) =
        unsafe { (ffi::borrow(target, "target")?, ffi::borrow(source, "source")?) };
    let describe =
        |view: &keel_view| format!("{} x {} of type {}", view.rows, view.cols, view.r#type);
    require!(
        (target.rows, target.cols, target.r#type) == (source.rows, source.cols, source.r#type),
        "the target is {}, but the source is {}",
        describe(target),
        describe(source)
    );
    let (to, from) = (resolve(target.device)?, resolve(source.device)?);
    let worker = if to.is_gpu() { to } else { from };
    let place = |device: &'static Device| {
        if device.is_gpu() { Place::Device(device) } else { host(worker) }
    };
    // SAFETY: keel.h's rule for pointers covers those in views.
    unsafe {
        worker.current_stream().copy(target.bytes_mut(place(to))?, source.bytes(place(from))?)
    }
}

/// Copies between views of the same shape and type, which must not overlap. Host memory is done
/// with on return: a source may be changed, and a target holds the data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_memory_copy(
    target: *const keel_view,
    source: *const keel_view,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_memory_copy", || unsafe { copy(target, source, |_| Place::Host) })
}

/// Like `keel_memory_copy`, but leave the host memory alone until the stream has got there.
/// With pinned memory the host goes on meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_memory_copy_async(
    target: *const keel_view,
    source: *const keel_view,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, and the promise above.
    guard("keel_memory_copy_async", || unsafe {
        copy(target, source, |worker| Place::Pinned(worker))
    })
}

/// Repeats the `size` bytes at the host address `value` along each row. `size` divides a row's
/// bytes and is at most 256.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_memory_fill(
    target: *const keel_view,
    value: *const c_void,
    size: usize,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_memory_fill", || unsafe {
        let target = ffi::borrow(target, "target")?;
        let device = resolve(target.device)?;
        let pattern = ffi::slice(value.cast(), size, "value")?;
        device.current_stream().fill_bytes(target.bytes_mut(Place::Device(device))?, pattern)
    })
}
