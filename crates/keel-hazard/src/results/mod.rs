//! A study's files.

mod netcdf;
mod pictures;
mod tables;

use std::path::PathBuf;

use keel_core::Result;
use keel_core::internal::cpu::Threads;
use keel_geo::require_data;
use keel_wave::FailedScenario;
use keel_wave::internal::remove_stale;
use keel_wave::results::Format;
use keel_wave::scenario::{HazardTable, Setup};
use rayon::prelude::*;

use crate::catalogue::Catalogue;
use crate::curves::Curves;
use crate::direct::Sample;
use crate::units::UnitGauge;

/// Unless the scenario names them, so many gauges are drawn.
const PICTURED: usize = 6;
const RUPTURES: &str = "maps.ruptures.csv";
/// What follows a method's stem in the names of its files.
const SUFFIXES: [&str; 4] = ["heights.csv", "curves.csv", "nc", "png"];

/// Where curves come from.
#[derive(Clone, Copy)]
pub(crate) enum Method {
    Sums,
    Direct,
}

pub(crate) struct Results<'a> {
    pub keys: &'a HazardTable,
    pub setup: &'a Setup,
    pub catalogue: &'a Catalogue,
    /// The centre of each unit.
    pub places: &'a [[f64; 2]],
}

/// One method's curves, and what they lack.
struct Found<'a> {
    curves: &'a Curves,
    method: Method,
    /// The runs that failed, and their earthquakes a year.
    failed: (usize, f64),
}

impl Method {
    fn stem(self) -> &'static str {
        match self {
            Self::Sums => "hazard",
            Self::Direct => "direct",
        }
    }
}

impl Found<'_> {
    /// For titles, none of which may hide a failure.
    fn origin(&self) -> String {
        match (self.method, self.failed) {
            (Method::Sums, _) => "from unit sources".into(),
            (Method::Direct, (0, _)) => "from direct runs".into(),
            (Method::Direct, (count, _)) => format!("from direct runs, of which {count} failed"),
        }
    }
}

/// The gauges, by their height at the longest return period.
pub(crate) fn highest_first(curves: &Curves) -> Vec<usize> {
    let height = |gauge: &usize| curves.heights[*gauge].last().map_or(0.0, |found| found.height);
    let mut order: Vec<_> = (0..curves.gauges.len()).collect();
    order.sort_by(|a, b| height(b).total_cmp(&height(a)));
    order
}

impl Results<'_> {
    /// Refuses a picture of a gauge that there is not. Returns every file that it may write.
    pub(crate) fn check(&self, with_units: &[UnitGauge]) -> Result<Vec<PathBuf>> {
        let all: Vec<_> = self.setup.gauges.accepted.iter().map(UnitGauge::from).collect();
        for name in self.keys.pictures.iter().flatten() {
            require_data!(
                all.iter().chain(with_units).any(|gauge| gauge.name == *name),
                "`pictures` names `{name}`, but no gauge that was placed is called so"
            );
        }
        let files = [self.files(Method::Sums, with_units), self.files(Method::Direct, &all)];
        Ok([files.concat(), vec![self.setup.output.folder.join(RUPTURES)]].concat())
    }

    /// It also removes an earlier study's files that it does not replace.
    pub(crate) fn write(
        &self,
        methods: [(Method, &Option<Curves>); 2],
        sample: Option<&Sample>,
        failures: &[FailedScenario],
    ) -> Result<Vec<PathBuf>> {
        let (mut written, ruptures) = (Vec::new(), self.setup.output.folder.join(RUPTURES));
        let mut failed = (failures.len(), 0.0);
        if let Some(sample) = sample {
            failed.1 = tables::write_ruptures(&ruptures, sample, failures)?;
            written.push(ruptures);
        }
        for (method, curves) in methods {
            let mut own = Vec::new();
            if let Some(curves) = curves {
                let failed = if let Method::Direct = method { failed } else { (0, 0.0) };
                own = Threads::new(0)?
                    .install(|| self.write_found(&Found { curves, method, failed }))?;
            }
            let possible = self.files(method, curves.as_ref().map_or(&[], |curves| &curves.gauges));
            let mut stale = possible.iter().filter(|path| !own.contains(path));
            stale.try_for_each(|path| remove_stale(path))?;
            written.extend(own);
        }
        Ok(written)
    }

    fn write_found(&self, found: &Found<'_>) -> Result<Vec<PathBuf>> {
        let Found { curves, method, .. } = *found;
        let [heights, rates, numbers, picture] = SUFFIXES.map(|suffix| self.path(method, suffix));
        self.write_heights(&heights, found)?;
        tables::write_curves(&rates, curves)?;
        let (mut written, formats) = (vec![heights, rates], &self.setup.output.formats);
        if formats.contains(&Format::NetCdf) {
            self.write_netcdf(&numbers, found)?;
            written.push(numbers);
        }
        let mut pictured = highest_first(curves);
        match &self.keys.pictures {
            Some(names) => pictured.retain(|gauge| names.contains(&curves.gauges[*gauge].name)),
            None => pictured.truncate(PICTURED),
        }
        if formats.contains(&Format::Png) && !pictured.is_empty() {
            let draw = |gauge: &usize| {
                let path = self.picture_of(method, *gauge, &curves.gauges[*gauge]);
                self.draw_contributions(&path, found, *gauge).map(|()| path)
            };
            let (of_all, of_each) = rayon::join(
                || pictures::draw_curves(&picture, found, &pictured),
                || pictured.par_iter().map(draw).collect::<Result<Vec<_>>>(),
            );
            written.extend(of_all.map(|()| [picture])?.into_iter().chain(of_each?));
        }
        Ok(written)
    }

    fn files(&self, method: Method, gauges: &[UnitGauge]) -> Vec<PathBuf> {
        let pictures =
            gauges.iter().enumerate().map(|(nth, gauge)| self.picture_of(method, nth, gauge));
        SUFFIXES.iter().map(|suffix| self.path(method, suffix)).chain(pictures).collect()
    }

    /// A gauge's name may be any text, and another's may be the same.
    fn picture_of(&self, method: Method, nth: usize, gauge: &UnitGauge) -> PathBuf {
        let plain = |letter: char| if letter.is_alphanumeric() { letter } else { '_' };
        let name: String = gauge.name.chars().take(40).map(plain).collect();
        self.path(method, &format!("{}-{name}.png", nth + 1))
    }

    fn path(&self, method: Method, suffix: &str) -> PathBuf {
        self.setup.output.folder.join(format!("{}.{suffix}", method.stem()))
    }
}
