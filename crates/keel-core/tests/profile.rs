//! The profile, in a process of its own because it is process-wide.

use std::sync::Mutex;

use keel_core::{Buffer, Device, Stream, device_tests, profile};

device_tests!(operations_are_counted_only_while_it_is_on);

fn operations_are_counted_only_while_it_is_on(device: &Device) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap();
    let stream = Stream::new(device).unwrap();
    profile::reset();
    let mut buffer = Buffer::<f32>::zeroed(&stream, 1 << 20).unwrap();
    profile::set_enabled(true);
    (0..3).for_each(|_| stream.fill(buffer.view_mut(), 1.0).unwrap());
    stream.download(buffer.view()).unwrap();
    profile::set_enabled(false);
    stream.download(buffer.view()).unwrap();

    let entries = profile::entries().unwrap();
    let calls: Vec<_> = entries.iter().map(|entry| (entry.name.as_str(), entry.calls)).collect();
    assert_eq!(calls, [("copy.download", 1), ("fill", 3)]);
    assert!(entries.iter().all(|entry| !entry.time.is_zero()));
}
