//! The calls that scopes and the deferred mode hold back, and the moments at which they must be
//! submitted.
//!
//! Whatever could tell that a call was held back comes here first: work that is not held, a wait,
//! an event, another thread's call on the same memory, and the reuse of that memory. While nothing
//! can be held, each of these costs one load.

use std::cell::Cell;
use std::sync::Weak;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::error::{Error, Result};
use crate::fork::{Mutex, Process};
use crate::operand::{Extent, Operand};
use crate::thread_number::this_thread;

/// One queue's calls.
pub(crate) trait HeldCalls: Send + Sync {
    /// Submits them; given `operands`, only if one conflicts with those.
    fn flush_if(&self, operands: Option<&[Operand]>) -> Result<()>;

    /// Says that nothing will read what the calls leave in this memory.
    fn note_freed(&self, memory: Extent);
}

/// What decides whether two streams' work is ordered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamId {
    pub number: u64,
    /// CUDA orders the legacy stream's work with that of other streams.
    pub is_legacy: bool,
    /// The CPU's work is finished when its call returns, so it comes before all later work.
    pub is_immediate: bool,
}

/// What becomes of the work that this thread queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It runs, or is held by an open scope.
    Usual,
    Recording,
    /// It goes straight to its stream: this thread is submitting held calls.
    Submitting,
}

/// While one lives, calls are looked at to see whether they are held, or need those that are.
pub(crate) struct Watch(());

/// A queue, and the stream for which it holds calls.
#[derive(Clone)]
struct Holder {
    thread: u64,
    process: Process,
    stream: StreamId,
    calls: Weak<dyn HeldCalls>,
}

static WATCHES: AtomicUsize = AtomicUsize::new(0);
static HOLDERS: Mutex<Vec<Holder>> = Mutex::new(Vec::new());
/// Counts the changes of [`HOLDERS`].
static VERSION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Usual) };
    /// A copy of [`HOLDERS`] and its version, so that threads on separate streams share no lock.
    static KNOWN_HOLDERS: Cell<(Vec<Holder>, u64)> = const { Cell::new((Vec::new(), 0)) };
    /// How many nested calls have declared their operands.
    pub(crate) static CALL_DEPTH: Cell<usize> = const { Cell::new(0) };
}

impl Watch {
    pub(crate) fn new() -> Self {
        WATCHES.fetch_add(1, AcqRel);
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, AcqRel);
    }
}

/// Says for which stream a queue of this thread holds calls from now on, if for any.
pub(crate) fn set_stream(calls: Weak<dyn HeldCalls>, stream: Option<StreamId>) {
    let mut holders = HOLDERS.lock();
    holders.retain(|holder| !std::ptr::addr_eq(holder.calls.as_ptr(), calls.as_ptr()));
    if let Some(stream) = stream {
        holders.push(Holder { thread: this_thread(), process: Process::current(), stream, calls });
    }
    VERSION.fetch_add(1, Release);
}

/// Whether any thread may hold calls, and this one is not already submitting.
#[inline]
pub(crate) fn any_scope() -> bool {
    WATCHES.load(Acquire) > 0 && mode() != Mode::Submitting
}

#[inline]
pub(crate) fn mode() -> Mode {
    MODE.get()
}

pub(crate) fn set_mode(mode: Mode) {
    MODE.set(mode);
}

/// Runs `work` with nothing held or recorded.
pub(crate) fn submitting<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Mode);
    impl Drop for Restore {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    let _restore = Restore(MODE.replace(Mode::Submitting));
    work()
}

/// Fails while this thread records.
#[inline]
pub(crate) fn refuse_if_recording(what: impl FnOnce() -> String) -> Result<()> {
    if mode() != Mode::Recording {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!(
        "{} cannot be recorded; use a scope, in which every call works, or do it outside the \
         recording",
        what()
    )))
}

/// Before work that is not held. A call with declared operands has met other threads' already.
#[inline]
pub(crate) fn before_work(name: &str, stream: u64) -> Result<()> {
    refuse_if_recording(|| {
        format!("this call ({name}) uses the host's memory or is no matrix call, and so")
    })?;
    flush(None, |is_own, held| is_own || (held.number == stream && CALL_DEPTH.get() == 0))
}

/// Before this thread waits for a stream, asks about it, or orders it with another.
#[inline]
pub(crate) fn before_wait(stream: u64) -> Result<()> {
    flush(None, |is_own, held| is_own || held.number == stream)
}

/// Before a stream's progress is taken as proof that its work is done.
#[inline]
pub(crate) fn before_polling(stream: u64) -> Result<()> {
    flush(None, |_, held| held.number == stream)
}

/// Before a call, or a new buffer, takes memory that another thread's held calls may name.
#[inline]
pub(crate) fn before_access(stream: StreamId, operands: &[Operand]) -> Result<()> {
    flush(Some(operands), |is_own, held| {
        !is_own && (held == stream || held.is_immediate || held.is_legacy || stream.is_legacy)
    })
}

/// Before memory is given up. Work on other streams than the CPU's is covered by fences.
#[inline]
pub(crate) fn before_free(memory: Operand) -> Result<()> {
    let note = |calls: &dyn HeldCalls| {
        calls.note_freed(memory.extent);
        Ok(())
    };
    for_each_queue(|is_own, _| is_own, note)?;
    flush(Some(&[memory]), |_, held| held.is_immediate)
}

/// Submits every thread's calls, where it is not known which of them matter: before a task starts,
/// before memory that no pool knows is given up, and when the deferred mode ends.
pub(crate) fn flush_all() -> Result<()> {
    flush(None, |_, _| true)
}

/// Submits this thread's held calls.
pub(crate) fn flush_own() -> Result<()> {
    flush(None, |is_own, _| is_own)
}

#[inline]
fn flush(operands: Option<&[Operand]>, is_due: impl Fn(bool, StreamId) -> bool) -> Result<()> {
    for_each_queue(is_due, |calls| calls.flush_if(operands))
}

/// `is_chosen` is told whether a queue is this thread's, and its stream.
#[inline]
fn for_each_queue(
    is_chosen: impl Fn(bool, StreamId) -> bool,
    visit: impl Fn(&dyn HeldCalls) -> Result<()>,
) -> Result<()> {
    if any_scope() { visit_holders(&is_chosen, &visit) } else { Ok(()) }
}

fn visit_holders(
    is_chosen: &dyn Fn(bool, StreamId) -> bool,
    visit: &dyn Fn(&dyn HeldCalls) -> Result<()>,
) -> Result<()> {
    // A thread that is ending has lost its copy.
    let (mut holders, known_version) = KNOWN_HOLDERS.try_with(Cell::take).unwrap_or_default();
    let version = VERSION.load(Acquire);
    if version != known_version {
        holders.clone_from(&HOLDERS.lock());
    }
    let thread = this_thread();
    let chosen = holders.iter().filter(|holder| {
        let is_own = holder.thread == thread;
        // The parent's other threads do not exist in a forked child, and may have held a lock.
        is_chosen(is_own, holder.stream) && (is_own || holder.process.is_current())
    });
    let outcome = chosen.filter_map(|it| it.calls.upgrade()).try_for_each(|calls| visit(&*calls));
    _ = KNOWN_HOLDERS.try_with(|known| known.set((holders, version)));
    outcome
}
