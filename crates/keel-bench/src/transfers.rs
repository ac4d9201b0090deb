//! Copies of ordinary memory beside the driver's, and the bandwidth bench beside nvbandwidth.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use keel_bandwidth::{Case, Options, size_text};
use keel_core::{Buffer, Device, Stream, View, ViewMut};

use crate::bench::{Bench, Row, median, output_of};

const MIB: usize = 1 << 20;
/// Rows and bytes in each. The last is pitched on the device.
const LARGE: [(usize, usize); 4] =
    [(1, 64 * MIB), (1, 250_000_003), (1, 1024 * MIB), (8192, 4 * 8191)];
const SMALL: [(usize, usize); 6] =
    [(1, 64), (1, 64 << 10), (1, MIB), (1, 2 * MIB), (1, 4 * MIB), (1, 16 * MIB)];

/// nvbandwidth's cases whose rates add up to each of ours.
const SHARED_CASES: [(Case, &[&str]); 6] = [
    (Case::UploadPinned, &["host_to_device_memcpy_ce"]),
    (Case::DownloadPinned, &["device_to_host_memcpy_ce"]),
    (
        Case::BothPinned,
        &["host_to_device_bidirectional_memcpy_ce", "device_to_host_bidirectional_memcpy_ce"],
    ),
    (Case::UploadKernel, &["host_to_device_memcpy_sm"]),
    (Case::DownloadKernel, &["device_to_host_memcpy_sm"]),
    (Case::WithinEngine, &["device_local_copy"]),
];

pub(crate) fn run(bench: &mut Bench) -> Result<()> {
    for (id, upload, shapes) in [
        ("copy.h2d", true, &LARGE[..]),
        ("copy.d2h", false, &LARGE),
        ("copy.small.h2d", true, &SMALL),
        ("copy.small.d2h", false, &SMALL),
    ] {
        let Some(gpu) = bench.gpu_for(id) else { continue };
        let times = shapes
            .iter()
            .map(|shape| time_copies(&gpu.current_stream(), upload, *shape))
            .collect::<Result<Vec<_>>>()?;
        let describe = |((rows, width), [keel, driver]): (&(usize, usize), &[f64; 2])| {
            let [keel, driver] =
                [keel, driver].map(|seconds| (rows * width) as f64 / seconds / 1e9);
            format!("{rows} x {}: {keel:.1} for {driver:.1} GB/s", size_text(*width))
        };
        let note = shapes.iter().zip(&times).map(describe).collect::<Vec<_>>().join("; ");
        let [keel, driver] = times
            .into_iter()
            .min_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])))
            .context("there is a shape")?;
        bench.report(Row { note, ..Row::new(id, &gpu, keel, "cudaMemcpy", Some(driver)) });
    }
    if let Some(gpu) = bench.gpu_for("bandwidth.agreement") {
        agreement(bench, &gpu)?;
    }
    Ok(())
}

/// Median seconds until the data has arrived: with Keel's copy, and with the driver's alone.
fn time_copies(stream: &Stream, upload: bool, (rows, width): (usize, usize)) -> Result<[f64; 2]> {
    let pattern: Vec<u8> = (0..rows * width).map(|n| (n ^ n >> 13) as u8).collect();
    let (mut host, mut buffer) = (pattern.clone(), Buffer::pitched(stream, rows, width)?);
    let mut time = |staged: bool| -> Result<f64> {
        let copy = if staged { Stream::copy::<u8> } else { Stream::copy_unstaged };
        match upload {
            true => stream.fill(buffer.view_mut(), 0)?,
            false => {
                stream.copy(buffer.view_mut(), View::from(&pattern[..]).reshape(rows, width)?)?;
                host.fill(0);
            }
        }
        let samples = (0..(1024 * MIB / (rows * width)).clamp(3, 200) | 1).map(|_| {
            stream.synchronize()?;
            let start = Instant::now();
            match upload {
                true => {
                    copy(stream, buffer.view_mut(), View::from(&host[..]).reshape(rows, width)?)?
                }
                false => {
                    copy(stream, ViewMut::from(&mut host[..]).reshape(rows, width)?, buffer.view())?
                }
            }
            stream.synchronize().map(|()| start.elapsed().as_secs_f64())
        });
        let seconds = median(samples.collect::<keel_core::Result<_>>()?);
        ensure!(
            host == pattern && (!upload || stream.download(buffer.view())? == pattern),
            "a copy arrived wrong"
        );
        Ok(seconds)
    };
    Ok([time(true)?, time(false)?])
}

/// The row is the case on which the two differ most, at nvbandwidth's default size.
fn agreement(bench: &mut Bench, gpu: &Device) -> Result<()> {
    const ID: &str = "bandwidth.agreement";
    let Some(peer) = bench.peer("nvbandwidth") else {
        bench.skip(ID, "nvbandwidth is missing");
        return Ok(());
    };
    let mut options = Options::default();
    (options.cases, options.sizes) = (SHARED_CASES.map(|(case, _)| case).into(), vec![512 * MIB]);
    let report = keel_bandwidth::measure(gpu, &[], &options)?;
    let names = SHARED_CASES.iter().flat_map(|(_, names)| *names);
    let printed =
        output_of(Command::new(peer).args(["--bufferSize", "512", "--testcase"]).args(names))?;
    let theirs = |name: &&str| -> Result<f64> {
        let rate = printed.lines().find_map(|line| line.strip_prefix(&format!("SUM {name} ")));
        Ok(rate.with_context(|| format!("nvbandwidth gave no {name}"))?.trim().parse()?)
    };
    let mut rates = Vec::new();
    for ((case, names), row) in SHARED_CASES.iter().zip(&report.rows) {
        rates.push((
            case,
            row.gbps.context("a case was skipped")?,
            names.iter().map(theirs).sum::<Result<f64>>()?,
        ));
    }
    let note = rates
        .iter()
        .map(|(case, ours, theirs)| format!("{case}: {ours:.2} for {theirs:.2} GB/s"))
        .collect::<Vec<_>>();
    let gap = |(_, ours, theirs): &(_, f64, f64)| (ours / theirs).ln().abs();
    let (_, ours, theirs) =
        rates.into_iter().max_by(|a, b| gap(a).total_cmp(&gap(b))).context("there is a case")?;
    let [ours, theirs] = [ours, theirs].map(|gbps| (512 * MIB) as f64 / gbps / 1e9);
    bench.report(Row {
        note: note.join("; "),
        ..Row::new(ID, gpu, ours, "nvbandwidth", Some(theirs))
    });
    Ok(())
}
