//! The rectangle of a grid's cells that a source is computed on.

use keel_core::Result;
use keel_core::internal::cpu;
use keel_geo::Window;

use crate::domain::Terrain;

/// Cells' means replace their centre values once any differ by this share of the peak.
const MEAN_TOLERANCE: f32 = 0.02;
/// A node this share of a cell outside a rectangle still counts as inside.
pub(super) const EDGE_ALLOWANCE: f64 = 1e-6;

/// West, east, south and north.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds(pub [f64; 4]);

/// Evenly spaced cells along x and y.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cells(pub [Axis; 2]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    /// The centre of cell 0.
    origin: f64,
    pub step: f64,
    /// On a grid round the Earth, the cells may run past either end of it.
    first: isize,
    pub count: usize,
}

/// A field on some cells, row by row.
pub(super) struct Sampled {
    /// Empty if only the means were asked for.
    pub centres: Vec<f32>,
    pub means: Vec<f32>,
}

impl Bounds {
    pub(super) fn around(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let none = [f64::INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::NEG_INFINITY];
        Self(points.into_iter().fold(none, |[west, east, south, north], (x, y)| {
            [west.min(x), east.max(x), south.min(y), north.max(y)]
        }))
    }

    pub(super) fn centre(self) -> (f64, f64) {
        let [west, east, south, north] = self.0;
        ((west + east) / 2.0, (south + north) / 2.0)
    }

    /// `scale` is the metres in a unit of x and of y.
    pub(super) fn widened(self, metres: f64, scale: (f64, f64)) -> Self {
        let ([west, east, south, north], x, y) = (self.0, metres / scale.0, metres / scale.1);
        Self([west - x, east + x, south - y, north + y])
    }

    /// Metres from a point to the rectangle.
    pub(super) fn distance(self, (x, y): (f64, f64), scale: (f64, f64)) -> f64 {
        let [west, east, south, north] = self.0;
        let across = scale.0 * (west - x).max(x - east).max(0.0);
        let up = scale.1 * (south - y).max(y - north).max(0.0);
        (across * across + up * up).sqrt()
    }

    pub(super) fn corners(self) -> [(f64, f64); 4] {
        let [west, east, south, north] = self.0;
        [(west, south), (west, north), (east, south), (east, north)]
    }
}

impl Cells {
    /// The grid's cells that a rectangle touches, if there are any.
    pub(super) fn touching(bounds: Bounds, terrain: &Terrain) -> Option<Self> {
        let (grid, [west, east, south, north]) = (terrain.geometry, bounds.0);
        let axis = |[low, high]: [f64; 2], origin: f64, step: f64, [least, most]: [f64; 2]| {
            let first = ((low - origin) / step - 0.5).ceil().max(least);
            let last = ((high - origin) / step + 0.5).floor().min(most);
            let count = (last - first + 1.0) as usize;
            (count > 0).then_some(Axis { origin, step, first: first as isize, count })
        };
        let first_column = match terrain.is_periodic() {
            true => ((bounds.centre().0 - 180.0 - grid.west) / grid.dx()).round(),
            false => 0.0,
        };
        let columns = [first_column, first_column + (grid.nx - 1) as f64];
        Some(Self([
            axis([west, east], grid.west, grid.dx(), columns)?,
            axis([south, north], grid.south, grid.dy(), [0.0, (grid.ny - 1) as f64])?,
        ]))
    }

    /// A window of a grid, with longitudes moved by whole turns to be near `centre`.
    pub(super) fn of(window: Window, terrain: &Terrain, centre: f64) -> Self {
        let grid = terrain.geometry;
        let turns = (centre - terrain.wrap(centre)).round();
        Self([
            Axis {
                origin: grid.west + turns,
                step: grid.dx(),
                first: window.i as isize,
                count: window.nx,
            },
            Axis {
                origin: grid.south,
                step: grid.dy(),
                first: window.j as isize,
                count: window.ny,
            },
        ])
    }

    /// Cells of their own, with nodes from a rectangle's south-west corner to its far sides.
    pub(super) fn over(bounds: Bounds, [dx, dy]: [f64; 2]) -> Self {
        let [west, east, south, north] = bounds.0;
        Self([(west, east, dx), (south, north, dy)].map(|(origin, end, step)| Axis {
            origin,
            step,
            first: 0,
            count: ((end - origin) / step + 1e-10) as usize + 1,
        }))
    }

    pub(super) fn nx(&self) -> usize {
        self.0[0].count
    }

    pub(super) fn len(&self) -> usize {
        self.0[0].count * self.0[1].count
    }

    pub(super) fn zeros(&self) -> Result<Vec<f32>> {
        cpu::try_vec(self.len(), "the bed's displacement")
    }

    /// The smallest part that holds all values but zeros, and the values there. It has a cell
    /// even if all are zero.
    pub(super) fn trimmed(self, mut values: Vec<f32>) -> (Self, Vec<f32>) {
        let nx = self.nx();
        let rows = values.chunks(nx).enumerate();
        let moved = (rows.filter(|(_, row)| peak(row.iter().copied()) != 0.0))
            .map(|(j, row)| Window::spanning(0..nx, j, |i| row[i] != 0.0));
        let part = moved.fold(Window::default(), Window::union);
        let part = if part.is_empty() { Window::new(0..1, 0..1) } else { part };
        for (row, j) in part.rows().enumerate() {
            values.copy_within(j * nx + part.i..j * nx + part.i + part.nx, row * part.nx);
        }
        values.truncate(part.len());
        let [x, y] = self.0;
        let x = Axis { first: x.first + part.i as isize, count: part.nx, ..x };
        (Self([x, Axis { first: y.first + part.j as isize, count: part.ny, ..y }]), values)
    }

    /// Where cells of the grid lie in it. Round the Earth these are whole rows.
    pub(super) fn window(&self, terrain: &Terrain) -> Window {
        let [x, y] =
            self.0.map(|axis| axis.first as usize..(axis.first + axis.count as isize) as usize);
        Window::new(if terrain.is_periodic() { 0..terrain.geometry.nx } else { x }, y)
    }

    /// Values on cells of the grid, laid out over a window that holds [`Self::window`].
    pub(super) fn laid_out(
        &self,
        values: &[f32],
        window: Window,
        terrain: &Terrain,
    ) -> Result<Vec<f32>> {
        let mut laid_out = cpu::try_vec::<f32>(window.len(), "the bed's displacement")?;
        let ([x, y], nx) = (self.0, terrain.geometry.nx);
        let first = x.first.rem_euclid(nx as isize) as usize;
        let rows = laid_out.chunks_mut(window.nx).skip(y.first as usize - window.j);
        for (target, row) in rows.zip(values.chunks(x.count)) {
            let (before_seam, after_seam) = row.split_at(x.count.min(nx - first));
            target[first - window.i..][..before_seam.len()].copy_from_slice(before_seam);
            target[..after_seam.len()].copy_from_slice(after_seam);
        }
        Ok(laid_out)
    }
}

impl Axis {
    pub(super) fn centre(&self, cell: usize) -> f64 {
        self.at(cell as f64 + 0.5)
    }

    /// The coordinate that lies a number of cells beyond the first one's outer face.
    pub(super) fn at(&self, cells: f64) -> f64 {
        self.origin + (self.first as f64 + cells - 0.5) * self.step
    }
}

impl Sampled {
    /// Whether centre values would misstate the field. The answer holds for all cells, since a
    /// mixture of centres and means would not keep the volume.
    pub(super) fn needs_means(&self) -> bool {
        let differences = self.centres.iter().zip(&self.means).map(|(centre, mean)| centre - mean);
        self.centres.is_empty()
            || peak(differences) > MEAN_TOLERANCE * peak(self.means.iter().copied())
    }

    pub(super) fn values(self, as_means: bool) -> Vec<f32> {
        if as_means { self.means } else { self.centres }
    }
}

/// The largest size among some values. NaN counts as larger than any.
pub(super) fn peak(values: impl Iterator<Item = f32>) -> f32 {
    // Sizes are ordered as their bits are.
    f32::from_bits(pulp::Arch::new().dispatch(
        #[inline(always)]
        || values.fold(0, |most, value| value.abs().to_bits().max(most)),
    ))
}
