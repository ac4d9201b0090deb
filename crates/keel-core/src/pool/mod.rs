//! A stream-ordered caching allocator in front of the slow allocators of the driver and the system.
//!
//! A request is served by the first of these that can: a free span that is ready for its stream;
//! more memory, within the budget; a span that other streams still use, by waiting for them; free
//! pages, moved together; more memory, after giving fragments back.

mod free_list;
mod ledger;
mod resize;
mod segments;
pub(crate) mod source;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

pub use ledger::PoolStats;
pub(crate) use source::{Block, Source};

use self::free_list::{Request, Span, User};
use self::ledger::Ledger;
use self::segments::{SEGMENT_UNIT, Segments};
use crate::allocation_failure::count_allocation;
use crate::cpu::pages;
use crate::error::{Error, Result};
use crate::fence::Fence;
use crate::fork::Mutex;
use crate::timeline::Timeline;

const ALIGNMENT: usize = 256;
/// A pool may always hold this much rather than make one stream wait for another.
const ALLOWANCE_FOR_OVERLAP: usize = 256 << 20;
/// Asking a stream how far it has got costs as much as a launch, so the pool asks only once this
/// much more waits for other streams.
const BYTES_PER_POLL: usize = 8 << 20;
/// How often whole segments are exchanged for larger ones, at one peak. A program that still
/// fragments gets the memory that it needs, since driver calls without end would cost it far more.
const MOST_EVICTIONS: u32 = 16;

/// One kind of memory of one device. It grows on demand to about 1.3 times the most that was in
/// use at once, and gives cached memory back before it reports that memory ran out.
pub struct Pool {
    source: Source,
    /// The smallest page, if the pool grows page by page.
    page: OnceLock<Option<usize>>,
    /// Held while the pool grows or shrinks, and taken before `ledger`.
    segments: Mutex<Segments>,
    /// Never held during a call of the driver.
    ledger: Mutex<Ledger>,
    frees: AtomicU64,
}

impl Pool {
    /// The pool's numbers now.
    pub fn stats(&self) -> PoolStats {
        let mut ledger = self.ledger.lock();
        ledger.reclaim_captured();
        ledger.stats
    }

    /// Limits the bytes in use and cached together. Live buffers are not affected, nor are the
    /// pages that they lie in.
    pub fn set_cap(&self, bytes: Option<usize>) -> Result<()> {
        self.ledger.lock().cap = bytes;
        self.shrink(bytes.unwrap_or(usize::MAX), None)
    }

    /// Turns caching and rounding off, so that memory checkers see each block's true life and
    /// size. `KEEL_POOL=off` starts every pool this way.
    pub fn set_bypassed(&self, bypassed: bool) -> Result<()> {
        self.ledger.lock().is_bypassed = bypassed;
        self.trim()
    }

    /// Gives back every page that holds no live buffer, waiting for any work still queued on it.
    pub fn trim(&self) -> Result<()> {
        self.shrink(0, None)
    }

    pub(crate) fn new(source: Source) -> Self {
        let mut ledger = Ledger::default();
        ledger.is_bypassed = is_set_to("off");
        let segments = Mutex::new(Segments::new(source));
        Self {
            source,
            page: OnceLock::new(),
            segments,
            ledger: Mutex::new(ledger),
            frees: AtomicU64::new(0),
        }
    }

    pub(crate) fn source(&self) -> Source {
        self.source
    }

    /// A block that is ready for work on `ordered`, or without one for the host. `asked` is
    /// neither 0 nor above `isize::MAX`.
    pub(crate) fn allocate(&self, asked: usize, ordered: Option<&Arc<Timeline>>) -> Result<Block> {
        count_allocation(asked)?;
        self.source.check()?;
        let ordered = ordered.filter(|timeline| timeline.is_reachable());
        let is_small = self.page()?.is_none() && asked <= SEGMENT_UNIT / 8;
        let user = ordered.map(|timeline| timeline.number);

        let mut ledger = self.ledger.lock();
        let is_bypassed = ledger.is_bypassed;
        let bytes = if is_bypassed { asked } else { asked.next_multiple_of(ALIGNMENT) };
        let request = Request { asked, bytes, is_small, is_bypassed, user };
        // Polling costs driver calls, but memory that stays in quarantine fragments the rest.
        if ledger.free.newly_quarantined > BYTES_PER_POLL.max(ledger.stats.peak_in_use / 32) {
            ledger.free.newly_quarantined = 0;
            let newest = ledger.free.quarantined(user).next_back().map(|span| span.fence.clone());
            drop(ledger);
            newest.map(|fence| poll(&fence, user)).transpose()?;
            ledger = self.ledger.lock();
        }
        if let Some(block) = ledger.reuse(request) {
            return Ok(block);
        }
        drop(ledger);

        let span = self.find_memory(request, ordered)?;
        let mut ledger = self.ledger.lock();
        // Another thread may have used up the cap meanwhile.
        if let Err(error) = self.check_cap(&ledger, bytes) {
            ledger.free.insert(span);
            return Err(error);
        }
        Ok(ledger.hand_out(span, request))
    }

    pub(crate) fn free(&self, block: Block, fence: Fence) {
        let mut ledger = self.ledger.lock();
        ledger.take_back(block, fence);
        self.frees.fetch_add(1, Release);
        let limit = if ledger.is_bypassed { 0 } else { ledger.cap.unwrap_or(usize::MAX) };
        if ledger.held() > limit {
            drop(ledger);
            // A failure here means the context is lost, which the next call reports.
            _ = self.shrink(limit, None);
        }
    }

    /// Counts what `attempt` allocates past the cache. It returns `None` if memory ran out.
    pub(crate) fn allocate_uncached<T>(
        &self,
        bytes: usize,
        attempt: impl Fn() -> Result<Option<T>>,
    ) -> Result<T> {
        count_allocation(bytes)?;
        let limit = {
            let ledger = self.ledger.lock();
            self.check_cap(&ledger, bytes)?;
            let peak = ledger.peak_with(bytes);
            budget(peak).max(ALLOWANCE_FOR_OVERLAP).min(ledger.cap.unwrap_or(usize::MAX))
        };
        self.shrink(limit.saturating_sub(bytes), None)?;
        let counted = || {
            let _growing = self.segments.lock();
            self.check_cap(&self.ledger.lock(), bytes)?;
            Ok::<_, Error>(attempt()?.inspect(|_| {
                let mut ledger = self.ledger.lock();
                ledger.count_allocation(bytes);
                ledger.stats.fresh_allocations += 1;
            }))
        };
        if let Some(memory) = counted()? {
            return Ok(memory);
        }
        self.trim()?;
        counted()?.ok_or_else(|| self.source.ran_out(bytes))
    }

    /// Opens its pages to the other GPUs that this process has begun to use since it last grew.
    pub(crate) fn share_with_peers(&self) -> Result<()> {
        self.segments.lock().share_with_peers()
    }

    pub(crate) fn forget_uncached(&self, bytes: usize) {
        self.ledger.lock().stats.in_use -= bytes;
    }

    /// How many blocks were freed. While it stays the same, every live buffer stays so.
    pub(crate) fn frees(&self) -> u64 {
        self.frees.load(Acquire)
    }

    /// The number of the live buffer that `address` points into. No two have the same.
    pub(crate) fn buffer_at(&self, address: usize) -> Option<u64> {
        self.ledger.lock().live_at(address).map(|(_, number)| number)
    }

    fn page(&self) -> Result<Option<usize>> {
        if let Some(page) = self.page.get() {
            return Ok(*page);
        }
        let may_page = !is_set_to("unpaged")
            && (matches!(self.source, Source::Gpu(_)) || pages::addresses_are_plentiful());
        let page = self.source.smallest_page()?.filter(|_| may_page);
        Ok(*crate::fork::get_or_init(&self.page, || page))
    }

    /// Takes a cached span that holds the request, after the free list had no single one ready.
    fn find_memory(&self, request: Request, ordered: Option<&Arc<Timeline>>) -> Result<Span> {
        let Request { bytes, user, is_bypassed, .. } = request;
        let mut ledger = self.ledger.lock();
        ledger.reclaim_captured();
        self.check_cap(&ledger, bytes)?;
        let (peak, cap) = (ledger.peak_with(bytes), ledger.cap.unwrap_or(usize::MAX));
        let held = ledger.held();
        let newest = ledger.free.quarantined(user).next_back();
        let is_crowded = newest.is_some_and(|span| span.fence.pending().count() > 2);
        drop(ledger);

        if !is_bypassed {
            // Beside several busy streams, a small pool would search and poll for every request.
            let roomy = ALLOWANCE_FOR_OVERLAP.min(cap);
            if is_crowded && let Some(span) = self.grow(request, roomy, roomy)? {
                return Ok(span);
            }
            let busy = self.ledger.lock().fence_of_free();
            poll(&busy, user)?;
            let page = self.page()?;
            // Moving pages waits for the device, which a few pages more are not worth.
            let least = peak.saturating_add(page.map_or(4 * SEGMENT_UNIT, |page| 16 * page));
            let budget = budget(peak).max(least).min(cap);
            // Random sizes keep setting small records, and those are no reason to grow again.
            let is_settled = page.is_some() && held >= peak.saturating_add(peak / 5).max(least);
            if let Some(span) =
                self.coalesce_or_grow(request, if is_settled { 0 } else { budget })?
            {
                return Ok(span);
            }
            if let Some(span) = self.get_past_other_streams(request, ordered, peak, cap)? {
                return Ok(span);
            }
            match page {
                Some(_) => self.defragment(request)?,
                None if self.should_evict() || budget == cap => {
                    self.shrink(budget.saturating_sub(bytes), user)?
                }
                None => {}
            }
            if let Some(span) = self.coalesce_or_grow(request, cap)? {
                return Ok(span);
            }
        }
        self.shrink(0, user)?;
        if !is_bypassed && let Some(span) = self.coalesce_or_grow(request, cap)? {
            return Ok(span);
        }
        // Whole pages may be more than the cap allows, or than is left.
        let span = self.add_whole_segment(&mut self.segments.lock(), request, bytes)?;
        span.ok_or_else(|| self.source.ran_out(bytes))
    }

    fn should_evict(&self) -> bool {
        let mut ledger = self.ledger.lock();
        ledger.evictions = ledger.evictions.saturating_add(1);
        ledger.has_ever_evicted = true;
        ledger.evictions <= MOST_EVICTIONS
    }

    /// `None` unless the request would fit but for the work of other streams.
    fn get_past_other_streams(
        &self,
        request: Request,
        ordered: Option<&Arc<Timeline>>,
        peak: usize,
        cap: usize,
    ) -> Result<Option<Span>> {
        if self.ledger.lock().free.find_run(request, |_| true).is_none() {
            return Ok(None);
        }
        // The host fills one pinned buffer while the device still copies the one before.
        let double = if let Source::Pinned(_) = self.source { peak.saturating_mul(2) } else { 0 };
        if let Some(span) =
            self.coalesce_or_grow(request, ALLOWANCE_FOR_OVERLAP.max(double).min(cap))?
        {
            return Ok(Some(span));
        }
        let busy = self.ledger.lock().fence_of_free();
        for timeline in busy.pending().chain(ordered) {
            if !timeline.can_be_awaited()? {
                return Ok(None);
            }
        }

        let mut ledger = self.ledger.lock();
        let Some(run) = ledger.free.find_run(request, |_| true) else { return Ok(None) };
        let mut spans = vec![ledger.free.take_run(&run)];
        if ordered.is_some() {
            // Waiting costs a stream no more for all that it has freed, and saves the next wait.
            let starts = ledger.free.quarantined(request.user).map(|span| span.addresses.start);
            let starts: Vec<_> = starts.collect();
            spans.extend(starts.into_iter().map(|start| ledger.free.remove(start)));
        }
        drop(ledger);
        let mut fence = Fence::default();
        spans.iter().for_each(|span| fence.merge(&span.fence));
        let waited = match ordered {
            Some(timeline) => fence.order_before(timeline),
            None => fence.wait().map(|()| Fence::default()),
        };
        if let Ok(fence) = &waited {
            for span in &mut spans {
                (span.user, span.fence) = (request.user, fence.clone());
            }
        }
        let wanted = waited.map(|_| Some(spans.swap_remove(0)));
        let mut ledger = self.ledger.lock();
        spans.into_iter().for_each(|span| ledger.free.insert(span));
        wanted
    }

    /// `None` if the pool would hold more than `limit`, or if memory ran out.
    fn coalesce_or_grow(&self, request: Request, limit: usize) -> Result<Option<Span>> {
        let mut ledger = self.ledger.lock();
        let (user, peak) = (request.user, ledger.peak_with(request.bytes));
        if let Some(span) = ledger.free.take_best_fit(request) {
            return Ok(Some(span));
        }
        if let Some(run) = ledger.free.find_run(request, |span| span.fence.is_clear_for(user)) {
            return Ok(Some(Span { user, ..ledger.free.take_run(&run) }));
        }
        // Only a pool that fragments gets all of its budget, less what rounding may add.
        let headroom_percent = if ledger.held().saturating_sub(peak) > peak / 10 { 28 } else { 18 };
        drop(ledger);
        self.grow(request, limit, peak.saturating_add(peak / 100 * headroom_percent))
    }

    fn check_cap(&self, ledger: &Ledger, bytes: usize) -> Result<()> {
        match ledger.cap.filter(|_| !ledger.cap_admits(bytes)) {
            None => Ok(()),
            Some(cap) => {
                let in_use = ledger.stats.in_use;
                let shortage = format!("the pool's cap is {cap} bytes, with {in_use} in use");
                Err(self.source.exhausted(bytes, shortage))
            }
        }
    }
}

/// What Keel's other crates need of a pool.
#[easy_ext::ext(PoolInternals)]
impl Pool {
    /// The bytes from `address` to the end of the live buffer that it points into.
    pub fn room_after(&self, address: usize) -> Option<usize> {
        self.ledger.lock().live_at(address).map(|(room, _)| room)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        _ = self.trim();
    }
}

fn is_set_to(mode: &str) -> bool {
    std::env::var_os("KEEL_POOL").is_some_and(|value| value == mode)
}

/// What a pool may hold, for its peak in use.
fn budget(peak: usize) -> usize {
    peak.saturating_add(peak / 10 * 3)
}

/// Asks how far the streams of a fence have got, but for that of `user`.
fn poll(fence: &Fence, user: User) -> Result<()> {
    let mut others = fence.pending().filter(|timeline| Some(timeline.number) != user);
    others.try_for_each(|timeline| timeline.poll())
}
