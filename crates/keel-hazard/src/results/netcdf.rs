//! Curves, heights and contributions as one NetCDF file.

use std::path::Path;

use keel_core::Result;
use keel_geo::netcdf::{Dimension, Schema};
use keel_wave::internal::Stations;

use super::{Found, Results};

impl Results<'_> {
    pub(super) fn write_netcdf(&self, path: &Path, found: &Found<'_>) -> Result<()> {
        let (curves, coordinates) = (found.curves, self.setup.domain.terrain.coordinates);
        let mut schema = Schema::default();
        schema.attribute("Conventions", "CF-1.8");
        schema.attribute("title", &*format!("Tsunami hazard at gauges, {}", found.origin()));
        schema.attribute("source", concat!("Keel ", env!("CARGO_PKG_VERSION")));
        schema.attribute("scenario", &*self.setup.text);
        schema.attribute("failed_rate", found.failed.1);
        let labels: Vec<_> = (0..curves.gauges.len()).map(|nth| curves.label(nth)).collect();
        let sites = (labels.iter().zip(&curves.gauges))
            .map(|(label, gauge)| (label.as_str().into(), gauge.position, gauge.depth));
        let stations = Stations::declare(&mut schema, coordinates, sites);
        let (gauge, places, periods) =
            (stations.dimension(), self.places, &self.keys.return_periods);
        let level = schema.dimension("height", curves.levels.len());
        let period = schema.dimension("return_period", periods.len());
        let class = schema.dimension("magnitude", curves.magnitudes.len());
        let unit = schema.dimension("unit", places.len());

        let mut variables = Vec::new();
        let mut add = |[name, meaning, units]: [&str; 3], axes: &[Dimension], values: Vec<f64>| {
            let texts = [("long_name", meaning), ("units", units)];
            variables.push((schema.variable(name, axes, &texts), values));
        };
        let of_grid = if coordinates.is_geographic() { "degree" } else { "m" };
        let [xs, ys] = [0, 1].map(|axis| places.iter().map(|place| place[axis]).collect());
        let heights = || curves.heights.iter().flatten();
        let meaning = "peak against the shore, or flow depth on land";
        add(["height", meaning, "m"], &[level], curves.levels.clone());
        add(["return_period", "return period", "year"], &[period], periods.clone());
        add(["magnitude", "middle of a class 0.1 wide", "1"], &[class], curves.magnitudes.clone());
        add(["unit_x", "longitude or x of the unit's centre", of_grid], &[unit], xs);
        add(["unit_y", "latitude or y of the unit's centre", of_grid], &[unit], ys);
        let meaning = "rate of the earthquakes whose peak exceeds the height";
        add(["exceedance_rate", meaning, "year-1"], &[gauge, level], curves.rates.concat());
        let meaning = "height that is exceeded once in the return period";
        add(
            ["return_height", meaning, "m"],
            &[gauge, period],
            heights().map(|at| at.height).collect(),
        );
        let meaning = "share of the earthquakes that exceed the return height";
        let shares = heights().flat_map(|at| at.by_magnitude.iter().copied()).collect();
        add(["share_by_magnitude", meaning, "1"], &[gauge, period, class], shares);
        let shares = heights().flat_map(|at| at.by_place.iter().copied()).collect();
        add(["share_by_unit", meaning, "1"], &[gauge, period, unit], shares);

        let mut file = schema.create(path)?;
        stations.put(&mut file)?;
        variables.into_iter().try_for_each(|(variable, values)| file.put(variable, values))?;
        file.finish()
    }
}
