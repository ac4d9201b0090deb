//! Writing frames on other threads while the solver goes on.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use keel_core::{Error, Event, PinnedBuffer, Result};

use super::{FrameEntry, Outputs, tables};
use crate::{Geometry, Solver, surfer};

/// Frames in flight take at most this much host memory, unless one alone is larger.
const MEMORY_BUDGET: usize = 512 << 20;
const MAX_WRITERS: usize = 12;
/// Marks heights below the transparency height.
const TRANSPARENT: f32 = 9999.0;

type Slot = PinnedBuffer<f32>;
/// A writer sends back its slot and how it fared.
type Return = (Slot, Result<()>);

pub(super) struct FrameWriter<'a> {
    outputs: &'a Outputs,
    grid: Geometry,
    entries: Vec<FrameEntry>,
    max_in_flight: usize,
    in_flight: usize,
    spare: Vec<Slot>,
    returns: (Sender<Return>, Receiver<Return>),
}

struct Frame {
    path: PathBuf,
    geometry: Geometry,
    transparency: f32,
    copied: Event,
}

impl<'a> FrameWriter<'a> {
    pub(super) fn new(outputs: &'a Outputs, solver: &Solver) -> Self {
        let grid = solver.description().geometry;
        let writers = solver.threads.current_num_threads().clamp(2, MAX_WRITERS);
        let max_in_flight = (MEMORY_BUDGET / (4 * grid.whole().len())).clamp(1, writers);
        Self {
            outputs,
            grid,
            entries: Vec::new(),
            max_in_flight,
            in_flight: 0,
            spare: Vec::new(),
            returns: channel(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.entries.len()
    }

    /// Starts writing the heights after the solver's latest step.
    pub(super) fn take(&mut self, solver: &mut Solver, seconds: f64) -> Result<()> {
        let window = solver.window()?;
        self.collect(self.max_in_flight - 1)?;
        let mut slot = match self.spare.pop().filter(|slot| slot.view().shape().1 >= window.len()) {
            Some(slot) => slot,
            // Pinning is slow and the window grows, so leave it room.
            // SAFETY: only what the copy below has written is read.
            None => unsafe {
                Slot::uninitialized(
                    solver.device(),
                    self.grid.whole().len().min(window.len().max(1 << 20) * 4),
                )?
            },
        };
        let frame = Frame {
            path: self.outputs.path(&format!("2D.{:05}.ssh", seconds as u64)),
            geometry: self.grid.crop(window),
            transparency: self.outputs.transparency as f32,
            copied: solver.start_frame(window, slot.view_mut().columns(0..window.len())?)?,
        };
        let (path, returns) = (frame.path.clone(), self.returns.0.clone());
        let write = move || {
            let outcome = frame.write(&mut slot);
            _ = returns.send((slot, outcome));
        };
        thread::Builder::new().name("keel-frame".into()).spawn(write).map_err(Error::io(&path))?;
        self.in_flight += 1;
        self.entries.push((seconds, window));
        Ok(())
    }

    /// Waits for the frames taken so far, and writes their index.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.collect(0)?;
        match self.entries.is_empty() {
            true => Ok(()),
            false => tables::write_index(&self.outputs.path("2D.idx"), self.grid, &self.entries),
        }
    }

    /// Takes back the slots of finished writers, waiting until at most `allowed` are still at work.
    fn collect(&mut self, allowed: usize) -> Result<()> {
        loop {
            let returned = if self.in_flight > allowed {
                self.returns.1.recv().ok()
            } else {
                self.returns.1.try_recv().ok()
            };
            let Some((slot, outcome)) = returned else { return Ok(()) };
            self.in_flight -= 1;
            self.spare.push(slot);
            outcome?;
        }
    }
}

/// A writer that outlived a failed run could leave its temporary file behind at exit.
impl Drop for FrameWriter<'_> {
    fn drop(&mut self) {
        while self.collect(0).is_err() {}
    }
}

impl Frame {
    fn write(&self, slot: &mut Slot) -> Result<()> {
        self.copied.synchronize()?;
        // SAFETY: the only work on the slot was the copy that has just been waited for.
        let heights = unsafe { &mut slot.host_unsynchronized()[..self.geometry.whole().len()] };
        if self.transparency > 0.0 {
            heights
                .iter_mut()
                .filter(|h| h.abs() < self.transparency)
                .for_each(|h| *h = TRANSPARENT);
        }
        surfer::write_binary(&self.path, self.geometry, [-1.0, 1.0], heights)
    }
}
