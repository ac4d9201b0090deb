//! The slip on unit sources that explains what gauges have measured.

mod files;
mod fitting;
mod nonnegative;

use std::fmt;
use std::ops::ControlFlow;
use std::path::PathBuf;

use keel_core::Result;
use keel_core::internal::cpu::Threads;
use keel_geo::require_data;
use keel_wave::observed::{Misfit, Record, height_at};
use keel_wave::scenario::{InversionOptions, ScenarioFile, Setup};
use keel_wave::{Fault, Source};

use self::fitting::{Data, Fit, Fitting, POOR_FIT};
use crate::catalogue::{Patch, Surface};
use crate::job::{Job, Progress, Stage};
use crate::units::{UnitSources, rectangles_of};

/// The work grows with the cube of their number.
const MOST_UNITS: usize = 2000;
/// Each is a fit of its own when it is left out.
const MOST_RECORDS: usize = 200;

/// Non-negative, smoothed slip on unit sources, and how well it explains and predicts each record.
/// It displays as a short report. On ranks other than 0 it is empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inversion {
    /// The metres on each unit.
    pub slips: Vec<f64>,
    /// The units that slip, each with its slip and the delay.
    pub faults: Vec<Fault>,
    /// The seconds from the origin time to the slip.
    pub delay: f64,
    /// The weight that roughness had.
    pub smoothing: f64,
    /// The moment magnitude, at the units' rigidity.
    pub magnitude: f64,
    /// In the order in which they were given.
    pub records: Vec<Explained>,
    /// What the user should hear of.
    pub warnings: Vec<String>,
    /// The files that were written.
    pub files: Vec<PathBuf>,
}

/// A record beside the waves of the slip.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explained {
    /// Its gauge among those of the unit sources.
    pub gauge: usize,
    /// That gauge's name.
    pub name: String,
    /// The time, height and weight of each sample that was compared.
    pub samples: Vec<[f64; 3]>,
    /// The inversion's wave, if this record was fitted.
    pub fitted: Option<Wave>,
    /// The wave of an inversion of the other records, if there are any.
    pub left_out: Option<Wave>,
}

/// What some slip gives at a record's times.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Wave {
    /// Metres against the shore.
    pub heights: Vec<f64>,
    /// From the record.
    pub misfit: Misfit,
    /// That of the slip.
    pub magnitude: f64,
}

impl Inversion {
    /// Inverts a scenario's `[[observed]]` on its `[units]`, which are computed if need be, and
    /// writes the results in its folder. `None` if the job was stopped.
    pub fn of_scenario(
        file: &ScenarioFile,
        setup: &Setup,
        job: &mut Job<'_>,
    ) -> Result<Option<Self>> {
        let (options, keys) = (file.inversion()?, file.units().unwrap_or_default());
        require_data!(
            setup.observed.iter().any(|record| record.is_fitted),
            "there is nothing to invert: the scenario needs [[observed]], with a gauge and its record"
        );
        if let Some(table) = &keys.table {
            let (faults, _) = job.team.agree(rectangles_of(table, &keys, setup))?;
            check_size(faults.len(), setup.observed.len())?;
        }
        let inputs = keys.table.into_iter().chain([UnitSources::path(file, setup)]);
        let inputs: Vec<_> = inputs.chain(setup.inputs.iter().cloned()).collect();
        job.on_first_rank(|| files::check(setup, &inputs))?;
        let Some(units) = UnitSources::of_scenario(file, setup, job)? else { return Ok(None) };

        let is_first = job.is_first_rank();
        let mut work = || {
            let (records, warnings) = at_units_gauges(setup, &units);
            let stage = Stage::Inversion;
            let observe = |done, total| (job.observe)(Progress { stage, done, total });
            let Some(mut found) = Self::watched(&units, &records, &options, observe)? else {
                return Ok(None);
            };
            found.warnings.splice(0..0, [&units.warnings[..], &warnings].concat());
            found.files = files::write(&found, &units, setup)?;
            Ok(Some(found))
        };
        let found = if is_first { work() } else { Ok(Some(Self::default())) };
        let found = job.team.agree(found)?;
        let is_stopped = job.anywhere(found.is_none());
        Ok(found.filter(|_| !is_stopped))
    }

    /// Each record's `gauge` counts among those of the unit sources. It writes nothing.
    pub fn new(
        units: &UnitSources,
        records: &[Record],
        options: &InversionOptions,
    ) -> Result<Self> {
        let found = Self::watched(units, records, options, |_, _| ControlFlow::Continue(()))?;
        Ok(found.expect("nothing stops it"))
    }

    /// For a simulation. Only one that keeps its sources' times keeps the delay.
    pub fn source(&self) -> Source {
        Source::Faults(self.faults.clone())
    }

    fn watched(
        units: &UnitSources,
        records: &[Record],
        options: &InversionOptions,
        observe: impl FnMut(usize, usize) -> ControlFlow<()> + Send,
    ) -> Result<Option<Self>> {
        check_size(units.faults.len(), records.len())?;
        let patches = units.faults.iter().map(|fault| Patch::new(fault, units.coordinates));
        let surface = Surface::new(patches.collect::<Result<_>>()?);
        let (mut warnings, mut compared) = (Vec::new(), Vec::new());
        for record in records {
            match compared_samples(units, record)? {
                Ok(samples) => compared.push((record, samples)),
                Err(reason) => {
                    let name = &units.gauges[record.gauge].name;
                    warnings.push(format!("the record of {name} is not used: {reason}"));
                }
            }
        }
        let fitted = compared.iter().filter(|(record, _)| record.is_fitted);
        let data: Vec<_> =
            fitted.map(|(record, samples)| Data { gauge: record.gauge, samples }).collect();
        require_data!(!data.is_empty(), "no record can be fitted; {}", warnings.join("; "));
        let fitting = Fitting::new(units, &surface, &data, options);
        let Some(fits) = Threads::new(0)?.install(|| fitting.run(observe))? else {
            return Ok(None);
        };

        let magnitude = |fit: &Fit| {
            let moments = fit.slips.iter().zip(&surface.patches).map(|(slip, at)| slip * at.moment);
            (moments.sum::<f64>().log10() - 9.1) / 1.5
        };
        let (whole, mut without) = (&fits[0], fits[1..].iter());
        require_data!(
            magnitude(whole).is_finite(),
            "no slip on these units explains any of the records; are the origin time, the gauges' places and the table right?"
        );
        fitting.check(whole)?;
        warnings.extend(fitting.doubt(whole));
        let explain = |(record, samples): (&Record, Vec<[f64; 3]>)| {
            let wave = |fit: &Fit| {
                let heights = heights(units, fit, record.gauge, &samples);
                let misfit = Misfit::of(&samples, &heights)?;
                Some(Wave { heights, misfit, magnitude: magnitude(fit) })
            };
            let (fitted, left_out) = match record.is_fitted {
                true => (wave(whole), without.next().and_then(wave)),
                false => (None, wave(whole)),
            };
            let name = units.gauges[record.gauge].name.clone();
            Explained { gauge: record.gauge, name, samples, fitted, left_out }
        };
        let records: Vec<_> = compared.into_iter().map(explain).collect();
        warnings.extend(records.iter().filter_map(Explained::doubt));
        let Source::Faults(mut faults) = units.source(&whole.slips) else { unreachable!() };
        faults.iter_mut().for_each(|fault| fault.rupture_time = whole.delay);
        let Fit { slips, delay, smoothing, .. } = whole.clone();
        let (magnitude, files) = (magnitude(whole), Vec::new());
        Ok(Some(Self { slips, faults, delay, smoothing, magnitude, records, warnings, files }))
    }
}

fn check_size(units: usize, records: usize) -> Result<()> {
    require_data!(
        units <= MOST_UNITS,
        "an inversion takes at most {MOST_UNITS} unit sources, not {units}; give [units] a `region` around the earthquake"
    );
    require_data!(
        records <= MOST_RECORDS,
        "an inversion takes at most {MOST_RECORDS} records, not {records}"
    );
    Ok(())
}

/// A scenario's records with the gauges of the unit sources, and warnings of those that have none.
fn at_units_gauges(setup: &Setup, units: &UnitSources) -> (Vec<Record>, Vec<String>) {
    let (mut records, mut warnings) = (Vec::new(), Vec::new());
    for mut record in setup.observed.iter().cloned() {
        let name = setup.gauges.accepted[record.gauge].site.name.to_string();
        match units.gauges.iter().position(|gauge| gauge.name == name) {
            Some(gauge) => {
                record.gauge = gauge;
                records.push(record);
            }
            None => {
                warnings.push(format!("the record of {name} is not used: it has no unit sources"))
            }
        }
    }
    (records, warnings)
}

/// Those of a record, or the reason that it is of no use.
fn compared_samples(
    units: &UnitSources,
    record: &Record,
) -> Result<Result<Vec<[f64; 3]>, &'static str>> {
    let gauges = units.gauges.len();
    keel_core::require!(record.gauge < gauges, "there is no gauge {} of {gauges}", record.gauge);
    // The slip is not known yet, so any unit's wave may be the first.
    let mut envelope = vec![0f32; units.times.len()];
    for unit in 0..units.faults.len() {
        let series = envelope.iter_mut().zip(units.series(unit, record.gauge));
        series.for_each(|(most, height)| *most = height.abs().max(*most));
    }
    let end = units.times.last().copied().unwrap_or(0.0);
    let samples = record.compared(Record::onset(&units.times, &envelope), end);
    Ok(if envelope.iter().all(|height| *height < 1e-6) {
        Err("no unit's wave reaches it within the duration")
    } else if samples.iter().all(|[_, _, seconds]| *seconds == 0.0) {
        Err("it has under two samples within its window, or since the wave could arrive")
    } else {
        Ok(samples)
    })
}

fn heights(units: &UnitSources, fit: &Fit, gauge: usize, samples: &[[f64; 3]]) -> Vec<f64> {
    let slips = fit.slips.iter().copied().enumerate().filter(|(_, slip)| *slip > 0.0);
    let series: Vec<_> = units.sum(slips, gauge).into_iter().map(|height| height as f32).collect();
    samples.iter().map(|[time, ..]| height_at(&units.times, &series, time - fit.delay)).collect()
}

impl Explained {
    fn doubt(&self) -> Option<String> {
        let share = self.fitted.as_ref()?.misfit.variance_reduction;
        (share < POOR_FIT).then(|| {
            format!(
                "the slip explains only {:.0} % of the record of {}; check its clock and its `window`, and that the units cover the earthquake",
                100.0 * share.max(0.0),
                self.name
            )
        })
    }
}

impl fmt::Display for Inversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most = self.slips.iter().copied().fold(0.0, f64::max);
        writeln!(
            f,
            "Mw {:.2}: up to {most:.1} m of slip on {} of {} units, {:.0} s after the origin time; smoothing {:.1e}",
            self.magnitude,
            self.faults.len(),
            self.slips.len(),
            self.delay,
            self.smoothing
        )?;
        for Explained { name, fitted, left_out, .. } in &self.records {
            for (role, wave) in [("fitted", fitted), ("left out", left_out)] {
                wave.iter().try_for_each(|wave| writeln!(f, "{name}, {role}: {}", wave.misfit))?;
            }
        }
        Ok(())
    }
}
