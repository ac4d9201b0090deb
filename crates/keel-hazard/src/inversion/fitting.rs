//! Choosing the slip, its delay and its smoothness, from all records and without each of them.

use std::ops::ControlFlow;

use keel_core::internal::cpu;
use keel_core::{Device, Result, Stream, View, ViewMut};
use keel_geo::require_data;
use keel_matrix::{Blend, Factor, Precision, multiply_symmetric};
use keel_wave::observed::height_at;
use keel_wave::scenario::InversionOptions;
use rayon::prelude::*;

use super::nonnegative::Quadratic;
use crate::catalogue::Surface;
use crate::units::UnitSources;

/// In metres: what is left of the tide and the weather in a record.
const NOISE: f64 = 0.01;
/// In metres. Slip that no record can see fades over this distance from the rest.
const CORRELATION_LENGTH: f64 = 100e3;
/// The delays that are always tried reach this many seconds, or a tenth of a short run.
const USUAL_DELAY: f64 = 300.0;
const USUAL_DELAYS: usize = 21;
/// Longer ones are tried for as long as the misfit falls or the fit is poor, up to this many in all.
const MOST_DELAYS: usize = 101;
/// A fit that explains less of the records is in doubt: it may have matched one wave to the next.
pub(super) const POOR_FIT: f64 = 0.5;
/// One that explains less says nothing about the earthquake.
const LEAST_FIT: f64 = 0.25;
/// The smoothing under which delays are compared.
const TRIAL_SMOOTHING: f64 = 1e-2;
/// The smoothings that are tried, as halves of a power of ten.
const SMOOTHINGS: std::ops::RangeInclusive<i32> = -12..=2;
/// With less, rounding decides the slip of units that look alike.
const LEAST_SMOOTHING: f64 = 1e-9;
/// Smoothing may multiply the misfit by this.
const TOLERATED: f64 = 1.1;
/// The samples of one product, which bounds the memory for a long record.
const BAND: usize = 512;

const CHECK_CLOCKS: &str = "check `origin_time` and the records' clocks";

/// A record that is fitted.
pub(super) struct Data<'a> {
    /// Among those of the unit sources.
    pub gauge: usize,
    /// Time, height and the seconds that each stands for.
    pub samples: &'a [[f64; 3]],
}

/// Slip on the units, all at one time.
#[derive(Clone, Debug, Default)]
pub(super) struct Fit {
    pub slips: Vec<f64>,
    pub delay: f64,
    pub smoothing: f64,
    /// The share of the records' variance that it explained when its delay was tried.
    explained: f64,
}

/// A misfit, as sᵀ `matrix` s − 2 `right`ᵀ s + `constant`.
#[derive(Clone)]
struct NormalEquations {
    matrix: Vec<f64>,
    right: Vec<f64>,
    constant: f64,
}

pub(super) struct Fitting<'a> {
    units: &'a UnitSources,
    data: &'a [Data<'a>],
    options: &'a InversionOptions,
    /// The elements of the matrix whose quadratic form is the roughness: row, column and value.
    roughness: Vec<(usize, usize, f64)>,
}

impl<'a> Fitting<'a> {
    pub(super) fn new(
        units: &'a UnitSources,
        surface: &Surface,
        data: &'a [Data<'a>],
        options: &'a InversionOptions,
    ) -> Self {
        let areas = || surface.patches.iter().map(|patch| patch.area());
        let squared_length = CORRELATION_LENGTH.powi(2).min(areas().sum());
        let sizes = areas().enumerate().map(|(unit, area)| (unit, unit, area / squared_length));
        let slopes = surface.shared_sides().flat_map(|(a, b, weight)| {
            [(a, a, weight), (b, b, weight), (a, b, -weight), (b, a, -weight)]
        });
        Self { units, data, options, roughness: sizes.chain(slopes).collect() }
    }

    /// Refuses a fit whose magnitude would mislead.
    pub(super) fn check(&self, fit: &Fit) -> Result<()> {
        let mut explained = fit.explained;
        // The user's own smoothing may be meant to fit badly, so the records are judged without it.
        if explained < LEAST_FIT {
            let equations = self.equations(fit.delay, |_| true)?;
            let misfit = self.solve(&equations, TRIAL_SMOOTHING, &mut fit.slips.clone())?;
            explained = 1.0 - misfit / equations.constant;
        }
        require_data!(
            explained >= LEAST_FIT,
            "the best slip explains only {:.0} % of the records; {CHECK_CLOCKS}, and that the units cover the earthquake",
            100.0 * explained
        );
        Ok(())
    }

    /// A warning if the delay that was found is longer than an earthquake's.
    pub(super) fn doubt(&self, fit: &Fit) -> Option<String> {
        (fit.delay > USUAL_DELAY && self.options.delay.is_none())
            .then(|| format!("the slip comes {:.0} s after the origin; {CHECK_CLOCKS}", fit.delay))
    }

    fn delays(&self) -> Vec<f64> {
        let step = USUAL_DELAY.min(self.end() / 10.0) / (USUAL_DELAYS - 1) as f64;
        match self.options.delay {
            Some(delay) => vec![delay],
            None => (0..MOST_DELAYS).map(|nth| step * nth as f64).collect(),
        }
    }

    /// The fit to all records, and then, if there are several, that without each in turn.
    /// `observe` hears how many of how many delays have been tried.
    pub(super) fn run(
        &self,
        mut observe: impl FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Option<Vec<Fit>>> {
        let left_out = (0..self.data.len()).filter(|_| self.data.len() > 1).map(Some);
        let cases: Vec<_> = [None].into_iter().chain(left_out).collect();
        let delays = self.delays();
        let mut planned = delays.len().min(USUAL_DELAYS);
        let smoothing = self.options.smoothing.unwrap_or(TRIAL_SMOOTHING);
        // For each case: the latest slips, which start the next search, and the best fit so far.
        let at_rest = vec![0.0; self.units.faults.len()];
        let mut trials = vec![(at_rest, f64::INFINITY, Fit::default()); cases.len()];
        for (done, &delay) in delays.iter().enumerate() {
            let goes_on = |best: &Fit| {
                done < USUAL_DELAYS || best.delay == delays[done - 1] || best.explained < POOR_FIT
            };
            if !trials.iter().any(|(_, _, best)| goes_on(best)) {
                break;
            }
            planned = planned.max(done + 1);
            if observe(done, planned).is_break() {
                return Ok(None);
            }
            let all = self.equations(delay, |_| true)?;
            let open = trials.par_iter_mut().zip(&cases).filter(|((_, _, best), _)| goes_on(best));
            open.try_for_each(|((slips, least, best), case)| {
                let mut own = all.clone();
                if let Some(record) = *case {
                    self.add(&mut own, &self.data[record], delay, -1.0)?;
                }
                let misfit = self.solve(&own, smoothing, slips)?;
                if misfit < *least {
                    let explained = 1.0 - misfit / own.constant;
                    *best = Fit { slips: slips.clone(), delay, smoothing, explained };
                    *least = misfit;
                }
                Ok::<_, keel_core::Error>(())
            })?;
        }
        let delay = trials[0].2.delay;
        require_data!(
            delays.get(MOST_DELAYS - 1) != Some(&delay),
            "the records come over {delay:.0} s later than these units' waves; {CHECK_CLOCKS}"
        );
        let finish =
            |((_, _, fit), case): ((_, _, Fit), Option<usize>)| match self.options.smoothing {
                Some(_) => Ok(fit),
                None => self.smoothest(&self.equations(fit.delay, |nth| Some(nth) != case)?, fit),
            };
        let fits = trials.into_par_iter().zip(cases).map(finish).collect::<Result<_>>()?;
        Ok(observe(planned, planned).is_continue().then_some(fits))
    }

    fn end(&self) -> f64 {
        self.units.times.last().copied().unwrap_or(0.0)
    }

    /// The one with the most smoothing whose misfit is close to the least.
    fn smoothest(&self, equations: &NormalEquations, mut fit: Fit) -> Result<Fit> {
        let mut tolerated = None;
        let mut slips = fit.slips.clone();
        for smoothing in SMOOTHINGS.map(|halves| 10f64.powf(f64::from(halves) / 2.0)) {
            let misfit = self.solve(equations, smoothing, &mut slips)?;
            if misfit > *tolerated.get_or_insert(TOLERATED * misfit) {
                break;
            }
            (fit.slips, fit.smoothing) = (slips.clone(), smoothing);
        }
        Ok(fit)
    }

    /// Improves `slips` to the best under this smoothing, and returns their misfit.
    fn solve(&self, equations: &NormalEquations, smoothing: f64, slips: &mut [f64]) -> Result<f64> {
        let NormalEquations { matrix, right, constant } = equations;
        let size = slips.len();
        let trace: f64 = matrix.iter().step_by(size + 1).sum();
        let diagonal = self.roughness.iter().filter(|(row, column, _)| row == column);
        let weight = smoothing.max(LEAST_SMOOTHING) * trace.max(0.0)
            / diagonal.map(|(_, _, value)| value).sum::<f64>();
        // No unit's wave reaches a record.
        if weight == 0.0 {
            slips.fill(0.0);
            return Ok(*constant);
        }
        let mut smoothed = matrix.clone();
        for (row, column, value) in &self.roughness {
            smoothed[row * size + column] += weight * value;
        }
        Quadratic { matrix: &smoothed, right }.minimise(slips)?;
        let slipping: Vec<_> = (0..size).filter(|unit| slips[*unit] > 0.0).collect();
        Ok((constant + 2.0 * Quadratic { matrix, right }.at(slips, &slipping)).max(0.0))
    }

    fn equations(&self, delay: f64, is_used: impl Fn(usize) -> bool) -> Result<NormalEquations> {
        let size = self.units.faults.len();
        let matrix = cpu::try_vec(size * size, "the inversion")?;
        let mut equations = NormalEquations { matrix, right: vec![0.0; size], constant: 0.0 };
        let mut used = (0..self.data.len()).filter(|nth| is_used(*nth));
        used.try_for_each(|nth| self.add(&mut equations, &self.data[nth], delay, 1.0))?;
        Ok(equations)
    }

    /// Adds a record's misfit, times `sign`. That is its squared error over its own mean square.
    fn add(&self, sum: &mut NormalEquations, data: &Data<'_>, delay: f64, sign: f64) -> Result<()> {
        let energy = |[_, height, seconds]: &[f64; 3]| seconds * (height * height + NOISE * NOISE);
        let (energy, size) = (data.samples.iter().map(energy).sum::<f64>(), sum.right.len());
        // The CPU's products give the same slip wherever the unit sources were run.
        let stream = Stream::new(&Device::cpu())?;
        for band in data.samples.chunks(BAND) {
            let scales: Vec<_> = band.iter().map(|sample| (sample[2] / energy).sqrt()).collect();
            let observed: Vec<_> = band.iter().zip(&scales).map(|(at, by)| at[1] * by).collect();
            let mut waves = cpu::try_vec::<f64>(size * band.len(), "the inversion")?;
            for (unit, wave) in waves.chunks_mut(band.len()).enumerate() {
                let series = self.units.series(unit, data.gauge);
                for (nth, value) in wave.iter_mut().enumerate() {
                    *value =
                        scales[nth] * height_at(&self.units.times, series, band[nth][0] - delay);
                    sum.right[unit] += sign * *value * observed[nth];
                }
            }
            sum.constant += sign * observed.iter().map(|height| height * height).sum::<f64>();
            let waves = Factor::Plain(View::from(&waves[..]).reshape(size, band.len())?);
            let target = ViewMut::from(&mut sum.matrix[..]).reshape(size, size)?;
            let blend = Blend { alpha: sign, beta: 1.0 };
            multiply_symmetric(&stream, target, waves, blend, Precision::Full)?;
            stream.synchronize()?;
        }
        Ok(())
    }
}
