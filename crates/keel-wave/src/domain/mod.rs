//! Where a wave runs: the raw elevation, the nests, the water at rest, the edges and the roughness.

mod bodies;
mod edges;
mod filling;
mod footprint;
mod gaps;
mod manning;
mod nest;
mod series_file;
mod terrain;
mod travel_time;

use std::mem::take;

use keel_core::Result;
use keel_core::internal::cpu;
use keel_geo::{Coordinates, Geometry, Grid, require_data, within};

pub use self::bodies::{Bodies, Body};
pub use self::edges::{Edge, Edges, Forcing, ForcingKind, TimeSeries};
pub use self::footprint::Footprint;
pub(crate) use self::gaps::{Reading, without_gaps};
pub use self::manning::Manning;
pub use self::nest::{Nest, NestGround};
pub(crate) use self::series_file::{parse as parse_series, read_series};
pub(crate) use self::terrain::MEAN_EARTH_RADIUS;
pub use self::terrain::{Shore, Terrain};
pub use self::travel_time::TravelTimes;

/// The grids of a simulation, and what bounds them. Grid 0 is the outermost, and grid `g` is
/// `nests[g - 1]`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Domain {
    /// The outermost grid.
    pub terrain: Terrain,
    /// What lies beyond it.
    pub edges: Edges,
    /// Its roughness.
    pub manning: Manning,
    /// All finer grids, each after its parent.
    pub nests: Vec<Nest>,
}

impl Domain {
    /// From elevations in metres, positive up. Hollows that are not joined to the sea start dry.
    pub fn new(
        elevation: Grid,
        coordinates: Coordinates,
        edges: Edges,
        sea_level: f64,
    ) -> Result<Self> {
        Self::with_shore(elevation, coordinates, edges, &Shore { sea_level, ..Shore::default() })
    }

    /// Like [`Self::new`], with more said about where water lies.
    pub fn with_shore(
        elevation: Grid,
        coordinates: Coordinates,
        edges: Edges,
        shore: &Shore,
    ) -> Result<Self> {
        Self::with_nests(elevation, coordinates, edges, shore, Vec::new())
    }

    /// Like [`Self::with_shore`], with finer grids inside. They must keep to the limits of
    /// [`Footprint`]. Each cell that a nest covers gets the mean of its bed.
    pub fn with_nests(
        elevation: Grid,
        coordinates: Coordinates,
        edges: Edges,
        shore: &Shore,
        mut nests: Vec<NestGround>,
    ) -> Result<Self> {
        let level = shore.sea_level;
        require_data!(level.abs() <= 1e4, "the sea level is {level} m, beyond the limit of 10 km");
        edges.check(elevation.geometry, coordinates)?;
        Terrain::check(elevation.geometry, coordinates, &elevation.values, &shore.dry)?;
        let grids = nest::geometries(elevation.geometry, &nests)?;
        let mut beds = vec![elevation.values];
        for (nest, grid) in nests.iter_mut().zip(&grids[1..]) {
            Terrain::check(*grid, coordinates, &nest.elevation, &nest.dry)
                .map_err(within(format_args!("the nest `{}`", nest.name)))?;
            beds.push(take(&mut nest.elevation));
        }
        let footprints: Vec<_> = nests.iter().map(NestGround::footprint).collect();
        nest::reconcile(&mut beds, &grids, &footprints, coordinates);
        let dry = dry_masks(&shore.dry, &nests, &grids, coordinates)?;
        let terrain = |(grid, values): (usize, Vec<f32>)| {
            let joins = if grid == 0 { edges.joins() } else { [false; 2] };
            Terrain::dry(Grid { geometry: grids[grid], values }, coordinates, joins, level as f32)
        };
        let mut terrains: Vec<_> = beds.into_iter().enumerate().map(terrain).collect();
        filling::fill(&mut terrains, &footprints, &dry, &edges, &shore.wet)?;
        let nests = nests.into_iter().zip(terrains.split_off(1)).map(|(ground, terrain)| {
            let NestGround { name, parent, window, ratio, .. } = ground;
            Nest { name, parent, window, ratio, terrain, manning: Manning::default() }
        });
        let (terrain, nests) = (terrains.remove(0), nests.collect());
        Ok(Self { terrain, edges, manning: Manning::default(), nests })
    }

    /// How many grids there are, the outermost included.
    pub fn grid_count(&self) -> usize {
        1 + self.nests.len()
    }

    /// The nest that a grid is, unless it is the outermost.
    pub fn nest(&self, grid: usize) -> Option<&Nest> {
        grid.checked_sub(1).map(|index| &self.nests[index])
    }

    /// A grid's ground.
    pub fn terrain_of(&self, grid: usize) -> &Terrain {
        self.nest(grid).map_or(&self.terrain, |nest| &nest.terrain)
    }

    /// The ground of every grid.
    pub fn terrains(&self) -> impl Iterator<Item = &Terrain> {
        (0..self.grid_count()).map(|grid| self.terrain_of(grid))
    }

    /// A grid's roughness.
    pub fn manning_of(&self, grid: usize) -> &Manning {
        self.nest(grid).map_or(&self.manning, |nest| &nest.manning)
    }

    /// The nests directly inside a grid.
    pub fn children(&self, grid: usize) -> impl Iterator<Item = usize> {
        (1..self.grid_count()).filter(move |child| self.nests[child - 1].parent == grid)
    }

    /// A grid, and then all nests inside it at any depth.
    pub fn within(&self, grid: usize) -> Vec<usize> {
        let mut grids = vec![grid];
        for (inner, nest) in (1..).zip(&self.nests).skip(grid) {
            if grids.binary_search(&nest.parent).is_ok() {
                grids.push(inner);
            }
        }
        grids
    }

    /// How many grids lie around a grid.
    pub fn level(&self, grid: usize) -> usize {
        std::iter::successors(self.nest(grid), |nest| self.nest(nest.parent)).count()
    }

    /// The finest grid that holds a point, and the column and row of its cell there.
    pub fn finest_at(&self, x: f64, y: f64) -> Option<(usize, (usize, usize))> {
        let holder = |grid: usize| Some((grid, self.terrain_of(grid).cell_at(x, y)?));
        (0..self.grid_count()).rev().find_map(holder)
    }

    /// Whether a finer grid lies over a cell.
    pub fn is_covered(&self, grid: usize, (i, j): (usize, usize)) -> bool {
        let cell = keel_geo::Window { i, j, nx: 1, ny: 1 };
        self.nests.iter().any(|nest| nest.parent == grid && nest.window.contains(cell))
    }

    /// [`Self::is_covered`] for every cell of a grid. Empty if it has no nests.
    pub(crate) fn covered_cells(&self, grid: usize) -> Result<Vec<bool>> {
        let windows = self.children(grid).map(|child| self.nests[child - 1].window);
        filling::left_out(self.terrain_of(grid), &[], windows)
    }

    /// Makes a field with a value for each cell of each grid agree between them, as the beds do.
    pub(crate) fn reconcile(&self, fields: &mut [Vec<f32>]) {
        let grids: Vec<_> = self.terrains().map(|terrain| terrain.geometry).collect();
        let footprints: Vec<_> = self.nests.iter().map(Nest::footprint).collect();
        nest::reconcile(fields, &grids, &footprints, self.terrain.coordinates);
    }
}

/// For each grid, the cells that start dry however low they are. All are empty if none is given.
fn dry_masks(
    outermost: &[bool],
    nests: &[NestGround],
    grids: &[Geometry],
    coordinates: Coordinates,
) -> Result<Vec<Vec<bool>>> {
    let given = || [outermost].into_iter().chain(nests.iter().map(|nest| &nest.dry[..]));
    if given().all(<[bool]>::is_empty) {
        return Ok(vec![Vec::new(); grids.len()]);
    }
    let mut shares: Vec<Vec<f32>> = Vec::new();
    for (grid, mask) in given().enumerate() {
        let mut own = cpu::try_vec::<f32>(grids[grid].whole().len(), "the mask of dry land")?;
        own.iter_mut().zip(mask).for_each(|(share, is_dry)| *share = u8::from(*is_dry).into());
        if let Some(nest) = grid.checked_sub(1).filter(|_| mask.is_empty()).map(|nth| &nests[nth]) {
            let (parent, columns) = (&shares[nest.parent], grids[nest.parent].nx);
            for (cell, share) in own.iter_mut().enumerate() {
                let (i, j) = nest.footprint().parent_cell(cell);
                *share = parent[j * columns + i];
            }
        }
        shares.push(own);
    }
    let footprints: Vec<_> = nests.iter().map(NestGround::footprint).collect();
    nest::reconcile(&mut shares, grids, &footprints, coordinates);
    Ok(shares.iter().map(|own| own.iter().map(|share| *share >= 0.5).collect()).collect())
}
