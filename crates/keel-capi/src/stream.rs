//! Streams and events.

use std::ffi::c_void;

use keel_core::{Device, Event, Result, Stream};

use crate::device::{keel_device, resolve};
use crate::ffi;
use crate::status::{guard, keel_status};

/// A handle to a queue whose work runs in order.
pub struct keel_stream {
    pub(crate) stream: Stream,
    /// Whether this handle created or adopted the stream.
    is_owner: bool,
}

/// A point in a stream.
pub struct keel_event(pub(crate) Event);

impl Drop for keel_stream {
    fn drop(&mut self) {
        let device = self.stream.device();
        if self.is_owner && device.current_stream() == self.stream {
            device.default_stream().make_current();
        }
    }
}

unsafe fn hand_out(
    name: &str,
    device: keel_device,
    stream: *mut *mut keel_stream,
    is_owner: bool,
    get: impl FnOnce(&Device) -> Result<Stream>,
) -> keel_status {
    let handle = || Ok(keel_stream { stream: get(resolve(device)?)?, is_owner });
    // SAFETY: keel.h's rule for pointers.
    guard(name, || unsafe { ffi::create(stream, "stream", handle) })
}

/// Creates a stream, which does not wait for the default stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_create(
    device: keel_device,
    stream: *mut *mut keel_stream,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    unsafe { hand_out("keel_stream_create", device, stream, true, Stream::new) }
}

/// Wraps the caller's `cudaStream_t`, which must outlive every handle to it and its use as any
/// thread's current stream. Keel never destroys it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_adopt(
    device: keel_device,
    cuda_stream: *mut c_void,
    stream: *mut *mut keel_stream,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, and the promise above.
    unsafe {
        hand_out("keel_stream_adopt", device, stream, true, |on| Stream::adopt(on, cuda_stream))
    }
}

/// A new handle to CUDA's legacy default stream, which is current until another is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_get_default(
    device: keel_device,
    stream: *mut *mut keel_stream,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    unsafe {
        hand_out("keel_stream_get_default", device, stream, false, |on| Ok(on.default_stream()))
    }
}

/// A new handle to CUDA's per-thread default stream: another queue for each thread that uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_get_per_thread(
    device: keel_device,
    stream: *mut *mut keel_stream,
) -> keel_status {
    let get = |device: &Device| Ok(device.per_thread_stream());
    // SAFETY: keel.h's rule for pointers.
    unsafe { hand_out("keel_stream_get_per_thread", device, stream, false, get) }
}

/// A new handle to the calling thread's current stream for the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_get_current(
    device: keel_device,
    stream: *mut *mut keel_stream,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    unsafe {
        hand_out("keel_stream_get_current", device, stream, false, |on| Ok(on.current_stream()))
    }
}

/// Makes this the calling thread's stream for its device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_set_current(stream: *const keel_stream) -> keel_status {
    guard("keel_stream_set_current", || {
        // SAFETY: keel.h's rule for pointers.
        unsafe { ffi::borrow(stream, "stream")? }.stream.make_current();
        Ok(())
    })
}

/// The `cudaStream_t` for the caller's own CUDA calls; null on the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_get_cuda_stream(
    stream: *const keel_stream,
    cuda_stream: *mut *mut c_void,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_stream_get_cuda_stream", || unsafe {
        ffi::set(cuda_stream, "cuda_stream", || {
            Ok(ffi::borrow(stream, "stream")?.stream.cuda_handle())
        })
    })
}

/// Waits for the work queued so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_synchronize(stream: *const keel_stream) -> keel_status {
    guard("keel_stream_synchronize", || {
        // SAFETY: keel.h's rule for pointers.
        unsafe { ffi::borrow(stream, "stream")? }.stream.synchronize()
    })
}

/// Holds later work on the stream back until the event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_wait_event(
    stream: *const keel_stream,
    event: *const keel_event,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_stream_wait_event", || unsafe {
        ffi::borrow(stream, "stream")?.stream.wait(&ffi::borrow(event, "event")?.0)
    })
}

/// Frees a handle. If it created or adopted the calling thread's current stream, the default
/// stream becomes current. A stream's last handle waits for its work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_stream_free(stream: *mut keel_stream) {
    // SAFETY: keel.h's rule for pointers.
    unsafe { ffi::free("keel_stream_free", stream) }
}

/// Creates an event after the work queued so far. A non-zero `timed` allows
/// `keel_event_get_elapsed`, at a little more cost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_event_record(
    stream: *const keel_stream,
    timed: i32,
    event: *mut *mut keel_event,
) -> keel_status {
    let record = if timed == 0 { Stream::record } else { Stream::record_timed };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_event_record", || unsafe {
        ffi::create(event, "event", || {
            record(&ffi::borrow(stream, "stream")?.stream).map(keel_event)
        })
    })
}

/// Sets `complete` to 1 if the work before the event has finished, else to 0. Does not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_event_is_complete(
    event: *const keel_event,
    complete: *mut i32,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_event_is_complete", || unsafe {
        ffi::set(complete, "complete", || {
            ffi::borrow(event, "event")?.0.is_complete().map(i32::from)
        })
    })
}

/// Waits for the work before the event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_event_synchronize(event: *const keel_event) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_event_synchronize", || unsafe { ffi::borrow(event, "event")? }.0.synchronize())
}

/// Waits for two timed events of one device, and gives the device's time between them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_event_get_elapsed(
    start: *const keel_event,
    end: *const keel_event,
    seconds: *mut f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_event_get_elapsed", || unsafe {
        let (start, end) = (ffi::borrow(start, "start")?, ffi::borrow(end, "end")?);
        ffi::set(seconds, "seconds", || Ok(end.0.elapsed_since(&start.0)?.as_secs_f64()))
    })
}

/// Frees an event. Waits already queued on it still hold.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_event_free(event: *mut keel_event) {
    // SAFETY: keel.h's rule for pointers.
    unsafe { ffi::free("keel_event_free", event) }
}
