//! Running a fusion on a GPU with a kernel that is generated for its steps.

mod args;
mod dataflow;
mod parts;
mod ptx;
#[cfg(test)]
mod tests;

use keel_core::internal::{Availability, GeneratedKernels, Work};
use keel_core::{Result, Stream};

use self::args::GeneratedMapArgs;
use self::dataflow::{Dataflow, Words};
use self::ptx::KernelRecipe;
use super::form::Form;
use super::fusion::Fusion;
use crate::launch::args::Rows;
use crate::launch::gpu::{self, Grid, Packing, THREADS, typed};
use crate::ops::map::args::MapInput;
use crate::ops::reduce::args::BATCH;
use crate::ops::reduce::held::FirstLaunch;

/// From this size on, a fusion is bound by memory rather than by its launch.
const LARGE_BYTES: usize = 4 << 20;
/// A reduction's thread has several packs of each operand in its registers.
const MOST_LOADS_IN_REDUCTION: usize = 8;

static KERNELS: GeneratedKernels<KernelRecipe> = GeneratedKernels::new();

/// The work of a generated kernel, or why there is none.
pub(super) enum Generated {
    Ready(Work),
    NotYet,
    Never,
}

/// How many generated kernels are ready, and how many could not be made.
pub fn count_generated_kernels() -> (usize, usize) {
    KERNELS.count()
}

pub(super) fn work(stream: &Stream, fusion: &Fusion) -> Result<Generated> {
    let Form { kind, rows, cols } = fusion.form;
    let (dataflow, words) = Dataflow::of(fusion, &[]);
    let is_aligned = is_aligned(fusion.form, dataflow.matrices(&words));
    let is_streamed = |operand| rows == 1 || words.rows_at(operand).stride != 0;
    let streamed = dataflow.loads.iter().filter(|it| !it.is_column && is_streamed(it.operand));
    let anchor = dataflow.matrices(&words).next().unwrap_or_default();
    let packing = Packing::aligned(kind, Some(anchor), cols);
    let all_packs = rows * packing.per_row.value;
    // A large matrix needs some 64 bytes in flight for each thread, and a small one all threads.
    let (packs, skeletons) = match streamed.count() {
        0 | 1 if fusion.form.bytes() >= LARGE_BYTES && dataflow.loads.len() <= 4 => {
            (4, [typed!("map_masked_4"), typed!("map_aligned_4")])
        }
        count if (count > 3 || fusion.form.bytes() < LARGE_BYTES) && all_packs < 1 << 31 => {
            (1, [typed!("map_masked_1"), typed!("map_aligned_1")])
        }
        _ => (2, [typed!("map_masked_2"), typed!("map_aligned_2")]),
    };
    let grid = Grid::of_blocks(all_packs.div_ceil(packs * THREADS));
    let skeleton = kind.pick(skeletons[usize::from(is_aligned)]);
    let recipe = KernelRecipe {
        skeleton,
        packs,
        lanes: kind.lanes(),
        is_aligned,
        unflattens: false,
        dataflow,
    };
    let args = GeneratedMapArgs { anchor, rows: rows as i64, packing };
    launch(stream, "map.fused", fusion.form, recipe, grid, (args, words))
}

/// The work of the steps together with the first launch of a reduction of `inputs`.
pub(super) fn work_with_reduction(
    stream: &Stream,
    fusion: &Fusion,
    inputs: &[MapInput],
    first: &FirstLaunch,
) -> Result<Generated> {
    let (dataflow, words) = Dataflow::of(fusion, inputs);
    // The reduction aligns its packs in its input, even if that is never stored.
    let matrices = dataflow.matrices(&words).chain([first.args.call.x]);
    let is_aligned = is_aligned(fusion.form, matrices);
    let unflattens = first.args.call.rows != fusion.form.rows;
    // A pack of the long row would lie in two of the steps' rows.
    if (unflattens && !is_aligned) || dataflow.loads.len() > MOST_LOADS_IN_REDUCTION {
        return Ok(Generated::Never);
    }
    let (skeleton, lanes) = (first.kernel, fusion.form.kind.lanes());
    let recipe = KernelRecipe { skeleton, packs: BATCH, lanes, is_aligned, unflattens, dataflow };
    launch(stream, "reduce.fused", fusion.form, recipe, first.grid, (first.args, words))
}

fn is_aligned(form: Form, mut matrices: impl Iterator<Item = Rows>) -> bool {
    let lanes = form.kind.lanes();
    form.cols.is_multiple_of(lanes)
        && matrices.all(|it| it.start.is_multiple_of(16) && it.stride.is_multiple_of(lanes))
}

fn launch<Args>(
    stream: &Stream,
    name: &'static str,
    form: Form,
    recipe: KernelRecipe,
    grid: Grid,
    (args, words): (Args, Words),
) -> Result<Generated> {
    Ok(match KERNELS.get(stream.device(), recipe, form.bytes() >= LARGE_BYTES)? {
        Availability::Ready(kernel) => Generated::Ready(
            gpu::work_of(name, kernel, grid, args)?.with_further_arguments(&words.0),
        ),
        Availability::NotYet => Generated::NotYet,
        Availability::Never => Generated::Never,
    })
}
