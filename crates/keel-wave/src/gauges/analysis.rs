//! What one gauge saw, measured against a shore that moves with the earthquake.

use super::list::Gauge;

/// The sea has moved once it is this share of its greatest excursion from where it was.
const THRESHOLD_SHARE: f64 = 0.05;
/// In metres: a move this large counts however large the later waves are.
const GREATEST_THRESHOLD: f64 = 0.1;
/// A crest has passed once the sea has fallen by this share of its height.
const FALL_AFTER_CREST: f64 = 0.25;
/// Swings under this share of the largest do not count towards the period.
const LEAST_SWING: f64 = 0.2;
/// The linear equations neglect the height beside the depth, and fail beyond this ratio.
const LINEAR_LIMIT: f64 = 0.1;

/// What a gauge saw. Heights are plain metres against the shore, without Green's law, and times
/// are seconds. What did not happen within the run is `None`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GaugeSummary {
    /// The gauge.
    pub gauge: Gauge,
    /// The metres by which the source lifted the bed under it.
    pub shore_uplift: f64,
    /// The height that counts as a move.
    pub threshold: f64,
    /// When the sea first moved up or down, or first reached a gauge on land.
    pub arrival: Option<f64>,
    /// When it first stood higher than before.
    pub first_rise: Option<f64>,
    /// The top of the first wave.
    pub first_crest: Option<Extreme>,
    /// The highest level.
    pub peak: Option<Extreme>,
    /// The lowest level.
    pub trough: Option<Extreme>,
    /// The highest level above the still level, which does not move with the shore.
    pub max_level: Option<f64>,
    /// The usual period of the larger waves.
    pub period: Option<f64>,
    /// Whether the model is linear, and the wave too large for the depth for it to hold.
    pub beyond_linear: bool,
}

/// A crest or a trough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extreme {
    /// Seconds.
    pub time: f64,
    /// Metres.
    pub height: f64,
}

/// One gauge's samples.
pub(super) struct Trace<'a> {
    pub gauge: &'a Gauge,
    pub times: &'a [f64],
    /// From the still level, times the gauge's factor; NaN while dry.
    pub levels: Vec<f32>,
    pub is_linear: bool,
}

impl Trace<'_> {
    /// Plain heights against the shore; NaN while dry.
    pub(super) fn heights(&self) -> impl Iterator<Item = f64> {
        let samples = self.times.iter().zip(&self.levels);
        samples.map(|(time, level)| self.plain(*level) - self.shore_at(*time))
    }

    /// `tracked` is the greatest level over every step, as the engine gives it.
    pub(super) fn summarise(&self, tracked: f32, least_threshold: f64) -> GaugeSummary {
        let gauge = self.gauge;
        let wet = self.times.iter().zip(self.heights()).filter(|(_, height)| !height.is_nan());
        let mut samples = Vec::with_capacity(self.times.len());
        samples.extend(wet.map(|(&time, height)| Extreme { time, height }));
        let mut peak = samples.iter().copied().reduce(higher);
        let trough = samples.iter().copied().reduce(|a, b| if b.height < a.height { b } else { a });
        let excursion =
            peak.into_iter().chain(trough).fold(0.0, |size, at| at.height.abs().max(size));
        let threshold = (THRESHOLD_SHARE * excursion).min(GREATEST_THRESHOLD).max(least_threshold);

        let starts_dry = gauge.depth == 0.0 && !self.is_linear;
        let arrival = samples.iter().position(|at| starts_dry || at.height.abs() > threshold);
        let rise = samples.iter().position(|at| starts_dry || at.height > threshold);
        let mut first_crest = rise.and_then(|rise| first_crest(&samples[rise..], threshold));
        if starts_dry && self.levels.last().is_some_and(|level| level.is_nan()) {
            first_crest = first_crest.or(peak);
        }

        // A crest usually falls between two samples, where only the engine has seen it. The linear
        // engine's greatest level starts at 0, so that value says nothing.
        let levels = self.levels.iter().filter(|level| !level.is_nan());
        let sampled = levels.map(|level| self.plain(*level)).reduce(f64::max);
        let tracked = (tracked > 0.0).then(|| self.plain(tracked));
        let max_level = sampled.into_iter().chain(tracked).reduce(f64::max);
        if let (Some(peak), Some(sampled), Some(max_level)) = (&mut peak, sampled, max_level)
            && peak.height + self.shore_at(peak.time) > sampled - 1e-9
        {
            peak.height += max_level - sampled;
            first_crest =
                first_crest.map(|crest| if crest.time == peak.time { *peak } else { crest });
        }
        GaugeSummary {
            gauge: gauge.clone(),
            shore_uplift: gauge.shore.last().map_or(0.0, |(_, rise)| *rise),
            threshold,
            arrival: arrival.map(|index| samples[index].time),
            first_rise: rise.map(|index| samples[index].time),
            first_crest,
            peak,
            trough,
            max_level,
            period: arrival.and_then(|arrival| period(&samples[arrival..])),
            beyond_linear: self.is_linear && excursion > LINEAR_LIMIT * f64::from(gauge.depth),
        }
    }

    fn plain(&self, level: f32) -> f64 {
        // A gauge that was put on land by its index has a factor of 0, and only zeros.
        f64::from(level) / f64::from(self.gauge.factor.max(f32::MIN_POSITIVE))
    }

    /// The linear engine adds each stage whole, just after the sample at its time. The other
    /// spreads it evenly over the time since the stage before.
    fn shore_at(&self, seconds: f64) -> f64 {
        let shore = &self.gauge.shore;
        if shore.is_empty() || (self.is_linear && self.gauge.depth == 0.0) {
            return 0.0;
        }
        let next = shore.partition_point(|(time, _)| *time < seconds).max(1);
        let (since, before) = shore[next - 1];
        match shore.get(next) {
            Some((until, after)) if !self.is_linear => {
                before + (after - before) * (seconds - since) / (until - since)
            }
            _ => before,
        }
    }
}

fn higher(a: Extreme, b: Extreme) -> Extreme {
    if b.height > a.height { b } else { a }
}

/// Ripples on the flank of a wave are no crests, and nor is a level that is still rising.
fn first_crest(samples: &[Extreme], threshold: f64) -> Option<Extreme> {
    let mut crest = *samples.first()?;
    for sample in samples {
        crest = higher(crest, *sample);
        if crest.height - sample.height > threshold.max(FALL_AFTER_CREST * crest.height) {
            return Some(crest);
        }
    }
    (crest.height - samples.last()?.height > threshold).then_some(crest)
}

/// The median time between like crossings of the mean level (zero-crossing analysis).
fn period(samples: &[Extreme]) -> Option<f64> {
    let mean = samples.iter().map(|at| at.height).sum::<f64>() / samples.len() as f64;
    let band =
        LEAST_SWING * samples.iter().fold(0.0, |size, at| (at.height - mean).abs().max(size));
    let (mut crossings, mut latest, mut was_above) = (Vec::new(), None, None);
    for pair in samples.windows(2) {
        let [from, to] = [pair[0].height - mean, pair[1].height - mean];
        if (from > 0.0) != (to > 0.0) {
            latest = Some(pair[0].time + (pair[1].time - pair[0].time) * from / (from - to));
        }
        if to.abs() > band && was_above.replace(to > 0.0) == Some(to <= 0.0) {
            crossings.extend(latest);
        }
    }
    let mut periods: Vec<f64> = crossings.windows(3).map(|three| three[2] - three[0]).collect();
    periods.sort_by(f64::total_cmp);
    periods.get(periods.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::gauges::GaugeSite;

    fn summary(depth: f32, shore: &[(f64, f64)], level: impl Fn(f64) -> f64) -> GaugeSummary {
        let site = GaugeSite { name: "g".into(), lon: 0.0, lat: 0.0, greens_law: depth > 0.0 };
        let factor = if depth > 0.0 { depth.powf(0.25) } else { 1.0 };
        let gauge = Gauge {
            grid: 0,
            site,
            i: 0,
            j: 0,
            position: (0.0, 0.0),
            depth,
            ground: -depth,
            distance: 0.0,
            factor,
            note: None,
            shore: shore.to_vec(),
        };
        let times: Vec<f64> = (0..=600).map(|sample| f64::from(sample) * 10.0).collect();
        let levels = times.iter().map(|time| level(*time) as f32 * factor).collect();
        Trace { gauge: &gauge, times: &times, levels, is_linear: depth > 0.0 }.summarise(0.0, 0.001)
    }

    fn rounded(extreme: Option<Extreme>) -> Option<(f64, f64)> {
        extreme.map(|at| (at.time, (at.height * 1e3).round() / 1e3))
    }

    #[test]
    fn a_wave_train_on_a_sunken_shore_is_measured_against_it() {
        // A trough leads from 600 s, and the second wave is twice the others.
        let wave = |time: f64| match time - 600.0 {
            ..0.0 => 0.0,
            since @ 800.0..1600.0 => -4.0 * (TAU * since / 800.0).sin(),
            since => -2.0 * (TAU * since / 800.0).sin(),
        };
        let found = summary(16.0, &[(0.0, -1.5)], |time| wave(time) - 1.5);
        assert_eq!((found.arrival, found.first_rise), (Some(610.0), Some(1010.0)));
        assert_eq!(rounded(found.first_crest), Some((1200.0, 2.0)));
        assert_eq!(rounded(found.peak), Some((2000.0, 4.0)));
        assert_eq!(rounded(found.trough), Some((1600.0, -4.0)));
        assert!((found.period.unwrap() - 800.0).abs() < 2.0, "{found:?}");
        assert!((found.max_level.unwrap() - 2.5).abs() < 1e-6 && found.beyond_linear);
    }

    #[test]
    fn water_that_only_rides_on_the_bed_has_no_arrival() {
        let found =
            summary(50.0, &[(0.0, 0.5), (30.0, 2.0)], |time| if time > 30.0 { 2.0 } else { 0.5 });
        assert_eq!((found.arrival, found.first_crest, found.period), (None, None, None));
        assert!(found.shore_uplift == 2.0 && !found.beyond_linear);
    }

    #[test]
    fn a_gauge_on_land_has_its_arrival_when_it_gets_wet() {
        let level = |time: f64| match time {
            100.0..=300.0 => 3.0 - (time - 200.0).abs() / 1e3,
            _ => f64::NAN,
        };
        let found = summary(0.0, &[], level);
        assert_eq!((found.arrival, rounded(found.first_crest)), (Some(100.0), Some((200.0, 3.0))));
        assert_eq!(summary(0.0, &[], |_| f64::NAN).peak, None);
    }
}
