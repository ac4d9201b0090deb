//! A hazard study, from a scenario file to its results.

use std::fmt;
use std::fs;
use std::ops::ControlFlow::Continue;
use std::path::PathBuf;

use keel_core::internal::check_outputs;
use keel_core::{Error, Result};
use keel_geo::{require_data, text};
use keel_plot::significant;
use keel_wave::internal::{Identity, Store, check_return_periods};
use keel_wave::scenario::{HazardTable, ScenarioFile, Setup};
use keel_wave::{FailedScenario, Fault};

use crate::catalogue::Catalogue;
use crate::curves::{CHUNK, Curves, Responses, Shape, Summing};
use crate::direct::{self, MOST_RUNS, Sample};
use crate::job::{Job, Stage, abridged};
use crate::results::{Method, Results, highest_first};
use crate::units::{Arrivals, UnitGauge, UnitSources, centre, rectangle, rectangles_of};

/// The terminal lists this many gauges.
const LISTED: usize = 8;

/// What a study found. On ranks other than 0 it is empty. It displays as a short table of the
/// gauges with the highest waves.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hazard {
    /// From sums of unit sources, if there is a gauge in water.
    pub curves: Option<Curves>,
    /// From the direct runs, if there are any and there is a gauge.
    pub direct_curves: Option<Curves>,
    /// How many unit sources there are.
    pub units: usize,
    /// How many ruptures were summed.
    pub scenarios: usize,
    /// How many were run, and are in the maps.
    pub direct_runs: usize,
    /// Those that are not. The next call tries them again.
    pub failures: Vec<FailedScenario>,
    /// What the user should hear of.
    pub warnings: Vec<String>,
    /// The files that it wrote, besides the unit sources and the maps.
    pub files: Vec<PathBuf>,
}

/// What is known before any wave is computed.
struct Study<'a> {
    file: &'a ScenarioFile,
    keys: &'a HazardTable,
    /// Its inputs include the files of the unit sources.
    setup: Setup,
    catalogue: Catalogue,
    /// The centre of each unit.
    places: Vec<[f64; 2]>,
    /// Those that have unit sources.
    gauges: Vec<UnitGauge>,
    /// If they come from a file alone.
    units: Option<UnitSources>,
    warnings: Vec<String>,
}

impl Hazard {
    /// Does all that a scenario's `[hazard]` asks for, or resumes that, and writes the results in
    /// its folder. `None` if the job was stopped.
    pub fn study(file: &ScenarioFile, setup: &Setup, job: &mut Job<'_>) -> Result<Option<Self>> {
        let study = Study::new(file, setup, job)?;
        let Study { keys, catalogue, places, .. } = &study;
        let results = Results { keys, setup: &study.setup, catalogue, places };
        let folder = setup.output.folder.join("hazard.progress");
        let mut store = Store { folder, format: Shape::new(&study.catalogue, study.gauges.len()) };
        let _lock = job.on_first_rank(|| {
            let (names, lock) = (results.check(&study.gauges)?, store.lock()?);
            check_outputs(names.into_iter().chain(store.existing()), &study.setup.inputs)?;
            if job.restart { store.clear().map(|()| lock) } else { Ok(lock) }
        })?;
        let Some((mut hazard, sample)) = study.compute(&mut store, job)? else { return Ok(None) };
        let written = job.on_first_rank(|| {
            let methods = [(Method::Sums, &hazard.curves), (Method::Direct, &hazard.direct_curves)];
            hazard.files = results.write(methods, sample.as_ref(), &hazard.failures)?;
            fs::remove_dir_all(&store.folder).map_err(Error::io(&store.folder))
        })?;
        Ok(Some(written.map_or_else(Self::default, |()| hazard)))
    }

    /// A warning, if the runs were too short for some gauges.
    fn doubt(&self, arrivals: &Arrivals, seconds: f64) -> Option<String> {
        let late = [&self.curves, &self.direct_curves].into_iter().flatten().map(|curves| {
            let gauges = curves.gauges.iter().zip(&curves.is_cut_short);
            gauges.filter_map(|(gauge, is_late)| is_late.then_some(gauge)).collect::<Vec<_>>()
        });
        let late = late.max_by_key(Vec::len).filter(|gauges| !gauges.is_empty())?;
        let names: Vec<_> = late.iter().take(LISTED).map(|gauge| &gauge.name[..]).collect();
        let more = match late.len() - names.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let last = late.iter().map(|gauge| arrivals.times.at(gauge.position)).fold(0.0, f64::max);
        let hint = match last > seconds {
            true => format!(" to well over the {:.0} min that the last one needs", last / 60.0),
            false => String::new(),
        };
        Some(format!(
            "the run ends before some unit sources' waves have come, so the heights may be far \
             too low at {}{more}; lengthen `duration`{hint}",
            names.join(", ")
        ))
    }
}

impl<'a> Study<'a> {
    /// It refuses all that it can before the first run.
    fn new(file: &'a ScenarioFile, setup: &Setup, job: &mut Job<'_>) -> Result<Self> {
        let keys = file.hazard().ok_or_else(|| {
            Error::InvalidData("the scenario has no [[hazard.zone]] to draw earthquakes in".into())
        })?;
        check_return_periods(&keys.return_periods)?;
        require_data!(!keys.return_periods.is_empty(), "`return_periods` is empty");
        let runs = keys.direct_runs;
        require_data!(runs <= MOST_RUNS, "`direct_runs` is {runs}, but may be at most {MOST_RUNS}");

        let (sources, mut setup) = (file.units().unwrap_or_default(), setup.clone());
        let (faults, gauges, units, warnings): (Vec<Fault>, Vec<_>, _, _) = match &sources.table {
            Some(table) => {
                let (faults, warnings) = job.team.agree(rectangles_of(table, &sources, &setup))?;
                let gauges = setup.superposable().gauges.accepted;
                (faults, gauges.iter().map(Into::into).collect(), None, warnings)
            }
            None => {
                let units = UnitSources::of_scenario(file, &setup, job)?;
                let units = units.expect("reading a file cannot be stopped");
                (units.faults.clone(), units.gauges.clone(), Some(units), Vec::new())
            }
        };
        require_data!(
            runs > 0 || !gauges.is_empty(),
            "there is nothing to compute: the scenario has no gauge in water, and no `direct_runs`"
        );
        setup.inputs.push(sources.table.unwrap_or_else(|| UnitSources::path(file, &setup)));
        let terrain = &setup.domain.terrain;
        let catalogue = Catalogue::new(keys, &faults, terrain.coordinates)?;
        let place = |fault| {
            let [x, y] = centre(&rectangle(fault, terrain.coordinates)?);
            Ok([terrain.wrap(x), y])
        };
        let places = faults.iter().map(place).collect::<Result<_>>()?;
        Ok(Self { file, keys, setup, catalogue, places, gauges, units, warnings })
    }

    fn compute(
        &self,
        store: &mut Store<Shape>,
        job: &mut Job<'_>,
    ) -> Result<Option<(Hazard, Option<Sample>)>> {
        let Self { keys, setup, catalogue, .. } = self;
        let (mut hazard, periods) = (Hazard::default(), &keys.return_periods[..]);
        hazard.units = catalogue.faults().len();
        let mut computed = None;
        if self.units.is_none() && !self.gauges.is_empty() {
            let Some(units) = UnitSources::of_scenario(self.file, setup, job)? else {
                return Ok(None);
            };
            computed = Some(units);
        }
        let units = self.units.as_ref().or(computed.as_ref());
        hazard.warnings.clone_from(units.map_or(&self.warnings, |units| &units.warnings));
        hazard.warnings.extend(catalogue.warnings());
        let slipping = catalogue.units_in_order();
        let arrivals = Arrivals::new(&setup.domain, &self.places, &slipping, units);
        let arrivals = &job.team.agree(arrivals)?;

        let responses = units.map(|units| Responses::new(units, catalogue, job.device));
        let responses = job.team.agree(responses.transpose())?;
        if let Some((units, responses)) = units.zip(responses.as_ref()) {
            let mut identity = Identity::default();
            catalogue.identify(&mut identity);
            units.identify(&mut identity);
            store.format.identity = identity.finish();
            store.format.chunks = catalogue.count().div_ceil(CHUNK);
            let Continue(tally) = Summing { catalogue, responses }.run(store, job)? else {
                return Ok(None);
            };
            let seconds = units.times.last().copied().unwrap_or_default();
            let curves = |tally| {
                Curves::new(
                    (&store.format, &tally),
                    units.gauges.clone(),
                    (arrivals, seconds),
                    periods,
                )
            };
            (hazard.curves, hazard.scenarios) = (tally.map(curves), catalogue.count());
        }
        if keys.direct_runs == 0 {
            hazard.warnings.extend(hazard.doubt(arrivals, setup.duration));
            return Ok(Some((hazard, None)));
        }

        let mattering = direct::mattering(&self.shared_heights(&hazard, job), periods);
        let guide = responses.as_ref().map(|responses| (responses, &mattering[..]));
        let sample = job.team.agree(Sample::draw(catalogue, keys.direct_runs, guide))?;
        drop(responses);
        let ensemble = (direct::ensemble(setup, periods, arrivals), setup);
        let Continue(report) =
            job.run_ensemble(Stage::DirectRuns, ensemble, &sample.scenarios())?
        else {
            return Ok(None);
        };
        let with_gauges = report.as_ref().filter(|_| !setup.gauges.accepted.is_empty());
        let curves =
            with_gauges.map(|report| sample.curves(setup, &report.gauges, arrivals, periods));
        hazard.direct_curves = job.team.agree(curves.transpose())?;
        if let Some(report) = report {
            (hazard.direct_runs, hazard.failures) = (report.finished, report.failures);
            hazard.warnings.extend(abridged(report.warnings));
        }
        hazard.warnings.extend(hazard.doubt(arrivals, setup.duration));
        Ok(Some((hazard, Some(sample))))
    }

    /// Rank 0's for each gauge and return period, on every rank.
    fn shared_heights(&self, hazard: &Hazard, job: &Job<'_>) -> Vec<f64> {
        let found = hazard.curves.iter().flat_map(|curves| curves.heights.iter().flatten());
        let mut heights: Vec<_> = found.map(|found| found.height).collect();
        heights.resize(self.gauges.len() * self.keys.return_periods.len(), 0.0);
        if !heights.is_empty() {
            job.team.take_largest(bytemuck::cast_slice_mut(&mut heights));
        }
        heights
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods = [("unit sources", &self.curves), ("direct runs", &self.direct_curves)];
        for (method, curves) in methods {
            let Some(curves) = curves else { continue };
            let listed: Vec<_> = highest_first(curves).into_iter().take(LISTED).collect();
            let name = |gauge: &usize| curves.label(*gauge);
            let heading = format!("Metres, from {method}");
            let widths = listed.iter().map(|gauge| text::width(&name(gauge)) + 2);
            let width = widths.fold(heading.len(), usize::max);
            write!(f, "{heading:width$}")?;
            let mut periods = curves.heights[0].iter().map(|found| format!("{} y", found.period));
            periods.try_for_each(|period| write!(f, " {period:>9}"))?;
            for gauge in &listed {
                write!(f, "\n  {}", text::padded(&name(gauge), width - 2))?;
                let mut heights = curves.heights[*gauge].iter();
                heights.try_for_each(|found| write!(f, " {:>9}", significant(found.height)))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
