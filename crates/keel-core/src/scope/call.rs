//! A held call, and what is made of a list of them.

use std::any::Any;

use smallvec::SmallVec;

use super::work::Work;
use crate::operand::{Extent, Operand};
use crate::{Result, Stream};

/// A loop that frees buffers and makes no call must not grow the list for ever.
const MOST_FREED: usize = 64;

/// Most calls have so few operands that they need no allocation.
pub type Operands = SmallVec<[Operand; 4]>;

/// One call of an operation.
#[derive(Default)]
pub struct Call {
    /// In the order declared, and then its scratch memory.
    pub operands: Operands,
    /// What it submitted. Without any, the planner makes the work from the note.
    pub work: SmallVec<[Work; 1]>,
    /// Whether its first kernel may start while independent ones still run.
    pub may_overlap: bool,
    /// The host waits for its result, and takes that as proof that all earlier calls have run.
    pub is_awaited: bool,
    /// What its crate wants to know of it when planning.
    pub note: Option<Box<dyn Any + Send + Sync>>,
    /// The buffers that were freed before the next call.
    pub freed: SmallVec<[Extent; 1]>,
    /// Counts the thread's calls, to tell a call's further work from the next call's.
    pub(super) number: u64,
    /// It has returned without a failure, and no bad index can make it skip an element.
    pub writes_as_declared: bool,
}

/// The note of a call that moves bytes, whatever their type. Its target is its first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bytes {
    /// From its second operand.
    Copy,
    /// These, over and over along each row.
    Fill([u8; 8]),
}

/// Work that has the effect of some calls.
#[derive(Default)]
pub struct Plan {
    /// In the order of submission.
    pub work: Vec<Work>,
    /// The number of calls that run, where those that are fused count as one.
    pub passes: usize,
    /// Planning again later may give faster work.
    pub is_provisional: bool,
}

/// Fuses and orders calls. It may run on any thread, and neither allocates buffers nor submits.
pub type Planner = fn(&Stream, &[Call]) -> Result<Plan>;

impl Call {
    /// Its note, if that is a `T`.
    pub fn note<T: Any>(&self) -> Option<&T> {
        self.note.as_ref()?.downcast_ref()
    }

    /// Adds `work` of the call that is `open` to a list of calls. Without work, that is all of it.
    pub(super) fn append(calls: &mut Vec<Self>, open: &mut Self, work: Option<Work>) {
        match calls.last_mut().filter(|last| last.number == open.number) {
            Some(call) => {
                call.operands.clone_from(&open.operands);
                call.work.extend(work);
            }
            None => calls.push(Self {
                operands: Operands::from_slice(&open.operands),
                writes_as_declared: work.is_none(),
                work: work.into_iter().collect(),
                may_overlap: std::mem::take(&mut open.may_overlap),
                is_awaited: open.is_awaited,
                note: open.note.take(),
                freed: SmallVec::new(),
                number: open.number,
            }),
        }
    }

    /// Tells a list of calls that `closed` has returned.
    pub(super) fn close(calls: &mut [Self], closed: &Self) {
        if let Some(call) = calls.last_mut().filter(|last| last.number == closed.number) {
            call.writes_as_declared = closed.writes_as_declared;
        }
    }

    /// Tells a list of calls that a buffer was freed after them.
    pub(super) fn note_freed(calls: &mut [Self], memory: Extent) {
        if let Some(call) = calls.last_mut().filter(|last| last.freed.len() < MOST_FREED) {
            call.freed.push(memory);
        }
    }
}

impl Bytes {
    /// A fill with `pattern`, if that repeats within 8 bytes.
    pub(crate) fn fill(pattern: &[u8]) -> Option<Self> {
        let repeated = || std::array::from_fn(|index| pattern[index % pattern.len()]);
        8usize.is_multiple_of(pattern.len()).then(|| Self::Fill(repeated()))
    }
}
