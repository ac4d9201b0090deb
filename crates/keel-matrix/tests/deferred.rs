//! The deferred mode in a process of its own, since the mode is the whole process's.

use keel_core::{Buffer, Device};
use keel_matrix::{Blend, Function, Input, Reduction, Scope, map, reduce, reduce_to_host};

keel_core::device_tests!(a_returned_value_follows_long_work_on_the_per_thread_stream);

fn a_returned_value_follows_long_work_on_the_per_thread_stream(device: &Device) {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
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
