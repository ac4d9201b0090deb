//! Recorded programs.

use std::cell::RefCell;
use std::ffi::c_void;

use keel_core::{Error, Place, Result};
use keel_matrix::{Program, Recording, Scalar};
use parking_lot::Mutex;

use crate::device::{keel_device, resolve};
use crate::ffi;
use crate::memory::keel_view;
use crate::status::{guard, keel_status};

/// Recorded calls. Their results are bit for bit those of the calls made one by one.
pub struct keel_program(Mutex<Program>);

thread_local! {
    /// A thread that ends while it records cancels the recording.
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

fn with_recording<T>(work: impl FnOnce(&mut Option<Recording>) -> Result<T>) -> Result<T> {
    let done = RECORDING.try_with(|recording| work(&mut recording.borrow_mut()));
    done.unwrap_or_else(|_| {
        Err(Error::InvalidArgument("a thread that is ending cannot record".into()))
    })
}

fn not_recording() -> Error {
    Error::InvalidArgument("this thread is not recording".into())
}

/// From now on this thread's matrix calls, fills and copies on `device` are checked and recorded,
/// but not run. A call that waits, or that uses ordinary host memory, fails. The caller's own CUDA
/// calls are not recorded. A buffer that is created and freed meanwhile belongs to the program.
#[unsafe(no_mangle)]
pub extern "C" fn keel_recording_begin(device: keel_device) -> keel_status {
    guard("keel_recording_begin", || {
        with_recording(|it| Ok(it.replace(Recording::begin(resolve(device)?)?))).map(drop)
    })
}

/// Declares a scalar that can change between runs, and gives its number. In the calls recorded
/// from now on, every scalar equal to `value` or `-value` follows it, so choose a value that
/// nothing else has. 0, 1 and -1 are refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_recording_add_scalar(value: f64, scalar: *mut usize) -> keel_status {
    let declare =
        || with_recording(|it| Ok(it.as_mut().ok_or_else(not_recording)?.scalar(value)?.0));
    // SAFETY: keel.h's rule for pointers.
    guard("keel_recording_add_scalar", || unsafe { ffi::set(scalar, "scalar", declare) })
}

/// Ends this thread's recording. It fails, and still ends it, if no call used a declared scalar.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_recording_finish(program: *mut *mut keel_program) -> keel_status {
    let finish = || with_recording(|it| Program::new(it.take().ok_or_else(not_recording)?));
    // SAFETY: keel.h's rule for pointers.
    guard("keel_recording_finish", || unsafe {
        ffi::create(program, "program", || Ok(keel_program(Mutex::new(finish()?))))
    })
}

/// Discards this thread's recording, if it has one.
#[unsafe(no_mangle)]
pub extern "C" fn keel_recording_cancel() {
    guard("keel_recording_cancel", || with_recording(|it| Ok(it.take())).map(drop));
}

/// Queues the calls on the current stream of their device. It fails, and queues nothing, if a
/// buffer that they use was freed. Memory that is not Keel's must still be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_program_run(program: *mut keel_program) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in the recorded views.
    guard("keel_program_run", || unsafe {
        let mut program = ffi::borrow(program, "program")?.0.lock();
        let stream = program.device().current_stream();
        program.run(&stream)
    })
}

/// Gives a scalar from `keel_recording_add_scalar` another value, from the next run on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_program_set_scalar(
    program: *mut keel_program,
    scalar: usize,
    value: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_program_set_scalar", || unsafe {
        ffi::borrow(program, "program")?.0.lock().set_scalar(Scalar(scalar), value)
    })
}

/// Moves every operand that lies in the matrix at `old` to the same place in `replacement`, which
/// has the same shape and stride. `old` may have been freed. On an error nothing changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_program_rebind(
    program: *mut keel_program,
    old: *const c_void,
    replacement: *const keel_view,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views. `old` is not read.
    guard("keel_program_rebind", || unsafe {
        let view = ffi::borrow(replacement, "replacement")?;
        let view = view.bytes(Place::Device(resolve(view.device)?))?;
        ffi::borrow(program, "program")?.0.lock().rebind(old.cast(), view)
    })
}

/// How many steps a run takes, where a fused stretch of calls counts as one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_program_count_passes(
    program: *mut keel_program,
    passes: *mut usize,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_program_count_passes", || unsafe {
        ffi::set(passes, "passes", || ffi::borrow(program, "program")?.0.lock().passes())
    })
}

/// Frees a program and its temporaries. Runs that were queued still finish.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_program_free(program: *mut keel_program) {
    // SAFETY: keel.h's rule for pointers.
    unsafe { ffi::free("keel_program_free", program) }
}
