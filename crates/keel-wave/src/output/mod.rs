//! Driving a solver to the end while writing easyWave's files.

mod frames;
mod tables;

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use keel_core::{Result, require};

use self::frames::FrameWriter;
use crate::parameters::require_non_negative;
use crate::{Description, Field, Solver, Window, surfer};

/// How long the host may go without reporting progress.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// Which files a run writes. The defaults are easyWave's, and each field names its flag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outputs {
    /// The start of every file's path (`-label`).
    pub label: OsString,
    /// Seconds between frames, rounded up to whole steps; 0 writes none (`-propagation`).
    pub frame_interval: f64,
    /// Smaller heights are written as 9999 in frames (`-ssh_transparency`).
    pub transparency: f64,
    /// Seconds of real time between early copies of the final files; 0 writes none (`-dump`).
    pub dump_interval: f64,
}

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Steps finished.
    pub steps: u64,
    /// Steps in the whole run.
    pub total_steps: u64,
    /// Frames taken.
    pub frames: usize,
}

impl Default for Outputs {
    fn default() -> Self {
        Self { label: "eWave".into(), frame_interval: 300.0, transparency: 0.0, dump_interval: 0.0 }
    }
}

impl Description {
    /// The number of steps whose time is at most `seconds`.
    pub fn steps_until(&self, seconds: f64) -> u64 {
        ((seconds / self.time_step) as u64).saturating_add(1)
    }

    /// An interval as a whole number of steps, rounded up; `None` for 0.
    pub fn steps_between(&self, seconds: f64) -> Option<u64> {
        (seconds > 0.0).then(|| (seconds / self.time_step).ceil() as u64)
    }

    /// Writes poi_accepted.lst and poi_rejected.lst, unless the gauges were given by index.
    pub fn write_gauge_report(&self, folder: impl AsRef<Path>) -> Result<()> {
        tables::write_report(self, folder.as_ref())
    }
}

impl Outputs {
    /// Takes the steps up to the time `seconds`, writing frames meanwhile and the final files after.
    ///
    /// `observe` is called several times a second, and may stop the run: the frames so far are
    /// then kept and indexed, but there are no final files. Every file appears whole or not at all.
    pub fn run(
        &self,
        solver: &mut Solver,
        seconds: f64,
        mut observe: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Progress> {
        require_non_negative(&[
            ("the time to simulate", seconds),
            ("the frame interval", self.frame_interval),
            ("the transparency height", self.transparency),
            ("the dump interval", self.dump_interval),
        ])?;
        let description = solver.description();
        let (total_steps, frame_steps) =
            (description.steps_until(seconds), description.steps_between(self.frame_interval));
        require!(
            total_steps < u32::MAX.into(),
            "{seconds} s take {total_steps} steps, more than the limit of 2^32"
        );
        let named_apart =
            frame_steps.is_none_or(|steps| steps as f64 * description.time_step >= 1.0);
        require!(
            named_apart,
            "frames are named by whole seconds, so they must be at least 1 s apart"
        );
        // An unwritable label should not show only after hours of stepping.
        keel_core::check_writable(&self.path("2D.sshmax"))?;

        let mut frames = FrameWriter::new(self, solver);
        let (mut stretch, mut last_dump) = (64, Instant::now());
        let progress = |solver: &Solver, frames: &FrameWriter| Progress {
            steps: solver.steps(),
            total_steps,
            frames: frames.count(),
        };
        while solver.steps() < total_steps {
            let (start, done) = (Instant::now(), solver.steps());
            let frame_end = frame_steps
                .and_then(|steps| done.checked_next_multiple_of(steps))
                .map(|step| step + 1);
            let end = total_steps.min(frame_end.unwrap_or(u64::MAX)).min(done + stretch);
            solver.advance(end - done)?;
            solver.synchronize()?;
            let steps_in_interval =
                (end - done) as f64 * REPORT_INTERVAL.div_duration_f64(start.elapsed());
            // Whole passes cost least, and 16 steps are whole passes on both backends.
            stretch =
                (steps_in_interval as u64).clamp(1, 4 * stretch).next_multiple_of(16).min(1 << 20);
            if Some(end) == frame_end {
                frames.take(solver)?;
            }
            if self.dump_interval > 0.0 && last_dump.elapsed().as_secs_f64() >= self.dump_interval {
                frames.finish()?;
                self.write_results(solver)?;
                last_dump = Instant::now();
            }
            if observe(progress(solver, &frames)).is_break() && end < total_steps {
                return frames.finish().map(|()| progress(solver, &frames));
            }
        }
        self.write_results(solver)?;
        frames.finish().map(|()| progress(solver, &frames))
    }

    /// Writes the maxima, the arrival times and the gauge files as they stand now.
    pub fn write_results(&self, solver: &mut Solver) -> Result<()> {
        let window = solver.window()?;
        let (maxima, mut arrivals) =
            (solver.read(Field::MaxHeight, window)?, solver.read(Field::ArrivalTime, window)?);
        let (threads, geometry) =
            (solver.threads.clone(), solver.description().geometry.crop(window));
        let write = |suffix: &str, values: &[f32]| {
            surfer::write_binary(&self.path(suffix), geometry, [0.0, 1.0], values)
        };
        let (mut maxima_written, mut arrivals_written) = (Ok(()), Ok(()));
        let gauges_written = threads.in_place_scope(|scope| {
            scope.spawn(|_| maxima_written = write("2D.sshmax", &maxima));
            scope.spawn(|_| {
                arrivals.iter_mut().for_each(|time| *time /= 60.0);
                arrivals_written = write("2D.time", &arrivals);
            });
            tables::write_gauges(self, solver)
        });
        maxima_written.and(arrivals_written).and(gauges_written)
    }

    fn path(&self, suffix: &str) -> PathBuf {
        let mut path = self.label.clone();
        path.extend([".", suffix].map(OsString::from));
        path.into()
    }
}

/// Seconds as HH:MM:SS.
pub fn clock_time(seconds: f64) -> String {
    let seconds = seconds as u64;
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// A frame's time in seconds, and its nodes.
type FrameEntry = (f64, Window);
