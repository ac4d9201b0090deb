//! Gathers and scatters on a GPU.

use keel_core::{Module, Result, Stream};

use super::{Job, Route};
use crate::Kind;
use crate::gpu::{self, Divisor, Grid, Packing, multiprocessors, typed};

static KERNELS: Module = keel_core::module!("indexed");

/// The threads of a block that gathers columns, and the columns that each takes at once.
const COLUMN_THREADS: usize = 512;
const COLUMN_BATCH: usize = 4;

/// Mirrors `IndexedArgs` in indexed.cu.
#[repr(C)]
struct Args {
    job: Job,
    packing: Packing,
    offsets: Divisor,
    block_rows: usize,
}

pub(super) fn run(stream: &Stream, name: &'static str, kind: Kind, job: Job) -> Result<()> {
    let has_even_rows = !matches!(job.route, Route::ToAddresses | Route::FromOffsets);
    let packing = Packing::aligned(kind, has_even_rows.then_some(job.target), job.cols);
    let mut args = Args { job, packing, offsets: Divisor::new(job.offset_count), block_rows: 0 };
    let (kernels, grid) = match job.route {
        Route::FromCells | Route::ToCells => (typed!("move_cells"), Grid::of_threads(job.rows)),
        Route::FromColumns | Route::FromColumnRanges => plan_columns(stream, kind, &mut args),
        Route::FromRowRanges => {
            (typed!("sum_row_ranges"), Grid::of_threads(job.rows * packing.per_row.value))
        }
        _ => {
            let packs = gpu::tune("MOVE", 2); //TUNE
            args.packing = packing.shared_out(packs);
            (
                if packs == 4 { typed!("move_rows_u4") } else { typed!("move_rows") },
                Grid::of_threads(job.rows * args.packing.per_row.value),
            )
        }
    };
    // SAFETY: the operands were checked, and the kernels check each index before they use it.
    unsafe { gpu::launch(stream, name, (&KERNELS, kind.pick(kernels)), grid, &args) }
}

fn plan_columns(stream: &Stream, kind: Kind, args: &mut Args) -> ([&'static str; 2], Grid) {
    let job = args.job;
    let across = job.cols.div_ceil(COLUMN_BATCH).max(job.cols.min(8));
    let across = across.next_power_of_two().min(COLUMN_THREADS);
    let threads = [across, COLUMN_THREADS / across];
    let staged = Packing::aligned(kind, Some(job.source), job.indexed_cols);
    let row_bytes = 16 * staged.per_row.value;
    let room = stream.device().gpu_info().map_or(0, |gpu| gpu.shared_bytes_per_block);
    // Rows of a block share the reading of the indices, but there must be enough blocks.
    let spread = job.rows.div_ceil(2 * multiprocessors(stream)).next_multiple_of(threads[1]);
    let is_dense = 4 * job.cols >= job.indexed_cols;
    if job.route == Route::FromColumns && is_dense && row_bytes <= room {
        args.packing = staged;
        args.block_rows = ((gpu::tune("STAGE", 32) << 10) / row_bytes).clamp(1, spread);
        let (blocks, shared_bytes) =
            ([job.rows.div_ceil(args.block_rows), 1], args.block_rows * row_bytes);
        return (typed!("gather_staged_columns"), Grid { blocks, threads, shared_bytes });
    }
    args.block_rows = (gpu::tune("BROWS", 4) * threads[1]).min(spread);
    let stretches = job.cols.div_ceil(COLUMN_BATCH * across).min(65535);
    let grid =
        Grid { blocks: [job.rows.div_ceil(args.block_rows), stretches], threads, shared_bytes: 0 };
    match job.route {
        Route::FromColumns => (typed!("gather_columns"), grid),
        _ => (typed!("sum_column_ranges"), grid),
    }
}
