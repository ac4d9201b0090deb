//! One row of a tile, and the scheme's arithmetic on it, in loops that the compiler vectorises.
//!
//! Every expression here has a twin in kernels/wave, with the same operations in the same order,
//! so that both backends give the same bits.

use std::ops::Range;

use bytemuck::Zeroable;

use crate::solver::scheme::{Constants, RowCoefficients};

/// A tile's columns, halo included.
pub(super) const WIDTH: usize = 256;
/// Unused values before a line, so that it is aligned and its first node has a western neighbour.
pub(super) const FIRST: usize = 16;
const NODES: Range<usize> = FIRST..FIRST + WIDTH;

/// A value for each node of a row. One more at the end is the last node's eastern neighbour.
pub(super) type Line<T> = [T; FIRST + WIDTH + 16];

#[derive(Clone, Copy, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Row {
    pub h: Line<f32>,
    pub m: Line<f32>,
    pub n: Line<f32>,
    /// 0 on a face that touches land.
    m_gain: Line<f32>,
    n_gain: Line<f32>,
    /// The greatest height in this pass.
    pub peak: Line<f32>,
    /// The greatest size of the height in this pass; kept only while the row is watched.
    pub swing: Line<f32>,
    /// Likewise, the arrival stamps.
    pub arrivals: Line<u32>,
}

/// Unlike `f32::max`, this is a single instruction.
#[inline(always)]
pub(super) fn larger(kept: f32, candidate: f32) -> f32 {
    if candidate > kept { candidate } else { kept }
}

impl Row {
    #[inline(always)]
    pub(super) fn set_gains(
        &mut self,
        depths: &Line<f32>,
        north: &Line<f32>,
        flux_east: f32,
        flux_north: f32,
    ) {
        for i in NODES {
            self.m_gain[i] = flux_east * larger(0.0, depths[i] + depths[i + 1]);
            self.n_gain[i] = flux_north * larger(0.0, depths[i] + north[i]);
        }
    }

    /// The new heights, as if every node were interior. An arrival gets `stamp`.
    #[inline(always)]
    pub(super) fn conserve_mass<const WATCHED: bool>(
        &mut self,
        south: &Self,
        row: RowCoefficients,
        constants: Constants,
        stamp: u32,
    ) {
        for i in NODES {
            let h = row.mass_east.mul_add(self.m[i - 1] - self.m[i], self.h[i]);
            let uncut =
                row.mass_south.mul_add(south.n[i], (-constants.mass_north).mul_add(self.n[i], h));
            let h = if uncut.abs() < constants.zero_height { 0.0 } else { uncut };
            self.h[i] = h;
            self.peak[i] = larger(self.peak[i], h);
            if WATCHED {
                let arrives = (uncut.abs() > constants.arrival_height) & (self.arrivals[i] == 0);
                self.arrivals[i] |= if arrives { stamp } else { 0 };
                self.swing[i] = larger(self.swing[i], h.abs());
            }
        }
    }

    /// Replaces a height on the west or east edge. `inward` is 1 in the west and -1 in the east.
    #[inline(always)]
    pub(super) fn open_side(&mut self, south: &Self, i: usize, inward: f32, scale: f32) {
        self.h[i] =
            open_edge(self.m[i] + self.m[i - 1], 0.5 * (self.n[i] + south.n[i]), inward, scale);
    }

    /// Replaces heights on the south or north edge, from column `first` on. `share` is 1/2, or 1
    /// at a corner.
    #[inline(always)]
    pub(super) fn open_end(
        &mut self,
        south: &Self,
        first: usize,
        share: f32,
        inward: f32,
        scales: &[f32],
    ) {
        let columns = first..first + scales.len();
        let (h, n, n_south) =
            (&mut self.h[columns.clone()], &self.n[columns.clone()], &south.n[columns.clone()]);
        let m = &self.m[first - 1..columns.end];
        for k in 0..scales.len() {
            h[k] = open_edge(n[k] + n_south[k], share * (m[k + 1] + m[k]), inward, scales[k]);
        }
    }

    #[inline(always)]
    pub(super) fn drive_east(&mut self) {
        for i in NODES {
            self.m[i] = self.m_gain[i].mul_add(self.h[i] - self.h[i + 1], self.m[i]);
        }
    }

    #[inline(always)]
    pub(super) fn drive_north(&mut self, north: &Self) {
        for i in NODES {
            self.n[i] = self.n_gain[i].mul_add(self.h[i] - north.h[i], self.n[i]);
        }
    }

    /// [`Self::drive_east`] with the Coriolis force, which acts where `interior` is 1 rather than 0.
    #[inline(always)]
    pub(super) fn drive_and_turn_east(
        &mut self,
        south: &Self,
        coefficient: f32,
        interior: &Line<f32>,
    ) {
        for i in NODES {
            let m = self.m_gain[i].mul_add(self.h[i] - self.h[i + 1], self.m[i]);
            let sum = (self.n[i] + south.n[i]) + (self.n[i + 1] + south.n[i + 1]);
            self.m[i] =
                if self.m_gain[i] * interior[i] > 0.0 { coefficient.mul_add(sum, m) } else { m };
        }
    }

    /// [`Self::drive_north`] with the Coriolis force, from eastward fluxes that are already new.
    #[inline(always)]
    pub(super) fn drive_and_turn_north(
        &mut self,
        north: &Self,
        coefficient: f32,
        interior: &Line<f32>,
    ) {
        for i in NODES {
            let n = self.n_gain[i].mul_add(self.h[i] - north.h[i], self.n[i]);
            let sum = (self.m[i] + self.m[i - 1]) + (north.m[i] + north.m[i - 1]);
            self.n[i] =
                if self.n_gain[i] * interior[i] > 0.0 { coefficient.mul_add(sum, n) } else { n };
        }
    }
}

#[inline(always)]
fn open_edge(across: f32, along: f32, inward: f32, scale: f32) -> f32 {
    let size = across.mul_add(across, along * along).sqrt() * scale;
    if across * inward > 0.0 { -size } else { size }
}
