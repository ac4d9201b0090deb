//! Ordered queues of work.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::cpu::hostile::Task;
use crate::cuda::driver::{Handle, cu, sys};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::fence::Fence;
use crate::held::{self, StreamId};
use crate::queue::{Backend, LEGACY_STREAM, PER_THREAD_STREAM, Queue};
use crate::timeline::Timeline;
use crate::{Place, profile, require};

/// A queue whose work runs in order. Clones refer to the same queue.
///
/// On a GPU, calls return once their work is queued. On the CPU it is finished by then.
/// Dropping the last clone of a created or adopted stream waits for its work.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    timeline: Cow<'static, Arc<Timeline>>,
    _owner: Option<Arc<Owner>>,
}

struct Owner {
    device: Device,
    timeline: Arc<Timeline>,
    adopted: bool,
}

/// Gives a thread's current streams up when it ends.
struct EndOfThread;

thread_local! {
    /// At most one stream for each device; none means the default stream. It is never destroyed, so
    /// that destructors which run late can still choose a stream.
    static CURRENT: ManuallyDrop<RefCell<Vec<Stream>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static END_OF_THREAD: EndOfThread = const { EndOfThread };
}

impl Drop for EndOfThread {
    fn drop(&mut self) {
        drop(CURRENT.with(|streams| streams.take()));
    }
}

impl Device {
    /// The calling thread's stream on this device: the default one until [`Stream::make_current`].
    pub fn current_stream(&self) -> Stream {
        let current =
            CURRENT.with(|streams| streams.borrow().iter().find(|it| it.device == *self).cloned());
        current.unwrap_or_else(|| self.default_stream())
    }

    /// CUDA's legacy default stream.
    pub fn default_stream(&self) -> Stream {
        Stream { device: self.clone(), timeline: self.share(|all| &all.default), _owner: None }
    }

    /// CUDA's per-thread default stream: a different queue for each thread that uses it.
    pub fn per_thread_stream(&self) -> Stream {
        Stream { device: self.clone(), timeline: self.share(|all| &all.per_thread), _owner: None }
    }

    /// Waits until the host may touch the device's host memory.
    pub(crate) fn wait_for_host_access(&self) -> Result<()> {
        self.pinned_pool().source().check()?;
        self.fence().wait()
    }

    /// The work queued so far that may touch a block of a pool.
    pub(crate) fn fence(&self) -> Fence {
        self.fence_of(|timeline| !timeline.spares_pools.load(Relaxed))
    }

    pub(crate) fn fence_of(&self, concerned: impl Fn(&Timeline) -> bool) -> Fence {
        match self.timelines().can_be_busy() {
            true => self.timelines().fence(&self.current_stream().timeline(), concerned),
            false => Fence::default(),
        }
    }
}

impl Stream {
    /// A new stream, which does not wait for the default stream.
    pub fn new(device: &Device) -> Result<Self> {
        let queue = match device.backend() {
            Backend::Cpu => Queue::Immediate,
            Backend::Hostile(scheduler) => {
                Queue::Held { scheduler: scheduler.clone(), id: scheduler.open_queue() }
            }
            Backend::Cuda(gpu) => Queue::create_on(gpu)?,
        };
        Ok(Self::owning(device, queue, false))
    }

    /// Wraps the caller's `cudaStream_t`, which Keel never destroys.
    ///
    /// # Safety
    /// `handle` is a CUDA stream that stays alive until the last clone is dropped.
    pub unsafe fn adopt(device: &Device, handle: *mut c_void) -> Result<Self> {
        let gpu = device.require_gpu("adopting a CUDA stream")?;
        let handle: sys::CUstream = handle.cast();
        if handle.is_null() || handle == LEGACY_STREAM {
            return Ok(device.default_stream());
        } else if handle == PER_THREAD_STREAM {
            return Ok(device.per_thread_stream());
        }
        let _context = gpu.enter()?;
        let mut context = ptr::null_mut();
        // SAFETY: the caller's promise; the output is valid.
        unsafe { cu!(cuStreamGetCtx(handle, &mut context))? };
        require!(context == gpu.context.0, "the stream is not in the primary context of {device}");
        let stream = Self::owning(device, Queue::Cuda { gpu, stream: Handle(handle) }, true);
        stream.timeline.note_exposed();
        Ok(stream)
    }

    /// The `cudaStream_t` for the caller's own CUDA calls, or null on the CPU.
    pub fn cuda_handle(&self) -> *mut c_void {
        // The caller's own work must follow what a scope holds. The scope's end reports a failure.
        _ = held::before_wait(self.scope_number());
        if self.device.is_gpu() {
            self.timeline().note_exposed();
        }
        self.raw_handle()
    }

    pub(crate) fn raw_handle(&self) -> *mut c_void {
        let Queue::Cuda { stream, .. } = self.timeline.queue else { return ptr::null_mut() };
        stream.0.cast()
    }

    /// The device that runs the work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Makes this the calling thread's stream on its device, and returns the one before.
    pub fn make_current(&self) -> Self {
        let previous = self.device.current_stream();
        let has_ended = END_OF_THREAD.try_with(|_| ()).is_err();
        CURRENT.with(|streams| {
            let mut streams = streams.borrow_mut();
            streams.retain(|stream| stream.device != self.device);
            if *self != self.device.default_stream() {
                streams.push(self.clone());
            }
            // After the end of the thread, nothing else would free an empty list.
            if has_ended {
                streams.shrink_to_fit();
            }
        });
        previous
    }

    /// Waits for the work queued so far, and reports a bad index that it met.
    pub fn synchronize(&self) -> Result<()> {
        held::refuse_if_recording(|| "a wait".into())?;
        held::before_wait(self.scope_number())?;
        self.timeline().synchronize()?;
        self.report_faults()
    }

    /// Whether the work queued so far has finished. Does not wait.
    pub fn is_idle(&self) -> Result<bool> {
        held::before_wait(self.scope_number())?;
        self.timeline().is_idle()
    }

    /// Marks the work queued so far.
    pub fn record(&self) -> Result<Event> {
        held::before_wait(self.scope_number())?;
        Event::record(&self.timeline.queue, false)
    }

    /// Like [`Self::record`], at a little more cost, for [`Event::elapsed_since`].
    pub fn record_timed(&self) -> Result<Event> {
        held::before_wait(self.scope_number())?;
        Event::record(&self.timeline.queue, true)
    }

    /// Holds later work on this stream back until `event`.
    pub fn wait(&self, event: &Event) -> Result<()> {
        held::before_wait(self.scope_number())?;
        event.hold_back(&self.timeline.queue)
    }

    /// Whether this is a GPU's per-thread stream, and so another queue on each thread.
    pub fn is_per_thread(&self) -> bool {
        self.timeline.is_per_thread()
    }

    /// The number by which open scopes know the queue that this thread reaches.
    #[inline]
    pub(crate) fn scope_number(&self) -> u64 {
        if held::any_scope() { self.timeline().number } else { self.number() }
    }

    pub(crate) fn id(&self) -> StreamId {
        StreamId {
            number: self.timeline().number,
            is_legacy: self.raw_handle() == LEGACY_STREAM.cast(),
            is_immediate: self.is_immediate(),
        }
    }

    /// A clone that does not keep the stream open.
    pub(crate) fn without_owner(&self) -> Self {
        Self { _owner: None, ..self.clone() }
    }

    /// The timeline of the queue that the calling thread reaches.
    pub(crate) fn timeline(&self) -> Cow<'_, Arc<Timeline>> {
        match self.is_per_thread() {
            true => Cow::Owned(self.device.timelines().of_this_thread()),
            false => Cow::Borrowed(&self.timeline),
        }
    }

    fn owning(device: &Device, queue: Queue, adopted: bool) -> Self {
        let timeline = device.timelines().open(queue);
        let owner = Owner { device: device.clone(), timeline: timeline.clone(), adopted };
        Self {
            device: device.clone(),
            timeline: Cow::Owned(timeline),
            _owner: Some(Arc::new(owner)),
        }
    }
}

/// What Keel's other crates need of a stream.
#[easy_ext::ext(StreamInternals)]
impl Stream {
    /// A new stream whose work does not delay the reuse of freed buffers.
    ///
    /// # Safety
    /// No buffer is dropped while work on this stream may touch it.
    pub unsafe fn apart_from_pools(device: &Device) -> Result<Stream> {
        Self::new(device).inspect(|stream| stream.timeline.spares_pools.store(true, Relaxed))
    }

    /// A number that its clones share, and that no other stream ever has.
    pub fn number(&self) -> u64 {
        self.timeline.number
    }

    /// On a per-thread stream, makes later work follow what other threads have given theirs so far.
    /// A recording or a capture runs at another time, so it follows nothing.
    pub fn follow_other_threads(&self) -> Result<()> {
        let (timelines, own) = (self.device.timelines(), self.timeline());
        if !self.is_per_thread() || held::mode() == held::Mode::Recording || own.is_capturing()? {
            return Ok(());
        }
        let mut others = timelines.all();
        others.retain(|other| {
            let is_other = ![own.number, timelines.per_thread.number].contains(&other.number);
            is_other && other.is_per_thread() && other.can_be_awaited().is_ok_and(|can| can)
        });
        Fence::after(&others, &own).order_before(&own).map(drop)
    }

    /// Reports a bad index that this thread's finished work met, as a wait does.
    pub fn report_faults(&self) -> Result<()> {
        self.device.faults().report(Some(self.number()))
    }

    /// Queues the body of an operation on a CPU stream. The profile books it under `name`.
    ///
    /// In the hostile mode `work` runs later, under the scheduler's lock, so it must neither
    /// use streams nor drop buffers.
    pub fn run_on_cpu(
        &self,
        name: &'static str,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        held::before_work(name, self.scope_number())?;
        let profiled = profile::is_enabled();
        let work = move || {
            let start = profiled.then(Instant::now);
            work();
            if let Some(start) = start {
                profile::add(name, start.elapsed());
            }
        };
        match &self.timeline.queue {
            Queue::Immediate => work(),
            Queue::Held { scheduler, id } => {
                scheduler.push(*id, Task::Run(Box::new(work)));
                self.timeline().note_work();
            }
            Queue::Cuda { .. } => {
                return Err(Error::InvalidArgument(format!("{name} needs a CPU stream")));
            }
        }
        Ok(())
    }

    /// Calls `queue_work` with the context current and with the `cudaStream_t` to queue on.
    /// The profile books what it queues under `name`.
    pub fn run_on_gpu(
        &self,
        name: &'static str,
        queue_work: impl FnOnce(*mut c_void) -> Result<()>,
    ) -> Result<()> {
        let Queue::Cuda { gpu, stream } = self.timeline.queue else {
            return Err(Error::InvalidArgument(format!("{name} needs a GPU stream")));
        };
        held::before_work(name, self.scope_number())?;
        let _context = gpu.enter()?;
        let is_timed = profile::is_enabled() && !self.is_capturing()?;
        let start = is_timed.then(|| self.record_timed()).transpose()?;
        let queued = queue_work(stream.0.cast());
        self.timeline().note_work();
        queued?;
        match start {
            Some(start) => profile::add_span(name, start, self.record_timed()?),
            None => Ok(()),
        }
    }

    /// Whether work is finished by the time the call that queued it returns.
    pub fn is_immediate(&self) -> bool {
        matches!(self.timeline.queue, Queue::Immediate)
    }

    /// Whether the caller is capturing this stream's work into a CUDA graph.
    pub fn is_capturing(&self) -> Result<bool> {
        self.timeline().is_capturing()
    }

    /// Call this before work on the stream touches memory at `place`. The host waits for the work
    /// that may still write host memory, if this stream cannot be ordered after it.
    pub fn wait_for_owner(&self, place: Place<'_>) -> Result<()> {
        match place {
            Place::Pinned(owner) if owner != self.device() || self.is_immediate() => {
                owner.wait_for_host_access()
            }
            Place::Device(owner) if owner != self.device() && !owner.is_gpu() => {
                owner.wait_for_host_access()
            }
            _ => Ok(()),
        }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.timeline, &other.timeline)
    }
}

impl Eq for Stream {}

impl Drop for Owner {
    fn drop(&mut self) {
        self.device.timelines().close(&self.timeline);
        self.device.faults().close(self.timeline.number);
        match &self.timeline.queue {
            Queue::Held { scheduler, id } => scheduler.close_queue(*id),
            Queue::Cuda { gpu, stream } if !self.adopted => {
                if let Ok(_context) = gpu.enter() {
                    // SAFETY: we created the stream, and its closed timeline no longer uses it.
                    unsafe { sys::cuStreamDestroy_v2(stream.0) };
                }
            }
            _ => {}
        }
    }
}
