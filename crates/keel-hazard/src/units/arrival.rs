//! Whether the run was long enough for the units' waves to reach the gauges. If it was not, a gauge
//! would pass for safe.

use keel_wave::domain::Terrain;
use keel_wave::internal::GRAVITY;

use super::{UnitGauge, UnitSources};

/// How far the waves of some units have come when their runs end.
pub(crate) struct Arrivals<'a> {
    sea: &'a Terrain,
    centres: Vec<[f64; 2]>,
    /// Metres.
    reach: f64,
    units: Option<&'a UnitSources>,
}

impl<'a> Arrivals<'a> {
    /// `units` are the waves from these centres, if they were computed.
    pub(crate) fn new(
        sea: &'a Terrain,
        centres: Vec<[f64; 2]>,
        seconds: f64,
        units: Option<&'a UnitSources>,
    ) -> Self {
        Self { sea, centres, reach: seconds * (GRAVITY * mean_depth(sea)).sqrt(), units }
    }

    /// The share of the units whose waves have yet to reach a gauge.
    pub(crate) fn late_share(&self, gauge: &UnitGauge) -> f64 {
        let Self { sea, centres, reach, units } = self;
        let recorded = units.and_then(|it| it.gauges.iter().position(|own| own == gauge));
        // A series alone cannot tell, since the ground moves the sea a little far ahead of a wave.
        let is_late = |unit: &usize| {
            sea.coordinates.distance(centres[*unit], gauge.position, sea.radius) > *reach
                || units.zip(recorded).is_some_and(|(it, nth)| is_arriving(it.series(*unit, nth)))
        };
        (0..centres.len()).filter(is_late).count() as f64 / centres.len() as f64
    }
}

/// Whether its last tenth dwarfs all that came before.
fn is_arriving(series: &[f32]) -> bool {
    let greatest = |heights: &[f32]| heights.iter().fold(0.0, |most, it| it.abs().max(most));
    let (before, end) = series.split_at(series.len() * 9 / 10);
    greatest(end) > 2.0 * greatest(before)
}

fn mean_depth(sea: &Terrain) -> f64 {
    let depths = sea.elevation.iter().map(|bed| f64::from(sea.sea_level - bed));
    let wet = depths.filter(|depth| *depth > 0.0);
    let (sum, count) = wet.fold((0.0, 0usize), |(sum, count), depth| (sum + depth, count + 1));
    sum / count.max(1) as f64
}
