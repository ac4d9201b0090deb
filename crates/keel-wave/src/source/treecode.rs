//! The summed field of many fault planes on a grid's cells, as centre values and as cell means.
//!
//! This is a treecode with polynomial interpolation. A plane's field is smooth on a tile that is
//! far from its edges for its size, so it is evaluated there on a few Gauss-Legendre nodes only.
//! Each tile hands its polynomial and the planes that are still near to its two halves. That goes
//! on inside a cell where a plane is shallow or small, which is what makes the means right. The
//! cost of a plane grows only with the logarithm of the area.

use std::array::from_fn;
use std::ops::Range;
use std::sync::LazyLock;

use keel_core::Result;
use rayon::prelude::*;

use super::cells::{Cells, Sampled};
use super::fault::Plane;

const ORDER: usize = 8;
/// Gauss-Legendre nodes on [0, 1].
const NODES: [f64; ORDER] = [
    0.019_855_071_751_232,
    0.101_666_761_293_187,
    0.237_233_795_041_836,
    0.408_282_678_752_175,
    0.591_717_321_247_825,
    0.762_766_204_958_164,
    0.898_333_238_706_813,
    0.980_144_928_248_768,
];
/// The four-point Gauss-Legendre rule on [0, 1], which is exact for the polynomials here.
const QUADRATURE: [(f64, f64); 4] = [
    (0.069_431_844_202_973_7, 0.173_927_422_568_726_9),
    (0.330_009_478_207_571_9, 0.326_072_577_431_273_1),
    (0.669_990_521_792_428_1, 0.326_072_577_431_273_1),
    (0.930_568_155_797_026_3, 0.173_927_422_568_726_9),
];
/// A plane is far from a tile whose centre is this many half-sides from its edges. The error is
/// then under about 1e-5 of the plane's own field there, or 1e-3 for the looser ratio, which
/// serves where each of many planes is a small part of the whole.
const FAR: f64 = 3.0;
const FAR_AMONG_MANY: f64 = 2.0;
const MANY_PLANES: usize = 64;
/// A plane that breaks the surface is never far from the tiles on its trace. They are halved
/// until they are within half a cell and this share of its shorter side, or down to the limit.
const SHARE_OF_PLANE: f64 = 1.0 / 16.0;
const LEAST_SHARE_OF_CELL: f64 = 1.0 / 256.0;
/// On a tile this many cells wide, a cell's mean is its centre value to about 1e-4.
const SMOOTH_CELLS: usize = 48;
/// Rows that a thread fills at a time.
const BAND: usize = 64;
/// Columns whose weights are laid side by side for vector instructions.
const LANES: usize = 8;

/// Adds the planes' fields at points given by their x and y.
pub(super) type Kernel = fn(planes: &[&Plane], xs: &[f64], ys: &[f64], sums: &mut [f64]);

type Square = [[f64; ORDER]; ORDER];

/// Most tiles are cut in the middle.
static HALVING: LazyLock<[[Square; 2]; 2]> = LazyLock::new(|| weights_of_parts(0.5));
/// For each narrower width of tile and each of its cells: the weights of the centre and the mean.
static NARROW_WEIGHTS: LazyLock<[Vec<[[f64; ORDER]; 2]>; SMOOTH_CELLS]> = LazyLock::new(|| {
    from_fn(|cells| {
        let width = 1.0 / cells as f64;
        let starts = (0..cells).map(|cell| cell as f64 * width);
        starts.map(|from| [basis(from + width / 2.0), mean_basis(from, width)]).collect()
    })
});

/// A rectangle in units of cells, with a polynomial's values on its nodes, row by row.
#[derive(Clone, Copy)]
struct Tile {
    start: [f64; 2],
    size: [f64; 2],
    values: Square,
}

enum Piece {
    /// Whole cells on which a polynomial is the field.
    Smooth(Box<Tile>),
    Cell {
        i: usize,
        j: usize,
        centre: f64,
        mean: f64,
    },
}

struct Tree {
    cells: Cells,
    kernel: Kernel,
    far: f64,
    /// The metres from each plane's reference point at which its field starts to fade, and is gone.
    fading: Option<[f64; 2]>,
}

/// The field on some cells. The result does not depend on the number of threads.
pub(super) fn sample(
    planes: &[Plane],
    kernel: Kernel,
    cells: Cells,
    with_centres: bool,
) -> Result<Sampled> {
    sample_fading(planes, kernel, cells, with_centres, None)
}

/// Like [`sample`], where each plane's field may fade between two distances from it.
pub(super) fn sample_fading(
    planes: &[Plane],
    kernel: Kernel,
    cells: Cells,
    with_centres: bool,
    fading: Option<[f64; 2]>,
) -> Result<Sampled> {
    let far = if planes.len() > MANY_PLANES && fading.is_none() { FAR_AMONG_MANY } else { FAR };
    let size = cells.0.map(|axis| axis.count as f64);
    let root = Tile { start: [0.0; 2], size, values: [[0.0; ORDER]; ORDER] };
    let tree = Tree { cells, kernel, far, fading };
    let pieces = tree.pieces(root, &planes.iter().collect::<Vec<_>>());
    let centres = if with_centres { fill(&pieces, cells, false)? } else { Vec::new() };
    Ok(Sampled { centres, means: fill(&pieces, cells, true)? })
}

impl Tree {
    fn pieces(&self, mut tile: Tile, planes: &[&Plane]) -> Vec<Piece> {
        if tile.size == [1.0; 2] {
            let (centre, mean) = self.within_cell(tile, planes);
            let [i, j] = tile.start.map(|start| start as usize);
            return vec![Piece::Cell { i, j, centre, mean }];
        }
        let near = self.absorb_far(&mut tile, planes);
        let Some(plane) = near.first() else { return vec![Piece::Smooth(Box::new(tile))] };
        let axis = match tile.size {
            [1.0, _] => 1,
            [_, 1.0] => 0,
            _ => self.longer_axis(&tile, plane),
        };
        let [first, second] = tile.split(axis, (tile.size[axis] / 2.0).floor());
        let (mut pieces, rest) =
            rayon::join(|| self.pieces(first, &near), || self.pieces(second, &near));
        pieces.extend(rest);
        pieces
    }

    /// What a part of a cell adds to its centre value and to its mean.
    fn within_cell(&self, mut tile: Tile, planes: &[&Plane]) -> (f64, f64) {
        let near = self.absorb_far(&mut tile, planes);
        let Some(plane) = near.first() else {
            let centre = from_fn(|axis| (0.5 - tile.start[axis].fract()) / tile.size[axis]);
            let holds_centre = centre.iter().all(|share| (0.0..1.0).contains(share));
            let centre = if holds_centre { tile.weighted(centre.map(basis)) } else { 0.0 };
            let [_, over_all] = NARROW_WEIGHTS[1][0];
            return (centre, tile.size[0] * tile.size[1] * tile.weighted([over_all; 2]));
        };
        let axis = match tile.size {
            [x, y] if x.min(y) <= LEAST_SHARE_OF_CELL => usize::from(y > x),
            _ => self.longer_axis(&tile, plane),
        };
        let halves = tile.split(axis, tile.size[axis] / 2.0);
        let [first, second] = halves.map(|half| self.within_cell(half, &near));
        (first.0 + second.0, first.1 + second.1)
    }

    /// Adds the planes that the tile's polynomial can hold, and returns the others.
    fn absorb_far<'a>(&self, tile: &mut Tile, planes: &[&'a Plane]) -> Vec<&'a Plane> {
        let at = |axis: usize, share: f64| {
            self.cells.0[axis].at(tile.start[axis] + share * tile.size[axis])
        };
        let (x, y, cells) = (at(0, 0.5), at(1, 0.5), tile.size[0].max(tile.size[1]));
        let (far, near): (Vec<&Plane>, _) = planes.iter().partition(|plane| {
            let [width, height] = self.metres(tile, plane);
            let side = width.max(height);
            let holds_fading = self.fading.is_none_or(|[start, end]| side <= end - start);
            (holds_fading && plane.distance_to_edges(x, y) >= self.far * side / 2.0)
                || (cells <= 0.5 && side <= SHARE_OF_PLANE * plane.length.min(plane.width))
                || cells <= LEAST_SHARE_OF_CELL
        });
        if !far.is_empty() {
            let xs: [f64; ORDER * ORDER] = from_fn(|node| at(0, NODES[node % ORDER]));
            let ys: [f64; ORDER * ORDER] = from_fn(|node| at(1, NODES[node / ORDER]));
            self.add(far, [&xs, &ys], tile.values.as_flattened_mut());
        }
        near
    }

    /// Adds the planes' fields at a tile's nodes.
    fn add(&self, mut planes: Vec<&Plane>, [xs, ys]: [&[f64; ORDER * ORDER]; 2], sums: &mut [f64]) {
        if let Some([start, end]) = self.fading {
            planes.retain(|plane| {
                let distance = |node: usize| {
                    let east = plane.scale.0 * (xs[node] - plane.origin.0);
                    let north = plane.scale.1 * (ys[node] - plane.origin.1);
                    (east * east + north * north).sqrt()
                };
                let corners = [0, ORDER - 1, ORDER * (ORDER - 1), ORDER * ORDER - 1];
                if corners.into_iter().all(|node| distance(node) <= start) {
                    return true;
                }
                let mut field = [0.0; ORDER * ORDER];
                (self.kernel)(&[plane], xs, ys, &mut field);
                for (node, sum) in sums.iter_mut().enumerate() {
                    *sum += field[node] * smoothstep((end - distance(node)) / (end - start));
                }
                false
            });
        }
        (self.kernel)(&planes, xs, ys, sums);
    }

    fn metres(&self, tile: &Tile, plane: &Plane) -> [f64; 2] {
        let [x, y] = self.cells.0;
        [tile.size[0] * x.step * plane.scale.0, tile.size[1] * y.step * plane.scale.1]
    }

    fn longer_axis(&self, tile: &Tile, plane: &Plane) -> usize {
        let [width, height] = self.metres(tile, plane);
        usize::from(height > width)
    }
}

/// It rises from 0 to 1 as its argument does, and starts and ends level.
pub(super) fn smoothstep(share: f64) -> f64 {
    let share = share.clamp(0.0, 1.0);
    share * share * (3.0 - 2.0 * share)
}

impl Tile {
    /// Two tiles with the same polynomial, the first `size` long.
    fn split(&self, axis: usize, size: f64) -> [Self; 2] {
        let mut parts = [*self; 2];
        parts[0].size[axis] = size;
        parts[1].start[axis] += size;
        parts[1].size[axis] -= size;
        let share = size / self.size[axis];
        let uneven;
        let weights = if share == 0.5 {
            &*HALVING
        } else {
            uneven = weights_of_parts(share);
            &uneven
        };
        for (part, [by_node, transposed]) in parts.iter_mut().zip(weights) {
            let [left, right] =
                if axis == 0 { [&self.values, transposed] } else { [by_node, &self.values] };
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || multiply(&mut part.values, left, right),
            );
        }
        parts
    }

    /// Sets its cells in some rows of `nx` values, the first of which starts `targets`.
    #[inline(always)]
    fn fill(&self, rows: Range<usize>, as_means: bool, targets: &mut [f32], nx: usize) {
        let (first, width) = (self.start[0] as usize, self.size[0] as usize);
        let mut weights = vec![[[0.0; LANES]; ORDER]; width.div_ceil(LANES)];
        for cell in 0..width {
            let by_node =
                weights[cell / LANES].iter_mut().zip(self.weights(0, first + cell, as_means));
            by_node.for_each(|(lanes, weight)| lanes[cell % LANES] = weight);
        }
        for (j, target) in rows.zip(targets.chunks_mut(nx)) {
            let row = combined(&self.values, &self.weights(1, j, as_means));
            for (cells, weights) in target[first..][..width].chunks_mut(LANES).zip(&weights) {
                let mut values = [0.0; LANES];
                for (lane, value) in values.iter_mut().enumerate() {
                    *value = dot(&row, |node| weights[node][lane]) as f32;
                }
                match cells.first_chunk_mut() {
                    Some(all) => *all = values,
                    None => cells.copy_from_slice(&values[..cells.len()]),
                }
            }
        }
    }

    fn weighted(&self, [along_x, along_y]: [[f64; ORDER]; 2]) -> f64 {
        dot(&combined(&self.values, &along_y), |node| along_x[node])
    }

    /// The nodes' weights in the centre value or the mean of a cell, along one axis.
    #[inline(always)]
    fn weights(&self, axis: usize, cell: usize, as_mean: bool) -> [f64; ORDER] {
        let (size, place) = (self.size[axis], cell as f64 - self.start[axis]);
        match NARROW_WEIGHTS.get(size as usize) {
            Some(cells) => cells[place as usize][usize::from(as_mean)],
            None => basis((place + 0.5) / size),
        }
    }
}

fn fill(pieces: &[Piece], cells: Cells, as_means: bool) -> Result<Vec<f32>> {
    let (mut values, nx, simd) = (cells.zeros()?, cells.nx(), pulp::Arch::new());
    values.par_chunks_mut(BAND * nx).enumerate().for_each(|(index, band)| {
        let rows = index * BAND..(index + 1) * BAND;
        for piece in pieces {
            match piece {
                Piece::Cell { i, j, centre, mean } if rows.contains(j) => {
                    band[(j - rows.start) * nx + i] = *if as_means { mean } else { centre } as f32;
                }
                Piece::Cell { .. } => {}
                Piece::Smooth(tile) => {
                    let [j, height] = [tile.start[1], tile.size[1]].map(|cells| cells as usize);
                    let shared = j.max(rows.start)..(j + height).min(rows.end);
                    if !shared.is_empty() {
                        let targets = &mut band[(shared.start - rows.start) * nx..];
                        simd.dispatch(
                            #[inline(always)]
                            || tile.fill(shared, as_means, targets, nx),
                        );
                    }
                }
            }
        }
    });
    Ok(values)
}

/// For each part of an interval that is cut at `share`: the whole's basis at each of the part's
/// nodes, and the transpose of that.
fn weights_of_parts(share: f64) -> [[Square; 2]; 2] {
    [(0.0, share), (share, 1.0 - share)].map(|(start, size)| {
        let by_node = NODES.map(|node| basis(start + node * size));
        [by_node, from_fn(|row| from_fn(|column| by_node[column][row]))]
    })
}

/// The Lagrange polynomials of the nodes at a point.
#[inline(always)]
fn basis(point: f64) -> [f64; ORDER] {
    const SCALES: [f64; ORDER] = {
        let mut scales = [1.0; ORDER];
        let mut pair = 0;
        while pair < ORDER * ORDER {
            let (node, other) = (pair / ORDER, pair % ORDER);
            if node != other {
                scales[node] /= NODES[node] - NODES[other];
            }
            pair += 1;
        }
        scales
    };
    let (mut values, mut before, mut after) = (SCALES, 1.0, 1.0);
    for node in 0..ORDER {
        let mirror = ORDER - 1 - node;
        values[node] *= before;
        values[mirror] *= after;
        before *= point - NODES[node];
        after *= point - NODES[mirror];
    }
    values
}

/// Their means over an interval.
fn mean_basis(from: f64, width: f64) -> [f64; ORDER] {
    let mut means = [0.0; ORDER];
    for (node, weight) in QUADRATURE {
        add_scaled(&mut means, &basis(from + node * width), weight);
    }
    means
}

#[inline(always)]
fn multiply(product: &mut Square, left: &Square, right: &Square) {
    for (row, weights) in product.iter_mut().zip(left) {
        *row = combined(right, weights);
    }
}

#[inline(always)]
fn combined(rows: &Square, weights: &[f64; ORDER]) -> [f64; ORDER] {
    let mut sums = [0.0; ORDER];
    for (row, weight) in rows.iter().zip(weights) {
        add_scaled(&mut sums, row, *weight);
    }
    sums
}

#[inline(always)]
fn add_scaled(sums: &mut [f64; ORDER], values: &[f64; ORDER], factor: f64) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

#[inline(always)]
fn dot(a: &[f64; ORDER], b: impl Fn(usize) -> f64) -> f64 {
    let pair = |n: usize| a[n] * b(n) + a[n + 4] * b(n + 4);
    (pair(0) + pair(2)) + (pair(1) + pair(3))
}

#[cfg(test)]
mod tests {
    use super::super::cells::{Bounds, peak};
    use super::super::{Fault, okada};
    use super::*;

    /// Against every plane at every point of a fine lattice.
    #[test]
    fn centres_and_means_agree_with_direct_summation() {
        const SIDE: usize = 15;
        let mut random = fastrand::Rng::with_seed(4);
        for (count, tolerance) in [(1, 1e-5), (3, 1e-5), (70, 1e-3)] {
            let mut any = |low: f64, high: f64| low + (high - low) * random.f64();
            let mut plane = || {
                let line = format!(
                    "-location {} {} {} -refpos MT -strike {} -dip {} -rake {} -size {} {} -slip 1",
                    any(-4e4, 4e4),
                    any(-4e4, 4e4),
                    any(2.0, 9.0),
                    any(0.0, 360.0),
                    any(5.0, 90.0),
                    any(0.0, 360.0),
                    any(3.0, 50.0),
                    any(3.0, 20.0),
                );
                let fault: Fault = line.parse().unwrap();
                fault.plane((fault.lon, fault.lat), (1.0, 1.0), false).unwrap()
            };
            let planes: Vec<_> = (0..count).map(|_| plane()).collect();
            let cells = Cells::over(Bounds([-9e4, 9e4, -7e4, 7e4]), [9e3, 14e3]);
            let found = sample(&planes, okada::add_uplift, cells, true).unwrap();
            let (size, [x, y]) = (f64::from(peak(found.centres.iter().copied())), cells.0);
            for cell in 0..cells.len() {
                let share = |n: usize| (n as f64 + 0.5) / SIDE as f64;
                let xs: [f64; SIDE * SIDE] =
                    from_fn(|n| x.at((cell % x.count) as f64 + share(n % SIDE)));
                let ys: [f64; SIDE * SIDE] =
                    from_fn(|n| y.at((cell / x.count) as f64 + share(n / SIDE)));
                let mut direct = [0.0; SIDE * SIDE];
                okada::add_uplift(&planes.iter().collect::<Vec<_>>(), &xs, &ys, &mut direct);
                let mean = direct.iter().sum::<f64>() / direct.len() as f64;
                let centre = direct[direct.len() / 2];
                assert!(
                    (f64::from(found.centres[cell]) - centre).abs() < tolerance * size,
                    "{count}"
                );
                // The midpoint rule is the less exact of the two.
                assert!((f64::from(found.means[cell]) - mean).abs() < 2e-3 * size, "{count}");
            }
        }
    }
}
