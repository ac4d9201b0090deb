//! Task groups against the same copies made one by one.

use std::sync::mpsc::channel;

use keel_core::{
    Buffer, Device, Order, PinnedBuffer, Stream, Task, TaskGroup, TaskOptions, device_tests,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

device_tests!(
    dependencies_order_random_copies,
    a_failure_surfaces_once_and_stops_what_depends_on_it,
    a_download_passes_a_stalled_upload,
    a_task_follows_the_callers_stream,
    times_are_in_order,
);

const REGION: usize = 1 << 16;

/// Two regions each of ordinary, pinned and device memory.
struct Regions {
    ordinary: Vec<u8>,
    pinned: PinnedBuffer<u8>,
    on_device: Buffer<u8>,
}

impl Regions {
    /// Region `n` holds the byte `n`.
    fn new(device: &Device) -> Self {
        let pair = |first: u8| [vec![first; REGION], vec![first + 1; REGION]].concat();
        let mut pinned = PinnedBuffer::zeroed(device, 2 * REGION).unwrap();
        pinned.host().unwrap().copy_from_slice(&pair(2));
        Self {
            ordinary: pair(0),
            pinned,
            on_device: Buffer::from_slice(&device.current_stream(), &pair(4)).unwrap(),
        }
    }

    fn address(&mut self, region: usize) -> *mut u8 {
        let starts = [
            self.ordinary.as_mut_ptr(),
            self.pinned.view_mut().as_mut_ptr(),
            self.on_device.view_mut().as_mut_ptr(),
        ];
        starts[region / 2].wrapping_add(region % 2 * REGION)
    }

    fn copy(
        &mut self,
        group: &TaskGroup,
        to: usize,
        from: usize,
        options: TaskOptions<'_>,
    ) -> Task {
        // SAFETY: each test waits for its groups before it drops the regions.
        unsafe { group.copy(self.address(to), self.address(from), REGION, options).unwrap() }
    }

    fn contents(&mut self) -> Vec<u8> {
        let on_device =
            self.on_device.device().current_stream().download(self.on_device.view()).unwrap();
        let all = [&self.ordinary[..], self.pinned.host().unwrap(), &on_device].concat();
        assert!(all.chunks(REGION).all(|region| region.iter().all(|byte| *byte == region[0])));
        all.into_iter().step_by(REGION).collect()
    }
}

fn dependencies_order_random_copies(device: &Device) {
    let copies = proptest::collection::vec((0..6usize, 0..6usize, 0..3usize, any::<bool>()), 1..12);
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&copies, |copies| {
        let mut regions = Regions::new(device);
        let groups = [Order::Ordered, Order::Unordered, Order::Unordered]
            .map(|order| TaskGroup::new(device, order));
        let (mut model, mut earlier) =
            ([0, 1, 2, 3, 4, 5], Vec::<(usize, usize, usize, Task)>::new());
        for (to, from, group, name_groups) in copies {
            // Only the dependencies that the result needs, less those that an ordered group implies.
            let conflicts = earlier
                .iter()
                .filter(|(written, read, ..)| [to, from].contains(written) || *read == to);
            let needed: Vec<_> =
                conflicts.filter(|(.., other, _)| group != 0 || *other != 0).collect();
            let after: Vec<_> =
                needed.iter().filter(|_| !name_groups).map(|copy| copy.3.clone()).collect();
            let after_groups: Vec<_> =
                needed.iter().filter(|_| name_groups).map(|copy| &groups[copy.2]).collect();
            let options = TaskOptions {
                after: &after,
                after_groups: &after_groups,
                ..TaskOptions::default()
            };
            earlier.push((to, from, group, regions.copy(&groups[group], to, from, options)));
            model[to] = model[from];
        }
        groups.iter().try_for_each(TaskGroup::wait)?;
        prop_assert_eq!(regions.contents(), model);
        Ok(())
    });
    result.unwrap();
}

fn a_failure_surfaces_once_and_stops_what_depends_on_it(device: &Device) {
    let mut regions = Regions::new(device);
    let [ordered, other] =
        [Order::Ordered, Order::Unordered].map(|order| TaskGroup::new(device, order));
    regions.copy(&ordered, 4, 0, TaskOptions::default());
    // SAFETY: the copy is refused.
    let refused = unsafe {
        ordered.copy(regions.address(5), regions.address(0), REGION + 1, TaskOptions::default())
    };
    assert!(refused.err().unwrap().to_string().contains("overruns its target"));
    let skipped = [regions.copy(&ordered, 1, 4, TaskOptions::default())];
    regions.copy(&other, 2, 4, TaskOptions { after: &skipped, ..TaskOptions::default() });
    regions.copy(&other, 3, 5, TaskOptions::default());

    assert!(skipped[0].wait().is_err() && other.wait().is_err());
    assert!(ordered.wait().unwrap_err().to_string().contains("overruns"));
    assert_eq!(regions.contents(), [0, 1, 2, 5, 0, 5]);
    regions.copy(&ordered, 1, 4, TaskOptions::default());
    ordered.wait().unwrap();
    assert_eq!(regions.contents()[1], 0);
}

fn a_download_passes_a_stalled_upload(device: &Device) {
    let (mut regions, group) = (Regions::new(device), TaskGroup::new(device, Order::Unordered));
    let (release, gate) = channel::<()>();
    let on_end = Box::new(move |_: &_| _ = gate.recv());
    let upload =
        regions.copy(&group, 4, 0, TaskOptions { on_end: Some(on_end), ..TaskOptions::default() });
    regions.copy(&group, 1, 5, TaskOptions::default()).wait().unwrap();
    assert!(upload.outcome().is_none());
    drop(release);
    group.wait().unwrap();
    assert_eq!(regions.contents(), [0, 5, 2, 3, 0, 5]);
}

fn a_task_follows_the_callers_stream(device: &Device) {
    let (mut regions, stream) = (Regions::new(device), Stream::new(device).unwrap());
    device.synchronize().unwrap();
    let (group, previous) = (TaskGroup::new(device, Order::Unordered), stream.make_current());
    for (value, to) in [(7, 2), (8, 0)] {
        let _delay = Buffer::<u8>::zeroed(&stream, 1 << 25).unwrap();
        stream.fill(regions.on_device.view_mut(), value).unwrap();
        regions.copy(&group, to, 4, TaskOptions::default()).wait().unwrap();
    }
    assert_eq!(regions.contents(), [8, 1, 7, 3, 8, 8]);
    previous.make_current();
}

fn times_are_in_order(device: &Device) {
    let (mut regions, group) = (Regions::new(device), TaskGroup::new(device, Order::Ordered));
    let timed = || TaskOptions { timed: true, ..TaskOptions::default() };
    let [up, down] = [(4, 2), (3, 4)].map(|(to, from)| regions.copy(&group, to, from, timed()));
    let [up, down] = [up, down].map(|task| task.wait().unwrap().unwrap());
    assert!(
        [up.submitted, up.ready, up.started, up.ended, down.ready, down.started, down.ended]
            .is_sorted()
    );
    assert!(up.ended > up.started && down.ended <= std::time::Instant::now());
    assert!(regions.copy(&group, 0, 1, TaskOptions::default()).wait().unwrap().is_none());
}
