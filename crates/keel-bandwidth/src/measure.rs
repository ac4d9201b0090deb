//! Running the cases.

use std::time::Instant;

use keel_core::{Device, DeviceChoice, Error, Result, require};

use crate::case::{Leg, Memory};
use crate::rig::Rig;
use crate::{Case, Hardware, Link, Report, Row, kernels, link};

const LATENCY_BYTES: usize = 4;
/// A sample is as many copies as move this much, within `MAX_COPIES`.
const SAMPLE_BYTES: usize = 64 << 20;
const MAX_COPIES: usize = 64;
const MAX_REPEATS: usize = 100_000;

/// What to measure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Empty means all that suit the device: on a GPU all but [`Case::Host`], and else only that.
    pub cases: Vec<Case>,
    /// Bytes a copy. The default doubles from 1 MiB to 1 GiB.
    pub sizes: Vec<usize>,
    /// Timed samples of each case and size, after one to warm up.
    pub repeats: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { cases: Vec::new(), sizes: doubling(1 << 20, 1 << 30), repeats: 5 }
    }
}

/// `first`, twice that, and so on up to `last`.
pub fn doubling(first: usize, last: usize) -> Vec<usize> {
    let sizes =
        std::iter::successors(Some(first), |size| size.checked_mul(2).filter(|next| next > size));
    sizes.take_while(|size| *size <= last).collect()
}

/// The usable GPUs besides `device`, if that is one and the options have a case for them.
pub fn other_gpus(device: &Device, options: &Options) -> Vec<Device> {
    let wanted = device.is_gpu()
        && (options.cases.is_empty() || options.cases.iter().any(|case| case.is_peer()));
    let gpus = wanted.then(keel_core::gpus).and_then(Result::ok).unwrap_or_default();
    let opened =
        gpus.into_iter().filter_map(|gpu| Device::open(DeviceChoice::Gpu(gpu.ordinal)).ok());
    opened.filter(|other| other != device).collect()
}

/// Measures `device`, and its copies to and from `peers`. Every case's bytes are checked.
///
/// What the hardware or its free memory cannot run becomes a skipped row. Bytes that arrive wrong
/// are [`Error::InvalidData`].
pub fn measure(device: &Device, peers: &[Device], options: &Options) -> Result<Report> {
    let mut sizes = options.sizes.clone();
    sizes.sort_unstable();
    sizes.dedup();
    require!(
        sizes.first().is_some_and(|size| *size > 0),
        "there must be a size, and each must be at least 1 byte"
    );
    require!(
        (1..=MAX_REPEATS).contains(&options.repeats),
        "the number of repeats is {}, but must be 1 to {MAX_REPEATS}",
        options.repeats
    );
    let suits = |case: &Case| (*case == Case::Host) != device.is_gpu();
    let cases = if options.cases.is_empty() {
        Case::ALL.iter().copied().filter(suits).collect()
    } else {
        options.cases.clone()
    };

    let mut report = Report::new(Hardware::of(device), options.repeats);
    let mut rig = Rig::new(device, peers, &sizes)?;
    for case in cases {
        let partners: Vec<_> = if case.is_peer() && !peers.is_empty() {
            peers.iter().map(Some).collect()
        } else {
            vec![None]
        };
        for (index, peer) in partners.into_iter().enumerate() {
            let label = peer.map(|peer| {
                if peer.is_gpu() { peer.to_string() } else { format!("{peer}:{}", index + 1) }
            });
            if let Some((peer, label)) = peer.zip(label.as_ref())
                && !(device.enable_peer_access(peer)? && peer.enable_peer_access(device)?)
            {
                report.note(format!(
                    "{device} has no direct path to {label}, so their copies go through the host"
                ));
            }
            for &bytes in if case.is_latency() { &[LATENCY_BYTES][..] } else { &sizes } {
                let outcome = match obstacle(case, device, peer) {
                    Some(reason) => Err(reason.to_owned()),
                    None => {
                        match samples(&mut rig, case, &case.legs(index), bytes, options.repeats) {
                            Err(error @ Error::OutOfMemory { .. }) => Err(error.to_string()),
                            other => Ok(other?),
                        }
                    }
                };
                // An idle link slows down to save power, so it is read straight after traffic.
                if let Some(gpu) =
                    device.gpu_info().filter(|_| outcome.is_ok() && case.link_directions() > 0)
                {
                    let link = Link::read(&link::sysfs_folder(gpu));
                    report.hardware.link = Link::faster(report.hardware.link.take(), link);
                }
                report.rows.push(Row::new(case, label.clone(), bytes, outcome));
            }
        }
    }
    report.hardware.memory_numa_node = link::numa_node_of(rig.pinned_address());
    report.diagnose();
    drop(rig);
    // A caller that goes on to other work should not find gigabytes held for nothing.
    peers
        .iter()
        .chain([device])
        .try_for_each(|device| device.pool().trim().and(device.pinned_pool().trim()))?;
    Ok(report)
}

fn obstacle(case: Case, device: &Device, peer: Option<&Device>) -> Option<&'static str> {
    match case {
        Case::Host => None,
        _ if case.is_peer() => peer.is_none().then_some("there is no second GPU"),
        _ => (!device.is_gpu()).then_some("there is no GPU"),
    }
}

/// The seconds that one copy takes in each sample. With two legs, that is the time in which each
/// would move its bytes at their mean rate.
fn samples(
    rig: &mut Rig<'_>,
    case: Case,
    legs: &[Leg],
    bytes: usize,
    repeats: usize,
) -> Result<Vec<f64>> {
    legs.iter().try_for_each(|leg| rig.prepare(*leg, bytes))?;
    let mut sample = || match case {
        Case::Host => on_host(rig, legs[0], bytes),
        _ if case.is_latency() => with_waits(rig, legs[0], bytes),
        _ => on_device(rig, legs, bytes),
    };
    sample()?;
    let samples = (0..repeats).map(|_| sample()).collect::<Result<_>>()?;
    for leg in legs {
        if let Some(offset) = rig.first_wrong_byte(*leg, bytes)? {
            return Err(Error::InvalidData(format!(
                "{case}: byte {offset} of {bytes} arrived wrong"
            )));
        }
    }
    Ok(samples)
}

fn copies_in_sample(bytes: usize) -> usize {
    (SAMPLE_BYTES / bytes).clamp(1, MAX_COPIES)
}

fn on_device(rig: &mut Rig<'_>, legs: &[Leg], bytes: usize) -> Result<f64> {
    let rates = (0..legs.len()).map(|timed| {
        Ok(1.0 / one_leg(rig, legs[timed], (legs.len() > 1).then(|| legs[1 - timed]), bytes)?)
    });
    Ok(legs.len() as f64 / rates.sum::<Result<f64>>()?)
}

/// The opposing leg has more to copy, so that the timed one never has the link to itself.
fn one_leg(rig: &mut Rig<'_>, timed: Leg, opposing: Option<Leg>, bytes: usize) -> Result<f64> {
    let copies = copies_in_sample(bytes);
    let opposing_copies = opposing.map_or(0, |_| copies + copies.div_ceil(2));
    // A copy of ordinary memory needs the host all along, so it cannot be queued ahead.
    if ![timed.from, timed.to].contains(&Memory::Ordinary) {
        kernels::hold(&rig.streams[0], copies + opposing_copies)?;
    }
    let start = rig.streams[0].record_timed()?;
    rig.streams[1].wait(&start)?;
    (0..copies).try_for_each(|_| rig.copy(0, timed, bytes))?;
    let end = rig.streams[0].record_timed()?;
    opposing.iter().cycle().take(opposing_copies).try_for_each(|leg| rig.copy(1, *leg, bytes))?;
    rig.streams[1].synchronize()?;
    Ok(end.elapsed_since(&start)?.as_secs_f64() / copies as f64)
}

fn on_host(rig: &mut Rig<'_>, leg: Leg, bytes: usize) -> Result<f64> {
    let (copies, start) = (copies_in_sample(bytes), Instant::now());
    (0..copies).try_for_each(|_| rig.copy(0, leg, bytes))?;
    Ok(start.elapsed().as_secs_f64() / copies as f64)
}

/// Latency is what the caller feels, so it is read from the host's clock.
fn with_waits(rig: &mut Rig<'_>, leg: Leg, bytes: usize) -> Result<f64> {
    let start = Instant::now();
    (0..MAX_COPIES)
        .try_for_each(|_| rig.copy(0, leg, bytes).and_then(|()| rig.streams[0].synchronize()))?;
    Ok(start.elapsed().as_secs_f64() / MAX_COPIES as f64)
}
