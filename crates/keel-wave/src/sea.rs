//! Depths, and the time step that they allow.

use keel_core::{Error, Result};
use rayon::prelude::*;

use crate::{GRAVITY, Geometry, Grid, require_data};

/// The depth of land. A face's summed depth is then negative unless both its nodes are wet.
pub(crate) const LAND: f32 = f32::NEG_INFINITY;

const AUTOMATIC_STEPS: [f64; 5] = [15.0, 10.0, 5.0, 2.0, 1.0];

pub(crate) struct Sea {
    pub geometry: Geometry,
    /// Positive, or [`LAND`].
    pub depths: Vec<f32>,
    /// easyWave's own limit on the step, which ignores the rows' spacing.
    east_west_limit: Limit,
    /// The scheme is stable below this step.
    stable_limit: Limit,
}

/// A bound on the time step, and the row that sets it.
#[derive(Clone, Copy)]
struct Limit {
    seconds: f64,
    depth: f32,
    lat: f64,
}

impl Sea {
    pub(crate) fn new(bathymetry: Grid, min_depth: f64) -> Result<Self> {
        bathymetry.check(3)?;
        let Grid { geometry, values: mut depths } = bathymetry;
        let to_depths = |row: &mut [f32]| {
            let mut deepest = LAND;
            for value in row {
                let depth = (-*value).max(min_depth as f32);
                *value = if *value <= 0.0 && depth > 0.0 { depth } else { LAND };
                deepest = deepest.max(*value);
            }
            deepest
        };
        let deepest: Vec<f32> = depths.par_chunks_mut(geometry.nx).map(to_depths).collect();
        require_data!(
            !deepest.contains(&f32::INFINITY),
            "the grid holds an elevation of minus infinity"
        );

        let (dx, dy) = geometry.spacing();
        let limit = |crossed: &dyn Fn(f64) -> f64| {
            let wet_rows = deepest.iter().enumerate().filter(|(_, depth)| **depth > 0.0);
            let limits = wet_rows.map(|(j, &depth)| {
                let seconds = crossed(dx * geometry.angle(j, 0.0).cos())
                    / (GRAVITY * f64::from(depth)).sqrt();
                Limit { seconds, depth, lat: geometry.lat(j) }
            });
            limits.min_by(|a, b| a.seconds.total_cmp(&b.seconds)).ok_or_else(|| {
                Error::InvalidData(
                    "the grid is all land: no elevation is at or below 0 (depths must be negative)"
                        .into(),
                )
            })
        };
        let east_west_limit = limit(&|dx| 0.8 * dx)?;
        let stable_limit = limit(&|dx| 1.0 / (dx.powi(-2) + dy.powi(-2)).sqrt())?;

        let mut sea = Self { geometry, depths, east_west_limit, stable_limit };
        sea.close_edges_behind_land();
        Ok(sea)
    }

    /// 0 on land.
    pub(crate) fn depth(&self, i: usize, j: usize) -> f32 {
        self.depths[j * self.geometry.nx + i].max(0.0)
    }

    /// The step to use, and a warning if it may be unstable. 0 asks for the automatic one.
    pub(crate) fn time_step(&self, requested: f64) -> Result<(f64, Option<String>)> {
        let stable = self.stable_limit;
        if requested > 0.0 {
            let warning = format!("the time step of {requested} s may be unstable: {stable}");
            return Ok((requested, (requested > stable.seconds).then_some(warning)));
        }
        let limit = if self.east_west_limit.seconds < stable.seconds {
            self.east_west_limit
        } else {
            stable
        };
        let step = AUTOMATIC_STEPS.into_iter().find(|step| *step < limit.seconds);
        step.map(|step| (step, None)).ok_or_else(|| {
            Error::InvalidData(format!("no time step of 1 s or more is stable: {limit}"))
        })
    }

    /// What to tell a user whose run has blown up with this step.
    pub(crate) fn likely_instability(&self, time_step: f64) -> String {
        if time_step > self.stable_limit.seconds {
            return format!("the time step is {time_step} s, but {}", self.stable_limit);
        }
        // An open edge feeds a face's flux back through the edge node's own wave speed.
        let feedback = |&(edge, inward): &(usize, usize)| {
            (self.depths[edge] + self.depths[inward]) / self.depths[edge].sqrt()
        };
        let open = edge_pairs(self.geometry).filter(|pair| feedback(pair) > 0.0);
        let steepest = open.max_by(|a, b| feedback(a).total_cmp(&feedback(b))).map(|(edge, inward)| {
            let (lon, lat) = (self.geometry.lon(edge % self.geometry.nx), self.geometry.lat(edge / self.geometry.nx));
            let (depth, beside) = (self.depths[edge], self.depths[inward]);
            format!(", or move the grid's edge: at {lon:.3} E, {lat:.3} N it is {depth} m deep beside {beside} m")
        });
        format!("try a time step below {time_step} s{}", steepest.unwrap_or_default())
    }

    fn close_edges_behind_land(&mut self) {
        for (edge, inward) in edge_pairs(self.geometry) {
            if self.depths[inward] == LAND {
                self.depths[edge] = LAND;
            }
        }
    }
}

/// Each edge node with its inward neighbour: first the south and north rows, then the columns.
fn edge_pairs(Geometry { nx, ny, .. }: Geometry) -> impl Iterator<Item = (usize, usize)> {
    let last = (ny - 1) * nx;
    let rows = (0..nx).flat_map(move |i| [(i, i + nx), (last + i, last + i - nx)]);
    rows.chain(
        (0..=last).step_by(nx).flat_map(move |row| [(row, row + 1), (row + nx - 1, row + nx - 2)]),
    )
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { seconds, depth, lat } = self;
        write!(f, "a depth of {depth:?} m at latitude {lat:.2} allows at most {seconds:.3} s")
    }
}
