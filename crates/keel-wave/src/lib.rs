//! Tsunamis, from the earthquake to the flooded land. Every device and thread count gives the same
//! bits.
//!
//! A [`scenario::ScenarioFile`] describes a run with flooding, and a [`ScenarioRun`] takes it to
//! its results.
//!
//! The linear solver has easyWave's scheme, inputs and outputs. A [`Model`] is its checked input,
//! a [`Solver`] steps that on a device, and [`Outputs`] drives it to the end while writing
//! easyWave's files, NetCDF and a picture.
//!
//! Both are a [`Simulation`], and an [`Ensemble`] runs many sources on either.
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

mod description;
pub mod domain;
pub mod engine;
mod ensemble;
mod family;
mod gauges;
mod identity;
pub mod observed;
mod output;
mod parameters;
pub mod results;
mod run;
mod runner;
pub mod scenario;
mod simulation;
mod source;

pub use bstr::BString;
pub use description::Description;
pub use engine::linear::{Basin, Model, Solver};
pub use ensemble::{
    Alone, Deferred, Ensemble, EnsembleProgress, EnsembleReport, FailedScenario, GaugeRecord,
    GaugeRecords, Scenario, ScenarioSource, Team,
};
pub use gauges::*;
pub use keel_geo::{
    Coordinates, Geometry, Grid, LengthUnit, Positive, Region, Selection, Utc, Window,
};
use keel_geo::{bad_data, require_data, surfer, table, text, within};
#[doc(hidden)]
pub use output::clock_time;
pub use output::{Observation, Outputs};
pub use parameters::Parameters;
pub use run::Progress;
pub use runner::ScenarioRun;
pub use simulation::{Field, GaugeResult, Series, Simulation, Timings, VolumeBalance};
pub use source::*;

/// What only Keel's other crates use. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::ensemble::{Format, Store, check_return_periods, height_at_rate};
    pub use crate::identity::Identity;
    pub use crate::output::label::remove_stale;
    pub use crate::output::netcdf::{Labels, Stations};
}

const GRAVITY: f64 = 9.81;
/// The Earth's rotation in radians a second.
const ROTATION: f64 = 7.29e-5;

/// A step's time to the nanosecond, so that 3000 steps of 0.1 s are not just short of 5 minutes.
fn time_of(step: u64, time_step: f64) -> f64 {
    let seconds = step as f64 * time_step;
    seconds.trunc() + (seconds.fract() * 1e9).round() / 1e9
}
