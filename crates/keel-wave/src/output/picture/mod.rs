//! A figure of a run of the linear solver: the map of greatest heights, and gauges' series beside it.

mod heights;
pub(crate) mod overlays;
pub(crate) mod series;

use std::path::Path;

use keel_core::{Result, require};

pub(crate) use self::heights::Map;
use super::observation::Observation;
use crate::simulation::{Field, Simulation};

pub(crate) fn check_path(path: &Path) -> Result<()> {
    require!(
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("png")),
        "the picture {} must end in .png",
        path.display()
    );
    keel_core::internal::check_writable(path)
}

pub(crate) fn write(
    path: &Path,
    simulation: &mut dyn Simulation,
    observations: &[Observation],
) -> Result<()> {
    let (reached, whole) = (simulation.reached(0)?, simulation.description().geometry.whole());
    let window = if reached.nx.min(reached.ny) < 2 { whole } else { reached };
    let charts = series::charts(simulation, observations)?;
    let has_arrivals = simulation.has(Field::ArrivalTime);
    let arrivals =
        has_arrivals.then(|| simulation.field(0, Field::ArrivalTime, window)).transpose()?;
    let map = Map {
        title: format!("Greatest height within {}", overlays::duration(simulation.time())),
        heights: &simulation.field(0, Field::MaxHeight, window)?,
        depths: &simulation.field(0, Field::Depth, window)?,
        arrivals: arrivals.as_deref(),
        is_late: &[],
        geometry: simulation.description().geometry.crop(window),
        description: simulation.description(),
    };
    simulation.threads().install(|| map.write(path, charts))
}
