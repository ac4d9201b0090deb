//! A tsunami solver: the linear long-wave equations on a longitude-latitude grid, with easyWave's
//! scheme, inputs and outputs. Every device and thread count gives the same bits.
//!
//! A [`Model`] is the checked input, a [`Solver`] steps it on a device, and [`Outputs`] drives a
//! solver to the end while writing easyWave's files, NetCDF and a picture. An [`Ensemble`] runs
//! many sources in one [`Basin`].
//!
//! ```
//! use keel_core::Device;
//! use keel_wave::{Field, Geometry, Grid, Model, Parameters, Solver, Source};
//!
//! let area = Geometry { nx: 61, ny: 61, west: 0.0, east: 10.0, south: 0.0, north: 10.0 };
//! let bathymetry = Grid { geometry: area, values: vec![-4000.0; 61 * 61] };
//! let fault = "-location 5 5 20 -strike 0 -dip 15 -rake 90 -mw 8.5".parse()?;
//! let model = Model::new(bathymetry, &Source::Faults(vec![fault]), &Parameters::default())?;
//!
//! let mut solver = Solver::new(model, &Device::default_device()?)?;
//! solver.advance(100)?;
//! let window = solver.window()?;
//! assert!(solver.read(Field::MaxHeight, window)?.iter().any(|height| *height > 1.0));
//! # Ok::<(), keel_core::Error>(())
//! ```

mod ensemble;
mod gauges;
mod grid;
mod model;
mod output;
mod parameters;
mod raster;
mod sea;
mod solver;
mod source;
mod surfer;
mod table;
mod text;

pub use bstr::BString;
pub use ensemble::{
    Alone, Ensemble, EnsembleProgress, EnsembleReport, FailedScenario, Scenario, ScenarioSource,
    Team,
};
pub use gauges::{Gauge, GaugeList, GaugeSite, RejectedGauge};
pub use grid::{Geometry, Grid, Window};
pub use model::{Basin, Description, Model};
#[doc(hidden)]
pub use output::clock_time;
pub use output::{Observation, Outputs, Progress};
pub use parameters::Parameters;
pub use raster::{Region, Selection};
pub use solver::{Field, GaugeResult, Series, Solver, Timings};
pub use source::{Fault, ReferencePoint, Source};

keel_core::debug_as!(Solver, |solver| { device: solver.device(), steps: solver.steps() });

/// The Earth's radius in metres, as easyWave has it.
const EARTH_RADIUS: f64 = 6_384_000.0;
const GRAVITY: f64 = 9.81;
/// The Earth's rotation in radians a second.
const ROTATION: f64 = 7.29e-5;

/// A step's time to the nanosecond, so that 3000 steps of 0.1 s are not just short of 5 minutes.
fn time_of(step: u64, time_step: f64) -> f64 {
    let seconds = step as f64 * time_step;
    seconds.trunc() + (seconds.fract() * 1e9).round() / 1e9
}

/// Returns [`keel_core::Error::InvalidData`] with a formatted message unless the condition holds.
macro_rules! require_data {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err(keel_core::Error::InvalidData(format!($($message)+))),
        }
    };
}
use require_data;

/// For `map_err`: a library's complaint about a file.
fn bad_data(complaint: impl std::fmt::Display) -> keel_core::Error {
    keel_core::Error::InvalidData(complaint.to_string())
}

/// For `map_err`: says where bad data came from.
fn within(place: impl std::fmt::Display) -> impl FnOnce(keel_core::Error) -> keel_core::Error {
    use keel_core::Error::InvalidData;
    move |error| match error {
        InvalidData(message) => InvalidData(format!("{place}: {message}")),
        other => other,
    }
}
