//! Element-wise functions on a GPU.

use keel_core::internal::{Module, Work};
use keel_core::{Result, Stream};

use super::args::MapArgs;
use super::step::Step;
use crate::launch::gpu::{self, Grid, Packing, typed};

static KERNELS: Module = keel_core::module!("map");

pub(super) fn work(stream: &Stream, step: Step) -> Result<Work> {
    let Step { kind, function, job } = step;
    // Fewer packs for each thread spread a small matrix over the whole GPU.
    let is_large = job.rows * job.cols * kind.size() >= 4 << 20;
    let (kernels, packs) = match function.inputs() {
        1 if is_large => (typed!("map_1_long"), 4),
        1 => (typed!("map_1"), 2),
        2 => (typed!("map_2"), 2),
        3 => (typed!("map_3"), 2),
        _ => (typed!("map_4"), 2),
    };
    let (mut args, mut rows) = (MapArgs::along_rows(step, packs), job.rows);
    let packing = Packing::aligned(kind, Some(job.target), job.cols);
    if packing.per_row.value < 32 * packs && job.rows > 64 {
        // Rows that are a multiple of a pack's lanes apart are aligned alike.
        rows = job.rows.div_ceil(packs).next_multiple_of(kind.lanes());
        args = MapArgs { packing, rows_apart: rows as i64, columns_apart: 0, ..args };
    }
    let (kernel, grid) = (kind.pick(kernels), Grid::of_threads(rows * args.packing.per_row.value));
    gpu::work(stream, function.label(), (&KERNELS, kernel), grid, args)
}

impl MapArgs {
    /// For threads that each take so many packs of one row.
    pub(super) fn along_rows(Step { kind, function, job }: Step, packs: usize) -> Self {
        let packing = Packing::aligned(kind, Some(job.target), job.cols).shared_out(packs);
        let columns_apart = (packing.per_row.value * kind.lanes()) as i64;
        Self { call: job, function: function as i32, packing, rows_apart: 0, columns_apart }
    }
}
