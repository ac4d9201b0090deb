//! How long waves need to cross a sea, by Dijkstra's method on blocks of its cells.
//!
//! A block is as deep as its deepest cell, so that no strait closes and the times err on the short side.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use keel_core::Result;
use keel_core::internal::cpu::Threads;
use keel_geo::Geometry;
use rayon::prelude::*;

use super::Terrain;
use crate::GRAVITY;

/// A grid is cut into about this many blocks at most.
const MOST_BLOCKS: usize = 1 << 17;
/// The last wave comes from the rim of a set of origins, which this many far apart ones trace.
const MOST_ORIGINS: usize = 16;
/// In metres. In shallower water a wave's own height carries it.
const LEAST_DEPTH: f32 = 10.0;
/// With their opposites, 16 directions, which make a path at most 3 % too long.
const STEPS: [[isize; 2]; 8] = [[1, 0], [0, 1], [1, 1], [1, -1], [2, 1], [2, -1], [1, 2], [1, -2]];

/// For each place, when the last of the waves from some origins gets there.
#[derive(Clone, Debug, PartialEq)]
pub struct TravelTimes {
    blocks: Blocks,
    seconds: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq)]
struct Blocks {
    cells: Geometry,
    is_geographic: bool,
    joins: [bool; 2],
    /// The cells along a block's side.
    side: usize,
    /// Along x and y.
    counts: [usize; 2],
}

struct Sea<'a> {
    blocks: &'a Blocks,
    /// Seconds a metre; infinite on land.
    slowness: Vec<f32>,
    /// For each row of blocks, the metres between two of them along x and y.
    spacings: Vec<[f32; 2]>,
}

impl TravelTimes {
    /// Land has the time of the nearest water, and water that no wave can reach has 0.
    pub fn latest(terrain: &Terrain, origins: &[[f64; 2]]) -> Result<Self> {
        let blocks = Blocks::new(terrain);
        let seconds = Threads::new(0)?.install(|| {
            let sea = Sea::new(terrain, &blocks);
            let nearest = sea.nearest_water();
            let later = |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).map(|(a, b)| a.max(b)).collect();
            let latest = far_apart(terrain, origins)
                .into_par_iter()
                .map(|origin| sea.times_from(nearest[blocks.at(origin)]))
                .reduce(|| vec![0.0; nearest.len()], later);
            nearest.iter().map(|block| latest[*block]).collect()
        });
        Ok(Self { blocks, seconds })
    }

    /// The seconds at a point of the grid.
    pub fn at(&self, point: [f64; 2]) -> f64 {
        self.seconds[self.blocks.at(point)].into()
    }
}

/// Each next one is the farthest from those before it.
fn far_apart(terrain: &Terrain, points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let (mut chosen, mut gaps) = (Vec::new(), vec![f64::INFINITY; points.len()]);
    while chosen.len() < MOST_ORIGINS.min(points.len()) {
        let farthest = (0..points.len()).max_by(|a, b| gaps[*a].total_cmp(&gaps[*b]));
        let next = points[farthest.expect("there is a point")];
        for (gap, point) in gaps.iter_mut().zip(points) {
            *gap = gap.min(terrain.coordinates.distance(*point, next, terrain.radius));
        }
        chosen.push(next);
    }
    chosen
}

impl Blocks {
    fn new(terrain: &Terrain) -> Self {
        let cells = terrain.geometry;
        let side = (cells.whole().len() as f64 / MOST_BLOCKS as f64).sqrt().ceil() as usize;
        Self {
            cells,
            is_geographic: terrain.coordinates.is_geographic(),
            joins: terrain.joins(),
            side,
            counts: [cells.nx, cells.ny].map(|count| count.div_ceil(side)),
        }
    }

    /// The nearest block.
    fn at(&self, [x, y]: [f64; 2]) -> usize {
        let Geometry { west, south, nx, ny, .. } = self.cells;
        let x = if self.is_geographic { self.cells.wrap(x) } else { x };
        let along = |cells: f64, count: usize| (cells.round() as usize).min(count - 1) / self.side;
        along((y - south) / self.cells.dy(), ny) * self.counts[0]
            + along((x - west) / self.cells.dx(), nx)
    }

    /// `None` beyond an edge.
    fn beside(&self, block: usize, step: [isize; 2]) -> Option<usize> {
        let from = [block % self.counts[0], block / self.counts[0]];
        let moved = |axis: usize| {
            let (place, count) = (from[axis] as isize + step[axis], self.counts[axis] as isize);
            match self.joins[axis] {
                true => Some(place.rem_euclid(count) as usize),
                false => (0..count).contains(&place).then_some(place as usize),
            }
        };
        Some(moved(1)? * self.counts[0] + moved(0)?)
    }
}

impl<'a> Sea<'a> {
    fn new(terrain: &Terrain, blocks: &'a Blocks) -> Self {
        let Blocks { cells, side, counts: [columns, rows], .. } = *blocks;
        let within = |block: usize, count: usize| block * side..count.min((block + 1) * side);
        let slowness = |block: usize| {
            let of_row = |j| within(block % columns, cells.nx).map(move |i| terrain.depth(i, j));
            let deepest = within(block / columns, cells.ny).flat_map(of_row).fold(0.0, f32::max);
            match deepest > 0.0 {
                true => (GRAVITY as f32 * deepest.max(LEAST_DEPTH)).sqrt().recip(),
                false => f32::INFINITY,
            }
        };
        let spacing = |row: usize| {
            let from @ [x, y] = [cells.west, cells.y((row * side + side / 2).min(cells.ny - 1))];
            let metres = |to| side as f64 * terrain.coordinates.distance(from, to, terrain.radius);
            [[x + cells.dx(), y], [x, y + cells.dy()]].map(|to| metres(to) as f32)
        };
        Self {
            blocks,
            slowness: (0..columns * rows).into_par_iter().map(slowness).collect(),
            spacings: (0..rows).map(spacing).collect(),
        }
    }

    /// For each block, one with water that is the fewest steps away.
    fn nearest_water(&self) -> Vec<usize> {
        let mut nearest: Vec<_> = (0..self.slowness.len()).collect();
        let mut is_known: Vec<_> = self.slowness.iter().map(|it| it.is_finite()).collect();
        let mut front: VecDeque<_> = (0..nearest.len()).filter(|block| is_known[*block]).collect();
        while let Some(block) = front.pop_front() {
            let steps = [[1, 0], [-1, 0], [0, 1], [0, -1]].into_iter();
            for next in steps.filter_map(|step| self.blocks.beside(block, step)) {
                if !std::mem::replace(&mut is_known[next], true) {
                    nearest[next] = nearest[block];
                    front.push_back(next);
                }
            }
        }
        nearest
    }

    /// The seconds to each block; 0 where no wave comes.
    fn times_from(&self, origin: usize) -> Vec<f32> {
        let mut times = vec![f32::INFINITY; self.slowness.len()];
        times[origin] = 0.0;
        // Times that are not negative sort as their bits do.
        let mut front = BinaryHeap::from([Reverse((0, origin))]);
        while let Some(Reverse((bits, block))) = front.pop() {
            if f32::from_bits(bits) > times[block] {
                continue;
            }
            for step in STEPS.into_iter().flat_map(|[x, y]| [[x, y], [-x, -y]]) {
                let Some((next, seconds)) = self.crossing(block, step) else { continue };
                if times[block] + seconds < times[next] {
                    times[next] = times[block] + seconds;
                    front.push(Reverse((times[next].to_bits(), next)));
                }
            }
        }
        times.iter().map(|time| if time.is_finite() { *time } else { 0.0 }).collect()
    }

    /// Where a step ends and how many seconds it takes, unless it jumps over land or an edge.
    fn crossing(&self, block: usize, step @ [x, y]: [isize; 2]) -> Option<(usize, f32)> {
        let next = self.blocks.beside(block, step)?;
        self.slowness[self.blocks.beside(block, [x / 2, y / 2])?].is_finite().then_some(())?;
        let [dx, dy] = self.spacings[block / self.blocks.counts[0]];
        let metres = ((x as f32 * dx).powi(2) + (y as f32 * dy).powi(2)).sqrt();
        Some((next, metres * (self.slowness[block] + self.slowness[next]) / 2.0))
    }
}

#[cfg(test)]
mod tests {
    use keel_geo::Grid;

    use super::*;

    /// 4000 m deep, but for land where a point is said to be so.
    fn sea(geometry: Geometry, periodic: bool, is_land: impl Fn(f64, f64) -> bool) -> Terrain {
        let bed = |node: usize| match is_land(
            geometry.x(node % geometry.nx),
            geometry.y(node / geometry.nx),
        ) {
            true => 10.0,
            false => -4000.0,
        };
        let values = (0..geometry.whole().len()).map(bed).collect();
        Terrain::for_linear(Grid { geometry, values }, periodic, 10.0).unwrap()
    }

    fn assert_along(terrain: &Terrain, times: &TravelTimes, path: &[[f64; 2]]) {
        let legs =
            path.windows(2).map(|leg| terrain.coordinates.distance(leg[0], leg[1], terrain.radius));
        let expected = legs.sum::<f64>() / (GRAVITY * 4000.0).sqrt();
        let found = times.at(path[path.len() - 1]);
        assert!((found / expected - 1.0).abs() < 0.05, "{found} for {expected} along {path:?}");
    }

    #[test]
    fn the_last_wave_goes_round_land_and_across_the_seam() {
        let geometry =
            Geometry { nx: 601, ny: 401, west: 170.0, east: 200.0, south: -10.0, north: 10.0 };
        let terrain = sea(geometry, false, |x, y| (x - 185.0).abs() < 0.2 && y < 5.0);
        let times = TravelTimes::latest(&terrain, &[[175.0, -5.0], [-170.0, -5.0]]).unwrap();
        assert_along(&terrain, &times, &[[175.0, -5.0], [185.0, 5.0], [195.0, -8.0]]);
        assert_along(&terrain, &times, &[[190.0, -5.0], [185.0, 5.0], [172.0, 9.0]]);
        assert_along(&terrain, &times, &[[175.0, -5.0], [185.0, 5.0], [185.15, -9.0]]);

        let geometry =
            Geometry { nx: 360, ny: 41, west: 0.0, east: 359.0, south: -20.0, north: 20.0 };
        let terrain = sea(geometry, true, |_, y| y == -10.0);
        let times = TravelTimes::latest(&terrain, &[[340.0, 0.0]]).unwrap();
        assert_along(&terrain, &times, &[[340.0, 0.0], [30.0, 12.0]]);
        assert_eq!(times.at([30.0, -15.0]), 0.0);
    }
}
