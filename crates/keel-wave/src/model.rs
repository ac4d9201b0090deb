//! The checked inputs of a simulation. Making them needs no device.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keel_core::{Result, cpu};
use rayon::ThreadPool;

use crate::sea::Sea;
use crate::source::Displacement;
use crate::{GaugeList, GaugeSite, Geometry, Grid, Parameters, Source, within};

/// A sea, its first displacement and its gauges, ready for a [`crate::Solver`].
pub struct Model {
    pub(crate) description: Description,
    pub(crate) sea: Sea,
    pub(crate) displacement: Displacement,
    pub(crate) threads: Arc<ThreadPool>,
    pub(crate) preparation: Duration,
}

/// What is known of a simulation before its first step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The bathymetry's nodes.
    pub geometry: Geometry,
    /// The settings as given.
    pub parameters: Parameters,
    /// Seconds a step.
    pub time_step: f64,
    /// The largest uplift or subsidence in metres, land included.
    pub peak_uplift: f64,
    /// The gauges that were placed, and those that could not be.
    pub gauges: GaugeList,
    /// Things in the input that the user should hear of.
    pub warnings: Vec<String>,
}

impl Model {
    /// Prepares a simulation from elevations in metres, positive up. NaN is land.
    pub fn new(bathymetry: Grid, source: &Source, parameters: &Parameters) -> Result<Self> {
        Self::prepare(bathymetry, source, parameters, [&"the bathymetry", &"the source"])
    }

    /// Prepares a simulation from a Surfer grid and a fault file or uplift grid.
    pub fn load(
        grid: impl AsRef<Path>,
        source: impl AsRef<Path>,
        parameters: &Parameters,
    ) -> Result<Self> {
        let (start, grid, source_path) = (Instant::now(), grid.as_ref(), source.as_ref());
        let (bathymetry, (source, warnings)) = (Grid::read(grid)?, Source::read(source_path)?);
        let mut model = Self::prepare(
            bathymetry,
            &source,
            parameters,
            [&grid.display(), &source_path.display()],
        )?;
        model.description.warnings.extend(warnings);
        model.preparation = start.elapsed();
        Ok(model)
    }

    /// Adds a gauge, or notes in the description why it was rejected.
    pub fn add_gauge(&mut self, site: GaugeSite) {
        self.description.gauges.add_site(site, &self.sea, &self.description.parameters);
    }

    /// Adds the gauges of an easyWave POI file. Bad records are noted in the description.
    pub fn load_gauges(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (Description { gauges, parameters, warnings, .. }, path) =
            (&mut self.description, path.as_ref());
        warnings
            .extend(gauges.add_file(path, &self.sea, parameters).map_err(within(path.display()))?);
        Ok(())
    }

    /// The grid, the time step, the gauges and any warnings.
    pub fn description(&self) -> &Description {
        &self.description
    }

    fn prepare(
        bathymetry: Grid,
        source: &Source,
        parameters: &Parameters,
        [grid_name, source_name]: [&dyn std::fmt::Display; 2],
    ) -> Result<Self> {
        let start = Instant::now();
        parameters.check()?;
        let threads = cpu::threads(parameters.threads)?;
        let sea = threads
            .install(|| Sea::new(bathymetry, parameters.min_depth))
            .map_err(within(grid_name))?;
        let (time_step, warning) =
            sea.time_step(parameters.time_step).map_err(within(grid_name))?;
        let displacement =
            threads.install(|| source.displace(&sea, parameters)).map_err(within(source_name))?;
        let description = Description {
            geometry: sea.geometry,
            parameters: parameters.clone(),
            time_step,
            peak_uplift: displacement.peak_uplift,
            gauges: GaugeList::default(),
            warnings: warning.into_iter().collect(),
        };
        Ok(Self { description, sea, displacement, threads, preparation: start.elapsed() })
    }
}
