//! A copy's addresses, and carrying it out.

use std::ops::Range;
use std::ptr;

use crate::cpu::rows::Pieces;
use crate::cuda::context::Gpu;
use crate::cuda::driver::{cu, sys};
use crate::error::Result;
use crate::view::View;

/// The largest pitch that the driver's 2-D copy accepts.
const MAX_PITCH: usize = i32::MAX as usize;

/// A checked copy as plain addresses and byte counts.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub target: usize,
    pub target_pitch: usize,
    pub source: usize,
    pub source_pitch: usize,
    pub rows: usize,
    pub width: usize,
}

impl Transfer {
    pub(super) fn new(target: View<'_, u8>, source: View<'_, u8>) -> Self {
        let (mut rows, mut width) = target.shape();
        if target.is_contiguous() && source.is_contiguous() {
            (rows, width) = (1, rows * width);
        }
        Self {
            target: target.as_ptr() as usize,
            target_pitch: target.stride(),
            source: source.as_ptr() as usize,
            source_pitch: source.stride(),
            rows,
            width,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.rows * self.width
    }

    /// Part `index` of those into which it is cut: whole rows, or stretches of one, of at most
    /// `limit` bytes. `None` after the last.
    pub(super) fn part(&self, index: usize, limit: usize) -> Option<Self> {
        let (rows_in_part, parts_in_row) =
            ((limit / self.width).max(1), self.width.div_ceil(limit));
        // Equal stretches, so that a row just over the limit leaves no sliver.
        let stretch = self.width.div_ceil(parts_in_row).next_multiple_of(256).min(limit);
        let (row, start) = (index / parts_in_row * rows_in_part, index % parts_in_row * stretch);
        let (target, source) = (row < self.rows).then(|| self.row(row))?;
        let (rows, width) = (rows_in_part.min(self.rows - row), stretch.min(self.width - start));
        Some(Self { target: target + start, source: source + start, rows, width, ..*self })
    }

    /// Its two halves when it goes through packed rows at `address`.
    pub(super) fn through(&self, address: usize) -> [Self; 2] {
        [
            Self { target: address, target_pitch: self.width, ..*self },
            Self { source: address, source_pitch: self.width, ..*self },
        ]
    }

    /// The addresses of a row in the target and in the source.
    fn row(&self, row: usize) -> (usize, usize) {
        (self.target + row * self.target_pitch, self.source + row * self.source_pitch)
    }

    /// Has the system map the pages of a target on the host that was never written. That takes one
    /// call while the device is still busy, instead of a fault for each page afterwards.
    pub(super) fn prefault_target(&self) {
        const PAGE: usize = 4096;
        if self.rows > 1 && self.target_pitch >= self.width + PAGE {
            return;
        }
        let (start, end) =
            (self.target.next_multiple_of(PAGE), self.row(self.rows - 1).0 + self.width);
        // SAFETY: it changes no contents. Older systems refuse it, and then fault as ever.
        unsafe {
            libc::madvise(start as *mut _, end.saturating_sub(start), libc::MADV_POPULATE_WRITE)
        };
    }

    /// # Safety
    /// Both sides are valid host memory, and they do not overlap.
    pub(super) unsafe fn run_on_host(&self, pieces: &Pieces) {
        // SAFETY: the caller's promise; the pieces are disjoint.
        pieces.for_each(|row, bytes| unsafe {
            self.copy_stretch(row, bytes, ptr::copy_nonoverlapping)
        });
    }

    /// Copies some of its bytes, counted row after row, on the calling thread.
    ///
    /// # Safety
    /// As for [`Self::run_on_host`].
    pub(super) unsafe fn run_on_host_between(&self, bytes: Range<usize>, copy: CopyBytes) {
        for row in bytes.start / self.width..bytes.end.div_ceil(self.width) {
            let before = row * self.width;
            let (first, end) =
                (bytes.start.saturating_sub(before), self.width.min(bytes.end - before));
            // SAFETY: the caller's promise.
            unsafe { self.copy_stretch(row, first..end, copy) };
        }
    }

    /// # Safety
    /// As for [`Self::run_on_host`], and the bytes lie within the row.
    #[inline(always)]
    unsafe fn copy_stretch(&self, row: usize, bytes: Range<usize>, copy: CopyBytes) {
        let (to, from) = self.row(row);
        // SAFETY: the caller's promise.
        unsafe {
            copy((from + bytes.start) as *const u8, (to + bytes.start) as *mut u8, bytes.len())
        };
    }

    /// # Safety
    /// The context is current, and both sides stay valid until the copy has run.
    pub(super) unsafe fn queue_on_gpu(&self, stream: sys::CUstream) -> Result<()> {
        if !self.suits_pitched_copy() {
            return (0..self.rows).map(|row| self.row(row)).try_for_each(|(to, from)| {
                // SAFETY: the caller's promise.
                unsafe { cu!(cuMemcpyAsync(to as u64, from as u64, self.width, stream)) }
            });
        }
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcHost: ptr::null(),
            srcDevice: self.source as u64,
            srcArray: ptr::null_mut(),
            srcPitch: self.source_pitch,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            dstHost: ptr::null_mut(),
            dstDevice: self.target as u64,
            dstArray: ptr::null_mut(),
            dstPitch: self.target_pitch,
            WidthInBytes: self.width,
            Height: self.rows,
        };
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpy2DAsync_v2(&copy, stream)) }
    }

    /// A peer copy, which unlike the others needs neither GPU to have access to the other's memory.
    ///
    /// # Safety
    /// As for [`Self::queue_on_gpu`], and the target and the source are memory of these GPUs.
    pub(super) unsafe fn queue_between_gpus(
        &self,
        gpus: [&Gpu; 2],
        stream: sys::CUstream,
    ) -> Result<()> {
        gpus.iter().try_for_each(|gpu| gpu.check())?;
        let [to_context, from_context] = gpus.map(|gpu| gpu.context.0);
        if !self.suits_pitched_copy() {
            // SAFETY: the caller's promise.
            return (0..self.rows).map(|row| self.row(row)).try_for_each(|(to, from)| unsafe {
                cu!(cuMemcpyPeerAsync(
                    to as u64,
                    to_context,
                    from as u64,
                    from_context,
                    self.width,
                    stream
                ))
            });
        }
        let copy = sys::CUDA_MEMCPY3D_PEER {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
            srcHost: ptr::null(),
            srcDevice: self.source as u64,
            srcArray: ptr::null_mut(),
            srcContext: from_context,
            srcPitch: self.source_pitch,
            srcHeight: self.rows,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
            dstHost: ptr::null_mut(),
            dstDevice: self.target as u64,
            dstArray: ptr::null_mut(),
            dstContext: to_context,
            dstPitch: self.target_pitch,
            dstHeight: self.rows,
            WidthInBytes: self.width,
            Height: self.rows,
            Depth: 1,
        };
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpy3DPeerAsync(&copy, stream)) }
    }

    fn suits_pitched_copy(&self) -> bool {
        let pitches = self.width..=MAX_PITCH;
        self.rows > 1
            && pitches.contains(&self.target_pitch)
            && pitches.contains(&self.source_pitch)
    }
}

/// [`ptr::copy_nonoverlapping`], or something like it.
pub(super) type CopyBytes = unsafe fn(*const u8, *mut u8, usize);

#[cfg(not(target_arch = "x86_64"))]
pub(super) use ptr::copy_nonoverlapping as copy_past_caches;

/// Like `memcpy`, with stores that neither read the target first nor leave it in a cache.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[cfg(target_arch = "x86_64")]
pub(super) unsafe fn copy_past_caches(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{
        _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
    };
    /// The processor's own prefetching stops at the end of each page.
    const PAGE_AHEAD: usize = 4096;
    // A fence for each short row would cost more than it saves.
    if bytes < 4096 {
        // SAFETY: the caller's promise.
        return unsafe { ptr::copy_nonoverlapping(from, to, bytes) };
    }
    let head = to.align_offset(64).min(bytes);
    let tail = head + (bytes - head) / 64 * 64;
    // SAFETY: the caller's promise. The stores are aligned, and fenced before anything reads them.
    unsafe {
        ptr::copy_nonoverlapping(from, to, head);
        for line in (head..tail).step_by(64) {
            _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(line + PAGE_AHEAD).cast());
            for offset in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(to.add(offset).cast(), _mm_loadu_si128(from.add(offset).cast()));
            }
        }
        _mm_sfence();
        ptr::copy_nonoverlapping(from.add(tail), to.add(tail), bytes - tail);
    }
}
