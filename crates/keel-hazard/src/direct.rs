//! A sample of ruptures that is run in full, for maps and for gauges that flood.
//!
//! It is drawn from a larger list by importance sampling. Each rupture's rate is divided by its
//! chance of being drawn, so the sample has no bias however good or bad those chances are.

use std::sync::Arc;

use keel_core::Result;
use keel_wave::internal::Format;
use keel_wave::results::Format as FileFormat;
use keel_wave::scenario::Setup;
use keel_wave::{Deferred, Ensemble, GaugeRecords, Scenario, ScenarioSource};
use parking_lot::Mutex;

use crate::catalogue::{Catalogue, Rupture};
use crate::curves::{CHUNK, Curves, Levels, Responses, Shape, Summing};
use crate::units::Arrivals;

pub(crate) const MOST_RUNS: usize = 100_000;
/// The sample is drawn from this many times as many ruptures, within limits.
const CANDIDATES_EACH: usize = 32;
const CANDIDATES: (usize, usize) = (2 * CHUNK, 256 * CHUNK);
/// A wave matters for a return period from this share of its height on.
const MATTERING: f64 = 0.7;
/// This share of the sample ignores the gauges, since the maps reach beyond them.
const BLIND_SHARE: f64 = 0.3;
/// The classes in one unit of magnitude, over which the sample is spread evenly.
const STRATA: f64 = 5.0;

pub(crate) struct Sample {
    candidates: Arc<Catalogue>,
    /// Each rupture's number among those, and the earthquakes a year that it stands for.
    drawn: Vec<(usize, f64)>,
}

struct Candidate {
    magnitude: f64,
    rate: f64,
    /// The sum, over the gauges and return periods for which it matters, of its rate times the period.
    importance: f64,
}

/// For each gauge and return period, the years and the least bin that matters; no bin if none does.
pub(crate) fn mattering(heights: &[f64], return_periods: &[f64]) -> Vec<(f64, u16)> {
    let bin = |height: f64| match height > 0.0 {
        true => Levels::get().bin((MATTERING * height) as f32).max(1),
        false => u16::MAX,
    };
    return_periods
        .iter()
        .cycle()
        .zip(heights)
        .map(|(years, height)| (*years, bin(*height)))
        .collect()
}

impl Sample {
    /// `guide` has the unit sources and the result of [`mattering`] for their gauges.
    pub(crate) fn draw(
        catalogue: &Catalogue,
        runs: usize,
        guide: Option<(&Responses<'_>, &[(f64, u16)])>,
    ) -> Result<Self> {
        let catalogue =
            catalogue.resized((CANDIDATES_EACH * runs).clamp(CANDIDATES.0, CANDIDATES.1));
        let candidates = candidates(&catalogue, guide)?;
        let importance: f64 = candidates.iter().map(|candidate| candidate.importance).sum();
        let expected_draws = |candidate: &Candidate| {
            let even = 1.0 / candidates.len() as f64;
            let guided = if importance > 0.0 { candidate.importance / importance } else { even };
            runs as f64 * (BLIND_SHARE * even + (1.0 - BLIND_SHARE) * guided)
        };
        // Systematic sampling: a comb of evenly spaced teeth is laid over the sorted list.
        let mut order: Vec<_> = (0..candidates.len()).collect();
        order.sort_by_key(|number| (candidates[*number].magnitude * STRATA) as u32);
        let (mut position, mut drawn) = (catalogue.spare_uniform(), Vec::new());
        for number in order {
            let (candidate, before) = (&candidates[number], position);
            position += expected_draws(candidate);
            let draws = position.floor() - before.floor();
            if draws > 0.0 {
                drawn.push((number, candidate.rate * draws / expected_draws(candidate)));
            }
        }
        Ok(Self { candidates: Arc::new(catalogue), drawn })
    }

    /// Each with its name, and with the rate that it has in the sample.
    pub(crate) fn ruptures(&self) -> impl Iterator<Item = (String, Rupture)> {
        self.drawn.iter().enumerate().map(|(nth, &(number, rate))| {
            (name(nth), Rupture { rate, ..rupture(&self.candidates, number) })
        })
    }

    pub(crate) fn scenarios(&self) -> Vec<Scenario> {
        let scenario = |(nth, &(number, weight)): (usize, &(usize, f64))| {
            let catalogue = self.candidates.clone();
            let make = move || catalogue.source(&rupture(&catalogue, number));
            let source = ScenarioSource::Deferred(Deferred(Arc::new(make)));
            Scenario { name: name(nth), source, weight }
        };
        self.drawn.iter().enumerate().map(scenario).collect()
    }

    /// From the runs that have finished.
    pub(crate) fn curves(
        &self,
        setup: &Setup,
        records: &GaugeRecords,
        arrivals: &Arrivals,
        return_periods: &[f64],
    ) -> Result<Curves> {
        let gauges = &setup.gauges.accepted;
        let shape = Shape::new(&self.candidates, gauges.len());
        let tally = shape.blank()?;
        for (nth, (_, rupture)) in self.ruptures().enumerate() {
            let Some(record) = records.read(nth)? else { continue };
            let peaks = record.peaks().iter().zip(gauges);
            let heights = peaks.map(|(peak, gauge)| peak - gauge.ground.max(0.0));
            let bins: Vec<_> = heights.map(|height| Levels::get().bin(height)).collect();
            tally.add(&shape, &[rupture], &bins);
        }
        let gauges = gauges.iter().map(Into::into).collect();
        Ok(Curves::new((&shape, &tally), gauges, (arrivals, setup.duration), return_periods))
    }
}

/// That which runs a sample.
pub(crate) fn ensemble(setup: &Setup, return_periods: &[f64], arrivals: &Arrivals) -> Ensemble {
    let (mut ensemble, output) = (Ensemble::new(setup.duration), &setup.output);
    ensemble.label = output.folder.join("maps").into();
    ensemble.return_periods = return_periods.into();
    ensemble.travel_times = Some(arrivals.times.clone());
    let is_drawn = output.formats.contains(&FileFormat::Png);
    ensemble.picture = is_drawn.then(|| output.folder.join("maps.png"));
    ensemble
}

fn name(nth: usize) -> String {
    format!("rupture-{}", nth + 1)
}

fn rupture(catalogue: &Catalogue, number: usize) -> Rupture {
    let found = catalogue.ruptures(number..number + 1).ok().and_then(|mut one| one.next());
    found.expect("it was drawn from this catalogue")
}

fn candidates(
    catalogue: &Catalogue,
    guide: Option<(&Responses<'_>, &[(f64, u16)])>,
) -> Result<Vec<Candidate>> {
    let candidate = |&Rupture { magnitude, rate, .. }: &Rupture, years: f64| Candidate {
        magnitude,
        rate,
        importance: rate * years,
    };
    let Some((responses, mattering)) = guide else {
        let ruptures = catalogue.ruptures(0..catalogue.count())?;
        return Ok(ruptures.map(|rupture| candidate(&rupture, 0.0)).collect());
    };
    let chunks: Vec<_> = (0..catalogue.count().div_ceil(CHUNK)).collect();
    let found: Vec<_> = chunks.iter().map(|_| Mutex::new(Vec::new())).collect();
    let periods = mattering.len() / responses.gauges();
    let weigh = |chunk: usize, ruptures: &[Rupture], bins: &[u16]| {
        let mut sums = vec![0.0; ruptures.len()];
        for (nth, (years, least)) in mattering.iter().enumerate() {
            let at_gauge = sums.iter_mut().zip(&bins[nth / periods * ruptures.len()..]);
            at_gauge.filter(|(_, bin)| *bin >= least).for_each(|(sum, _)| *sum += years);
        }
        let candidates =
            ruptures.iter().zip(sums).map(|(rupture, years)| candidate(rupture, years));
        *found[chunk].lock() = candidates.collect();
    };
    Summing { catalogue, responses }.visit(&chunks, None, &weigh)?;
    Ok(found.into_iter().flat_map(Mutex::into_inner).collect())
}
