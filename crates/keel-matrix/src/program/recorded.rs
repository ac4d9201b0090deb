//! Calls that are recorded once and run many times.

use keel_core::internal::scope::{Plan, Recording, Tape};
use keel_core::{Device, Result, Stream};

use super::plan::plan;
use crate::ops::random::RecordedDraw;

/// Recorded calls, which run again with nothing changed but their random numbers. They are fused
/// as in a [`crate::Scope`], which is the way to go when anything else changes.
///
/// ```
/// use keel_core::{Buffer, Device};
/// use keel_matrix::{Function, Input, Program, Recording, map};
///
/// let stream = Device::default_device()?.current_stream();
/// let mut x = Buffer::from_slice(&stream, &[1.0f32, 2.0])?;
/// let recording = Recording::begin(stream.device())?;
/// map(&stream, x.view_mut(), Function::Scale, &[Input::Target], &[3.0])?;
/// map(&stream, x.view_mut(), Function::Shift, &[Input::Target], &[1.0])?;
/// let mut program = Program::new(recording)?;
///
/// // SAFETY: nothing else uses `x` meanwhile.
/// unsafe { program.run(&stream)? };
/// assert_eq!(stream.download(x.view())?, [4.0, 7.0]);
/// # Ok::<(), keel_core::Error>(())
/// ```
pub struct Program {
    tape: Tape,
    plan: Plan,
}

impl Program {
    /// Ends a recording.
    pub fn new(recording: Recording) -> Result<Self> {
        let mut tape = Tape::try_from(recording)?;
        let plan = plan(&tape.device().current_stream(), tape.calls())?;
        Ok(Self { tape, plan })
    }

    /// The device that it was recorded on.
    pub fn device(&self) -> &Device {
        self.tape.device()
    }

    /// How many steps a run takes, where a fused stretch of calls counts as one.
    pub fn passes(&self) -> Result<usize> {
        Ok(self.plan.passes)
    }

    /// Queues the calls. Fails, before it queues any, if a buffer that they use was freed.
    ///
    /// # Safety
    /// A program borrows nothing, so the caller could make the recorded calls now: no other thread
    /// uses their operands, no slice of one is alive, and memory that is not Keel's is still valid.
    pub unsafe fn run(&mut self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise; the plan has the effect of the calls.
        unsafe { self.tape.run(stream, &self.plan.work)? };
        let mut has_changed = self.plan.is_provisional;
        for call in self.tape.calls() {
            if let Some(draw) = call.note.as_mut().and_then(|it| it.downcast_mut::<RecordedDraw>())
            {
                call.work = [draw.next_work(stream)?].into();
                has_changed = true;
            }
        }
        if has_changed {
            self.plan = plan(stream, self.tape.calls())?;
        }
        Ok(())
    }
}
