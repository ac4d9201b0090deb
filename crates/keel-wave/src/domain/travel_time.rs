//! How long waves need to cross a sea, by Dijkstra's method on blocks of its cells.
//!
//! A block is as deep as its deepest cell, so that no strait closes and the times err on the short side.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use keel_core::Result;
use keel_core::internal::cpu::Threads;
use keel_geo::Geometry;
use rayon::prelude::*;

use super::{Nest, Terrain};
use crate::GRAVITY;

/// The outermost grid is cut into about this many blocks at most, and so are all nests together.
const MOST_BLOCKS: usize = 1 << 17;
/// The last wave comes from the rim of a set of origins, which this many far apart ones trace.
const MOST_ORIGINS: usize = 16;
/// In metres. In shallower water a wave's own height carries it.
const LEAST_DEPTH: f32 = 1.0;
/// With their opposites, 16 directions, which make a path at most 3 % too long.
const STEPS: [[isize; 2]; 8] = [[1, 0], [0, 1], [1, 1], [1, -1], [2, 1], [2, -1], [1, 2], [1, -2]];
const SIDES: [[isize; 2]; 4] = [[1, 0], [-1, 0], [0, 1], [0, -1]];

/// For each place, when the last of the waves from some origins gets there.
#[derive(Clone, Debug, PartialEq)]
pub struct TravelTimes {
    /// The seconds of each grid's blocks, each grid after its parent.
    grids: Vec<(Blocks, Vec<f32>)>,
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

/// One grid.
struct Sea {
    blocks: Blocks,
    /// Its place among the grids, for a nest.
    parent: Option<usize>,
    /// Seconds a metre; infinite on land.
    slowness: Vec<f32>,
    /// For each row of blocks, the metres between two of them along x and y.
    spacings: Vec<[f32; 2]>,
    /// For each block, the nearest with water.
    water: Vec<usize>,
}

impl TravelTimes {
    /// Land has the time of the nearest water that a wave can reach, and other water has 0.
    pub fn latest(terrain: &Terrain, nests: &[Nest], origins: &[[f64; 2]]) -> Result<Self> {
        Ok(Threads::new(0)?.install(|| {
            let of_nest = |nest: &Nest| {
                Sea::new(&nest.terrain, Some(nest.parent), MOST_BLOCKS.div_ceil(nests.len()))
            };
            let outermost = Sea::new(terrain, None, MOST_BLOCKS);
            let seas: Vec<_> = [outermost].into_iter().chain(nests.iter().map(of_nest)).collect();
            let from = |origin| {
                seas.iter().fold(Vec::new(), |mut times, sea| {
                    times.push(sea.times_from(sea.starts(origin, &seas, &times)));
                    times
                })
            };
            let each: Vec<_> = far_apart(terrain, origins).into_par_iter().map(from).collect();
            let of_grid = |(grid, sea): (usize, Sea)| {
                let reached = |block: usize| {
                    let times = each.iter().map(|times: &Vec<Vec<f32>>| times[grid][block]);
                    times.filter(|time| time.is_finite()).reduce(f32::max)
                };
                let latest: Vec<_> = (0..sea.water.len()).map(reached).collect();
                let shores = sea.blocks.nearest(|block| latest[block].is_some());
                let time = |block: usize| {
                    let is_water = sea.slowness[block].is_finite();
                    latest[if is_water { block } else { shores[block] }].unwrap_or(0.0)
                };
                let seconds = (0..latest.len()).map(time).collect();
                (sea.blocks, seconds)
            };
            Self { grids: seas.into_iter().enumerate().map(of_grid).collect() }
        }))
    }

    /// The seconds at a point, on the finest grid that holds it.
    pub fn at(&self, point: [f64; 2]) -> f64 {
        let finest = self.grids.iter().rfind(|(blocks, _)| blocks.holds(point));
        let (blocks, seconds) = finest.unwrap_or(&self.grids[0]);
        seconds[blocks.at(point)].into()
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
    fn new(terrain: &Terrain, most: usize) -> Self {
        let cells = terrain.geometry;
        let side = (cells.whole().len() as f64 / most as f64).sqrt().ceil() as usize;
        Self {
            cells,
            is_geographic: terrain.coordinates.is_geographic(),
            joins: terrain.joins(),
            side,
            counts: [cells.nx, cells.ny].map(|count| count.div_ceil(side)),
        }
    }

    /// The column and row of a point, which may lie beyond the grid.
    fn cell(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let (cells, x) = (self.cells, if self.is_geographic { self.cells.wrap(x) } else { x });
        [(x - cells.west) / cells.dx(), (y - cells.south) / cells.dy()].map(f64::round)
    }

    fn holds(&self, point: [f64; 2]) -> bool {
        let [i, j] = self.cell(point);
        (0.0..self.cells.nx as f64).contains(&i) && (0.0..self.cells.ny as f64).contains(&j)
    }

    /// The nearest block.
    fn at(&self, point: [f64; 2]) -> usize {
        let [i, j] = self.cell(point);
        let along = |cell: f64, count: usize| (cell as usize).min(count - 1) / self.side;
        along(j, self.cells.ny) * self.counts[0] + along(i, self.cells.nx)
    }

    fn centre(&self, block: usize) -> [f64; 2] {
        let middle = |nth: usize, count: usize| (nth * self.side + self.side / 2).min(count - 1);
        let (cells, columns) = (self.cells, self.counts[0]);
        [cells.x(middle(block % columns, cells.nx)), cells.y(middle(block / columns, cells.ny))]
    }

    /// For each block, a chosen one that is the fewest steps away.
    fn nearest(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut nearest: Vec<_> = (0..self.counts[0] * self.counts[1]).collect();
        let mut is_known: Vec<_> = (0..nearest.len()).map(is_chosen).collect();
        let mut front: VecDeque<_> = (0..nearest.len()).filter(|block| is_known[*block]).collect();
        while let Some(block) = front.pop_front() {
            for next in SIDES.into_iter().filter_map(|side| self.beside(block, side)) {
                if !std::mem::replace(&mut is_known[next], true) {
                    nearest[next] = nearest[block];
                    front.push_back(next);
                }
            }
        }
        nearest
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

impl Sea {
    fn new(terrain: &Terrain, parent: Option<usize>, most_blocks: usize) -> Self {
        let blocks = Blocks::new(terrain, most_blocks);
        let Blocks { cells, side, counts: [columns, rows], .. } = blocks;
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
            let from @ [x, y] = blocks.centre(row * columns);
            let metres = |to| side as f64 * terrain.coordinates.distance(from, to, terrain.radius);
            [[x + cells.dx(), y], [x, y + cells.dy()]].map(|to| metres(to) as f32)
        };
        let slowness: Vec<_> = (0..columns * rows).into_par_iter().map(slowness).collect();
        let water = blocks.nearest(|block| slowness[block].is_finite());
        Self { spacings: (0..rows).map(spacing).collect(), blocks, parent, slowness, water }
    }

    /// Where and when an origin's wave enters: at the origin, or else through a nest's border.
    /// `times` are those of the earlier `seas`.
    fn starts(&self, origin: [f64; 2], seas: &[Self], times: &[Vec<f32>]) -> Vec<(usize, f32)> {
        let Some(parent) = self.parent.filter(|_| !self.blocks.holds(origin)) else {
            return vec![(self.water[self.blocks.at(origin)], 0.0)];
        };
        let is_entrance = |block: &usize| {
            self.slowness[*block].is_finite()
                && SIDES.iter().any(|side| self.blocks.beside(*block, *side).is_none())
        };
        let Self { blocks, water, .. } = &seas[parent];
        let start = |block| (block, times[parent][water[blocks.at(self.blocks.centre(block))]]);
        (0..self.water.len()).filter(is_entrance).map(start).collect()
    }

    /// The seconds to each block; infinite where no wave comes.
    fn times_from(&self, starts: Vec<(usize, f32)>) -> Vec<f32> {
        let mut times = vec![f32::INFINITY; self.slowness.len()];
        // Times that are not negative sort as their bits do.
        let mut front = BinaryHeap::new();
        for (block, time) in starts {
            times[block] = time;
            front.push(Reverse((time.to_bits(), block)));
        }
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
        times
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
        let times = TravelTimes::latest(&terrain, &[], &[[175.0, -5.0], [-170.0, -5.0]]).unwrap();
        assert_along(&terrain, &times, &[[175.0, -5.0], [185.0, 5.0], [195.0, -8.0]]);
        assert_along(&terrain, &times, &[[190.0, -5.0], [185.0, 5.0], [172.0, 9.0]]);
        assert_along(&terrain, &times, &[[175.0, -5.0], [185.0, 5.0], [185.15, -9.0]]);

        let geometry =
            Geometry { nx: 360, ny: 41, west: 0.0, east: 359.0, south: -20.0, north: 20.0 };
        let terrain = sea(geometry, true, |_, y| y == -10.0);
        let times = TravelTimes::latest(&terrain, &[], &[[340.0, 0.0]]).unwrap();
        assert_along(&terrain, &times, &[[340.0, 0.0], [30.0, 12.0]]);
        assert_eq!(times.at([30.0, -15.0]), 0.0);
        assert_eq!(times.at([30.0, -10.0]), times.at([30.0, -9.0]));
    }
}
