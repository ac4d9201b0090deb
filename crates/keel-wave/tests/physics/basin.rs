//! Runs in closed basins, whose right answers are known. The validation page shows them too.

use std::f64::consts::PI;

use keel_core::{Device, Result};
use keel_wave::{Field, Geometry, Grid, Model, Parameters, Solver, Source};

const METRES_PER_DEGREE: f64 = 6_384_000.0 * PI / 180.0;

fn grid(geometry: Geometry, value: impl Fn(usize, usize) -> f64) -> Grid {
    let values =
        (0..geometry.whole().len()).map(|k| value(k % geometry.nx, k / geometry.nx) as f32);
    Grid { geometry, values: values.collect() }
}

fn is_wall(geometry: Geometry, i: usize, j: usize) -> bool {
    i == 0 || j == 0 || i == geometry.nx - 1 || j == geometry.ny - 1
}

/// The error of a standing wave after 1.25 periods, in the Euclidean norm and relative to its
/// start, in a flat square basin of `cells` a side that is small enough to be plane.
pub fn standing_wave_error(cells: usize) -> Result<f64> {
    let (side, depth, [east_waves, north_waves]) = (0.1, 100.0, [2.0, 1.0]);
    // The walls lie half a cell beyond the outermost wet nodes.
    let bound = side / 2.0 + side / cells as f64 / 2.0;
    let geometry = Geometry {
        nx: cells + 2,
        ny: cells + 2,
        west: -bound,
        east: bound,
        south: -bound,
        north: bound,
    };
    let mode = |waves: f64, index: usize| (PI * waves * (index as f64 - 0.5) / cells as f64).cos();
    let start = grid(geometry, |i, j| {
        if is_wall(geometry, i, j) { 0.0 } else { mode(east_waves, i) * mode(north_waves, j) }
    });
    let frequency = f64::sqrt(9.81 * depth) * PI * f64::hypot(east_waves, north_waves)
        / (side * METRES_PER_DEGREE);

    let (mut parameters, steps) = (Parameters::default(), 3 * cells as u64);
    // The fluxes start at rest half a step before the first heights.
    parameters.time_step = 2.5 * PI / frequency / (steps as f64 - 0.5);
    (parameters.source_cut_relative, parameters.zero_height) = (0.0, 0.0);
    let floor = grid(geometry, |i, j| if is_wall(geometry, i, j) { 1.0 } else { -depth });
    let mut solver = Solver::new(
        Model::new(floor, &Source::Uplift(start.clone()), &parameters)?,
        &Device::cpu(),
    )?;
    solver.advance(steps)?;
    // The true surface is flat just then, so all that is left is error.
    let norm =
        |values: &[f32]| values.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt();
    Ok(norm(&solver.read(Field::Height, geometry.whole())?) / norm(&start.values))
}

/// The relative change in the volume of a hump of water over 10 000 steps, in a basin from 20 to
/// 40 N with a rough floor, islands and the Coriolis force.
pub fn volume_change(zero_height: f64) -> Result<f64> {
    let geometry = Geometry { nx: 121, ny: 121, west: 0.0, east: 20.0, south: 20.0, north: 40.0 };
    let relief =
        |i: usize, j: usize| 3200.0 * (0.11 * i as f64).sin() * (0.07 * j as f64).cos() - 3000.0;
    let floor = grid(geometry, |i, j| if is_wall(geometry, i, j) { 1.0 } else { relief(i, j) });
    let hump =
        grid(geometry, |i, j| (-(i as f64 - 45.0).hypot(j as f64 - 80.0).powi(2) / 100.0).exp());
    let mut parameters = Parameters::default();
    (parameters.coriolis, parameters.zero_height) = (true, zero_height);
    let mut solver =
        Solver::new(Model::new(floor, &Source::Uplift(hump), &parameters)?, &Device::cpu())?;
    let mut volume_after = |steps: u64| -> Result<f64> {
        solver.advance(steps)?;
        // The scheme takes a cell's area at its northern face.
        let area = |node: usize| {
            (geometry.lat(node / geometry.nx) + geometry.lat_step() / 2.0).to_radians().cos()
        };
        let heights = solver.read(Field::Height, geometry.whole())?;
        Ok(heights.iter().enumerate().map(|(node, height)| area(node) * f64::from(*height)).sum())
    };
    let start = volume_after(0)?;
    Ok(volume_after(10_000)? / start - 1.0)
}
