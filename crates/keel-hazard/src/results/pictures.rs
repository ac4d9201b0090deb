//! Pictures of the curves, and of what contributes to one gauge's.

use std::path::Path;

use keel_core::Result;
use keel_plot::{CURVE_COLOURS, Chart, Curve, Figure, Rgb, significant};

use super::{Found, Results};
use crate::curves::ReturnHeight;
use crate::units::UnitMap;

fn colours() -> impl Iterator<Item = Rgb> {
    CURVE_COLOURS.into_iter().cycle()
}

/// Height against return period, from a tenth of the shortest to ten times the longest.
pub(super) fn draw_curves(path: &Path, found: &Found<'_>, gauges: &[usize]) -> Result<()> {
    let (curves, periods) = (found.curves, &found.curves.heights[0]);
    let shortest = (periods[0].period.log10() - 1.0).floor();
    let longest = (periods[periods.len() - 1].period.log10() + 1.0).floor();
    let curve = |(gauge, colour): (&usize, Rgb)| {
        let points = curves.rates[*gauge].iter().zip(&curves.levels);
        let points = points.map(|(rate, level)| [-rate.log10(), *level]);
        let points = points.filter(|[decades, _]| (shortest..=longest).contains(decades));
        Curve::new(&curves.label(*gauge), colour, points.collect())
    };
    let chart = Chart {
        title: format!("Hazard curves, {}", found.origin()),
        x_label: "Return period (years)".into(),
        y_label: "Peak height (m)".into(),
        x_range: Some([shortest, longest]),
        x_ticks: Some(|decades| match (decades - decades.round()).abs() < 1e-6 {
            true => 10f64.powi(decades.round() as i32).to_string(),
            false => String::new(),
        }),
        curves: gauges.iter().zip(colours()).map(curve).collect(),
        ..Chart::default()
    };
    Figure { charts: vec![chart], ..Figure::default() }.write_png(path)
}

impl Results<'_> {
    /// A map of the places at the longest return period, and a chart of the magnitudes at each.
    pub(super) fn draw_contributions(
        &self,
        path: &Path,
        found: &Found<'_>,
        gauge: usize,
    ) -> Result<()> {
        let curves = found.curves;
        let (site, heights) = (&curves.gauges[gauge], &curves.heights[gauge]);
        let longest = &heights[heights.len() - 1];
        let (height, years) = (significant(longest.height), longest.period);
        let map = UnitMap {
            title: format!("{}: {height} m once in {years} years", curves.label(gauge)),
            subtitle: format!("Where the earthquakes that exceed it are, {}", found.origin()),
            scale: ["Share", "%"],
            terrain: &self.setup.domain.terrain,
            faults: self.catalogue.faults(),
            values: longest.by_place.iter().map(|share| 100.0 * *share as f32).collect(),
            gauges: vec![site],
        };

        let curve = |(at, colour): (&ReturnHeight, Rgb)| {
            let classes = curves.magnitudes.iter().zip(&at.by_magnitude);
            let steps = classes.flat_map(|(middle, share)| {
                [middle - 0.05, middle + 0.05].map(|magnitude| [magnitude, 100.0 * share])
            });
            let name = format!("{} years, {} m", at.period, significant(at.height));
            Curve::new(&name, colour, steps.collect())
        };
        let chart = Chart {
            title: "Their magnitudes".into(),
            x_label: "Moment magnitude".into(),
            y_label: "Share (%)".into(),
            curves: heights.iter().zip(colours()).map(curve).collect(),
            ..Chart::default()
        };
        map.write(path, vec![chart])
    }
}
