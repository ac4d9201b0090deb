//! The choice of algorithm, for GPUs that need not be here.

use keel_matrix::gemm_internals::{
    Algorithm, Cores, Family, GemmShape, GpuModel, candidates, select,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::harness::Case;

const H100: GpuModel =
    GpuModel { clusters: Some([132, 66, 39, 30, 22, 17, 15, 15]), ..without_wgmma((9, 0), 132) };

const fn without_wgmma(compute_capability: (u32, u32), multiprocessors: usize) -> GpuModel {
    GpuModel {
        compute_capability,
        multiprocessors,
        has_mma_sync: compute_capability.0 >= 8,
        clusters: None,
    }
}

fn family(gpu: GpuModel, [m, n, k]: [usize; 3]) -> Family {
    select(&gpu, &Case::new(m, n, k).shape(), None).unwrap().family()
}

#[test]
fn each_gpu_gets_the_method_that_suits_it() {
    for (gpu, expected) in [
        (without_wgmma((7, 5), 40), Family::Sgemm),
        (without_wgmma((8, 0), 108), Family::Bf16x6(Cores::MmaSync)),
        (without_wgmma((8, 6), 82), Family::Sgemm),
        (without_wgmma((8, 9), 128), Family::Sgemm),
        (H100, Family::Fp16x3),
        (without_wgmma((9, 0), 132), Family::Sgemm),
        (without_wgmma((10, 0), 148), Family::Emulated),
        (without_wgmma((10, 3), 148), Family::Emulated),
        (without_wgmma((12, 0), 170), Family::Sgemm),
    ] {
        assert_eq!(family(gpu, [4096; 3]), expected, "{gpu:?}");
    }
}

#[test]
fn hopper_uses_its_tensor_cores_for_thin_narrow_and_deep_products() {
    // Here the two methods measure within 3 % of each other.
    assert_ne!(family(H100, [14144, 1536, 160]), Family::Sgemm);
    for shape in
        [[14144, 1536, 64], [4672, 20, 3072], [64, 704, 6144], [80, 80, 6144], [256, 1024, 1024]]
    {
        assert_eq!(family(H100, shape), Family::Bf16x6(Cores::Wgmma), "{shape:?}");
    }
    assert_eq!(family(H100, [1, 4096, 4096]), Family::Sgemm);
    assert_eq!(family(H100, [1 << 31, 64, 64]), Family::Sgemm);
}

#[test]
fn a_thin_product_that_tensor_cores_would_slow_down_stays_on_sgemm() {
    for (m, n, k) in [(7762, 565, 55), (631, 6715, 72), (1736, 2933, 43)] {
        let shape = Case::new(m, n, k).shape();
        let shape = GemmShape { is_aligned: [false; 3], reads_target: true, ..shape };
        assert_eq!(select(&H100, &shape, None), Some(Algorithm::Sgemm), "{shape:?}");
    }
}

#[test]
fn a_family_can_be_forced_only_where_it_runs() {
    let small = select(&H100, &Case::new(5, 3, 2).shape(), Some(Family::Fp16x3));
    assert_eq!(small.map(Algorithm::family), Some(Family::Bf16x6(Cores::Wgmma)));
    let shape = Case::new(500, 300, 200).shape();
    for (_, family) in Family::NAMED {
        assert_eq!(select(&H100, &shape, Some(family)).map(Algorithm::family), Some(family));
    }
    assert_eq!(select(&without_wgmma((8, 0), 108), &shape, Some(Family::Fp16x3)), None);
    assert_eq!(
        select(&without_wgmma((7, 5), 40), &shape, Some(Family::Bf16x6(Cores::MmaSync))),
        None
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn split_k_has_work_for_each_slice_and_bounded_workspace(exponents in [0.0..18.0f64, 0.0..18.0, 0.0..24.0, 0.0..8.0]) {
        let [m, n, k, members] = exponents.map(|exponent| exponent.exp2() as usize);
        let shape = GemmShape { members, ..Case::new(m, n, k).shape() };
        prop_assert!(select(&H100, &shape, None).is_some());
        for algorithm in candidates(&H100, &shape) {
            if let Algorithm::Bf16x6(tiling) = algorithm && tiling.slices > 1 {
                prop_assert!(32 * tiling.steps(k) * (tiling.slices - 1) < k);
                prop_assert!(4 * members * tiling.slices * m * n.next_multiple_of(4) <= 132 << 18);
            }
        }
    }
}
