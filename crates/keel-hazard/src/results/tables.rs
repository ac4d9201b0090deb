//! A study's tables, as CSV.

use std::collections::HashSet;
use std::path::Path;

use keel_core::Result;
use keel_geo::table::as_text;
use keel_wave::FailedScenario;

use super::{Found, Results};
use crate::csv_file::{headings, rounded, write_rows};
use crate::curves::{Curves, MAIN_EVERY};
use crate::direct::Sample;

impl Results<'_> {
    /// A row for each gauge and return period.
    pub(super) fn write_heights(&self, path: &Path, found: &Found<'_>) -> Result<()> {
        let (curves, places) = (found.curves, self.places);
        let is_geographic = self.setup.domain.terrain.coordinates.is_geographic();
        let [x, y] = if is_geographic { ["lon", "lat"] } else { ["x", "y"] };
        let line = format!(
            "gauge,{x},{y},depth_m,return_period_years,height_m,mean_magnitude,\
             likeliest_unit,unit_{x},unit_{y},unit_share,failed_rate"
        );
        let rows = curves.gauges.iter().enumerate().flat_map(|(nth, gauge)| {
            curves.heights[nth].iter().map(move |at| {
                let mut row = vec![as_text(&curves.label(nth))];
                row.extend(gauge.position.map(|place| rounded(place, 6)));
                row.extend([rounded(gauge.depth.into(), 2), at.period.to_string()]);
                row.push(rounded(at.height, 4));
                row.push(
                    at.mean_magnitude(curves).map(|mean| rounded(mean, 2)).unwrap_or_default(),
                );
                let likeliest = at.likeliest_place().map(|unit| {
                    let [x, y] = places[unit].map(|place| rounded(place, 3));
                    [(unit + 1).to_string(), x, y, rounded(at.by_place[unit], 3)]
                });
                row.extend(likeliest.unwrap_or_default());
                row.push(rounded(found.failed.1, 12));
                row
            })
        });
        write_rows(path, headings(&line).chain(rows))
    }
}

/// A row for each main level up to the first that nothing exceeds, and a column for each gauge.
pub(super) fn write_curves(path: &Path, curves: &Curves) -> Result<()> {
    let names = (0..curves.gauges.len()).map(|gauge| as_text(&curves.label(gauge)));
    let heading = ["height_m".into()].into_iter().chain(names).collect();
    let is_exceeded = |level: usize| curves.rates.iter().any(|rates| rates[level] > 0.0);
    let levels = (0..curves.levels.len()).step_by(MAIN_EVERY);
    let rows =
        levels.take_while(|level| *level == 0 || is_exceeded(level - MAIN_EVERY)).map(|level| {
            let rates = curves.rates.iter().map(|rates| format!("{:.4e}", rates[level]));
            [curves.levels[level].to_string()].into_iter().chain(rates).collect()
        });
    write_rows(path, [heading].into_iter().chain(rows))
}

/// A row for each unit that slips in each rupture. Returns the rate of those that failed.
pub(super) fn write_ruptures(
    path: &Path,
    sample: &Sample,
    failures: &[FailedScenario],
) -> Result<f64> {
    let failed: HashSet<_> = failures.iter().map(|failure| &failure.name).collect();
    let mut failed_rate = 0.0;
    let rows = sample.ruptures().flat_map(|(name, mut rupture)| {
        failed_rate += if failed.contains(&name) { rupture.rate } else { 0.0 };
        let shared = [name, rounded(rupture.magnitude, 4), format!("{:.6e}", rupture.rate)];
        rupture.slips.sort_by_key(|(unit, _)| *unit);
        let row = move |(unit, slip): (usize, f32)| {
            [&shared[..], &[(unit + 1).to_string(), slip.to_string()]].concat()
        };
        rupture.slips.into_iter().map(row)
    });
    write_rows(path, headings("name,magnitude,rate,unit,slip_m").chain(rows))?;
    Ok(failed_rate)
}
