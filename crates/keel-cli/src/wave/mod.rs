//! `keel wave`.

mod console;
mod ensemble;
mod flags;
mod long_options;
mod ranks;

use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use keel_core::{Device, DeviceChoice, Result};
use keel_wave::{Description, Model, Observation, Progress, Solver, clock_time};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::console::Console;
use self::flags::{Job, Mode};

/// easyWave's status for every failure.
const FAILURE: u8 = 255;
const VERSION: &str = concat!("Keel ", env!("CARGO_PKG_VERSION"), ", compatible with easyWave");

/// For `keel help wave`.
pub(crate) fn help() -> String {
    flags::usage("keel wave", Mode::Single) + "\n"
}

pub(crate) fn main(program: &str, words: &[OsString]) -> ExitCode {
    let asks =
        |options: &[&str]| words.iter().any(|word| options.iter().any(|option| word == option));
    if asks(&["--help", "-help", "-h", "--version"]) {
        console::print(&if asks(&["--version"]) {
            VERSION.into()
        } else {
            flags::usage(program, Mode::of(words))
        });
        return ExitCode::SUCCESS;
    }
    if Mode::of(words) == Mode::Single {
        console::print(&format!("\n{VERSION}"));
    }
    let outcome = Job::parse(words).and_then(|job| match (&job.grid, &job.source, job.seconds) {
        (Some(grid), Some(source), Some(seconds)) => match job.mode {
            Mode::Single => run(&job, words, grid, source, seconds),
            Mode::Ensemble => ensemble::run(&job, words, grid, source, seconds),
        },
        (grid, source, _) => {
            console::print(&flags::usage(program, job.mode));
            Console::new(false)?.warn(&job.warnings)?;
            let missing = if grid.is_none() {
                "-grid"
            } else if source.is_none() {
                if job.mode == Mode::Single { "-source" } else { "--sources" }
            } else {
                "-time"
            };
            _ = writeln!(io::stderr(), "{program}: {missing} is required");
            Ok(FAILURE)
        }
    });
    ExitCode::from(outcome.unwrap_or_else(|error| {
        console::report_failure(program, &error.to_string());
        FAILURE
    }))
}

/// Returns the exit status.
fn run(job: &Job, words: &[OsString], grid: &Path, source: &Path, seconds: f64) -> Result<u8> {
    let start = Instant::now();
    let mut console = start_log(job, words)?;
    let mut outputs = job.outputs.clone();
    for (gauge, file) in &job.observed {
        outputs.observations.push(Observation::read(gauge.as_encoded_bytes(), file)?);
    }
    let (model, device) = while_opening(job.device()?, || load(job, grid, source))?;
    let description = model.description().clone();
    console.log(&format!("peak uplift: {:.3} m", description.peak_uplift))?;
    log_settings(&mut console, job, &description)?;
    let mut solver = Solver::new(model, &device)?;

    let signal = catch_signals();
    let (loop_start, time_step) = (Instant::now(), description.time_step);
    let line_steps = description.steps_between(job.progress_interval);
    let (mut steps_told, mut logged) = (0, Ok(()));
    console.show_bar(description.steps_until(seconds), "model time {msg}");
    let progress = outputs.run(&mut solver, seconds, |progress| {
        let due = line_steps.into_iter().flat_map(|every| {
            (u64::next_multiple_of(steps_told, every)..progress.steps).step_by(every as usize)
        });
        let elapsed = loop_start.elapsed().as_millis();
        let line = |step| {
            format!(
                "Model time = {},   elapsed: {elapsed} msec",
                clock_time(step as f64 * time_step)
            )
        };
        let lines: Vec<_> = due.map(line).collect();
        steps_told = progress.steps;
        console.bar.set_position(progress.steps);
        console.bar.set_message(clock_time((progress.steps - 1) as f64 * time_step));
        if !lines.is_empty() {
            logged = console.say(&lines.join("\n"));
        }
        let must_stop = logged.is_err() || signal.load(Ordering::Relaxed) != 0;
        if must_stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    console.bar.finish_and_clear();
    logged?;
    if progress.steps < progress.total_steps {
        console.warn(&[format!(
            "interrupted after {} frame(s); there are no final files",
            progress.frames
        )])?;
        return Ok(128 + signal.load(Ordering::Relaxed) as u8);
    }
    console.say(&summary(job, &mut solver, progress, start)?)?;
    Ok(0)
}

fn start_log(job: &Job, words: &[OsString]) -> Result<Console> {
    let mut console = Console::new(!job.no_log)?;
    console.log(&format!("\n{VERSION}\n{}", words.join(" ".as_ref()).display()))?;
    console.warn(&job.warnings).map(|()| console)
}

/// Opening a GPU takes longer than reading most inputs, so the two overlap.
fn while_opening<T>(choice: DeviceChoice, load: impl FnOnce() -> Result<T>) -> Result<(T, Device)> {
    std::thread::scope(|scope| {
        let device = scope.spawn(|| Device::open(choice));
        Ok((load()?, device.join().expect("opening a device does not panic")?))
    })
}

fn load(job: &Job, grid: &Path, source: &Path) -> Result<Model> {
    let mut model = Model::load(grid, source, &job.parameters)?;
    if let Some(gauges) = &job.gauges {
        model.load_gauges(gauges)?;
    }
    Ok(model)
}

/// Lets the run finish the files that it is writing. Holds the signal's number once one came.
fn catch_signals() -> Arc<AtomicUsize> {
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)
            .expect("these can be caught");
    }
    caught
}

fn log_settings(console: &mut Console, job: &Job, description: &Description) -> Result<()> {
    console.warn(&description.warnings)?;
    if job.gauge_report {
        description.write_gauge_report("")?;
    }
    let grid = description.geometry;
    console.log(&format!("grid: {} x {} nodes, {grid}", grid.nx, grid.ny))?;
    console.log(&format!("timestep: {} sec", description.time_step))?;
    console.log(&format!("{:?}\n{:?}", job.parameters, job.outputs))?;
    let mut rejected = description.gauges.rejected.iter();
    rejected.try_for_each(|gauge| {
        console.log(&format!("rejected gauge: {} ({})", gauge.record, gauge.reason))
    })
}

fn rejections(description: &Description) -> impl Iterator<Item = String> {
    description
        .gauges
        .rejected
        .iter()
        .map(|gauge| format!("Rejected gauge {}: {}", gauge.name, gauge.reason))
}

fn summary(job: &Job, solver: &mut Solver, progress: Progress, start: Instant) -> Result<String> {
    let timings = solver.timings()?;
    let (device, Description { geometry, time_step, gauges, .. }) =
        (solver.device(), solver.description());
    let mut lines = vec![
        format!(
            "Finished {} steps of {time_step} s on {} x {} nodes in {:.2} s on {device} ({})",
            progress.steps,
            geometry.nx,
            geometry.ny,
            start.elapsed().as_secs_f64(),
            device.name()
        ),
        format!(
            "Wrote {}.*: maxima, arrival times, {} frame(s), {} gauge(s)",
            job.outputs.label.display(),
            progress.frames,
            gauges.accepted.len()
        ),
    ];
    let more = [&job.outputs.netcdf, &job.outputs.picture].into_iter().flatten();
    lines.extend(more.map(|path| format!("Wrote {}", path.display())));
    lines.extend(rejections(solver.description()));
    if job.verbose {
        let [runtime, setup, stepping] =
            [start.elapsed(), timings.setup, timings.stepping].map(|time| time.as_secs_f64());
        lines.push(format!(
            "Runtime: {runtime:.3} s (setup {setup:.3} s, stepping {stepping:.4} s, {} node-steps)",
            timings.node_steps
        ));
    }
    Ok(lines.join("\n"))
}
