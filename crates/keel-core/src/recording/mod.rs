//! Recording calls instead of running them. keel-matrix builds its programs on this.
//!
//! An operation that can be recorded hands [`Stream::record_call`] its operands, its scalars and a
//! way to call it again. Any other work that a recording thread tries to queue is an error.

mod call;
mod tape;

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::thread::LocalKey;

pub use call::{Call, Operand};
pub use tape::{Scalar, Tape};

use crate::cuda::sys;
use crate::pool::Block;
use crate::{Device, Error, Result, Stream, require};

/// What becomes of the work that this thread queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Run,
    Record,
    /// It is dropped: a recorded call is only having its arguments checked.
    Check,
    /// It goes to this capturing stream.
    Capture(sys::CUstream),
}

/// Device memory that was allocated while recording or capturing.
pub(crate) struct Nursery {
    pub device: Device,
    pub born: Vec<usize>,
    /// Dropped since, but still named by the recorded or captured work.
    pub kept: Vec<Block>,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Run) };
    static TAPE: Slot<Tape> = const { ManuallyDrop::new(RefCell::new(None)) };
    static NURSERY: Slot<Nursery> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Never destroyed, so that destructors which run late can use it. Whoever fills it empties it.
type Slot<T> = ManuallyDrop<RefCell<Option<T>>>;

fn with_slot<T, R>(slot: &'static LocalKey<Slot<T>>, work: impl FnOnce(&mut Option<T>) -> R) -> R {
    slot.with(|slot| work(&mut slot.borrow_mut()))
}

/// The calling thread's calls on one device are recorded, and not run, while this lives.
pub struct Recording(PhantomData<*const ()>);

impl Recording {
    /// Starts recording.
    pub fn begin(device: &Device) -> Result<Self> {
        require!(mode() == Mode::Run, "this thread is already recording");
        TAPE.with(|slot| slot.replace(Some(Tape::new(device))));
        Nursery::open(device, Vec::new());
        MODE.set(Mode::Record);
        Ok(Self(PhantomData))
    }

    /// Declares a scalar that can change between runs. In the calls recorded from now on, every
    /// scalar equal to `value` or to `-value` follows it. So choose a value that nothing else has.
    pub fn scalar(&mut self, value: f64) -> Result<Scalar> {
        with_slot(&TAPE, |tape| tape.as_mut().expect("a recording has a tape").declare(value))
    }

    /// Stops recording.
    #[doc(hidden)]
    pub fn finish(self) -> Result<Tape> {
        let tape = Self::end().expect("a recording has a tape");
        tape.check_scalars_are_used().map(|()| tape)
    }

    fn end() -> Option<Tape> {
        MODE.set(Mode::Run);
        let mut tape = with_slot(&TAPE, Option::take)?;
        tape.temporaries = Nursery::close();
        Some(tape)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        Self::end();
    }
}

impl Stream {
    /// Whether an operation must hand itself to [`Self::record_call`] rather than run.
    #[inline]
    #[doc(hidden)]
    pub fn is_recording(&self) -> bool {
        mode() == Mode::Record
    }

    /// Checks a call by replaying it with its work dropped, and appends it to the recording.
    #[doc(hidden)]
    pub fn record_call(&self, call: Result<Call>) -> Result<()> {
        let call = call?;
        check_without_running(|| call.replay(self))?;
        with_slot(&TAPE, |tape| {
            tape.as_mut().expect("the thread is recording").push(self.device(), call)
        })
    }
}

#[inline]
pub(crate) fn mode() -> Mode {
    MODE.get()
}

pub(crate) fn unrecordable(what: &str) -> Error {
    Error::InvalidArgument(format!(
        "{what} cannot be recorded; do it before the recording, or between runs of the program"
    ))
}

pub(crate) fn unrecordable_work(name: &str) -> Error {
    unrecordable(&format!(
        "this call ({name}) returns data to the host or is no matrix call, and so"
    ))
}

/// Runs `work` in another mode.
pub(crate) fn in_mode<T>(mode: Mode, work: impl FnOnce() -> T) -> T {
    struct Restore(Mode);
    impl Drop for Restore {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    let _restore = Restore(MODE.replace(mode));
    work()
}

pub(crate) fn check_without_running(work: impl FnOnce() -> Result<()>) -> Result<()> {
    in_mode(Mode::Check, work)
}

impl Nursery {
    pub(crate) fn open(device: &Device, kept: Vec<Block>) {
        NURSERY.with(|slot| {
            slot.replace(Some(Self { device: device.clone(), born: Vec::new(), kept }))
        });
    }

    pub(crate) fn close() -> Vec<Block> {
        with_slot(&NURSERY, Option::take).map_or(Vec::new(), |nursery| nursery.kept)
    }

    /// Calls `visit` if this thread is recording or capturing on the device.
    fn with<T>(device: &Device, visit: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if matches!(mode(), Mode::Run | Mode::Check) {
            return None;
        }
        with_slot(&NURSERY, |nursery| nursery.as_mut().filter(|it| it.device == *device).map(visit))
    }

    /// A graph's work runs in order, so its scratch memory can serve again.
    pub(crate) fn reuse(device: &Device, bytes: usize) -> Option<Block> {
        let take = |nursery: &mut Self| {
            let fitting = nursery.kept.iter().enumerate().filter(|(_, block)| block.bytes >= bytes);
            let (index, _) = fitting.min_by_key(|(_, block)| block.bytes)?;
            Some(nursery.kept.swap_remove(index))
        };
        matches!(mode(), Mode::Capture(_)).then(|| Self::with(device, take))??
    }

    pub(crate) fn note_birth(device: &Device, block: &Block) {
        Self::with(device, |nursery| nursery.born.push(block.start.addr().get()));
    }

    /// Keeps a block that was born here, and gives any other back.
    pub(crate) fn offer(device: &Device, block: Block) -> Option<Block> {
        let mut block = Some(block);
        Self::with(device, |nursery| {
            let start = block.as_ref().map(|block| block.start.addr().get());
            if let Some(index) = nursery.born.iter().rposition(|born| Some(*born) == start) {
                nursery.born.swap_remove(index);
                nursery.kept.extend(block.take());
            }
        });
        block
    }
}
