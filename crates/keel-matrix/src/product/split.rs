//! Large `f32` products on Hopper's tensor cores. product_sm90a.cu is the other side of this file.

use keel_core::{Module, Result, Stream};

use super::Job;
use crate::gpu::{self, Grid, multiprocessors};
use crate::operand::scratch;

static KERNELS: Module = keel_core::module!("product_sm90a");

// These mirror product/shared.cuh.
const TILE: usize = 128;
const DEPTH: usize = 64;
const SURVEY_DEPTH: usize = 512;
const SHARED_BYTES: usize = 3 * 65536 + 1024 + 64;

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

/// Whether splitting beats SGEMM at its best. This depends on the shape and the GPU alone.
pub(super) fn pays(stream: &Stream, job: &Job) -> bool {
    let is_hopper = stream.device().gpu_info().is_some_and(|gpu| gpu.compute_capability == (9, 0));
    if !is_hopper || job.inner < LEAST_DEPTH || KERNELS.is_absent() {
        return false;
    }
    if std::env::var_os("T_SPLIT").is_some() { return true; }
    // In microseconds, fitted on an H200.
    let ([rows, cols, depth], processors) = (panel_size(job), multiprocessors(stream));
    let [padded_rows, padded_cols] = padded([rows, cols]);
    let rounds = (padded_rows / TILE * (padded_cols / TILE)).div_ceil(processors) as f64;
    let preparing = ((padded_rows + padded_cols) * depth) as f64 * 5e-6;
    let split = 14.0 + preparing + rounds * (4.0 + 1.4 * depth.div_ceil(DEPTH) as f64);
    split < (rows * cols * depth) as f64 / (0.195e6 * processors as f64)
}

pub(super) fn run(stream: &Stream, job: &Job) -> Result<()> {
    let [rows, cols, depth] = panel_size(job);
    let lines = padded([rows, cols]);
    // Each factor's blocks, surveys and notes, and then the marks of unsound rows.
    let per_line = [depth.next_multiple_of(DEPTH) * 4, depth.div_ceil(SURVEY_DEPTH) * 8, 4];
    let factor_bytes = (lines[0] + lines[1]) * per_line.iter().sum::<usize>();
    let (_workspace, room) = scratch::<u8>(stream, 1, factor_bytes + lines[0] * lines[1] / (16 * TILE))?;
    let mut next = room.start;
    let [left, right] = [0, 1].map(|nth| {
        let [blocks, surveys, notes] = per_line.map(|bytes| {
            next += lines[nth] * bytes;
            next - lines[nth] * bytes
        });
        let (start, stride) = (job.operands[nth].start, job.operands[nth].stride);
        let (line_stride, depth_stride) = if job.transposed[nth] == (nth == 1) { (stride, 1) } else { (1, stride) };
        Factor { start, line_stride, depth_stride, blocks, surveys, notes, ..Factor::default() }
    });
    for top in (0..job.rows).step_by(rows) {
        for first_column in (0..job.cols).step_by(cols) {
            for done in (0..job.inner).step_by(depth) {
                let lines = [rows.min(job.rows - top), cols.min(job.cols - first_column)];
                let part = |nth: usize, whole: Factor, first: usize| Factor {
                    start: whole.start + 4 * (first * whole.line_stride + done * whole.depth_stride),
                    lines: lines[nth] as i32,
                    padded_lines: padded(lines)[nth] as i32,
                    ..whole
                };
                let panel = Panel {
                    factors: [part(0, left, top), part(1, right, first_column)],
                    target: job.operands[2].at::<f32>(top, first_column).addr(),
                    target_stride: job.operands[2].stride,
                    unsound: next,
                    depth: depth.min(job.inner - done) as i32,
                    alpha: job.blend.alpha as f32,
                    beta: if done == 0 { job.blend.beta as f32 } else { 1.0 },
                };
                panel.run(stream)?;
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
    fn run(&self, stream: &Stream) -> Result<()> {
        let [rows, cols] = self.factors.map(|factor| factor.padded_lines as usize);
        let (tiles, processors) = (rows / TILE * (cols / TILE), multiprocessors(stream));
        let over_factors = |lines: usize, depth: usize| Grid {
            blocks: [(rows + cols) / lines, (self.depth as usize).div_ceil(depth)],
            ..Grid::of_blocks(0)
        };
        let clusters = Grid { blocks: [tiles.min(processors / 2 * 2), 1], threads: [384, 1], shared_bytes: SHARED_BYTES };
        let launches = [
            ("multiply.survey", "survey", over_factors(32, SURVEY_DEPTH)),
            ("multiply.split", "split", over_factors(64, DEPTH)),
            ("multiply", "multiply_halves", clusters),
            ("multiply.plainly", "multiply_plainly", Grid::of_blocks((2 * tiles).min(4 * processors))),
        ];
        launches.into_iter().try_for_each(|(name, kernel, grid)| {
            // SAFETY: the operands were checked, and the workspace has room for the largest panel.
            unsafe { gpu::launch(stream, name, (&KERNELS, kernel), grid, self) }
        })
    }
}
