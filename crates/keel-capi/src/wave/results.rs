//! Reading a tsunami solver's state.

use std::ffi::c_char;

use ::keel_wave::{Field, Geometry, Solver, Timings, Window};
use keel_core::{Error, require};

use super::{Simulation, keel_wave, keel_wave_grid, with_solver};
use crate::device::{keel_device, number_of};
use crate::ffi;
use crate::status::{guard, keel_status};

/// One of `KEEL_WAVE_FIELD_*`.
pub type keel_wave_field = i32;

/// The height of the sea in metres; 0 on land.
pub const KEEL_WAVE_FIELD_HEIGHT: keel_wave_field = 0;
/// The greatest height so far; 0 on land and on the grid's edge.
pub const KEEL_WAVE_FIELD_MAX_HEIGHT: keel_wave_field = 1;
/// Seconds until the wave arrived, or -1.
pub const KEEL_WAVE_FIELD_ARRIVAL_TIME: keel_wave_field = 2;
/// The depth in metres that the solver uses; 0 on land.
pub const KEEL_WAVE_FIELD_DEPTH: keel_wave_field = 3;

/// A rectangle of nodes, counted from 0 at the south-west corner. It never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct keel_wave_window {
    /// The first column.
    pub i: usize,
    /// The first row.
    pub j: usize,
    /// Number of columns.
    pub nx: usize,
    /// Number of rows.
    pub ny: usize,
}

/// A simulation's shape and progress.
#[repr(C)]
pub struct keel_wave_info {
    /// The bathymetry's nodes.
    pub grid: keel_wave_grid,
    /// Seconds a step.
    pub time_step: f64,
    /// Steps asked for so far. Step n, counted from 0, has the time n * time_step.
    pub steps: u64,
    /// Gauges that were placed.
    pub gauge_count: usize,
    /// Messages for `keel_wave_get_warning`, among them one for each rejected gauge.
    pub warning_count: usize,
    /// Where it runs.
    pub device: keel_device,
}

/// A gauge, and what it has seen so far.
#[repr(C)]
pub struct keel_wave_gauge {
    /// Valid until the solver is freed.
    pub name: *const c_char,
    /// The column of its node.
    pub i: usize,
    /// The row of its node.
    pub j: usize,
    /// The node's depth in metres.
    pub depth: f64,
    /// What its heights are multiplied by.
    pub factor: f64,
    /// Seconds until the wave arrived, or -1.
    pub arrival_time: f64,
    /// The greatest height times the factor.
    pub max_height: f64,
}

/// Where a solver's time went.
#[repr(C)]
pub struct keel_wave_timings {
    /// Reading the inputs, computing the source and setting up the device.
    pub setup_seconds: f64,
    /// Stepping, measured on the device.
    pub stepping_seconds: f64,
    /// Steps times the nodes of the tiles that were not skipped.
    pub node_steps: u64,
}

/// Describes a solver without waiting for it. Pass `sizeof *info` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_get_info(
    wave: *const keel_wave,
    info: *mut keel_wave_info,
    size: usize,
) -> keel_status {
    let describe = |wave: &keel_wave| {
        let solver = &wave.solver.lock().solver;
        let Geometry { nx, ny, west, east, south, north } = solver.description().geometry;
        keel_wave_info {
            grid: keel_wave_grid { nx, ny, west, east, south, north },
            time_step: solver.description().time_step,
            steps: solver.steps(),
            gauge_count: wave.gauge_names.len(),
            warning_count: wave.warnings.len(),
            device: number_of(solver.device()),
        }
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_get_info", || unsafe {
        ffi::set_sized(info, size, "info", || ffi::borrow(wave, "wave").map(describe))
    })
}

/// Something in the input that the user should hear of. The text lives as long as the solver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_get_warning(
    wave: *const keel_wave,
    index: usize,
    text: *mut *const c_char,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_get_warning", || unsafe {
        ffi::set(text, "text", || {
            Ok(ffi::pick(&ffi::borrow(wave, "wave")?.warnings, index, "warning")?.as_ptr())
        })
    })
}

/// The active window: the interior nodes around all that the wave has reached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_get_window(
    wave: *mut keel_wave,
    window: *mut keel_wave_window,
) -> keel_status {
    let convert = |Window { i, j, nx, ny }| keel_wave_window { i, j, nx, ny };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_get_window", || unsafe {
        ffi::set(window, "window", || with_solver(wave, Solver::window).map(convert))
    })
}

/// Copies a field to host memory with room for `capacity` values: the nodes of any `window`, or
/// if that is null of the whole grid, row by row from the south.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_read_field(
    wave: *mut keel_wave,
    field: keel_wave_field,
    window: *const keel_wave_window,
    values: *mut f32,
    capacity: usize,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers. The values are only written.
    guard("keel_wave_read_field", || unsafe {
        let field = match field {
            KEEL_WAVE_FIELD_HEIGHT => Field::Height,
            KEEL_WAVE_FIELD_MAX_HEIGHT => Field::MaxHeight,
            KEEL_WAVE_FIELD_ARRIVAL_TIME => Field::ArrivalTime,
            KEEL_WAVE_FIELD_DEPTH => Field::Depth,
            _ => return Err(Error::InvalidArgument(format!("{field} is not a field"))),
        };
        let window = (!window.is_null()).then(|| ffi::borrow(window, "window")).transpose()?;
        let window = window.map(|&keel_wave_window { i, j, nx, ny }| Window { i, j, nx, ny });
        with_solver(wave, |solver| {
            let window = window.unwrap_or(solver.description().geometry.whole());
            let places = ffi::outputs(values, window.len().min(capacity), "values")?;
            solver.read_into(field, window, places.assume_init_mut())
        })
    })
}

/// Describes the gauge `index`, counted from 0 among those that were placed. Pass `sizeof *gauge`
/// as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_get_gauge(
    wave: *mut keel_wave,
    index: usize,
    gauge: *mut keel_wave_gauge,
    size: usize,
) -> keel_status {
    let describe = |wave: &keel_wave| {
        let name = ffi::pick(&wave.gauge_names, index, "gauge")?.as_ptr();
        let Simulation { solver, gauge_results } = &mut *wave.solver.lock();
        let (_, results) = match gauge_results {
            Some(current) if current.0 == solver.steps() => current,
            _ => gauge_results.insert((solver.steps(), solver.gauge_results()?)),
        };
        let (gauge, result) = (&solver.description().gauges.accepted[index], results[index]);
        Ok(keel_wave_gauge {
            name,
            i: gauge.i,
            j: gauge.j,
            depth: gauge.depth.into(),
            factor: gauge.factor.into(),
            arrival_time: result.arrival_time.map_or(-1.0, f64::from),
            max_height: result.max_height.into(),
        })
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_get_gauge", || unsafe {
        ffi::set_sized(gauge, size, "gauge", || describe(ffi::borrow(wave, "wave")?))
    })
}

/// Stores a gauge's first `capacity` samples (seconds, and heights times its factor), and in
/// `count` how many there are. `times` and `heights` may be null if `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_read_series(
    wave: *mut keel_wave,
    index: usize,
    times: *mut f64,
    heights: *mut f32,
    capacity: usize,
    count: *mut usize,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_read_series", || unsafe {
        let (times, heights) =
            (ffi::outputs(times, capacity, "times")?, ffi::outputs(heights, capacity, "heights")?);
        let count = ffi::output(count, "count")?;
        with_solver(wave, |solver| {
            let gauges = solver.description().gauges.accepted.len();
            require!(index < gauges, "there is no gauge {index} among {gauges}");
            let series = solver.gauge_series()?;
            let samples = series.times.iter().zip(series.heights.chunks(gauges));
            for ((time, height), (sample_time, row)) in times.iter_mut().zip(heights).zip(samples) {
                time.write(*sample_time);
                height.write(row[index]);
            }
            count.write(series.times.len());
            Ok(())
        })
    })
}

/// Where the time went so far. Pass `sizeof *timings` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_get_timings(
    wave: *mut keel_wave,
    timings: *mut keel_wave_timings,
    size: usize,
) -> keel_status {
    let convert = |timings: Timings| keel_wave_timings {
        setup_seconds: timings.setup.as_secs_f64(),
        stepping_seconds: timings.stepping.as_secs_f64(),
        node_steps: timings.node_steps,
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_get_timings", || unsafe {
        ffi::set_sized(timings, size, "timings", || with_solver(wave, Solver::timings).map(convert))
    })
}
