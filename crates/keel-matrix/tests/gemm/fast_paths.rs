//! Which kernel computed a result, as told by its last bits rather than by a clock.

use keel_core::internal::testing;
use keel_matrix::gemm_internals::{self as gemm, Algorithm, Family, Tiling};

use crate::data::{Data, NORMAL, SELDOM_ACTIVE};
use crate::harness::{Case, assert_same, each_family};

/// Of the product's square tiles, those in which 3×FP16 gives the very bits of its fallback.
fn tiles_that_fall_back(case: Case, data: [Data; 2]) -> Vec<[usize; 2]> {
    let operands = case.upload::<f32>(&testing::gpu(), &case.values(data));
    let [fast, fallback] = [Algorithm::Fp16x3 { slices: 1 }, Algorithm::Bf16x6(Tiling::SQUARE)]
        .map(|algorithm| operands.product(Some(algorithm)));
    let (side, n) = (Tiling::SQUARE.width, case.n);
    let corners = (0..case.m / side).flat_map(|row| (0..n / side).map(move |column| [row, column]));
    let is_same = |&[row, column]: &[usize; 2]| {
        let places =
            (0..side * side).map(|i| (row * side + i / side) * n + column * side + i % side);
        places.into_iter().all(|i| fast[i] == fallback[i])
    };
    corners.filter(is_same).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn a_networks_data_take_the_fast_path_on_the_gpu() {
    if gemm::describe(&testing::gpu()).unwrap().clusters.is_none() {
        return eprintln!("skipped: only Hopper has 3×FP16");
    }
    let dropout: Data = |random, at| if random.u8(..10) == 0 { NORMAL(random, at) } else { 0.0 };
    let tiny: Data = |random, at| 1e-35 * SELDOM_ACTIVE(random, at);
    // In dense lines, where no sum consists of a speck alone.
    let with_specks: Data = |random, at| match (at.line % 48, at.k) {
        (5, 77) => 1e-12,
        _ => SELDOM_ACTIVE(random, at),
    };
    let scaled: Data = |random, at| NORMAL(random, at) * 10f64.powi(at.k as i32 % 13 - 6);
    let case = Case::new(384, 384, 2048);
    let families = [
        [SELDOM_ACTIVE, with_specks],
        [with_specks, tiny],
        [dropout, SELDOM_ACTIVE],
        [scaled, NORMAL],
    ];
    for (number, data) in families.into_iter().enumerate() {
        let tiles = tiles_that_fall_back(case.variant(number), data);
        assert!(tiles.is_empty(), "{number}: {tiles:?}");
    }
    // A sum of nothing but such a speck costs only its own tile.
    let speck: Data =
        |random, at| if (at.line, at.k) == (5, 77) { 1e-12 } else { NORMAL(random, at) };
    let lone: Data =
        |random, at| if at.line == 200 && at.k != 77 { 0.0 } else { NORMAL(random, at) };
    assert_eq!(tiles_that_fall_back(case, [speck, lone]), [[0, 1]]);
}

/// Plain `f32` would round differently.
#[test]
#[ignore = "needs a GPU"]
fn enormous_values_give_the_bits_of_ordinary_ones_on_the_gpu() {
    let (gpu, case) = (&testing::gpu(), Case::new(400, 330, 200));
    let [a, b, old] = case.values([NORMAL; 2]);
    let product = |[x, y]: [i32; 2], algorithm| {
        let scaled =
            |values: &[f32], by| values.iter().map(|value| value * 2f32.powi(by)).collect();
        let operands = case.upload::<f32>(gpu, &[scaled(&a, x), scaled(&b, y), old.clone()]);
        let results = operands.product(algorithm).into_iter();
        results.map(|result| result * 2f64.powi(-x - y)).collect::<Vec<_>>()
    };
    let is_ours = |algorithm: &Option<Algorithm>| {
        matches!(algorithm.map(Algorithm::family), Some(Family::Bf16x6(_) | Family::Fp16x3))
    };
    for algorithm in each_family(gpu, case.shape()).into_iter().filter(is_ours) {
        let ordinary = product([0, 0], algorithm);
        for exponents in [[55, 55], [124, -90], [-20, 120], [0, 110]] {
            assert_same(&product(exponents, algorithm), &ordinary, &(exponents, algorithm));
        }
    }
}
