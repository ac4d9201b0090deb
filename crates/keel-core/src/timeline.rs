//! How far each stream has got, counted in positions that the host hands out as it queues work.
//!
//! Counting takes no driver call. The driver is asked only when somebody needs to know that a
//! position has passed. Each thread's per-thread stream has a timeline of its own, and since only
//! that thread can name the stream, others ask it to record an event for them.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crate::cpu::pause;
use crate::cuda::capture::{GraphLifetime, RelaxedCapture};
use crate::cuda::driver::Handle;
use crate::error::Result;
use crate::event::Event;
use crate::fork::Mutex;
use crate::queue::{LEGACY_STREAM, PER_THREAD_STREAM, Queue};
use crate::thread_number::this_thread;
use crate::{held, require};

/// How long a wait gives another thread to record an event on its per-thread stream. After that it
/// takes the legacy stream, which makes all threads' later work wait for their earlier work.
const PATIENCE: Duration = Duration::from_micros(500);
/// The position of a timeline whose stream is gone.
const CLOSED: u64 = u64::MAX;

pub(crate) struct Timeline {
    pub number: u64,
    pub queue: Queue,
    /// Its work touches no block of a pool, so freeing one need not wait for it.
    pub spares_pools: AtomicBool,
    submitted: AtomicU64,
    /// The position of Keel's own latest work. Later ones stand for kernels of the caller's.
    latest_work: AtomicU64,
    finished: AtomicU64,
    /// The caller has the CUDA handle, and may have queued work that was not counted.
    exposed: AtomicBool,
    /// This lock and the next also keep the stream from being destroyed while it is asked about.
    probe: Mutex<Option<Probe>>,
    latest_graph: Mutex<Option<GraphLifetime>>,
    /// For a per-thread stream: the number of its thread, or 0 if that has ended.
    thread: AtomicU64,
    wants_probe: AtomicBool,
    /// The last position before work that a scope holds back, or `u64::MAX`.
    queued_until: AtomicU64,
    /// Some of this per-thread stream's work was queued on the legacy stream.
    had_stand_in: AtomicBool,
    is_synchronizing: AtomicBool,
}

/// An event in flight, and the position that its completion proves.
#[derive(Clone)]
struct Probe {
    event: Event,
    position: u64,
}

impl Probe {
    fn record(queue: &Queue, position: u64) -> Result<Self> {
        Ok(Self { event: Event::record(queue, false)?, position })
    }
}

impl Timeline {
    pub(crate) fn new(queue: Queue) -> Self {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        Self {
            number: CREATED.fetch_add(1, Relaxed),
            queue,
            spares_pools: AtomicBool::new(false),
            submitted: AtomicU64::new(0),
            latest_work: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            exposed: AtomicBool::new(false),
            probe: Mutex::new(None),
            latest_graph: Mutex::new(None),
            thread: AtomicU64::new(0),
            wants_probe: AtomicBool::new(false),
            queued_until: AtomicU64::new(u64::MAX),
            had_stand_in: AtomicBool::new(false),
            is_synchronizing: AtomicBool::new(false),
        }
    }

    /// The timeline of the calling thread's per-thread stream.
    pub(crate) fn of_this_thread(queue: Queue) -> Self {
        Self { thread: AtomicU64::new(this_thread()), ..Self::new(queue) }
    }

    pub(crate) fn is_per_thread(&self) -> bool {
        self.queue.is_per_thread()
    }

    /// Whether the calling thread's use of `queue` reaches this timeline's stream.
    pub(crate) fn is_reachable(&self) -> bool {
        !self.is_per_thread() || self.thread.load(Relaxed) == this_thread()
    }

    /// Counts work that has just been queued.
    pub(crate) fn note_work(&self) {
        if !matches!(self.queue, Queue::Immediate) {
            self.latest_work.fetch_max(self.advance(), AcqRel);
        }
    }

    /// Counts work that a scope holds back, so that memory freed from now on waits for it.
    pub(crate) fn note_held_work(&self) {
        self.queued_until.fetch_min(self.submitted.load(Acquire), AcqRel);
        self.note_work();
    }

    /// Notes that held work is about to be submitted by this thread. Returns false if that must go
    /// to the legacy stream: no thread can name another's per-thread stream, but the two are ordered.
    pub(crate) fn begin_flush(&self) -> bool {
        self.had_stand_in.fetch_or(!self.is_reachable(), AcqRel);
        self.is_reachable()
    }

    /// Notes that all the held work has reached the queue.
    pub(crate) fn note_flushed(&self) {
        self.queued_until.store(u64::MAX, Release);
    }

    pub(crate) fn note_exposed(&self) {
        self.exposed.store(true, Release);
    }

    /// A position after all the work so far, or `None` if there is no need to wait. A stream that
    /// is current or exposed may be busy with the caller's own kernels.
    pub(crate) fn busy_until(&self, is_current: bool) -> Option<u64> {
        if matches!(self.queue, Queue::Immediate) {
            return None;
        }
        let position = match is_current || self.exposed.load(Acquire) {
            true => self.advance(),
            false => self.latest_work.load(Acquire),
        };
        (!self.has_passed(position)).then_some(position)
    }

    /// Whether the caller is capturing this stream's work into a graph.
    pub(crate) fn is_capturing(&self) -> Result<bool> {
        Ok(self.can_be_captured() && self.queue.is_capturing()?)
    }

    /// The caller's graph that this stream's work goes into just now.
    pub(crate) fn capturing_graph(&self) -> Option<GraphLifetime> {
        let Queue::Cuda { gpu, stream } = self.queue else { return None };
        let mut latest = self.can_be_captured().then(|| self.latest_graph.lock())?;
        // If asking fails the context is gone, and any graph with it.
        (!self.has_passed(CLOSED)).then(|| gpu.capturing_graph(stream, &mut latest).ok()?)?
    }

    /// Waits for the stream, as the calling thread names it.
    pub(crate) fn synchronize(&self) -> Result<()> {
        require!(!self.is_capturing()?, "a stream cannot be waited for while it is being captured");
        let position = self.flushed_position()?;
        self.is_synchronizing.store(true, Relaxed);
        let waited = self.queue.synchronize();
        if waited.is_ok() && self.is_reachable() {
            self.finished.fetch_max(position, AcqRel);
            if self.is_per_thread() {
                // Otherwise a thread that goes to sleep now would hold up every block freed later.
                self.exposed.store(false, Release);
            }
        }
        self.is_synchronizing.store(false, Relaxed);
        waited
    }

    /// Whether the stream, as the calling thread names it, has finished its work.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        self.flushed_position()?;
        Ok(!self.is_capturing()? && self.queue.is_idle()?)
    }

    /// Waits for all the work on the stream, whichever thread queued it or is closing it.
    pub(crate) fn drain(&self) -> Result<()> {
        self.busy_until(true).map_or(Ok(()), |position| self.wait_for(position, None))
    }

    /// Whether `position` is already known to have passed.
    pub(crate) fn has_passed(&self, position: u64) -> bool {
        self.finished.load(Acquire) >= position
    }

    /// Asks the device how far it has got, without waiting.
    pub(crate) fn poll(&self) -> Result<()> {
        let _relaxed = self.queue.gpu().and_then(|_| RelaxedCapture::begin());
        let flushed = self.is_reachable().then(|| self.flushed_position()).transpose()?;
        let position = flushed.unwrap_or_else(|| self.submitted.load(Acquire));
        let mut probe = self.probe.lock();
        if let Some(Probe { event, position }) = probe.as_ref() {
            if !event.is_complete()? {
                return Ok(());
            }
            self.finished.fetch_max(*position, AcqRel);
            *probe = None;
        }
        if self.has_passed(position) {
            return Ok(());
        } else if !self.is_reachable() {
            self.wants_probe.store(true, Relaxed);
        } else if self.queue.is_capturing()? {
            // A query would invalidate the capture.
        } else if self.queue.is_idle()? {
            self.finished.fetch_max(position, AcqRel);
        } else {
            *probe = Some(Probe::record(&self.queue, position)?);
        }
        Ok(())
    }

    /// Makes the host wait for `position`, or else the later work on `waiter`.
    pub(crate) fn wait_for(&self, position: u64, waiter: Option<&Queue>) -> Result<()> {
        let _relaxed = self.queue.gpu().and_then(|_| RelaxedCapture::begin());
        match (self.probe_after(position)?, waiter) {
            (None, _) => {}
            (Some(probe), Some(waiter)) => probe.event.hold_back(waiter)?,
            (Some(probe), None) => {
                probe.event.synchronize()?;
                self.finished.fetch_max(probe.position, AcqRel);
            }
        }
        Ok(())
    }

    /// Whether [`Self::wait_for`] is possible, which it is not during the caller's capture.
    pub(crate) fn can_be_awaited(&self) -> Result<bool> {
        let _alive = self.probe.lock();
        Ok(self.has_passed(CLOSED) || !self.covering_queue().is_capturing()?)
    }

    /// For a per-thread stream whose thread is ending: leaves an event for those who wait later.
    pub(crate) fn end_thread(&self) {
        self.exposed.store(false, Release);
        self.leave_probe();
        self.thread.store(0, Release);
    }

    /// Whether its thread has ended and its work is done, so that it can be forgotten.
    pub(crate) fn is_spent(&self) -> bool {
        self.is_per_thread()
            && self.thread.load(Acquire) == 0
            && self.poll().is_ok()
            && self.has_passed(self.submitted.load(Acquire))
    }

    /// Takes all its work for finished. After this nothing touches its queue.
    pub(crate) fn close(&self) {
        let (mut probe, _latest_graph) = (self.probe.lock(), self.latest_graph.lock());
        *probe = None;
        self.finished.store(CLOSED, Release);
    }

    fn advance(&self) -> u64 {
        let position = self.submitted.fetch_add(1, AcqRel) + 1;
        if self.wants_probe.load(Relaxed) && self.is_reachable() {
            self.leave_probe();
        }
        position
    }

    fn leave_probe(&self) {
        // A failure leaves the request to the legacy stream, which reports it.
        if self.queue.is_capturing().is_ok_and(|is_capturing| !is_capturing) {
            let mut probe = self.probe.lock();
            self.wants_probe.store(false, Relaxed);
            let position = self.submitted.load(Acquire).min(self.queued_until.load(Acquire));
            *probe = Probe::record(&self.queue, position).ok();
        }
    }

    fn can_be_captured(&self) -> bool {
        match self.queue {
            Queue::Cuda { stream, .. } if stream.0 == PER_THREAD_STREAM => self.is_reachable(),
            Queue::Cuda { stream, .. } => stream.0 != LEGACY_STREAM && self.exposed.load(Acquire),
            _ => false,
        }
    }

    /// `None` if the position has passed.
    fn probe_after(&self, position: u64) -> Result<Option<Probe>> {
        if self.has_passed(position) {
            return Ok(None);
        }
        let waiting_since = Instant::now();
        loop {
            // In a forked child, the thread that we would wait for does not exist.
            self.queue.gpu().map(|gpu| gpu.check()).transpose()?;
            let may_answer = self.is_synchronizing.load(Relaxed)
                || (self.thread.load(Relaxed) != 0 && waiting_since.elapsed() < PATIENCE);
            let records_itself = self.is_reachable() || !may_answer;
            let flushed = records_itself.then(|| self.flushed_position()).transpose()?;
            let probe = self.probe.lock();
            if self.has_passed(position) {
                return Ok(None);
            } else if let Some(probe) = probe.as_ref().filter(|probe| probe.position >= position) {
                return Ok(Some(probe.clone()));
            } else if let Some(flushed) = flushed {
                let queue = self.covering_queue();
                require!(
                    !queue.is_capturing()?,
                    "this would wait for a stream that is being captured"
                );
                return Probe::record(&queue, flushed).map(Some);
            }
            self.wants_probe.store(true, Relaxed);
            drop(probe);
            pause(waiting_since);
        }
    }

    /// The count of work so far, all of which has reached the queue on return.
    fn flushed_position(&self) -> Result<u64> {
        let position = self.submitted.load(Acquire);
        held::before_polling(self.number)?;
        if self.had_stand_in.load(Acquire) && self.is_reachable() {
            self.had_stand_in.store(false, Release);
            // Only a kernel or a copy would make the stream wait for the legacy one unasked.
            Event::record(&self.legacy_queue(), false)?.hold_back(&self.queue)?;
        }
        Ok(position)
    }

    /// A queue that, for the calling thread, comes after all of this timeline's work.
    fn covering_queue(&self) -> Queue {
        if self.is_reachable() { self.queue.clone() } else { self.legacy_queue() }
    }

    fn legacy_queue(&self) -> Queue {
        match self.queue {
            Queue::Cuda { gpu, .. } => Queue::Cuda { gpu, stream: Handle(LEGACY_STREAM) },
            _ => self.queue.clone(),
        }
    }
}
