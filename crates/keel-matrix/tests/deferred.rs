//! The deferred mode in a process of its own, since the mode is the whole process's.

use keel_core::{Buffer, Device};
use keel_matrix::{Blend, Function, Input, Reduction, Scope, map, reduce, reduce_to_host};

keel_core::device_tests!(
    a_returned_value_follows_long_work_on_the_per_thread_stream,
    small_calls_of_many_shapes_give_the_bits_of_single_calls,
);

static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());

fn a_returned_value_follows_long_work_on_the_per_thread_stream(device: &Device) {
    let _alone = ONE_AT_A_TIME.lock();
    // A GPU must take some milliseconds, which is longer than the host watches for the value.
    let (stream, rows) = (&device.per_thread_stream(), if device.is_gpu() { 1 << 15 } else { 8 });
    let mut ones = Buffer::<f32>::pitched(stream, rows, 1024).unwrap();
    let mut sums = Buffer::<f32>::pitched(stream, 1, 1024).unwrap();
    Scope::set_deferred(true).unwrap();
    map(stream, ones.view_mut(), Function::Shift, &[Input::Target], &[1.0]).unwrap();
    for round in 1..=4 {
        for _ in 0..64 {
            reduce(stream, sums.view_mut(), Reduction::Sum, &[ones.view()], Blend::new(1.0, 1.0))
                .unwrap();
        }
        let total = reduce_to_host(stream, Reduction::Sum, &[sums.view()]).unwrap();
        assert_eq!(total, (round * 64 * rows * 1024) as f64);
    }
    Scope::set_deferred(false).unwrap();
}

/// Most calls keep to their rows, and so share launches. Some take a shifted or a repeated row.
fn small_calls_of_many_shapes_give_the_bits_of_single_calls(device: &Device) {
    let (_alone, stream) = (ONE_AT_A_TIME.lock(), &device.current_stream());
    for (seed, rows) in (0..).zip([1, 2, 7, 64, 64, 300, 1000]) {
        let [direct, deferred] = [false, true].map(|is_deferred| {
            let (mut random, width) = (fastrand::Rng::with_seed(seed), 40_001 / (rows + 20));
            let mut matrices = [(); 3].map(|()| {
                let values: Vec<_> = (0..(rows + 1) * width).map(|_| random.f32() - 0.5).collect();
                Buffer::from_slice(stream, &values).unwrap()
            });
            Scope::set_deferred(is_deferred).unwrap();
            for _ in 0..400 {
                matrices.rotate_left(random.usize(..3));
                let ([target, a, b], cols) = (&mut matrices, random.usize(1..=width));
                let mut part = |may_repeat: bool| {
                    let (top, left) =
                        (usize::from(random.u8(..12) == 0), random.usize(..=width - cols));
                    let [height, length] = [rows, cols]
                        .map(|all| if may_repeat && random.u8(..10) == 0 { 1 } else { all });
                    (top..top + height, left..left + length)
                };
                let inputs = [a, b].map(|buffer| {
                    let ((down, across), whole) =
                        (part(true), buffer.view().reshape(rows + 1, width));
                    Input::from(whole.unwrap().rows(down).unwrap().columns(across).unwrap())
                });
                let ((down, across), whole) =
                    (part(false), target.view_mut().reshape(rows + 1, width));
                let target = whole.unwrap().rows(down).unwrap().columns(across).unwrap();
                let functions = [Function::Copy, Function::Tanh, Function::Max, Function::Multiply];
                let function = functions[random.usize(..functions.len())];
                map(stream, target, function, &inputs[..function.inputs()], &[]).unwrap();
            }
            let values = matrices.map(|matrix| stream.download(matrix.view()).unwrap()).concat();
            Scope::set_deferred(false).unwrap();
            assert!(values.iter().all(|value| value.is_finite()));
            values.into_iter().map(f32::to_bits).collect::<Vec<_>>()
        });
        assert!(direct == deferred, "{rows} rows");
    }
}
