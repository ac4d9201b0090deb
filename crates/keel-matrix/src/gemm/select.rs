//! The choice of algorithm for an `f32` product: a pure function of the GPU and the shape.

use super::algorithm::{Algorithm, Cores, Family, GemmShape, GpuModel, Panel, Tiling};
use super::args::{SLICES_PER_THREAD, STEP, TILE};
use super::cost::microseconds;

/// The kernels count lines, terms and tiles in 32 bits.
const MOST_COUNT: usize = 1 << 30;
/// Split-K through workspace may make this many tiles for each multiprocessor. That bounds the
/// workspace to 256 KiB for each.
const MOST_ROUNDS: usize = 4;
/// The most bytes of a presplit factor.
const MOST_PRESPLIT: usize = 256 << 20;
/// With fewer terms, a product's time is mostly that of storing C, on which the estimates err most.
const THIN_K: usize = 128;
/// So it leaves SGEMM only if it should take less than this share of SGEMM's time.
const THIN_MARGIN: f64 = 0.8;

/// The algorithm for a product. With `forced` it is the best of that family, if the GPU has any.
/// Products too small for 3×FP16 go to its fallback.
pub fn select(gpu: &GpuModel, shape: &GemmShape, forced: Option<Family>) -> Option<Algorithm> {
    // 3×FP16 loses a bit of each element. SGEMM's errors are large enough to
    // allow that only if it has many terms, and enough results not to split k much itself.
    let suits_fp16 = shape.k >= 128 && shape.m.saturating_mul(shape.n) >= 1 << 17;
    let is_allowed = |algorithm: &Algorithm| match forced {
        _ if algorithm.family() == Family::Fp16x3 && !suits_fp16 => false,
        Some(Family::Fp16x3) if !suits_fp16 => algorithm.family() == Family::Bf16x6(Cores::Wgmma),
        Some(family) => algorithm.family() == family,
        None => is_default(gpu, shape, algorithm.family()),
    };
    let allowed = candidates(gpu, shape).into_iter().filter(is_allowed);
    let timed = allowed.map(|algorithm| {
        let is_favoured = algorithm == Algorithm::Sgemm && shape.k < THIN_K;
        let handicap = if is_favoured { THIN_MARGIN } else { 1.0 };
        (algorithm, handicap * microseconds(gpu, shape, algorithm))
    });
    timed.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(algorithm, _)| algorithm)
}

fn is_default(gpu: &GpuModel, shape: &GemmShape, family: Family) -> bool {
    // For a vector, cuBLAS has kernels of its own that reach the memory's limit.
    let is_matrix = shape.m.min(shape.n) > 1;
    // cuBLAS has its emulation for these GPUs only, and uses it where it judges it faster.
    let emulates = matches!(gpu.compute_capability, (10, 0 | 3));
    match family {
        Family::Sgemm => !emulates,
        Family::Emulated => emulates,
        Family::Bf16x6(Cores::Wgmma) | Family::Fp16x3 => is_matrix,
        // An A100 or A30 multiplies bfloat16 at 16 times the rate of `f32`, which leaves 2.7 after
        // six products. On the other GPUs with mma.sync alone, that ratio is half as large or less.
        Family::Bf16x6(Cores::MmaSync) => is_matrix && gpu.compute_capability == (8, 0),
    }
}

/// Every way in which this GPU can compute the product.
pub fn candidates(gpu: &GpuModel, shape: &GemmShape) -> Vec<Algorithm> {
    let mut all = vec![Algorithm::Sgemm, Algorithm::Emulated];
    let narrowest = Tiling { width: 32, ..Tiling::SQUARE };
    let (shortest, longest) = (shape.m.min(shape.n), shape.m.max(shape.n));
    let most_tiles = narrowest.tiles(shape.m, shape.n).max(narrowest.tiles(shape.n, shape.m));
    let most = longest.max(shape.k).max(most_tiles.saturating_mul(shape.members));
    if shortest.min(shape.k).min(shape.members) == 0 || most > MOST_COUNT {
        return all;
    }
    if gpu.clusters.is_some() {
        let panel = Panel::largest(shape.m, shape.n, shape.k, shape.members);
        let slices = numbers_of_slices(gpu, 2 * panel.pairs(), panel.k.div_ceil(STEP));
        all.extend([1].into_iter().chain(slices).map(|slices| Algorithm::Fp16x3 { slices }));
        add_tilings(gpu, shape, Cores::Wgmma, &mut all);
    }
    if gpu.has_mma_sync {
        add_tilings(gpu, shape, Cores::MmaSync, &mut all);
    }
    all
}

fn add_tilings(gpu: &GpuModel, shape: &GemmShape, cores: Cores, all: &mut Vec<Algorithm>) {
    let GemmShape { m, n, k, members, .. } = *shape;
    let swaps: &[bool] = if shape.is_lower_only { &[false] } else { &[false, true] };
    for &(width, _) in cores.kernels() {
        for &is_swapped in swaps {
            let tiling = Tiling { cores, width, is_swapped, ..Tiling::SQUARE };
            // A wider kernel has no registers for splitters.
            if width <= TILE {
                add_splits_of_k(gpu, shape, tiling, all);
            }
            let is_reused = (if is_swapped { n } else { m }) > TILE;
            let steps = tiling.column_steps(m, n, k).saturating_mul(members);
            if cores == Cores::Wgmma && is_reused && steps < MOST_PRESPLIT / tiling.presplit_pitch()
            {
                add_splits_of_k(gpu, shape, Tiling { is_presplit: true, ..tiling }, all);
            }
        }
    }
}

/// `whole` itself, and its variants with split-K.
fn add_splits_of_k(gpu: &GpuModel, shape: &GemmShape, whole: Tiling, all: &mut Vec<Algorithm>) {
    let (steps, tiles) = (whole.steps(shape.k), whole.tiles(shape.m, shape.n) * shape.members);
    let clusters = gpu.clusters.filter(|_| whole.cores == Cores::Wgmma).unwrap_or_default();
    for (cluster, at_once) in (1..=steps).zip(clusters).skip(1) {
        if tiles <= MOST_ROUNDS * at_once {
            all.push(Algorithm::Bf16x6(Tiling { cluster, ..whole }));
        }
    }
    for slices in [1].into_iter().chain(numbers_of_slices(gpu, tiles, steps)) {
        // Storers need a next tile. They are no loss to loaders that leave the work to TMA.
        let has_rounds = tiles * slices > gpu.multiprocessors;
        if has_rounds {
            all.push(Algorithm::Bf16x6(Tiling { slices, has_storers: true, ..whole }));
        }
        if !has_rounds || whole.copied_factors(shape) != [false; 2] {
            all.push(Algorithm::Bf16x6(Tiling { slices, ..whole }));
        }
    }
}

/// As many slices as fill some rounds, less those that would be left without steps.
fn numbers_of_slices(gpu: &GpuModel, tiles: usize, steps: usize) -> impl Iterator<Item = usize> {
    let (multiprocessors, mut fewer) = (gpu.multiprocessors, 1);
    (1..=MOST_ROUNDS).filter_map(move |rounds| {
        let slices = (rounds * multiprocessors / tiles).clamp(1, 32 * SLICES_PER_THREAD);
        let slices = steps.div_ceil(steps.div_ceil(slices));
        (slices > std::mem::replace(&mut fewer, slices)).then_some(slices)
    })
}
