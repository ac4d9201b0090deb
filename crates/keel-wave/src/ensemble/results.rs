//! The table of scenarios, and the maps over all of them.

use std::path::{Path, PathBuf};

use keel_core::Result;
use keel_core::internal::write_whole;
use keel_geo::netcdf::Schema;
use keel_plot::significant;
use rayon::prelude::*;

use super::grids::{Grids, Part};
use super::list::Scenario;
use super::options::Ensemble;
use super::tally::{Tally, WHOLE_WEIGHT};
use crate::family::Family;
use crate::output::netcdf::{self, texts};
use crate::output::picture::{self, overlays};
use crate::{Description, Geometry, require_data, table};

pub(super) const TABLE: &str = "scenarios.csv";

/// The sums of the scenarios' weights.
#[derive(Clone, Copy)]
pub(super) struct Weights {
    /// In the tally's units.
    pub finished: u64,
    /// As the list gives them.
    pub failed: f64,
    pub total: f64,
}

/// At the nodes of all grids.
struct Maps {
    scenarios: usize,
    failures: usize,
    weights: Weights,
    maxima: Vec<f32>,
    means: Vec<f32>,
    /// For each threshold in turn. There are rates only if there are return periods.
    probabilities: Vec<f32>,
    rates: Vec<f32>,
    /// For each return period in turn.
    heights: Vec<f32>,
}

/// One grid of the maps.
struct Sheet<'a> {
    description: &'a Description,
    part: Part<'a>,
    depths: Vec<f32>,
    /// For each node, whether waves have yet to reach it. It may be empty.
    is_late: Vec<bool>,
}

impl Ensemble {
    pub(super) fn write_table(&self, scenarios: &[Scenario], tally: &Tally) -> Result<()> {
        write_whole(&self.path(TABLE), |file| {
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

    /// What failed scenarios do to the maps, if any with a weight did fail.
    pub(super) fn failure_note(&self, Weights { failed, total, .. }: Weights) -> Option<String> {
        let mut note = format!(
            "the failed scenarios have {} % of the weight; the probabilities leave them out, and so are up to {} % too high",
            significant(100.0 * failed / total),
            significant(100.0 * failed / (total - failed))
        );
        if !self.return_periods.is_empty() {
            note += &format!(
                ", while the rates lack up to {failed:.2e} a year and the heights at return periods may be too low"
            );
        }
        (failed > 0.0).then_some(note)
    }

    /// A grid's pictures of the heights at the return periods, beside the one that was asked for.
    pub(super) fn period_pictures(&self, part: &Part<'_>) -> Vec<PathBuf> {
        let nest = part.nest.map(|nest| format!(".{}", nest.name)).unwrap_or_default();
        let beside = |years: &f64| {
            Some(self.picture.as_ref()?.with_extension(format!("{years}y{nest}.png")))
        };
        self.return_periods.iter().filter_map(beside).collect()
    }

    pub(super) fn write_maps(
        &self,
        grids: &Grids<'_, impl Family>,
        tally: &Tally,
        weights: Weights,
    ) -> Result<()> {
        let first_failure = tally.failures.values().next().map_or("", String::as_str);
        require_data!(
            weights.finished > 0,
            "no scenario with any weight finished; the first failure: {first_failure}"
        );
        let (levels, once_a_year) = (self.levels(), WHOLE_WEIGHT / weights.total);
        let level = |threshold: &f64| levels.partition_point(|level| level < threshold);
        let layers: Vec<_> = self.thresholds.iter().map(level).collect();
        let layers_of_rates = if self.return_periods.is_empty() { &[] } else { &layers[..] };
        let rates: Vec<_> = self.return_periods.iter().map(|years| once_a_year / years).collect();
        let maps = Maps {
            scenarios: tally.finished().count(),
            failures: tally.failures.len(),
            weights,
            maxima: tally.maxima()?,
            means: tally.means(weights.finished)?,
            probabilities: tally.exceedances(&layers, weights.finished as f64)?,
            rates: tally.exceedances(layers_of_rates, once_a_year)?,
            heights: tally.heights_at(&levels, &rates)?,
        };
        grids.parts().try_for_each(|part| {
            let (description, depths) = (grids.family.description(), grids.depths(&part)?);
            let is_late = self.lateness(part.geometry);
            let sheet = Sheet { description, part, depths, is_late };
            self.write_grid(&sheet, &maps)?;
            self.draw_grid(&sheet, &maps)
        })
    }

    /// Empty if the travel times are not known.
    fn lateness(&self, geometry: Geometry) -> Vec<bool> {
        let Some(times) = &self.travel_times else { return Vec::new() };
        let is_late = |node| times.at(overlays::position(geometry, node)) > self.seconds;
        (0..geometry.whole().len()).into_par_iter().map(is_late).collect()
    }

    fn write_grid(&self, sheet: &Sheet<'_>, maps: &Maps) -> Result<()> {
        let Sheet { description, part, depths, is_late } = sheet;
        let title = format!("Ensemble of {}", self.counted(maps, "tsunami scenarios"));
        let (mut schema, plane) = netcdf::schema(&title, description, part.number)?;
        schema.attribute("total_weight", maps.weights.total);
        schema.attribute("failed_weight", maps.weights.failed + 0.0);
        let depth = netcdf::declare_depth(&mut schema, plane);
        let (mut variables, mut axes) = (Vec::new(), Vec::new());
        let mut axis = |schema: &mut Schema, name, values: &[f64], meaning, units| {
            let layers = schema.dimension(name, values.len());
            axes.push((schema.variable(name, &[layers], &texts(meaning, units)), values.to_vec()));
            Some(layers)
        };
        let thresholds = axis(&mut schema, "threshold", &self.thresholds, "height to exceed", "m");
        let periods = (!self.return_periods.is_empty()).then(|| {
            axis(&mut schema, "return_period", &self.return_periods, "return period", "year")
        });
        let mut declare = |name, layers, meaning, units, values, needs_all_waves| {
            let variable = schema.map(name, layers, plane, &texts(meaning, units));
            variables.push((variable, values, needs_all_waves));
        };
        let is_checked = !is_late.is_empty();
        let meaning = match description.floods {
            true => "greatest height of the sea, or flow depth on land, in any scenario",
            false => "greatest height in any scenario",
        };
        declare("max_height", None, meaning, "m", &maps.maxima, false);
        let meaning = "weighted mean of the scenarios' greatest heights";
        declare("mean_max_height", None, meaning, "m", &maps.means, false);
        let meaning = "weighted share of the scenarios whose greatest height exceeds the threshold";
        declare(
            "exceedance_probability",
            thresholds,
            meaning,
            "1",
            &maps.probabilities,
            is_checked,
        );
        if let Some(periods) = periods {
            let meaning = "rate of the scenarios whose greatest height exceeds the threshold";
            declare("exceedance_rate", thresholds, meaning, "year-1", &maps.rates, is_checked);
            let meaning = "height that is exceeded once in the return period";
            declare("return_height", periods, meaning, "m", &maps.heights, is_checked);
            if is_checked {
                let meaning = "return height, or a lower bound where waves have yet to come";
                declare("least_return_height", periods, meaning, "m", &maps.heights, false);
            }
        }

        let mut file = schema.create(&self.path(&part.suffix()))?;
        file.put(depth, netcdf::at_sea(depths, depths))?;
        for (variable, values, needs_all_waves) in variables {
            let known = |(node, value): (usize, &f32)| {
                let has_value = description.floods || depths[node] > 0.0;
                if has_value && !(needs_all_waves && is_late[node]) { *value } else { f32::NAN }
            };
            for layer in maps.layers(values, part) {
                file.put(variable, layer.iter().enumerate().map(known))?;
            }
        }
        axes.into_iter().try_for_each(|(variable, values)| file.put(variable, values))?;
        file.finish()
    }

    /// The greatest heights are drawn for the outermost grid alone.
    fn draw_grid(&self, sheet: &Sheet<'_>, maps: &Maps) -> Result<()> {
        let Sheet { description, part, depths, is_late } = sheet;
        let draw = |title: String, heights: &[f32], path: &Path| {
            let geometry = part.geometry;
            picture::Map { title, geometry, heights, depths, arrivals: None, is_late, description }
                .write(path, Vec::new())
        };
        let scenarios = self.counted(maps, "scenarios");
        if let Some(path) = self.picture.as_ref().filter(|_| part.nest.is_none()) {
            let heights = &maps.maxima[part.nodes.clone()];
            draw(format!("Greatest height in {scenarios}"), heights, path)?;
        }
        let pictures = self.return_periods.iter().zip(self.period_pictures(part));
        pictures.zip(maps.layers(&maps.heights, part)).try_for_each(|((years, path), heights)| {
            draw(format!("Height once in {years} years, from {scenarios}"), heights, &path)
        })
    }

    /// So that no title hides a failure, or how long the waves were followed.
    fn counted(&self, maps: &Maps, noun: &str) -> String {
        let finished = format!("{} {noun} of {}", maps.scenarios, overlays::duration(self.seconds));
        match maps.failures {
            0 => finished,
            failures => format!("{finished}; {failures} more failed"),
        }
    }
}

impl Maps {
    /// One grid's part of each layer.
    fn layers<'a>(&self, values: &'a [f32], part: &Part<'_>) -> impl Iterator<Item = &'a [f32]> {
        values.chunks(self.maxima.len()).map(|layer| &layer[part.nodes.clone()])
    }
}
