//! Copies between any two views.

use std::ptr;

use bytemuck::Pod;

use crate::cpu::rows::Pieces;
use crate::cuda::{cu, sys};
use crate::{Device, Place, Result, Stream, View, ViewMut, cpu, require};

/// The largest pitch that the driver's 2-D copy accepts.
const MAX_PITCH: usize = i32::MAX as usize;

impl Stream {
    /// Copies `source` to a `target` of the same shape.
    ///
    /// Borrowed host memory ([`Place::Host`]) is done with on return: a source may be changed,
    /// and a target holds the data. Other copies are only queued. A copy that involves a second
    /// GPU is also ordered with that GPU's current stream.
    pub fn copy<T: Pod>(&self, target: ViewMut<'_, T>, source: View<'_, T>) -> Result<()> {
        let (to, from) = (target.view().shape(), source.shape());
        require!(to == from, "cannot copy {} x {} elements to {} x {}", from.0, from.1, to.0, to.1);
        self.copy_bytes(target.view().bytes(), source.bytes())
    }

    /// The view's elements, row after row. Waits for the stream.
    pub fn download<T: Pod>(&self, source: View<'_, T>) -> Result<Vec<T>> {
        let (rows, cols) = source.shape();
        let mut values = cpu::try_vec(rows.saturating_mul(cols), "a download")?;
        self.copy(ViewMut::from(values.as_mut_slice()).reshape(rows, cols)?, source)?;
        Ok(values)
    }

    fn copy_bytes(&self, target: View<'_, u8>, source: View<'_, u8>) -> Result<()> {
        let same_rows = target.stride() == source.stride() || target.shape().0 == 1;
        if target.is_empty() || (target.as_ptr() == source.as_ptr() && same_rows) {
            return Ok(());
        }
        require!(!target.overlaps(&source), "the source and the destination of a copy overlap");
        let transfer = Transfer::new(target, source);
        match self.device().is_gpu() {
            true => self.copy_with_gpu(transfer, target.place(), source.place()),
            false => self.copy_with_cpu(transfer, target.place(), source.place()),
        }
    }

    fn copy_with_cpu(&self, mut transfer: Transfer, to: Place<'_>, from: Place<'_>) -> Result<()> {
        if let Some(gpu) = gpu_of(to).or(gpu_of(from)) {
            require!(false, "copying memory of {gpu} needs a GPU stream, not a CPU stream");
        }
        let pieces = Pieces::new(transfer.rows, transfer.width, 1)?;
        let mut snapshot = Vec::<u8>::new();
        if !self.is_immediate() && !self.may_outlast_call(from) {
            // Like the driver, take the data now and deliver it in stream order.
            snapshot = cpu::try_vec(transfer.rows * transfer.width, "an upload")?;
            let (target, target_pitch) = (snapshot.as_mut_ptr() as usize, transfer.width);
            // SAFETY: the source is borrowed for this call, and the snapshot has its shape.
            unsafe { Transfer { target, target_pitch, ..transfer }.run_on_host(&pieces) };
            (transfer.source, transfer.source_pitch) = (target, target_pitch);
        }
        self.run_on_cpu(direction(to, from), move || {
            // SAFETY: pooled memory outlives queued work, a borrowed source was replaced by the
            // snapshot, and a borrowed target is waited for below.
            unsafe { transfer.run_on_host(&pieces) };
            drop(snapshot);
        })?;
        if self.may_outlast_call(to) { Ok(()) } else { self.synchronize() }
    }

    fn copy_with_gpu(&self, transfer: Transfer, to: Place<'_>, from: Place<'_>) -> Result<()> {
        let peers = || {
            let others =
                [to, from].into_iter().filter_map(gpu_of).filter(|gpu| *gpu != self.device());
            others.map(Device::current_stream)
        };
        for peer in peers() {
            self.wait(&peer.record()?)?;
        }
        let mut must_wait = gpu_of(to).is_none() && !self.may_outlast_call(to);
        self.run_on_gpu(direction(to, from), |stream| {
            if gpu_of(from).is_none() && !self.may_outlast_call(from) {
                // The driver takes pageable data before it returns, but reads locked pages later.
                let gpu = self.device().require_gpu("a copy")?;
                must_wait |= gpu.is_page_locked(transfer.source as *const u8)?;
            }
            // SAFETY: pooled memory outlives queued work, and borrowed memory is waited for.
            unsafe { transfer.queue_on_gpu(stream.cast()) }
        })?;
        for peer in peers() {
            peer.wait(&self.record()?)?;
            peer.timeline().note_work();
        }
        if must_wait { self.synchronize() } else { Ok(()) }
    }

    /// Whether this stream's device keeps memory at `place` alive for queued work.
    fn may_outlast_call(&self, place: Place<'_>) -> bool {
        matches!(place, Place::Device(owner) | Place::Pinned(owner) if owner == self.device())
    }
}

fn gpu_of(place: Place<'_>) -> Option<&Device> {
    match place {
        Place::Device(device) if device.is_gpu() => Some(device),
        _ => None,
    }
}

fn direction(to: Place<'_>, from: Place<'_>) -> &'static str {
    match (from, to) {
        (Place::Device(_), Place::Device(_)) if gpu_of(from).is_some() == gpu_of(to).is_some() => {
            "copy.device"
        }
        (Place::Device(_), _) if gpu_of(to).is_none() => "copy.download",
        (_, Place::Device(_)) => "copy.upload",
        _ => "copy.host",
    }
}

/// A checked copy as plain addresses and byte counts.
#[derive(Clone, Copy)]
struct Transfer {
    target: usize,
    target_pitch: usize,
    source: usize,
    source_pitch: usize,
    rows: usize,
    width: usize,
}

impl Transfer {
    fn new(target: View<'_, u8>, source: View<'_, u8>) -> Self {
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

    /// The addresses of a row in the target and in the source.
    fn row(&self, row: usize) -> (usize, usize) {
        (self.target + row * self.target_pitch, self.source + row * self.source_pitch)
    }

    /// # Safety
    /// Both sides are valid host memory, and they do not overlap.
    unsafe fn run_on_host(&self, pieces: &Pieces) {
        pieces.for_each(|row, bytes| {
            let (to, from) = self.row(row);
            let (to, from) = ((to + bytes.start) as *mut u8, (from + bytes.start) as *const u8);
            // SAFETY: the caller's promise; the pieces are disjoint.
            unsafe { ptr::copy_nonoverlapping(from, to, bytes.len()) };
        });
    }

    /// # Safety
    /// The context is current, and both sides stay valid until the copy has run.
    unsafe fn queue_on_gpu(&self, stream: sys::CUstream) -> Result<()> {
        let pitches = self.width..=MAX_PITCH;
        if self.rows == 1
            || !pitches.contains(&self.target_pitch)
            || !pitches.contains(&self.source_pitch)
        {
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
}
