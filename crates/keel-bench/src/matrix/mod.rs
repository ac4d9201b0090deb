//! `matrix.*`: every family through the installed headers, beside a floor and PyTorch or NumPy.
//! docs/performance-matrices.md gives the method.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use keel_core::Device;

use crate::bench::{Bench, Row, compile, output_of};

const LARGE: [&str; 4] =
    ["f32:16384x8191+0", "f32:16384x8191+1", "f64:16384x8191+0", "f64:16384x8191+1"];
const SMALL: [&str; 4] = ["f32:256x1024+0", "f32:256x1024+1", "f64:256x1024+0", "f64:256x1024+1"];
const SHAPES: [&str; 4] =
    ["f32:2000000x3+0", "f32:1000000x40+0", "f32:8x2000000+0", "f32:5000x3001+0"];

/// One operation on one type, shape and first column.
struct Timing {
    case: String,
    operation: String,
    seconds: f64,
    floor_seconds: f64,
    checksum: f64,
}

/// Keel's timing, and the peer library's seconds if it has the operation.
type Pair = (Timing, Option<f64>);

pub(crate) fn run(bench: &mut Bench) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let on_gpu = [
        ("matrix.large", "large", LARGE, "a device-to-device copy"),
        ("matrix.small", "small", SMALL, "an empty launch"),
        ("matrix.shapes", "large", SHAPES, "a device-to-device copy"),
    ];
    for (id, mode, cases, floor) in on_gpu {
        let Some(gpu) = bench.gpu_for(id) else { continue };
        let pairs = measure(bench, folder.path(), &gpu, mode, &cases)?;
        let counted =
            pairs.iter().map(|(ours, _)| ours).filter(|ours| !ours.is_bound_by_arithmetic());
        let worst = counted
            .min_by(|a, b| a.to_floor().total_cmp(&b.to_floor()))
            .context("nothing was timed")?;
        let row = Row::new(id, &gpu, worst.seconds, floor, Some(worst.floor_seconds));
        bench.report(Row { note: format!("the worst: {}", worst.name()), ..row });
        let to_peer = |(ours, theirs): &&Pair| theirs.unwrap_or(f64::INFINITY) / ours.seconds;
        let (worst, theirs) = pairs
            .iter()
            .min_by(|a, b| to_peer(a).total_cmp(&to_peer(b)))
            .context("nothing was timed")?;
        let row = Row::new(&format!("{id}.pytorch"), &gpu, worst.seconds, "PyTorch", *theirs);
        bench.report(Row { note: format!("the worst: {}", worst.name()), ..row });
        for (ours, theirs) in &pairs {
            let row = Row::new(
                &format!("{id}/{}", ours.name()),
                &gpu,
                ours.seconds,
                floor,
                Some(ours.floor_seconds),
            );
            let note = theirs
                .map(|theirs| format!("PyTorch takes {:.2} times as long", theirs / ours.seconds));
            bench.report(Row { note: note.unwrap_or_default(), ..row });
        }
    }
    for (id, nth) in [("matrix.cpu", 0), ("matrix.f64.cpu", 2)] {
        if !bench.wants(id) {
            continue;
        }
        let cpu = Device::cpu();
        let pairs = measure(bench, folder.path(), &cpu, "cpu", &[LARGE[nth], SMALL[nth]])?;
        let has_peer = pairs.iter().any(|(_, theirs)| theirs.is_some());
        let compared = || pairs.iter().filter(|(_, theirs)| theirs.is_some() == has_peer);
        let mean = |seconds: fn(&Pair) -> f64| {
            (compared().map(|pair| seconds(pair).ln()).sum::<f64>() / compared().count() as f64)
                .exp()
        };
        let theirs = has_peer.then(|| mean(|(_, theirs)| theirs.unwrap_or_default()));
        let row = Row::new(id, &cpu, mean(|(ours, _)| ours.seconds), "NumPy", theirs);
        bench.report(Row { note: format!("the geometric mean of {}", compared().count()), ..row });
        for (ours, theirs) in compared() {
            bench.report(Row::new(
                &format!("{id}/{}", ours.name()),
                &cpu,
                ours.seconds,
                "NumPy",
                *theirs,
            ));
        }
    }
    Ok(())
}

fn measure(
    bench: &Bench,
    folder: &Path,
    device: &Device,
    mode: &str,
    cases: &[&str],
) -> Result<Vec<Pair>> {
    let program = compile(folder, include_str!("keel.cpp"))?;
    let ours = timings(
        Command::new(program).env("KEEL_DEVICE", device.to_string()).arg(mode).args(cases),
    )?;
    let library = if device.is_gpu() { "torch" } else { "numpy" };
    let theirs = match bench.python_with(library) {
        Some(mut python) => {
            timings(python.args(["-c", include_str!("peer.py"), mode]).args(cases))?
        }
        None => Vec::new(),
    };
    let pair = |ours: Timing| {
        let Some(same) = theirs.iter().find(|theirs| theirs.name() == ours.name()) else {
            return Ok((ours, None));
        };
        // NumPy and PyTorch sum floats in float.
        let agree = (ours.checksum - same.checksum).abs() <= 1e-4 * same.checksum.abs();
        ensure!(
            agree,
            "{}: the checksum is {}, but {library}'s is {}",
            ours.name(),
            ours.checksum,
            same.checksum
        );
        Ok((ours, Some(same.seconds)))
    };
    ours.into_iter().map(pair).collect()
}

fn timings(command: &mut Command) -> Result<Vec<Timing>> {
    let parse = |line: &str| {
        let words: [&str; 5] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let [seconds, floor_seconds, checksum] =
            [words[2].parse().ok()?, words[3].parse().ok()?, words[4].parse().ok()?];
        Some(Timing {
            case: words[0].into(),
            operation: words[1].into(),
            seconds,
            floor_seconds,
            checksum,
        })
    };
    output_of(command)?
        .lines()
        .map(|line| parse(line).with_context(|| format!("cannot read `{line}`")))
        .collect()
}

impl Timing {
    fn name(&self) -> String {
        format!("{}/{}", self.case, self.operation)
    }

    fn to_floor(&self) -> f64 {
        self.floor_seconds / self.seconds
    }

    /// `pow` and the element-wise `f64` transcendentals are timed, but not held to the floor.
    fn is_bound_by_arithmetic(&self) -> bool {
        let transcendental = [
            "exp",
            "exp_clamped",
            "exp_linear",
            "log",
            "log_at_least",
            "sigmoid",
            "tanh",
            "softplus",
        ];
        self.operation == "pow"
            || (self.case.starts_with("f64") && transcendental.contains(&self.operation.as_str()))
    }
}
