//! One pass over one tile.
//!
//! Rows enter a ring from the south, take all of the pass's steps while they are in it, and leave
//! for the other set of fields. Each step trails the one before by a row, so a few rows at a time
//! are in use, and they stay in the L1 cache.

use std::ops::Range;

use bytemuck::Zeroable;

use super::row::{FIRST, Line, Row, WIDTH, larger};
use super::{HALO, Tile};
use crate::Window;
use crate::sea::LAND;
use crate::solver::Pass;
use crate::solver::samples::SampledNode;
use crate::solver::scheme::Scheme;
use crate::solver::state::Addresses;

/// Rows that enter together and take each step together.
const BATCH: isize = 4;
/// A power of two that holds a batch, the rows that trail it, and their southern neighbour.
const RING: usize = (HALO + BATCH as usize + 2).next_power_of_two();

/// A thread's scratch rows, allocated on first use.
#[derive(Default)]
pub(super) struct Ring(Option<Box<[Row; RING]>>);

pub(super) struct Sweep<'a> {
    pub scheme: &'a Scheme,
    pub sampled: &'a [SampledNode],
    pub fields: Addresses,
    pub stride: usize,
    pub grid: Window,
    pub owned: Window,
    /// The nodes already known to be in the window.
    pub reach: Window,
    pub pass: Pass,
    pub has_sleeping_neighbour: bool,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// Holds the nodes that were found to belong in the window.
    pub reach: Window,
    /// Holds the nodes that are not exactly 0, if a neighbour is asleep.
    pub moving: Window,
    pub blown_up: bool,
}

/// What is known of a row in the ring.
#[derive(Clone, Default)]
struct Notes {
    has_water: bool,
    /// It may hold a node that awaits its arrival or lies outside the window.
    is_watched: bool,
    slots: Range<usize>,
}

struct Front<'a> {
    sweep: &'a Sweep<'a>,
    tile: &'a mut Tile,
    rows: &'a mut [Row; RING],
    notes: [Notes; RING],
    /// The grid's columns that the tile reads, and those of its own that are interior.
    columns: Range<usize>,
    owned_interior: Range<usize>,
    /// 1 in the grid's interior columns.
    interior: Line<f32>,
    /// Of an even and an odd row: the next to enter, and the one north of it.
    depths: [Line<f32>; 2],
    outcome: Outcome,
}

impl Sweep<'_> {
    /// # Safety
    /// `fields` are those of a state with this grid and stride. Nothing writes the fields that the
    /// pass reads, and nothing else touches the owned nodes of those that it writes.
    pub(super) unsafe fn run(&self, tile: &mut Tile, ring: &mut Ring) -> Outcome {
        let (grid, owned) = (self.grid, self.owned);
        let mut front = Front {
            sweep: self,
            tile,
            rows: ring.0.get_or_insert_with(bytemuck::zeroed_box),
            notes: std::array::from_fn(|_| Notes::default()),
            columns: owned.widened(HALO).intersection(grid).columns(),
            owned_interior: owned.i.max(1)..owned.columns().end.min(grid.nx - 1),
            interior: Zeroable::zeroed(),
            depths: [[LAND; _]; 2],
            outcome: Outcome::default(),
        };
        let interior =
            front.local(&(front.columns.start.max(1)..front.columns.end.min(grid.nx - 1)));
        front.interior[interior].fill(1.0);
        pulp::Arch::new().dispatch(&mut front);
        front.outcome
    }
}

/// Everything below is inlined here, and so compiled once for each instruction set.
impl pulp::WithSimd for &mut Front<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        self.advance();
    }
}

fn slot(j: isize) -> usize {
    j as usize % RING
}

impl Front<'_> {
    #[inline(always)]
    fn advance(&mut self) {
        let (steps, owned) = (self.sweep.pass.steps as isize, self.sweep.owned.rows());
        let (south, north) = (owned.start as isize, owned.end as isize);
        let batch = |first: isize, within: Range<isize>| {
            first.max(within.start)..(first + BATCH).min(within.end)
        };
        self.load_depths(south - steps);
        for first in (south - steps..north + steps).step_by(BATCH as usize) {
            for j in batch(first, south - steps..north + steps) {
                self.enter(j);
            }
            for step in 0..steps {
                self.prefetch(first + BATCH + step % BATCH, (step / BATCH) as usize, steps);
                // Only rows that can still influence the owned ones take a step.
                let margin = steps - 1 - step;
                let rows = batch(first - step, south - margin..north + margin + 1);
                for j in rows.clone() {
                    self.update_heights(j, step as u32);
                }
                for j in rows {
                    self.update_fluxes(j);
                }
            }
            for j in batch(first - steps, south..north) {
                self.leave(j as usize);
            }
        }
    }

    /// Where the grid's columns are in a line.
    #[inline(always)]
    fn local(&self, columns: &Range<usize>) -> Range<usize> {
        let start = FIRST + HALO + columns.start - self.sweep.owned.i;
        start..start + columns.len()
    }

    #[inline(always)]
    fn in_grid(&self, j: isize) -> bool {
        (j as usize) < self.sweep.grid.ny
    }

    /// Some of the tile's columns in a row of the grid, in a field that the pass only reads.
    #[inline(always)]
    fn read<'f, T>(&self, field: *const T, j: usize, columns: &Range<usize>) -> &'f [T] {
        debug_assert!(j < self.sweep.grid.ny && columns.end <= self.sweep.grid.nx);
        // SAFETY: the nodes are in the grid, and `Sweep::run` was promised that nothing writes them.
        unsafe {
            std::slice::from_raw_parts(
                field.add(j * self.sweep.stride + columns.start),
                columns.len(),
            )
        }
    }

    /// Owned nodes in a field that the pass writes.
    #[inline(always)]
    fn write<'f, T>(&self, field: *mut T, j: usize, columns: &Range<usize>) -> &'f mut [T] {
        debug_assert!(self.sweep.owned.contains(Window::new(columns.clone(), j..j + 1)));
        // SAFETY: `Sweep::run` was promised sole use of the owned nodes, and each slice is dropped
        // before the same nodes are borrowed again.
        unsafe {
            std::slice::from_raw_parts_mut(
                field.add(j * self.sweep.stride + columns.start),
                columns.len(),
            )
        }
    }

    /// Asks for a quarter of what a row of the next batch will need, between two steps' arithmetic.
    #[inline(always)]
    fn prefetch(&self, j: isize, part: usize, steps: isize) {
        let fields = &self.sweep.fields;
        let (read, written) = match part {
            3 => (fields.depths, fields.max_heights),
            _ => (fields.from[part], fields.to[part]),
        };
        let start = |j: isize| j * self.sweep.stride as isize + self.columns.start as isize;
        for offset in (0..WIDTH as isize).step_by(16) {
            prefetch(read.wrapping_offset(start(j + isize::from(part == 3)) + offset));
        }
        if self.sweep.owned.rows().contains(&((j - steps) as usize)) {
            for offset in (HALO as isize..(WIDTH - HALO) as isize).step_by(16) {
                prefetch(written.wrapping_offset(
                    (j - steps) * self.sweep.stride as isize + self.sweep.owned.i as isize
                        - HALO as isize
                        + offset,
                ));
            }
        }
    }

    #[inline(always)]
    fn load_depths(&mut self, j: isize) {
        let local = self.local(&self.columns);
        match self.in_grid(j) {
            true => {
                let depths = self.read(self.sweep.fields.depths, j as usize, &self.columns);
                copy(&mut self.depths[j as usize % 2][local], depths);
            }
            false => self.depths[j as usize % 2].fill(LAND),
        }
    }

    #[inline(always)]
    fn enter(&mut self, j: isize) {
        self.load_depths(j + 1);
        let Sweep { scheme, sampled, fields, owned, reach, .. } = *self.sweep;
        let (depths, north) = (&self.depths[j as usize % 2], &self.depths[(j + 1) as usize % 2]);
        let has_water = depths.iter().fold(false, |any, depth| any | (*depth > 0.0));
        if !has_water {
            self.notes[slot(j)] = Notes::default();
            let row = &mut self.rows[slot(j)];
            (row.h, row.m, row.n) = Zeroable::zeroed();
            return;
        }
        let (j, at, local) = (j as usize, slot(j), self.local(&self.columns));
        let stored = fields.from.map(|field| self.read(field, j, &self.columns));
        let row = &mut self.rows[at];
        for (line, stored) in [&mut row.h, &mut row.m, &mut row.n].into_iter().zip(stored) {
            if stored.len() < WIDTH {
                line.fill(0.0);
            }
            copy(&mut line[local.clone()], stored);
        }
        row.peak.fill(0.0);
        row.set_gains(depths, north, scheme.rows[j].flux_east, scheme.constants.flux_north);

        let mut notes = Notes { has_water, ..Notes::default() };
        if owned.rows().contains(&j) {
            let nodes = &sampled[self.tile.slots.clone()];
            let first_slot =
                |j: usize| self.tile.slots.start + nodes.partition_point(|node| node.j < j);
            notes.slots = first_slot(j)..first_slot(j + 1);
            let in_window = reach.contains(Window::new(self.owned_interior.clone(), j..j + 1));
            notes.is_watched =
                self.is_interior(j) && (self.tile.awaiting[j - owned.j] || !in_window);
        }
        if notes.is_watched {
            let local = self.local(&self.owned_interior);
            let arrivals = self.write(fields.arrivals, j, &self.owned_interior);
            copy(&mut self.rows[at].arrivals[local], arrivals);
            self.rows[at].swing.fill(0.0);
        }
        self.notes[at] = notes;
    }

    #[inline(always)]
    fn is_interior(&self, j: usize) -> bool {
        j > 0 && j + 1 < self.sweep.grid.ny
    }

    /// Row `j` and the one south of it.
    #[inline(always)]
    fn pair(rows: &mut [Row; RING], j: isize) -> [&mut Row; 2] {
        rows.get_disjoint_mut([slot(j), slot(j - 1)]).expect("neighbours have different slots")
    }

    #[inline(always)]
    fn update_heights(&mut self, j: isize, step: u32) {
        let notes = &self.notes[slot(j)];
        if !notes.has_water {
            return;
        }
        let Sweep { scheme, sampled, fields, grid, owned, pass, .. } = *self.sweep;
        let (local, is_interior) = (self.local(&self.columns), self.is_interior(j as usize));
        let ([row, south], j) = (Self::pair(self.rows, j), j as usize);
        match notes.is_watched {
            true => row.conserve_mass::<true>(
                south,
                scheme.rows[j],
                scheme.constants,
                pass.first_step + step + 1,
            ),
            false => row.conserve_mass::<false>(south, scheme.rows[j], scheme.constants, 0),
        }

        let sides = [
            (self.columns.start == 0, local.start, 1.0),
            (self.columns.end == grid.nx, local.end - 1, -1.0),
        ];
        let (end, end_inward) = if j == 0 { (2, 1.0) } else { (3, -1.0) };
        if !is_interior {
            row.open_end(
                south,
                local.start,
                0.5,
                end_inward,
                &scheme.edge_scales[end][self.columns.clone()],
            );
        }
        for (side, (is_present, i, inward)) in sides.into_iter().enumerate() {
            if is_present && is_interior {
                row.open_side(south, i, inward, scheme.edge_scales[side][j]);
            } else if is_present {
                row.open_end(south, i, 1.0, end_inward, &[scheme.edge_scales[side][j]]);
            }
        }

        if !notes.slots.is_empty() && pass.sampled_steps >> step & 1 == 1 {
            let sample = (pass.sampled_steps & ((1 << step) - 1)).count_ones() as usize;
            for slot in notes.slots.clone() {
                let height = row.h[FIRST + HALO + sampled[slot].i - owned.i];
                // SAFETY: the pass's rows were booked in the buffer, and the slot is this tile's.
                unsafe { fields.samples.add(sample * sampled.len() + slot).write(height) };
            }
        }
    }

    /// The eastward fluxes of row `j`, and the northward ones that lead into it.
    #[inline(always)]
    fn update_fluxes(&mut self, j: isize) {
        if !self.notes[slot(j)].has_water {
            return;
        }
        let scheme = self.sweep.scheme;
        let turns = |j: isize| scheme.coriolis && self.is_interior(j as usize);
        let south_has_water = self.notes[slot(j - 1)].has_water;
        let (row_turns, south_turns) = (turns(j), south_has_water && turns(j - 1));
        let ([row, south], j) = (Self::pair(self.rows, j), j as usize);
        match row_turns {
            true => row.drive_and_turn_east(south, scheme.rows[j].coriolis_east, &self.interior),
            false => row.drive_east(),
        }
        if south_turns {
            south.drive_and_turn_north(row, scheme.rows[j - 1].coriolis_north, &self.interior);
        } else if south_has_water {
            south.drive_north(row);
        }
    }

    #[inline(always)]
    fn leave(&mut self, j: usize) {
        let (row, notes) = (&self.rows[slot(j as isize)], &self.notes[slot(j as isize)]);
        if !notes.has_water {
            return;
        }
        let Sweep { scheme, fields, owned, reach, .. } = *self.sweep;
        let is_sane = |heights: &[f32]| {
            heights.iter().fold(true, |all, h| all & (h.abs() <= scheme.constants.height_limit))
        };
        let local = self.local(&owned.columns());
        let [h, m, n] = [&row.h, &row.m, &row.n].map(|line| &line[local.clone()]);
        for (field, values) in fields.to.into_iter().zip([h, m, n]) {
            copy(self.write(field, j, &owned.columns()), values);
        }
        self.outcome.blown_up |= !is_sane(h);
        if self.sweep.has_sleeping_neighbour {
            let moving = extent(owned.columns(), j, |k| {
                (h[k].to_bits() | m[k].to_bits() | n[k].to_bits()) != 0
            });
            self.outcome.moving = self.outcome.moving.union(moving);
        }
        if !self.is_interior(j) {
            return;
        }

        let (columns, local) = (&self.owned_interior, self.local(&self.owned_interior));
        let (peaks, highest) =
            (&row.peak[local.clone()], self.write(fields.max_heights, j, columns));
        // Most rows have seen their highest wave, and not writing them saves memory traffic.
        if peaks.iter().zip(&*highest).fold(false, |any, (peak, highest)| any | (peak > highest)) {
            highest
                .iter_mut()
                .zip(peaks)
                .for_each(|(highest, peak)| *highest = larger(*highest, *peak));
            self.outcome.blown_up |= !is_sane(peaks);
        }
        if notes.is_watched {
            let (arrivals, swings) = (&row.arrivals[local.clone()], &row.swing[local]);
            copy(self.write(fields.arrivals, j, columns), arrivals);
            let depths = self.read(fields.depths, j, columns);
            let awaits = |any, (stamp, depth): (&u32, &f32)| any | ((*stamp == 0) & (*depth > 0.0));
            self.tile.awaiting[j - owned.j] &= arrivals.iter().zip(depths).fold(false, awaits);
            if !reach.contains(Window::new(columns.clone(), j..j + 1)) {
                let reached =
                    |k: usize| (arrivals[k] != 0) | (swings[k] > scheme.constants.window_height);
                self.outcome.reach = self.outcome.reach.union(extent(columns.clone(), j, reached));
            }
        }
    }
}

/// Like [`Window::spanning`], but by offset into `columns`, and without an early exit to vectorise.
#[inline(always)]
fn extent(columns: Range<usize>, j: usize, marked: impl Fn(usize) -> bool) -> Window {
    let (mut first, mut end) = (u32::MAX, 0);
    for offset in 0..columns.len() {
        let is_marked = marked(offset);
        first = first.min(if is_marked { offset as u32 } else { u32::MAX });
        end = end.max(if is_marked { offset as u32 + 1 } else { 0 });
    }
    Window::new(columns.start + first as usize..columns.start + end as usize, j..j + 1)
}

#[inline(always)]
fn copy<T: Copy>(target: &mut [T], source: &[T]) {
    target.copy_from_slice(source);
}

#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1)
    };
    let _ = address;
}
