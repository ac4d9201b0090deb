//! From an earthquake or an uplift grid to the sea's first displacement.

mod fault;
mod fault_file;
mod lattice;
mod okada;
mod vector_math;

use std::io::Read;
use std::path::Path;

pub use fault::{Fault, ReferencePoint};
use keel_core::{Error, Result, cpu};
use rayon::prelude::*;

use self::lattice::Lattice;
use crate::sea::Sea;
use crate::{Grid, Parameters, Window, require_data, surfer, text, within};

/// What lifts the sea at time 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Source {
    /// Rectangular faults that all slip at once.
    Faults(Vec<Fault>),
    /// The uplift itself in metres, on nodes of its own. Blank and NaN mean none.
    Uplift(Grid),
}

/// The first heights, which are 0 outside `window`.
pub(crate) struct Displacement {
    pub window: Window,
    pub heights: Vec<f32>,
    /// Holds the nodes that exceed the window height.
    pub reach: Window,
    pub peak_uplift: f64,
}

impl Source {
    /// Reads a Surfer grid or an easyWave fault file. Also returns warnings.
    pub fn read(path: impl AsRef<Path>) -> Result<(Self, Vec<String>)> {
        let path = path.as_ref();
        let read = || {
            let mut reader = text::open(path)?;
            let tag = text::read_up_to(&mut reader, 4).map_err(Error::io(path))?;
            if let Some(grid) = surfer::read_after_tag(&tag, &mut reader, path)? {
                return Ok((Self::Uplift(grid), Vec::new()));
            }
            let (faults, warning) = fault_file::parse(&text::read_all(tag.chain(reader), path)?)?;
            let warning = warning.map(|warning| format!("{}: {warning}", path.display()));
            Ok((Self::Faults(faults), warning.into_iter().collect()))
        };
        read().map_err(within(path.display()))
    }

    pub(crate) fn displace(&self, sea: &Sea, parameters: &Parameters) -> Result<Displacement> {
        let grid = sea.geometry;
        let mut lattice = match self {
            Self::Faults(faults) => Lattice::of_faults(faults, grid, parameters.lower_faults)?,
            Self::Uplift(uplift) => Lattice::of_grid(uplift, grid)?,
        };
        let peak_uplift =
            lattice.cut_noise(parameters.source_cut_relative, parameters.source_cut_absolute);
        require_data!(
            peak_uplift <= 1e4,
            "an uplift of {peak_uplift:e} m is beyond the limit of 10 km"
        );

        let window = lattice::nodes_covered(lattice.geometry, grid)?;
        let mut heights = cpu::try_vec::<f32>(window.len(), "the first displacement")?;
        let rows = heights.par_chunks_mut(window.nx).zip(window.rows());
        let reach_of_rows = rows.map(|(row, j)| {
            for (height, i) in
                row.iter_mut().zip(window.columns()).filter(|(_, i)| sea.depth(*i, j) > 0.0)
            {
                // Adding 0 turns -0 into 0, which is what still water holds.
                *height = lattice.interpolate(grid.lon(i), grid.lat(j)) as f32 + 0.0;
            }
            Window::spanning(window.columns(), j, |i| {
                row[i - window.i].abs() > parameters.window_height as f32
            })
        });
        let reach = reach_of_rows.reduce(Window::default, Window::union);
        require_data!(
            !reach.is_empty(),
            "Zero initial displacement: the source lifts no water by more than {} m (its peak, land included, is {peak_uplift:.3e} m)",
            parameters.window_height
        );
        Ok(Displacement { window, heights, reach, peak_uplift })
    }
}
