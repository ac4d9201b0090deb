//! Whether the run was long enough for the units' waves to reach the gauges. If it was not, a gauge
//! would pass for safe.

use std::collections::HashSet;

use keel_core::Result;
use keel_wave::domain::{Domain, TravelTimes};

use super::{UnitGauge, UnitSources};

/// When the waves of the units that can slip come.
pub(crate) struct Arrivals {
    pub times: TravelTimes,
    /// The places of the gauges at which a unit's series ends as its wave comes in, which it does
    /// later than `times` says where the water is shallow.
    still_rising: HashSet<[u64; 2]>,
}

impl Arrivals {
    /// `centres` has each unit's, and `units` their waves, if those were computed.
    pub(crate) fn new(
        domain: &Domain,
        centres: &[[f64; 2]],
        slipping: &[usize],
        units: Option<&UnitSources>,
    ) -> Result<Self> {
        let origins: Vec<_> = slipping.iter().map(|unit| centres[*unit]).collect();
        let mut still_rising = HashSet::new();
        if let Some(units) = units {
            for (nth, gauge) in units.gauges.iter().enumerate() {
                if is_arriving(slipping.iter().map(|unit| units.series(*unit, nth))) {
                    still_rising.insert(place(gauge));
                }
            }
        }
        Ok(Self {
            times: TravelTimes::latest(&domain.terrain, &domain.nests, &origins)?,
            still_rising,
        })
    }

    /// Whether some wave has yet to reach a gauge after so many seconds. A series alone cannot
    /// tell, since the ground moves the sea a little far ahead of a wave.
    pub(crate) fn is_late(&self, gauge: &UnitGauge, seconds: f64) -> bool {
        self.times.at(gauge.position) > seconds || self.still_rising.contains(&place(gauge))
    }
}

fn place(gauge: &UnitGauge) -> [u64; 2] {
    gauge.position.map(f64::to_bits)
}

/// Whether the last tenth of one of a gauge's series dwarfs what came before. Where the waves of
/// other units were five times as high, it must do so tenfold, which no mere echo does.
fn is_arriving<'a>(all: impl Iterator<Item = &'a [f32]>) -> bool {
    let greatest = |heights: &[f32]| heights.iter().fold(0.0, |most, it| it.abs().max(most));
    let split = |series: &'a [f32]| <[_; 2]>::from(series.split_at(series.len() * 9 / 10));
    let heights: Vec<[f32; 2]> = all.map(|series| split(series).map(greatest)).collect();
    let notable = greatest(heights.as_flattened()) / 5.0;
    heights.iter().any(|&[before, end]| end > before * if end > notable { 2.0 } else { 10.0 })
}
