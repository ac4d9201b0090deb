//! Random numbers.

use keel_core::{Buffer, Device, ViewMut};
use keel_matrix::{Distribution, Random, Real};

use crate::harness::{Case, Expected, properties};

properties!(numbers_depend_on_neither_device_nor_layout: 60);
keel_core::device_tests!(the_sequence_is_philox, the_distributions_have_their_moments);

fn numbers_depend_on_neither_device_nor_layout<T: Real>(case: &mut Case) {
    let (rows, cols) = case.shape;
    let mut random = Random {
        seed: case.random.u64(..),
        position: case.pick(&[0, u64::from(u32::MAX), u64::MAX - 3]),
    };
    for distribution in Distribution::ALL.iter().copied() {
        let (mut twin, mut plain) = (random, vec![T::zeroed(); rows * cols]);
        let view = ViewMut::from(plain.as_mut_slice()).reshape(rows, cols).unwrap();
        twin.fill(&Device::separate_cpu().default_stream(), view, distribution).unwrap();
        let room = if distribution == Distribution::Uniform { 0.0 } else { 8.0 };
        let expected: Vec<_> = plain.iter().map(|value| Expected(value.widen(), room)).collect();
        let mut target = case.operand::<T>(case.shape);
        random.fill(&case.stream, target.view_mut(), distribution).unwrap();
        target.check(&case.stream, &expected, &format!("{distribution:?}"));
        assert_eq!(random, twin);
    }
}

fn draw<T: Real>(
    device: &Device,
    random: &mut Random,
    count: usize,
    distribution: Distribution,
) -> Vec<f64> {
    let stream = device.current_stream();
    let mut buffer = Buffer::<T>::zeroed(&stream, count).unwrap();
    random.fill(&stream, buffer.view_mut(), distribution).unwrap();
    stream.download(buffer.view()).unwrap().into_iter().map(T::widen).collect()
}

fn the_sequence_is_philox(device: &Device) {
    // The known answer of Philox4x32-10 for a counter and key of zero.
    let words: [u32; 4] = [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8];
    let mut random = Random::new(0);
    let expected = words.map(|word| f64::from(word >> 8 | 1) / f64::from(1 << 24));
    assert_eq!(draw::<f32>(device, &mut random, 4, Distribution::Uniform), expected);
    assert_ne!(draw::<f32>(device, &mut random, 4, Distribution::Uniform), expected);
}

fn the_distributions_have_their_moments(device: &Device) {
    const COUNT: usize = 400_000;
    let random = &mut Random::new(7);
    // The first to eighth moments, of which the last four give the spread of the first four.
    let uniform: [f64; 8] = std::array::from_fn(|n| 1.0 / (n + 2) as f64);
    let normal = [0.0, 1.0, 0.0, 3.0, 0.0, 15.0, 0.0, 105.0];
    for (distribution, moments) in
        [(Distribution::Uniform, uniform), (Distribution::Normal, normal)]
    {
        for values in [
            draw::<f32>(device, random, COUNT, distribution),
            draw::<f64>(device, random, COUNT, distribution),
        ] {
            for power in 1..=4 {
                let mean = values.iter().map(|x| x.powi(power as i32)).sum::<f64>() / COUNT as f64;
                let spread =
                    ((moments[2 * power - 1] - moments[power - 1].powi(2)) / COUNT as f64).sqrt();
                assert!(
                    (mean - moments[power - 1]).abs() < 4.0 * spread,
                    "{distribution:?}: moment {power} is {mean}"
                );
            }
        }
    }
}
