//! Hazard curves at gauges, and what contributes to them.

mod levels;
mod peaks;
mod summing;
mod tally;

use keel_wave::internal::height_at_rate;

use self::levels::{LEVELS, level};
pub(crate) use self::levels::{Levels, MAIN_EVERY};
pub(crate) use self::peaks::Responses;
pub(crate) use self::summing::{CHUNK, Summing};
use self::tally::CLASSES;
pub(crate) use self::tally::{Shape, Tally};
use crate::units::{Arrivals, UnitGauge};

/// How often the peak of a tsunami exceeds each height, at some gauges.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curves {
    /// Where they are for.
    pub gauges: Vec<UnitGauge>,
    /// Rising metres against the shore, or of flow depth on land.
    pub levels: Vec<f64>,
    /// For each gauge, the times a year that each level is exceeded.
    pub rates: Vec<Vec<f64>>,
    /// The middles of classes of magnitude that are 0.1 wide.
    pub magnitudes: Vec<f64>,
    /// For each gauge and return period.
    pub heights: Vec<Vec<ReturnHeight>>,
    /// For each gauge, whether the runs end before all units' waves have come. Its rates and heights
    /// are then only lower bounds.
    pub is_cut_short: Vec<bool>,
}

/// The height that is exceeded once in a return period, and the earthquakes that exceed it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReturnHeight {
    /// Years.
    pub period: f64,
    /// Metres. It is 0 if even a wave of 1 mm is rarer, and so are the shares then.
    pub height: f64,
    /// The share of each class of [`Curves::magnitudes`].
    pub by_magnitude: Vec<f64>,
    /// The share of the ruptures that were drawn around each unit.
    pub by_place: Vec<f64>,
}

impl Curves {
    pub(crate) fn new(
        (shape, tally): (&Shape, &Tally),
        gauges: Vec<UnitGauge>,
        (arrivals, seconds): (&Arrivals, f64),
        return_periods: &[f64],
    ) -> Self {
        let levels: Vec<_> = (0..LEVELS).map(level).collect();
        let rates_at = |gauge: usize| {
            tally.exceeding(gauge).into_iter().map(|sum| sum as f64 * shape.quantum).collect()
        };
        let rates: Vec<Vec<f64>> = (0..gauges.len()).map(rates_at).collect();
        let return_height = |gauge: usize, period: f64| {
            let curve = levels.iter().zip(&rates[gauge]).map(|(level, rate)| [*level, *rate]);
            let height = height_at_rate(curve, levels[LEVELS - 1], 1.0 / period);
            let (rates, rate) = (&rates[gauge], 1.0 / period);
            let by_magnitude = shares(rates, 1, rate, |at| tally.classes_exceeding(gauge, at));
            let by_place = shares(rates, MAIN_EVERY, rate, |at| tally.places_exceeding(gauge, at));
            ReturnHeight { period, height, by_magnitude, by_place }
        };
        let heights =
            |gauge| return_periods.iter().map(|years| return_height(gauge, *years)).collect();
        Self {
            heights: (0..gauges.len()).map(heights).collect(),
            magnitudes: shape.classes.clone().map(|class| (class as f64 + 0.5) / CLASSES).collect(),
            is_cut_short: gauges.iter().map(|gauge| arrivals.is_late(gauge, seconds)).collect(),
            gauges,
            levels,
            rates,
        }
    }

    /// A gauge's name in all results, none of which may let a lower bound pass for more.
    pub(crate) fn label(&self, gauge: usize) -> String {
        let remark = if self.is_cut_short[gauge] { " (run too short)" } else { "" };
        format!("{}{remark}", self.gauges[gauge].name)
    }
}

/// The parts of the rate with the highest peaks. `exceeding` gives them at every so many levels.
/// Between two of those, each has the share of what is taken that it has of all there.
fn shares(
    rates: &[f64],
    every: usize,
    rate: f64,
    exceeding: impl Fn(usize) -> Vec<u64>,
) -> Vec<f64> {
    let rates: Vec<_> = rates.iter().step_by(every).collect();
    let above = rates.partition_point(|own| **own >= rate).min(rates.len() - 1);
    let high = exceeding(above);
    let Some(below) = above.checked_sub(1) else { return vec![0.0; high.len()] };
    let between = (rates[below] - rates[above]).max(f64::MIN_POSITIVE);
    let taken = ((rate - rates[above]) / between).clamp(0.0, 1.0);
    let part = |(low, high): (u64, u64)| high as f64 + taken * (low - high) as f64;
    let parts: Vec<_> = exceeding(below).into_iter().zip(high).map(part).collect();
    let whole: f64 = parts.iter().sum();
    parts.into_iter().map(|part| part / whole).collect()
}

impl ReturnHeight {
    /// Of the earthquakes that exceed it, if any does.
    pub fn mean_magnitude(&self, curves: &Curves) -> Option<f64> {
        let terms = self.by_magnitude.iter().zip(&curves.magnitudes);
        (self.height > 0.0).then(|| terms.map(|(share, magnitude)| share * magnitude).sum())
    }

    /// The unit with the greatest share, if any has one.
    pub fn likeliest_place(&self) -> Option<usize> {
        let places = (0..self.by_place.len()).filter(|unit| self.by_place[*unit] > 0.0);
        places.max_by(|a, b| self.by_place[*a].total_cmp(&self.by_place[*b]))
    }
}
