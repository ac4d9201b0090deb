//! Reductions on a GPU: one launch, or two where a long one is cut into parts.

use keel_core::{Device, Module, PinnedBuffer, Result, Stream};
use parking_lot::Mutex;

use super::{Axis, Job, Output, Reduction};
use crate::Kind;
use crate::cpu::math;
use crate::gpu::{self, Divisor, Grid, Packing, THREADS, group_size, multiprocessors, typed};
use crate::operand::{Rows, scratch};

static KERNELS: Module = keel_core::module!("reduce");

/// Packs that a thread loads at once: `BATCH` in reduce.cu.
const BATCH: usize = 4;
/// The most parts that a reduction is cut into. One block merges as many without cutting again.
const MOST_PARTS: usize = 4096;

/// Mirrors `ReduceArgs` in reduce.cu.
#[repr(C)]
struct Args {
    job: Job,
    packing: Packing,
    parts: Divisor,
    part_length: usize,
    peak_columns: usize,
}

/// One launch, which gives `parts` results for each of the job's.
struct Pass {
    axis: Axis,
    kind: Kind,
    grid: Grid,
    args: Args,
}

pub(super) fn run(stream: &Stream, kind: Kind, job: Job, axis: Axis) -> Result<()> {
    let mut pass = Pass::plan(stream, kind, job, axis);
    let parts = pass.args.parts.value;
    if parts == 1 {
        return pass.launch(stream);
    }
    let (rows, cols, axis) = match axis {
        Axis::EachRow => (job.rows, parts, axis),
        Axis::EachColumn => (parts, job.cols, axis),
        Axis::All => (1, parts, Axis::EachRow),
    };
    let (_memory, partial) = scratch::<f64>(stream, rows, cols)?;
    pass.args.job.output = Output::of_f64(partial.start);
    pass.launch(stream)?;
    run(stream, Kind::F64, job.merging(partial, rows, cols), axis)
}

/// The blocks write their results straight to the host, which saves a launch and a copy.
pub(super) fn run_to_host(stream: &Stream, kind: Kind, job: Job) -> Result<f64> {
    // The pool would not hand a buffer out again before asking the driver whether it is idle.
    static IDLE: Mutex<Vec<(Device, PinnedBuffer<f64>)>> = Mutex::new(Vec::new());
    let device = stream.device();
    let idle = IDLE.lock().extract_if(.., |(owner, _)| owner == device).next();
    let mut buffer =
        idle.map_or_else(|| PinnedBuffer::zeroed(device, MOST_PARTS), |(_, b)| Ok(b))?;
    let output = Output::of_f64(buffer.view().as_ptr() as usize);
    let pass = Pass::plan(stream, kind, Job { output, ..job }, Axis::All);
    pass.launch(stream)?;
    stream.synchronize()?;
    // SAFETY: the only work on the buffer has just finished.
    let parts = unsafe { buffer.host_unsynchronized() }[..pass.args.parts.value].iter().copied();
    let result = match job.reduction {
        Reduction::Max => parts.fold(f64::NEG_INFINITY, math::max),
        Reduction::Min => parts.fold(f64::INFINITY, math::min),
        _ => parts.fold(0.0, |sum, part| sum + part),
    };
    IDLE.lock().push((device.clone(), buffer));
    Ok(result)
}

pub(super) fn find_peaks(stream: &Stream, kind: Kind, job: Job, peaks: usize) -> Result<()> {
    let mut pass = Pass::plan(stream, kind, job, Axis::EachRow);
    let parts = pass.args.parts.value;
    pass.args.peak_columns = peaks;
    if parts == 1 {
        return pass.launch(stream);
    }
    let (_values, x) = scratch::<f64>(stream, job.rows, parts)?;
    let (_columns, y) = scratch::<i32>(stream, job.rows, parts)?;
    (pass.args.job.output, pass.args.peak_columns) = (Output::of_f64(x.start), y.start);
    pass.launch(stream)?;
    find_peaks(stream, Kind::F64, Job { y, ..job.merging(x, job.rows, parts) }, peaks)
}

impl Pass {
    fn plan(stream: &Stream, kind: Kind, job: Job, axis: Axis) -> Self {
        // Enough blocks that the last wave of them is a small share of the work.
        let blocks = (gpu::tune("BLOCKS", 32) * multiprocessors(stream)).min(MOST_PARTS);
        // A second pass costs about as much as this many rounds of loads.
        let (worth_splitting, round) = (8, THREADS * BATCH);
        let first_row = Rows { stride: 0, ..job.x };
        let aligned_in = if axis == Axis::EachColumn { first_row } else { job.x };
        let packing = Packing::aligned(kind, Some(aligned_in), job.cols);
        let packs = packing.per_row.value;
        let cut = |length: usize, step: usize, parts: usize| {
            let part_length = length.div_ceil(parts.max(1)).next_multiple_of(step).max(step);
            (length.div_ceil(part_length).max(1), part_length)
        };
        let ((parts, part_length), grid) = match axis {
            Axis::All => {
                let cut = cut(job.rows * packs, round, blocks);
                (cut, Grid::of_blocks(cut.0))
            }
            Axis::EachRow => {
                let wanted = (blocks / job.rows).min(packs / (2 * round));
                let cut =
                    cut(packs, round, if packs > worth_splitting * round { wanted } else { 1 });
                let per_thread =
                    if job.rows < blocks { BATCH } else { gpu::tune("ROUNDS", 2) * BATCH };
                let size = group_size(packs.div_ceil(per_thread).min(THREADS));
                (cut, Grid::of_groups(job.rows * cut.0, size))
            }
            Axis::EachColumn => {
                let deepest = job.rows.div_ceil(BATCH).next_power_of_two();
                // Narrow blocks spread a small matrix over the GPU; wide ones suit the memory.
                let is_small = job.rows * packs
                    <= worth_splitting * round * multiprocessors(stream)
                    && job.rows <= worth_splitting * round / 4;
                let across = if is_small { 4 } else { gpu::tune("ACROSS", 32) };
                let across = across.max(THREADS / deepest).min(packs.next_power_of_two());
                let (down, tiles) = (THREADS / across, packs.div_ceil(across));
                let wanted = (blocks / tiles).min(job.rows / (2 * BATCH * down));
                let is_short = job.rows <= worth_splitting * BATCH * down;
                let cut = cut(job.rows, BATCH * down, if is_short { 1 } else { wanted });
                (cut, Grid { blocks: [tiles, cut.0], threads: [across, down], shared_bytes: 0 })
            }
        };
        let args = Args { job, packing, parts: Divisor::new(parts), part_length, peak_columns: 0 };
        Self { axis, kind, grid, args }
    }

    fn launch(&self, stream: &Stream) -> Result<()> {
        macro_rules! folds {
            ($name:literal) => {
                match self.args.job.reduction {
                    Reduction::Dot => typed!($name, "_dot"),
                    Reduction::Max | Reduction::Min => typed!($name, "_extreme"),
                    _ => typed!($name, "_sum"),
                }
            };
        }
        let (name, kernels) = match self.axis {
            _ if self.args.peak_columns != 0 => (super::PEAKS, typed!("reduce_rows_peak")),
            Axis::EachRow => (self.axis.label(), folds!("reduce_rows")),
            Axis::EachColumn => (self.axis.label(), folds!("reduce_columns")),
            Axis::All => (self.axis.label(), folds!("reduce_all")),
        };
        // SAFETY: the operands were checked, and the output has room for every part's result.
        unsafe {
            gpu::launch(stream, name, (&KERNELS, self.kind.pick(kernels)), self.grid, &self.args)
        }
    }
}
