//! Many sources in one basin: each one's gauge files, and maps over all of them.

mod list;
mod store;
mod tally;
mod work;

use std::ffi::OsString;
use std::hash::Hasher;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use keel_core::{Device, Error, Result, require, write_whole};
use twox_hash::XxHash64;

pub use self::list::{Scenario, ScenarioSource};
use self::store::Store;
use self::tally::{Shape, Tally, WHOLE_WEIGHT};
use self::work::Work;
use crate::output::netcdf::Dataset;
use crate::output::{self, picture};
use crate::parameters::require_non_negative;
use crate::{Basin, Parameters, require_data, table};

const MAX_THRESHOLDS: usize = 1000;

/// How to run an ensemble, and what to write.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ensemble {
    /// The time to simulate.
    pub seconds: f64,
    /// The start of every path (`-label`).
    pub label: OsString,
    /// Rising heights in metres whose probability of being exceeded is mapped (`--exceed`).
    pub thresholds: Vec<f64>,
    /// Whether to drop the progress of an earlier run rather than resume it (`--restart`).
    pub restart: bool,
    /// A PNG file for the map of greatest heights (`--plot`).
    pub picture: Option<PathBuf>,
}

/// How far this process has got with its share of what was left to do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct EnsembleProgress {
    /// Scenarios that finished or failed.
    pub done: usize,
    /// Scenarios in the share.
    pub total: usize,
}

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EnsembleReport {
    /// Scenarios that are in the sums.
    pub finished: usize,
    /// Those of them that an earlier run had finished.
    pub resumed: usize,
    /// The next run tries these again.
    pub failures: Vec<FailedScenario>,
    /// Things in the finished scenarios' sources that the user should hear of.
    pub warnings: Vec<String>,
    /// Scenarios that are left because the run was stopped. If there are any, there are no maps.
    pub left: usize,
    /// From reading the first source to adding the last result.
    pub computing: Duration,
}

/// A scenario that is not in the sums.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailedScenario {
    /// Its name.
    pub name: String,
    /// Why it failed.
    pub cause: String,
}

impl std::fmt::Display for FailedScenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "scenario {} failed: {}", self.name, self.cause)
    }
}

/// The processes that share an ensemble. They make the same call, and see the same files.
pub trait Team {
    /// This process's number from 0, and how many there are.
    fn rank_and_size(&self) -> (usize, usize);
    /// Waits for all, and replaces each byte by the largest that any has there.
    fn take_largest(&self, bytes: &mut [u8]);
}

/// A team of one process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Alone;

impl Team for Alone {
    fn rank_and_size(&self) -> (usize, usize) {
        (0, 1)
    }

    fn take_largest(&self, _: &mut [u8]) {}
}

impl dyn Team + '_ {
    /// Waits for all, and fails everywhere if anyone has failed, so that nobody is left waiting.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut failed = [u8::from(outcome.is_err())];
        self.take_largest(&mut failed);
        let value = outcome?;
        require!(failed == [0], "stopped, as another rank has failed");
        Ok(value)
    }
}

impl Ensemble {
    /// With the default settings.
    pub fn new(seconds: f64) -> Self {
        Self {
            seconds,
            label: "eWave".into(),
            thresholds: vec![0.1, 0.3, 1.0, 3.0],
            restart: false,
            picture: None,
        }
    }

    /// Runs the scenarios that no earlier run with this label has finished, and writes the
    /// results. Only rank 0 gets the report. `observe` is called after each batch, and may stop
    /// the run.
    pub fn run(
        &self,
        basin: &Basin,
        scenarios: &[Scenario],
        device: &Device,
        team: &dyn Team,
        observe: impl FnMut(EnsembleProgress) -> ControlFlow<()> + Send,
    ) -> Result<Option<EnsembleReport>> {
        let (rank, size) = team.rank_and_size();
        let store = team.agree(self.store(basin, scenarios))?;
        let (_lock, tally) = team.agree(match rank {
            0 => store
                .lock()
                .and_then(|lock| Ok((Some(lock), self.resume(&store, basin, scenarios)?))),
            _ => Tally::new(store.shape).map(|tally| (None, tally)),
        })?;
        let resumed = tally.finished().count();
        let mut is_finished: Vec<_> =
            tally.sources.iter().map(|source| u8::from(*source != 0)).collect();
        team.take_largest(&mut is_finished);
        let share = (0..scenarios.len())
            .filter(|index| is_finished[*index] == 0)
            .skip(rank)
            .step_by(size)
            .collect();
        let total: f64 = scenarios.iter().map(|scenario| scenario.weight).sum();
        let weights: Vec<_> = scenarios
            .iter()
            .map(|scenario| (scenario.weight / total * WHOLE_WEIGHT).round() as u64)
            .collect();

        let start = Instant::now();
        let tally = Work {
            ensemble: self,
            basin,
            scenarios,
            weights: &weights,
            store: &store,
            rank,
            share,
        }
        .run(device, tally, observe);
        let computing = start.elapsed();
        let tally = team.agree(tally.and_then(|tally| store.save(rank, &tally).map(|()| tally)))?;
        let conclude = || {
            let tally = store.gather(Some(tally))?;
            let finished = tally.finished().count();
            let left = scenarios.len().saturating_sub(finished + tally.failures.len());
            if left == 0 {
                self.write_table(scenarios, &tally)?;
                self.write_maps(basin, &tally, tally.finished().map(|index| weights[index]).sum())?;
            }
            let failed = |(index, cause): (usize, String)| FailedScenario {
                name: scenarios[index].name.clone(),
                cause,
            };
            Ok(EnsembleReport {
                finished,
                resumed,
                failures: tally.failures.into_iter().map(failed).collect(),
                warnings: tally.warnings.into_values().collect(),
                left,
                computing,
            })
        };
        team.agree((rank == 0).then(conclude).transpose())
    }

    /// Checks the arguments.
    fn store(&self, basin: &Basin, scenarios: &[Scenario]) -> Result<Store> {
        let (description, thresholds) = (basin.description(), &self.thresholds);
        require_non_negative(&[("the time to simulate", self.seconds)])?;
        require!(
            (1..=MAX_THRESHOLDS).contains(&thresholds.len())
                && thresholds.iter().all(|height| (0.0..=1e4).contains(height))
                && thresholds.is_sorted_by(|a, b| a < b),
            "the heights to exceed must be 1 to {MAX_THRESHOLDS} rising numbers of metres, not {thresholds:?}"
        );
        list::check(scenarios)?;
        keel_core::check_writable(&self.path("nc"))?;
        self.picture.as_deref().map(picture::check_path).transpose()?;

        let mut hasher = XxHash64::with_seed(0);
        let parameters = Parameters { threads: 0, ..description.parameters.clone() };
        let settings = (
            self.seconds,
            thresholds,
            parameters,
            description.geometry,
            &description.gauges.accepted,
        );
        hasher.write(format!("{settings:?}").as_bytes());
        hasher.write(bytemuck::cast_slice(&basin.0.sea.depths));
        scenarios.iter().for_each(|Scenario { name, weight, .. }| {
            hasher.write(format!("{name:?}{weight:?}").as_bytes())
        });
        let nodes = description.geometry.whole().len();
        let shape = Shape {
            settings: hasher.finish(),
            scenarios: scenarios.len(),
            nodes,
            thresholds: thresholds.len(),
        };
        Ok(Store { folder: self.path("progress"), shape })
    }

    fn resume(&self, store: &Store, basin: &Basin, scenarios: &[Scenario]) -> Result<Tally> {
        if self.restart {
            store.clear()?;
        }
        let mut tally = store.gather(None)?;
        tally.failures.clear();
        for index in tally.finished() {
            let Scenario { name, source, .. } = &scenarios[index];
            require_data!(
                source.hash()? == tally.sources[index],
                "the source of `{name}` has changed since it was run; use another label, or --restart"
            );
        }
        let gauges = self.path("gauges");
        if !basin.description().gauges.accepted.is_empty() {
            std::fs::create_dir_all(&gauges).map_err(Error::io(&gauges))?;
        }
        Ok(tally)
    }

    fn write_table(&self, scenarios: &[Scenario], tally: &Tally) -> Result<()> {
        write_whole(&self.path("scenarios.csv"), |file| {
            let mut writer = csv::Writer::from_writer(file);
            writer.write_record(["name", "weight", "status", "cause"])?;
            for (index, Scenario { name, weight, .. }) in scenarios.iter().enumerate() {
                let (status, cause) =
                    tally.failures.get(&index).map_or(("finished", ""), |cause| ("failed", cause));
                writer.write_record([
                    &table::as_text(name),
                    &weight.to_string(),
                    status,
                    &table::as_text(cause),
                ])?;
            }
            writer.flush()
        })
    }

    /// `weight` is that of the finished scenarios.
    fn write_maps(&self, basin: &Basin, tally: &Tally, weight: u64) -> Result<()> {
        let first_failure = tally.failures.values().next().map_or("", String::as_str);
        require_data!(
            weight > 0,
            "no scenario with any weight finished; the first failure: {first_failure}"
        );
        let (description, finished) = (basin.description(), tally.finished().count());
        let geometry = description.geometry;
        let depths: Vec<_> = (0..geometry.whole().len())
            .map(|node| basin.0.sea.depth(node % geometry.nx, node / geometry.nx))
            .collect();
        let maxima = tally.maxima();
        let mut dataset = Dataset::new(
            &format!("Ensemble of {finished} tsunami scenarios"),
            description,
            &depths,
        )?;
        dataset.add_map("max_height", "greatest height in any scenario", "m", None, &maxima)?;
        dataset.add_map(
            "mean_max_height",
            "weighted mean of the scenarios' greatest heights",
            "m",
            None,
            &tally.means(weight),
        )?;
        let layers =
            Some(dataset.add_axis("threshold", "height to exceed", "m", &self.thresholds)?);
        let meaning = "weighted share of the scenarios whose greatest height exceeds the threshold";
        dataset.add_map(
            "exceedance_probability",
            meaning,
            "1",
            layers,
            &tally.probabilities(weight),
        )?;
        dataset.write(&self.path("nc"))?;
        let title = format!("Greatest height in {finished} scenarios");
        let map = picture::Map {
            title,
            geometry,
            heights: &maxima,
            depths: &depths,
            arrivals: None,
            description,
        };
        self.picture.iter().try_for_each(|path| picture::write_map(path, &map))
    }

    fn path(&self, suffix: &str) -> PathBuf {
        output::labelled(&self.label, suffix)
    }
}
