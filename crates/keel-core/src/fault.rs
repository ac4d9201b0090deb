//! Bad indices that only queued work can see. The work skips them, and the next wait says so.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::cuda::Gpu;
use crate::{Device, Error, Result, Stream};

/// Where a stream's work notes a bad index: one word of host memory that kernels can write.
///
/// It holds 0, or bit 63, the number of valid indices in bits 32 to 62, and the index below.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct FaultSlot(&'static AtomicU64);

/// A stream's slot, taken on first use.
#[derive(Default)]
pub(crate) struct Faults(OnceLock<(FaultSlot, &'static Spares)>);

/// Slots are recycled rather than freed, since pinning memory is slow.
type Spares = Mutex<Vec<FaultSlot>>;

impl FaultSlot {
    /// A slot of the caller's own, for work on the CPU. The word starts as 0.
    pub fn new(word: &'static AtomicU64) -> Self {
        Self(word)
    }

    /// Notes that `index` is not below `limit`, or is negative.
    pub fn report(self, index: i32, limit: usize) {
        let limit = limit.min(i32::MAX as usize) as u64;
        self.0.store(1 << 63 | limit << 32 | u64::from(index as u32), Relaxed);
    }

    /// The fault noted since the last call, as an error.
    pub fn take(self) -> Result<()> {
        if self.0.load(Relaxed) == 0 {
            return Ok(());
        }
        match self.0.swap(0, Relaxed) {
            0 => Ok(()),
            word => Err(Error::InvalidData(format!(
                "a gather or scatter skipped the index {}, which is outside 0..{}",
                word as i32,
                (word >> 32) as i32 & i32::MAX
            ))),
        }
    }
}

impl Stream {
    /// The slot that the next wait for this stream or its device reads.
    #[doc(hidden)]
    pub fn fault_slot(&self) -> Result<FaultSlot> {
        static SPARES: [Spares; 2] = [const { Mutex::new(Vec::new()) }; 2];
        let faults = &self.timeline().faults.0;
        if let Some((slot, _)) = faults.get() {
            return Ok(*slot);
        }
        let gpu = self.device().gpu();
        let home = &SPARES[usize::from(gpu.is_some())];
        let mut spares = home.lock();
        if spares.is_empty() {
            spares.extend(new_words(gpu)?.iter().map(FaultSlot));
        }
        Ok(faults.get_or_init(|| (spares.pop().expect("slots were just added"), home)).0)
    }
}

impl Device {
    /// Like [`Self::synchronize`], but leaves bad indices for a later wait to report.
    #[doc(hidden)]
    pub fn wait_for_work(&self) -> Result<()> {
        self.fence_of(|_| true).wait()
    }
}

impl Faults {
    pub(crate) fn take(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |(slot, _)| slot.take())
    }
}

impl Drop for Faults {
    fn drop(&mut self) {
        if let Some((slot, home)) = self.0.take() {
            _ = slot.take();
            home.lock().push(slot);
        }
    }
}

fn new_words(gpu: Option<&Gpu>) -> Result<&'static [AtomicU64]> {
    const COUNT: usize = 512;
    let Some(gpu) = gpu else {
        return Ok(Box::leak(Box::new([const { AtomicU64::new(0) }; COUNT])));
    };
    let page = gpu.allocate(8 * COUNT, true)?.ok_or_else(|| Error::OutOfMemory {
        purpose: "reporting bad indices".into(),
        requested: 8 * COUNT,
        shortage: "no host memory can be pinned".into(),
    })?;
    // SAFETY: the page is aligned, holds `COUNT` words, is zeroed here and is never released.
    unsafe {
        page.write_bytes(0, 8 * COUNT);
        Ok(std::slice::from_raw_parts(page.as_ptr().cast(), COUNT))
    }
}
