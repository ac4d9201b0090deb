//! The calls that one open scope holds, or one thread in the deferred mode.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard};

use super::call::{Bytes, Call, Planner};
use super::graphs::GraphCache;
use super::work::Work;
use crate::held::{self, HeldCalls, Watch};
use crate::operand::{Extent, Operand};
use crate::timeline::Timeline;
use crate::{Error, Result, Stream};

/// Keeps the device from idling behind a long scope, and bounds the memory of queues and graphs.
const MOST_CALLS: usize = 512;
/// After a wait the device is idle, so the deferred mode submits a short stretch of calls first.
/// Each later one is twice as long, since the device has the one before to work on.
const FIRST_STRETCH: usize = 4;
const LONGEST_STRETCH: usize = 128;
/// A stretch also ends with this many bytes of operands for each call that it may have. They keep a
/// device busy for longer than the host takes for a call.
const BYTES_PER_CALL: usize = 4 << 20;

/// When calls are submitted that nothing needs yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pacing {
    /// At the scope's end, so that a loop's body becomes one graph.
    Scope,
    /// In stretches, so that the device always has work. They seldom repeat, so they get no graphs.
    Deferred,
}

/// What lasts from one scope of a loop to the next.
#[derive(Default)]
pub struct Runner {
    graphs: GraphCache,
    passes: usize,
    /// 0 until its first scope.
    number: u64,
    scopes_begun: u64,
    /// Empty, and kept for its memory.
    spare_calls: Vec<Call>,
}

pub(super) struct Queue {
    /// Its runner's number, and how many scopes that has begun.
    pub run: (u64, u64),
    planner: Planner,
    pacing: Pacing,
    /// Submitting takes the upgradable lock, so that other threads can still look for conflicts.
    pending: RwLock<Pending>,
    /// The failure is one that its thread may not have been told of.
    outcome: Mutex<(Runner, Option<Error>)>,
    this: Weak<Self>,
    _watch: Watch,
}

#[derive(Default)]
struct Pending {
    /// Without its owner, so that dropping the caller's last clone still waits for its work.
    stream: Option<(Stream, Arc<Timeline>)>,
    calls: Vec<Call>,
    /// The size of the calls' operands.
    bytes: usize,
    /// How often calls were submitted unasked, since something last needed them.
    stretches: u32,
}

/// Why calls are submitted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Needed,
    EndOfStretch,
}

impl Runner {
    /// How many CUDA graphs it keeps.
    pub fn graphs(&self) -> usize {
        self.graphs.graphs()
    }

    /// The passes of its latest scope.
    pub fn passes(&self) -> usize {
        self.passes
    }
}

impl Queue {
    pub(super) fn new(planner: Planner, pacing: Pacing, mut runner: Runner) -> Arc<Self> {
        let calls = std::mem::take(&mut runner.spare_calls);
        if runner.number == 0 {
            static RUNNERS: AtomicU64 = AtomicU64::new(1);
            runner.number = RUNNERS.fetch_add(1, Ordering::Relaxed);
        }
        runner.scopes_begun += 1;
        runner.passes = 0;
        Arc::new_cyclic(|this| Self {
            run: (runner.number, runner.scopes_begun),
            planner,
            pacing,
            pending: RwLock::new(Pending { calls, ..Pending::default() }),
            outcome: Mutex::new((runner, None)),
            this: this.clone(),
            _watch: Watch::new(),
        })
    }

    /// Keeps `work` of the call that is `open`.
    pub(super) fn hold(&self, stream: &Stream, open: &mut Call, work: Option<Work>) -> Result<()> {
        let mut pending = self.pending.write();
        let is_same = pending.stream.as_ref().is_some_and(|(held, _)| held == stream);
        if !is_same || pending.calls.len() >= MOST_CALLS {
            drop(pending);
            self.flush(if is_same { Cause::EndOfStretch } else { Cause::Needed })?;
            pending = self.pending.write();
        }
        if !is_same {
            pending.stream = Some((stream.without_owner(), stream.timeline().into_owned()));
            held::set_stream(self.this.clone(), Some(stream.id()));
        }
        let Pending { stream, calls, bytes, .. } = &mut *pending;
        let calls_before = calls.len();
        Call::append(calls, open, work);
        if calls.len() > calls_before {
            *bytes += open.operands.iter().map(|operand| operand.extent.bytes()).sum::<usize>();
        }
        if let Some((_, timeline)) = stream {
            timeline.note_held_work();
        }
        Ok(())
    }

    /// Takes note that a call has returned. A stretch ends only after one that is not element-wise,
    /// so that no chain is cut.
    pub(super) fn close(&self, call: &Call) {
        let mut pending = self.pending.write();
        Call::close(&mut pending.calls, call);
        let ends_chain = |last: &Call| !last.work.is_empty() && last.note::<Bytes>().is_none();
        let (calls, bytes) = (pending.calls.len(), pending.bytes);
        let is_due = match self.pacing {
            Pacing::Scope => calls >= MOST_CALLS - MOST_CALLS / 8,
            Pacing::Deferred => {
                let length = (FIRST_STRETCH << pending.stretches.min(16)).min(LONGEST_STRETCH);
                calls >= length || bytes >= length * BYTES_PER_CALL
            }
        };
        if is_due && pending.calls.last().is_some_and(ends_chain) {
            drop(pending);
            // A failure is kept for later.
            _ = self.flush(Cause::EndOfStretch);
        }
    }

    /// Counts a call that ran at once.
    pub(super) fn count_pass(&self) {
        self.outcome.lock().0.passes += 1;
    }

    /// Submits the rest. The result includes failures that other threads met on its behalf.
    pub(super) fn finish(&self) -> (Runner, Result<()>) {
        _ = self.flush(Cause::Needed);
        let Pending { stream, calls, .. } = std::mem::take(&mut *self.pending.write());
        if stream.is_some() {
            held::set_stream(self.this.clone(), None);
        }
        let (runner, failure) = std::mem::take(&mut *self.outcome.lock());
        (Runner { spare_calls: calls, ..runner }, failure.map_or(Ok(()), Err))
    }

    /// The deferred mode has no end at which to report a failure, so its next call does.
    pub(super) fn take_failure(&self) -> Result<()> {
        self.outcome.lock().1.take().map_or(Ok(()), Err)
    }

    fn flush(&self, cause: Cause) -> Result<()> {
        let pending = self.pending.upgradable_read();
        let mut submitted = Ok(());
        if let Some((stream, timeline)) = &pending.stream {
            if !pending.calls.is_empty() {
                let stand_in = (!timeline.begin_flush()).then(|| stream.device().default_stream());
                submitted = self.submit(stand_in.as_ref().unwrap_or(stream), &pending);
            }
            timeline.note_flushed();
        }
        if let Err(error) = &submitted {
            self.outcome.lock().1.get_or_insert_with(|| error.clone());
        }
        let mut pending = RwLockUpgradableReadGuard::upgrade(pending);
        pending.calls.clear();
        pending.bytes = 0;
        pending.stretches = match cause {
            Cause::Needed => 0,
            Cause::EndOfStretch => pending.stretches.saturating_add(1),
        };
        submitted
    }

    fn submit(&self, stream: &Stream, pending: &Pending) -> Result<()> {
        let (runner, _) = &mut *self.outcome.lock();
        held::submitting(|| {
            let plan = (self.planner)(stream, &pending.calls)?;
            runner.passes += plan.passes;
            let place = (self.pacing == Pacing::Scope).then_some(pending.stretches.into());
            // SAFETY: whoever made the queue vouched for the planner. The calls' memory is Keel's
            // own, and held.rs has them submitted before anything else can use or release it.
            unsafe { runner.graphs.run(stream, &plan.work, place) }
        })
    }
}

impl HeldCalls for Queue {
    fn flush_if(&self, operands: Option<&[Operand]>) -> Result<()> {
        let is_due = operands.is_none_or(|theirs| {
            self.pending.read().calls.iter().any(|call| Operand::conflict(&call.operands, theirs))
        });
        if is_due { self.flush(Cause::Needed) } else { Ok(()) }
    }

    fn note_freed(&self, memory: Extent) {
        Call::note_freed(&mut self.pending.write().calls, memory);
    }
}
