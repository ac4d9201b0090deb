//! Unit sources: the waves of a table's rectangles, one at a time.

mod arrival;
mod compute;
mod file;
mod map;
mod table;

use keel_wave::internal::Identity;
use keel_wave::{Coordinates, Fault, Gauge, Source};

pub(crate) use self::arrival::Arrivals;
pub(crate) use self::map::UnitMap;
pub(crate) use self::table::{centre, is_within, rectangle, rectangles_of};

/// The waves that 1 m of slip on each of some rectangles makes at some gauges. Those of any slip
/// on them are sums of these.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitSources {
    /// Each has 1 m of slip and a size, and is in the grid's coordinates.
    pub faults: Vec<Fault>,
    /// Where the waves were sampled.
    pub gauges: Vec<UnitGauge>,
    /// The seconds of the samples.
    pub times: Vec<f64>,
    /// Those of the grid.
    pub coordinates: Coordinates,
    /// What the user should hear of. The file does not keep them.
    pub warnings: Vec<String>,
    /// For each unit, each gauge's series.
    heights: Vec<f32>,
    /// A hash of the scenario and the table that they were computed from.
    identity: u64,
}

/// A gauge on its node.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitGauge {
    /// Its name.
    pub name: String,
    /// The node's longitude and latitude, or x and y.
    pub position: [f64; 2],
    /// The node's depth in metres; 0 on land.
    pub depth: f32,
}

impl From<&Gauge> for UnitGauge {
    fn from(gauge: &Gauge) -> Self {
        let name = gauge.site.name.to_string();
        Self { name, position: gauge.position.into(), depth: gauge.depth }
    }
}

impl UnitSources {
    /// One unit's wave at one gauge, in metres against the shore.
    pub fn series(&self, unit: usize, gauge: usize) -> &[f32] {
        let samples = self.times.len();
        &self.heights[(unit * self.gauges.len() + gauge) * samples..][..samples]
    }

    /// The wave at a gauge from the metres of slip on some units.
    pub fn sum(&self, slips: impl IntoIterator<Item = (usize, f64)>, gauge: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.times.len()];
        for (unit, slip) in slips {
            let terms = sums.iter_mut().zip(self.series(unit, gauge));
            terms.for_each(|(sum, height)| *sum += slip * f64::from(*height));
        }
        sums
    }

    /// Adds every sample, since another program may have changed those of a file.
    pub(crate) fn identify(&self, identity: &mut Identity) {
        identity.numbers([self.gauges.len() as f64, self.times.len() as f64]);
        identity.bytes(bytemuck::cast_slice(&self.heights));
    }

    /// The source that has these metres of slip on the units, in their order.
    pub fn source(&self, slips: &[f64]) -> Source {
        slipping(&self.faults, slips.iter().copied().enumerate())
    }
}

/// The source with metres of slip on some of the faults.
pub(crate) fn slipping(faults: &[Fault], slips: impl Iterator<Item = (usize, f64)>) -> Source {
    let with_slip = |(unit, slip): (usize, f64)| {
        let mut fault = faults[unit].clone();
        fault.slip = Some(slip);
        fault
    };
    Source::Faults(slips.filter(|(_, slip)| *slip != 0.0).map(with_slip).collect())
}
