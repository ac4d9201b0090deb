//! Lossless removal of zero words.
//!
//! A buffer is cut into tiles of 32 KiB. Its packed form is a directory, and then one record for
//! each tile, in any order: a mask bit for each 32-bit word, the words that are not zero, and
//! padding to 128 bytes. If those words have at most 16 adjacent top bytes, as after ReLU, 28 bits
//! tell each from the least, and every eighth is spread over the spare bits of the others. The form
//! never leaves its process, and each backend orders the mask bits its own way.
//!
//! The host must size a packed copy before the device has seen the data. So the form may lie in
//! two places: as much as was expected on the device, and any excess in host memory.

mod cpu;
mod gpu;

use std::collections::VecDeque;
use std::ops::Range;

use keel_core::{PinnedBuffer, Result, Stream};

use crate::marks::Mark;

const TILE_BYTES: usize = 32 << 10;
const MASK_BYTES: usize = TILE_BYTES / 32;
const LINE: usize = 128;
/// A directory entry counts lines in 32 bits.
pub(crate) const MAX_BYTES: usize = 256 << 30;
/// Packing that far ahead of the device waits for it.
const MAX_UNREAD: usize = 512;
const SAMPLED_TILES: usize = 61;

/// A buffer and the places of its packed form, as addresses.
#[derive(Clone)]
pub(crate) struct Job {
    /// Starts on 256 bytes, and may be read and written up to the next multiple of 16.
    pub plain: Range<usize>,
    /// Device memory for the start of the form; it may be empty.
    pub near: Range<usize>,
    /// Host memory for all of it, of which only what lies past `near` is used. A job without
    /// any only measures.
    pub far: Range<usize>,
}

/// Packs on a stream of its own, and reports the sizes as they become known.
pub(crate) struct Packer<Tag> {
    /// Dropped first, which waits for its work on the other fields.
    pub stream: Stream,
    counter: Option<gpu::Counter>,
    sizes: Option<PinnedBuffer<u64>>,
    launched: usize,
    unread: VecDeque<Unread<Tag>>,
    read: VecDeque<(Tag, usize)>,
}

struct Unread<Tag> {
    tag: Tag,
    end: Mark,
    plain_bytes: usize,
    tile_step: usize,
}

/// The size of a packed form when no word is zero.
pub(crate) fn worst_case(plain_bytes: usize) -> usize {
    let masks = tiles(plain_bytes) * MASK_BYTES;
    directory_bytes(plain_bytes) + masks + plain_bytes.next_multiple_of(LINE)
}

/// Restores a buffer.
///
/// # Safety
/// The job's memory is valid until the stream has run it, and holds what [`Packer::pack`] made.
pub(crate) unsafe fn unpack(stream: &Stream, job: Job) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if stream.device().is_gpu() { gpu::unpack(stream, &job) } else { cpu::unpack(stream, job) }
    }
}

impl<Tag> Packer<Tag> {
    pub(crate) fn new(stream: Stream) -> Result<Self> {
        Ok(Self {
            counter: stream.device().is_gpu().then(gpu::Counter::take).transpose()?,
            stream,
            sizes: None,
            launched: 0,
            unread: VecDeque::new(),
            read: VecDeque::new(),
        })
    }

    /// Queues a job, whose packed size [`Self::next_size`] later gives with `tag`. A job that only
    /// measures may be told to `sample`, and then estimates that size from a few tiles.
    ///
    /// # Safety
    /// The job's memory is valid until the stream has run it, and has room for the packed form.
    pub(crate) unsafe fn pack(&mut self, job: Job, sample: bool, tag: Tag) -> Result<Mark> {
        if self.unread.len() == MAX_UNREAD {
            self.read_oldest()?;
        }
        let sizes = match &mut self.sizes {
            Some(sizes) => sizes,
            None => self.sizes.insert(PinnedBuffer::zeroed(self.stream.device(), MAX_UNREAD)?),
        };
        let size = sizes.view_mut().as_mut_ptr().wrapping_add(self.launched % MAX_UNREAD) as usize;
        let plain_bytes = job.plain.len();
        let tile_step = if sample { (tiles(plain_bytes) / SAMPLED_TILES) | 1 } else { 1 };
        // SAFETY: the caller's promise; nothing else uses this word until it has been read.
        unsafe {
            match &self.counter {
                Some(counter) => gpu::pack(&self.stream, &job, tile_step, size, counter)?,
                None => cpu::pack(&self.stream, job, tile_step, size)?,
            }
        }
        let end = Mark::record(&self.stream)?;
        self.launched += 1;
        self.unread.push_back(Unread { tag, end: end.clone(), plain_bytes, tile_step });
        Ok(end)
    }

    /// The oldest size that has not been given yet, if it is known or if told to `wait`.
    pub(crate) fn next_size(&mut self, wait: bool) -> Result<Option<(Tag, usize)>> {
        if let Some(oldest) = self.unread.front()
            && (wait || oldest.end.has_passed()?)
        {
            self.read_oldest()?;
        }
        Ok(self.read.pop_front())
    }

    fn read_oldest(&mut self) -> Result<()> {
        let index = (self.launched - self.unread.len()) % MAX_UNREAD;
        self.unread[0].end.wait_on_host()?;
        let Unread { tag, plain_bytes, tile_step, .. } =
            self.unread.pop_front().expect("it was seen");
        let sizes = self.sizes.as_ref().expect("a job was queued");
        // SAFETY: the word is in the buffer, and the job that writes it has ended.
        let records = unsafe { sizes.view().as_ptr().add(index).read_volatile() } as usize;
        let tiles = tiles(plain_bytes);
        let all_records = records as u128 * tiles as u128 / tiles.div_ceil(tile_step) as u128;
        self.read.push_back((tag, directory_bytes(plain_bytes) + all_records as usize));
        Ok(())
    }
}

fn tiles(plain_bytes: usize) -> usize {
    plain_bytes.div_ceil(TILE_BYTES)
}

fn directory_bytes(plain_bytes: usize) -> usize {
    (8 * tiles(plain_bytes)).next_multiple_of(LINE)
}
