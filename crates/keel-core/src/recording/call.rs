//! One recorded call.

use std::any::Any;

use bytemuck::Pod;

use super::unrecordable;
use crate::{Device, Place, Result, Stream, View, ViewMut, require};

/// A view without its type or lifetime.
#[derive(Clone)]
pub struct Operand {
    pub(super) start: usize,
    shape: (usize, usize),
    stride: usize,
    element_bytes: usize,
    device: Device,
    is_pinned: bool,
    /// The number of the buffer that it lies in, unless the memory is the caller's own.
    pub(super) buffer: Option<u64>,
}

type Replay = Box<dyn Fn(&Stream, &Call) -> Result<()> + Send + Sync>;

/// A call's operands and scalars, which a program may change, and a way to make it again.
pub struct Call {
    pub(super) operands: Vec<Operand>,
    /// In the order given.
    pub scalars: Vec<f64>,
    note: Option<Box<dyn Any + Send + Sync>>,
    replay: Replay,
}

impl Operand {
    /// Fails for borrowed host memory, which a program cannot keep.
    pub fn of<T: Pod>(stream: &Stream, view: View<'_, T>) -> Result<Self> {
        let (device, is_pinned) = match view.place() {
            _ if view.is_empty() => (stream.device(), false),
            Place::Device(device) => (device, false),
            Place::Pinned(device) => (device, true),
            Place::Host => {
                return Err(unrecordable("a call that reads or writes ordinary host memory"));
            }
        };
        require!(
            device == stream.device(),
            "an operand is on {device}, but the call is recorded on {}",
            stream.device()
        );
        let (start, shape, stride) = (view.as_ptr().addr(), view.shape(), view.stride());
        Ok(Self {
            start,
            shape,
            stride,
            element_bytes: size_of::<T>(),
            device: device.clone(),
            is_pinned,
            buffer: None,
        }
        .moved_to(start))
    }

    /// Bytes from its first element to the end of its last.
    fn span(&self) -> usize {
        let (rows, cols) = self.shape;
        if rows == 0 || cols == 0 {
            0
        } else {
            ((rows - 1) * self.stride + cols) * self.element_bytes
        }
    }

    /// Whether every byte of `other`, which overlaps this, is one of its bytes.
    pub(super) fn holds(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.bytes(), other.bytes());
        let Some(offset) = other.start.checked_sub(self.start) else { return false };
        let in_a_row = |row: usize| {
            (offset + row * theirs.stride()) % ours.stride() + theirs.shape().1 <= ours.shape().1
        };
        offset + other.span() <= self.span()
            && (ours.is_contiguous() || (ours.stride() > 0 && (0..theirs.shape().0).all(in_a_row)))
    }

    pub(super) fn bytes(&self) -> View<'_, u8> {
        let [width, pitch] = [self.shape.1, self.stride].map(|count| count * self.element_bytes);
        View::new_unchecked(self.start as *mut u8, self.shape.0, width, pitch, self.place())
    }

    pub(super) fn moved_to(&self, start: usize) -> Self {
        let mut moved = Self { start, ..self.clone() };
        moved.buffer = moved.find_buffer();
        moved
    }

    /// Whether it was in one of Keel's buffers, and that no longer exists.
    pub(super) fn is_gone(&self) -> bool {
        self.buffer.is_some() && self.find_buffer() != self.buffer
    }

    fn find_buffer(&self) -> Option<u64> {
        let pools = [self.device.pool(), self.device.pinned_pool()];
        pools.into_iter().filter(|_| self.span() > 0).find_map(|pool| pool.buffer_at(self.start))
    }

    fn place(&self) -> Place<'_> {
        if self.is_pinned { Place::Pinned(&self.device) } else { Place::Device(&self.device) }
    }
}

impl Call {
    /// `replay` makes the call again from what it is handed.
    pub fn new(
        operands: impl IntoIterator<Item = Result<Operand>>,
        scalars: &[f64],
        replay: impl Fn(&Stream, &Self) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let operands = operands.into_iter().collect::<Result<_>>()?;
        Ok(Self { operands, scalars: scalars.into(), note: None, replay: Box::new(replay) })
    }

    /// Attaches whatever its crate wants to know of it later.
    pub fn noting(self, note: impl Any + Send + Sync) -> Self {
        Self { note: Some(Box::new(note)), ..self }
    }

    /// Its note, if that is a `T`.
    pub fn note<T: Any>(&self) -> Option<&T> {
        self.note.as_ref()?.downcast_ref()
    }

    /// The same, to change.
    pub fn note_mut<T: Any>(&mut self) -> Option<&mut T> {
        self.note.as_mut()?.downcast_mut()
    }

    /// Makes the call on a stream of its device.
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        (self.replay)(stream, self)
    }

    /// Whether the order of two calls matters, if each touches nothing but its operands and writes
    /// only the first.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let disturbs = |writer: &Self, reader: &Self| {
            let target = writer.operands[0].bytes();
            reader.operands.iter().any(|operand| operand.bytes().overlaps(&target))
        };
        disturbs(self, other) || disturbs(other, self)
    }

    /// An operand to read. Its tape hands a call out only while the memory is alive.
    ///
    /// # Panics
    /// If `T` has another size than the type that it was recorded with.
    pub fn view<T: Pod>(&self, index: usize) -> View<'_, T> {
        let operand = &self.operands[index];
        assert_eq!(operand.element_bytes, size_of::<T>());
        View::new_unchecked(
            operand.start as *mut T,
            operand.shape.0,
            operand.shape.1,
            operand.stride,
            operand.place(),
        )
    }

    /// The operands from `first` on.
    pub fn views<T: Pod>(&self, first: usize) -> Vec<View<'_, T>> {
        (first..self.operands.len()).map(|index| self.view(index)).collect()
    }

    /// The first operand, which is the one that a call writes.
    pub fn target<T: Pod>(&self) -> ViewMut<'_, T> {
        ViewMut::new_unchecked(self.view(0))
    }
}
