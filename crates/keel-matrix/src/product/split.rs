//! `f32` products on Hopper's tensor cores. product_sm90a.cu is the other side of this file.

use keel_core::{Module, Result, Stream};

use super::Job;
use crate::gpu::{self, Grid, multiprocessors};
use crate::operand::{Rows, scratch};

static KERNELS: Module = keel_core::module!("product_sm90a");

// These mirror product/shared.cuh.
const TILE: usize = 128;
const DEPTH: usize = 64;
const SURVEY_DEPTH: usize = 512;
const SHARED_BYTES: usize = 3 * 65536 + 1024 + 64;
// And these product/direct.cuh.
const SIDE: usize = 64;
const STEP: usize = 32;
const DIRECT_SHARED_BYTES: usize = 65536;

/// Below this, the bits that splitting loses are not yet drowned by those that summing does.
const LEAST_DEPTH: usize = 256;
/// A larger product is cut into panels, which bounds the workspace.
const PANEL_DEPTH: usize = 16384;
const PANEL_ELEMENTS: usize = 64 << 20;

/// A line is a row of the left factor or a column of the right one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Factor {
    start: usize,
    line_stride: usize,
    depth_stride: usize,
    lines: i32,
    padded_lines: i32,
    blocks: usize,
    surveys: usize,
    notes: usize,
}

#[repr(C)]
struct Panel {
    factors: [Factor; 2],
    target: usize,
    target_stride: usize,
    unsound: usize,
    depth: i32,
    alpha: f32,
    beta: f32,
}

/// A way to use the tensor cores.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// A pass over the factors splits them into `f16`s.
    Prepared,
    /// They are split into TF32s in registers, and this many blocks share a tile's depth.
    Direct(usize),
}

impl Method {
    /// The fastest, if it beats SGEMM at its best. This never depends on data or free memory.
    pub(super) fn best(stream: &Stream, job: &Job) -> Option<Self> {
        let is_hopper =
            stream.device().gpu_info().is_some_and(|gpu| gpu.compute_capability == (9, 0));
        if !is_hopper
            || job.inner < LEAST_DEPTH
            || job.rows.min(job.cols) < SIDE
            || KERNELS.is_absent()
        {
            return None;
        }
        let processors = multiprocessors(stream);
        let sgemm = 5.5
            + job.rows as f64 * job.cols as f64 * job.inner as f64 / (0.17e6 * processors as f64);
        let methods = [Self::Prepared, Self::Direct(1), Self::Direct(2), Self::Direct(4)];
        let timed = methods
            .into_iter()
            .filter_map(|method| Some((method, method.microseconds(job, processors)?)));
        timed
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, time)| *time < sgemm)
            .map(|(method, _)| method)
    }

    /// An estimate, fitted on an H200, if the method can do the job.
    fn microseconds(self, job: &Job, processors: usize) -> Option<f64> {
        let Self::Direct(parts) = self else {
            let [rows, cols, depth] = panel_size(job);
            let panels =
                job.rows.div_ceil(rows) * job.cols.div_ceil(cols) * job.inner.div_ceil(depth);
            let [rows, cols] = padded([rows, cols]);
            let rounds = (rows / TILE * (cols / TILE)).div_ceil(processors) as f64;
            let preparing = ((rows + cols) * depth) as f64 * 3.4e-6;
            return Some(
                panels as f64
                    * (8.0 + preparing + rounds * (6.0 + 1.05 * depth.div_ceil(DEPTH) as f64)),
            );
        };
        let is_aligned = job.operands[..2]
            .iter()
            .all(|rows| rows.start.is_multiple_of(16) && rows.stride.is_multiple_of(4));
        let blocks = job.rows.div_ceil(SIDE) * job.cols.div_ceil(SIDE) * parts;
        // Clusters of four leave some multiprocessors out.
        let rounds = blocks.div_ceil(if parts == 4 { processors * 15 / 16 } else { processors });
        let step = if rounds == 1 { 0.75 } else { 0.7 };
        let time = 3.0
            + rounds as f64
                * (0.3 + 0.25 * parts as f64 + step * job.inner.div_ceil(parts * STEP) as f64);
        // It gains by wasting less than SGEMM does on small products, not by a higher peak. With
        // very few tiles, SGEMM cuts its sums short and is more exact.
        (is_aligned && time < 60.0 && blocks >= 16 * parts).then_some(time)
    }

    pub(super) fn run(self, stream: &Stream, job: &Job) -> Result<()> {
        let Self::Direct(parts) = self else { return run_prepared(stream, job) };
        let kernel =
            ["multiply_directly_1", "multiply_directly_2", "multiply_directly_4"][parts / 2];
        let blocks = [job.rows.div_ceil(SIDE) * parts, job.cols.div_ceil(SIDE)];
        let grid = Grid { blocks, threads: [128, 1], shared_bytes: DIRECT_SHARED_BYTES };
        let whole = Panel::new(job, [0; 3], [job.rows, job.cols, job.inner]);
        // SAFETY: the operands were checked, and found aligned when the method was chosen.
        unsafe { gpu::launch(stream, "multiply", (&KERNELS, kernel), grid, &whole) }
    }
}

fn run_prepared(stream: &Stream, job: &Job) -> Result<()> {
    let [rows, cols, depth] = panel_size(job);
    let lines = padded([rows, cols]);
    // Each factor's blocks, surveys and notes, and then the marks of unsound rows.
    let per_line = [depth.next_multiple_of(DEPTH) * 4, depth.div_ceil(SURVEY_DEPTH) * 16, 4];
    let factor_bytes = (lines[0] + lines[1]) * per_line.iter().sum::<usize>();
    let (_workspace, room) =
        scratch::<u8>(stream, 1, factor_bytes + lines[0] * lines[1] / (16 * TILE))?;
    for top in (0..job.rows).step_by(rows) {
        for left in (0..job.cols).step_by(cols) {
            for done in (0..job.inner).step_by(depth) {
                let size = [
                    rows.min(job.rows - top),
                    cols.min(job.cols - left),
                    depth.min(job.inner - done),
                ];
                let (mut panel, mut next) = (Panel::new(job, [top, left, done], size), room.start);
                for (factor, lines) in panel.factors.iter_mut().zip(lines) {
                    [factor.blocks, factor.surveys, factor.notes] = per_line.map(|bytes| {
                        next += lines * bytes;
                        next - lines * bytes
                    });
                }
                Panel { unsound: next, ..panel }.run_prepared(stream)?;
            }
        }
    }
    Ok(())
}

/// The rows, columns and depth of the largest of some nearly equal panels.
fn panel_size(job: &Job) -> [usize; 3] {
    let share = |total: usize, most: usize, unit: usize| {
        total.div_ceil(total.div_ceil(most / unit * unit)).next_multiple_of(unit).min(total)
    };
    let depth = share(job.inner, PANEL_DEPTH, DEPTH);
    let most_lines = (PANEL_ELEMENTS / depth.next_multiple_of(DEPTH)).min(1 << 16);
    [share(job.rows, most_lines, 2 * TILE), share(job.cols, most_lines, TILE), depth]
}

/// The two blocks of a cluster take tiles that lie one above the other.
fn padded([rows, cols]: [usize; 2]) -> [usize; 2] {
    [rows.next_multiple_of(2 * TILE), cols.next_multiple_of(TILE)]
}

impl Panel {
    /// The part of a job with this first row, column and depth, and this size. It has no workspace.
    fn new(job: &Job, first: [usize; 3], size: [usize; 3]) -> Self {
        let factors = [0, 1].map(|nth| {
            let Rows { start, stride } = job.operands[nth];
            let (line_stride, depth_stride) =
                if job.transposed[nth] == (nth == 1) { (stride, 1) } else { (1, stride) };
            Factor {
                start: start
                    + size_of::<f32>() * (first[nth] * line_stride + first[2] * depth_stride),
                line_stride,
                depth_stride,
                lines: size[nth] as i32,
                padded_lines: padded([size[0], size[1]])[nth] as i32,
                ..Factor::default()
            }
        });
        Self {
            factors,
            target: job.operands[2].at::<f32>(first[0], first[1]).addr(),
            target_stride: job.operands[2].stride,
            unsound: 0,
            depth: size[2] as i32,
            alpha: job.blend.alpha as f32,
            beta: if first[2] == 0 { job.blend.beta as f32 } else { 1.0 },
        }
    }

    fn run_prepared(&self, stream: &Stream) -> Result<()> {
        let [rows, cols] = self.factors.map(|factor| factor.padded_lines as usize);
        let (tiles, processors) = (rows / TILE * (cols / TILE), multiprocessors(stream));
        let over_factors = |lines: usize, depth: usize| Grid {
            blocks: [(rows + cols) / lines, (self.depth as usize).div_ceil(depth)],
            ..Grid::of_blocks(0)
        };
        let clusters = Grid {
            blocks: [tiles.min(processors / 2 * 2), 1],
            threads: [384, 1],
            shared_bytes: SHARED_BYTES,
        };
        let launches = [
            ("multiply.survey", "survey", over_factors(32, SURVEY_DEPTH)),
            ("multiply.split", "split", over_factors(64, DEPTH)),
            ("multiply", "multiply_halves", clusters),
            (
                "multiply.plainly",
                "multiply_plainly",
                Grid::of_blocks((2 * tiles).min(4 * processors)),
            ),
        ];
        launches.into_iter().try_for_each(|(name, kernel, grid)| {
            // SAFETY: the operands were checked, and the workspace has room for the largest panel.
            unsafe { gpu::launch(stream, name, (&KERNELS, kernel), grid, self) }
        })
    }
}
