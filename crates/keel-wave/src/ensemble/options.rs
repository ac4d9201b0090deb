//! An ensemble's settings, and what it reports.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::records::GaugeRecords;
use super::return_period;
use crate::domain::TravelTimes;
use crate::output::label::labelled;
use crate::scenario::Setup;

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
    /// Rising years (`--return-periods`). If there are any, the weights are annual rates, and the
    /// heights that are exceeded once in each are mapped.
    pub return_periods: Vec<f64>,
    /// When the scenarios' waves have all come. Where that is after the end, the maps give the
    /// heights at the return periods only as lower bounds.
    pub travel_times: Option<TravelTimes>,
    /// Whether to keep no maps and write no results, for a caller that only wants
    /// [`EnsembleReport::gauges`].
    pub gauges_only: bool,
    /// Whether to drop the progress of an earlier run rather than resume it (`--restart`).
    pub restart: bool,
    /// A PNG file for the map of greatest heights (`--plot`).
    pub picture: Option<PathBuf>,
    /// Files that no output may replace besides the grid, the gauges and the sources, such as
    /// the list.
    pub inputs: Vec<PathBuf>,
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
    /// What the finished scenarios' gauges saw. It is read from the folder of progress.
    pub gauges: GaugeRecords,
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

impl Ensemble {
    /// With the default settings.
    pub fn new(seconds: f64) -> Self {
        Self {
            seconds,
            label: "eWave".into(),
            thresholds: vec![0.1, 0.3, 1.0, 3.0],
            return_periods: Vec::new(),
            travel_times: None,
            gauges_only: false,
            restart: false,
            picture: None,
            inputs: Vec::new(),
        }
    }

    /// For [`Self::run_scenario`]: as long as the scenario, and with its files in the scenario's folder.
    pub fn of_scenario(setup: &Setup) -> Self {
        Self { label: setup.output.folder.join("ensemble").into(), ..Self::new(setup.duration) }
    }

    /// The folder that holds what resuming needs.
    pub fn progress_folder(&self) -> PathBuf {
        self.path("progress")
    }

    /// The rising heights above which the scenarios' weights are summed.
    pub(super) fn levels(&self) -> Vec<f64> {
        let ladder = return_period::ladder().filter(|_| !self.return_periods.is_empty());
        let mut levels: Vec<_> = ladder.chain(self.thresholds.iter().copied()).collect();
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        levels
    }

    pub(super) fn path(&self, suffix: &str) -> PathBuf {
        labelled(&self.label, suffix)
    }
}
