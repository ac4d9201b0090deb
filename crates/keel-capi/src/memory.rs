//! Views, buffers, copies, fills and pools.

use std::ffi::c_void;

use keel_core::{Buffer, Device, Error, PinnedBuffer, Place, Pool, Result, View, ViewMut, require};

use crate::device::{KEEL_DEVICE_CPU, keel_device, number_of, resolve};
use crate::ffi;
use crate::status::{guard, keel_status};

/// One of `KEEL_TYPE_*`.
pub type keel_type = i32;

/// Bytes, which serve for any other plain type.
pub const KEEL_TYPE_BYTE: keel_type = 1;
/// `int32_t`.
pub const KEEL_TYPE_I32: keel_type = 2;
/// `float`.
pub const KEEL_TYPE_F32: keel_type = 3;
/// `double`.
pub const KEEL_TYPE_F64: keel_type = 4;

/// A buffer flag: rows start on aligned addresses, so the stride may exceed the columns.
pub const KEEL_BUFFER_PITCHED: u32 = 1;
/// A buffer flag: host memory that the device can copy asynchronously.
pub const KEEL_BUFFER_PINNED: u32 = 2;
/// A buffer flag: the contents are left undefined rather than set to zero.
pub const KEEL_BUFFER_UNINITIALIZED: u32 = 4;

/// One of `KEEL_POOL_*`.
pub type keel_pool = i32;

/// The pool of a device's own memory.
pub const KEEL_POOL_DEVICE: keel_pool = 0;
/// The pool of a device's pinned host memory.
pub const KEEL_POOL_PINNED: keel_pool = 1;

/// Rows of elements in memory that belongs to a buffer or to the caller. It never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct keel_view {
    /// The first element. It may be null if there is none.
    pub data: *mut c_void,
    /// Number of rows.
    pub rows: usize,
    /// Elements in a row.
    pub cols: usize,
    /// Elements from one row to the next.
    pub stride: usize,
    /// The elements' type.
    pub r#type: keel_type,
    /// Where the memory is; `KEEL_DEVICE_CPU` for any host memory.
    pub device: keel_device,
}

/// The owner of pooled memory, whose address never changes.
pub struct keel_buffer {
    pub(crate) view: keel_view,
    pub(crate) _memory: Box<dyn Send>,
}

/// A pool's numbers. Sizes are in bytes and include rounding.
#[repr(C)]
pub struct keel_pool_stats {
    /// Held by live buffers.
    pub in_use: usize,
    /// Freed, and kept for reuse.
    pub cached: usize,
    /// The most that was in use at once.
    pub peak_in_use: usize,
    /// Requests served.
    pub allocations: u64,
    /// Requests that the cache could not serve.
    pub fresh_allocations: u64,
}

pub(crate) fn size_of_type(element: keel_type) -> Result<usize> {
    match element {
        KEEL_TYPE_BYTE => Ok(1),
        KEEL_TYPE_I32 | KEEL_TYPE_F32 => Ok(4),
        KEEL_TYPE_F64 => Ok(8),
        _ => Err(Error::InvalidArgument(format!("{element} is not an element type"))),
    }
}

fn in_bytes(elements: usize, element: keel_type) -> Result<usize> {
    let too_many =
        || Error::InvalidArgument(format!("{elements} elements exceed the address space"));
    elements.checked_mul(size_of_type(element)?).ok_or_else(too_many)
}

impl keel_view {
    /// # Safety
    /// The view describes valid memory at `place`.
    pub(crate) unsafe fn bytes<'a>(&self, place: Place<'a>) -> Result<View<'a, u8>> {
        let (width, pitch) =
            (in_bytes(self.cols, self.r#type)?, in_bytes(self.stride, self.r#type)?);
        // SAFETY: the caller's promise.
        unsafe { View::from_raw(self.data.cast(), self.rows, width, pitch, place) }
    }

    /// # Safety
    /// The view describes valid, writable memory at `place`.
    pub(crate) unsafe fn bytes_mut<'a>(&self, place: Place<'a>) -> Result<ViewMut<'a, u8>> {
        let (width, pitch) =
            (in_bytes(self.cols, self.r#type)?, in_bytes(self.stride, self.r#type)?);
        // SAFETY: the caller's promise.
        unsafe { ViewMut::from_raw(self.data.cast(), self.rows, width, pitch, place) }
    }
}

/// Allocates `rows` x `cols` zeros on the current stream, at an address aligned to 256 bytes.
/// `flags` is 0 or a sum of `KEEL_BUFFER_*`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_buffer_create(
    device: keel_device,
    r#type: keel_type,
    rows: usize,
    cols: usize,
    flags: u32,
    buffer: *mut *mut keel_buffer,
) -> keel_status {
    let allocate = || {
        let known = KEEL_BUFFER_PITCHED | KEEL_BUFFER_PINNED | KEEL_BUFFER_UNINITIALIZED;
        require!(flags & !known == 0, "{flags} is not a sum of KEEL_BUFFER_* flags");
        let has = |flag: u32| flags & flag != 0;
        let (device, width) = (resolve(device)?, in_bytes(cols, r#type)?);
        let pitch =
            if has(KEEL_BUFFER_PITCHED) { Buffer::<u8>::pitched_stride(width) } else { width };
        let too_many =
            || Error::InvalidArgument(format!("{rows} x {cols} elements exceed the address space"));
        let bytes = rows.checked_mul(pitch).ok_or_else(too_many)?;
        let stream = device.current_stream();
        // SAFETY: only the C caller reads the memory, and it asked for undefined contents.
        let (data, device, memory): (*const u8, _, Box<dyn Send>) = unsafe {
            if has(KEEL_BUFFER_PINNED) {
                let memory = match has(KEEL_BUFFER_UNINITIALIZED) {
                    true => PinnedBuffer::uninitialized(device, bytes)?,
                    false => PinnedBuffer::zeroed(device, bytes)?,
                };
                (memory.view().as_ptr(), KEEL_DEVICE_CPU, Box::new(memory))
            } else {
                let memory = match has(KEEL_BUFFER_UNINITIALIZED) {
                    true => Buffer::uninitialized(&stream, 1, bytes, bytes)?,
                    false => Buffer::zeroed(&stream, bytes)?,
                };
                (memory.view().as_ptr(), number_of(device), Box::new(memory))
            }
        };
        let data = if bytes == 0 { std::ptr::null_mut() } else { data.cast_mut().cast() };
        let view =
            keel_view { data, rows, cols, stride: pitch / size_of_type(r#type)?, r#type, device };
        Ok(keel_buffer { view, _memory: memory })
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_buffer_create", || unsafe { ffi::create(buffer, "buffer", allocate) })
}

/// A view of the whole buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_buffer_get_view(
    buffer: *const keel_buffer,
    view: *mut keel_view,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_buffer_get_view", || unsafe {
        ffi::set(view, "view", || Ok(ffi::borrow(buffer, "buffer")?.view))
    })
}

/// Returns the memory to its pool without waiting. It is reused only after the work queued so
/// far on the streams that Keel knows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_buffer_free(buffer: *mut keel_buffer) {
    // SAFETY: keel.h's rule for pointers.
    unsafe { ffi::free("keel_buffer_free", buffer) }
}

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
    // On the CPU, work that writes the source may still be queued, so it is read in stream order.
    let origin = if worker.is_gpu() { place(from) } else { Place::Pinned(worker) };
    // SAFETY: keel.h's rule for pointers covers those in views.
    unsafe { worker.current_stream().copy(target.bytes_mut(place(to))?, source.bytes(origin)?) }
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

fn pool_of(device: keel_device, pool: keel_pool) -> Result<&'static Pool> {
    match pool {
        KEEL_POOL_DEVICE => resolve(device).map(Device::pool),
        KEEL_POOL_PINNED => resolve(device).map(Device::pinned_pool),
        _ => Err(Error::InvalidArgument(format!("{pool} is not a pool"))),
    }
}

/// A pool's numbers. Pass `sizeof *stats` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_pool_get_stats(
    device: keel_device,
    pool: keel_pool,
    stats: *mut keel_pool_stats,
    size: usize,
) -> keel_status {
    let read = || {
        let keel_core::PoolStats {
            in_use,
            cached,
            peak_in_use,
            allocations,
            fresh_allocations,
            ..
        } = pool_of(device, pool)?.stats();
        Ok(keel_pool_stats { in_use, cached, peak_in_use, allocations, fresh_allocations })
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_pool_get_stats", || unsafe { ffi::set_sized(stats, size, "stats", read) })
}

/// Limits the bytes in use and cached together; `SIZE_MAX` lifts the limit.
#[unsafe(no_mangle)]
pub extern "C" fn keel_pool_set_cap(
    device: keel_device,
    pool: keel_pool,
    bytes: usize,
) -> keel_status {
    guard("keel_pool_set_cap", || pool_of(device, pool)?.set_cap(Some(bytes)))
}

/// A non-zero `bypassed` turns caching and rounding off, for memory checkers. The environment
/// setting KEEL_POOL=off starts every pool that way.
#[unsafe(no_mangle)]
pub extern "C" fn keel_pool_set_bypassed(
    device: keel_device,
    pool: keel_pool,
    bypassed: i32,
) -> keel_status {
    guard("keel_pool_set_bypassed", || pool_of(device, pool)?.set_bypassed(bypassed != 0))
}

/// Gives all cached memory back.
#[unsafe(no_mangle)]
pub extern "C" fn keel_pool_trim(device: keel_device, pool: keel_pool) -> keel_status {
    guard("keel_pool_trim", || pool_of(device, pool)?.trim())
}
