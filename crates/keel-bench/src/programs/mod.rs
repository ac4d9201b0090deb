//! `chain.*`, `train.*` and `gemm.*`, from C++ through the installed headers.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use keel_core::Device;

use crate::bench::{Bench, Row, compile, output_of};

/// The id, and the arguments of peer.py. Keel's program takes the first three.
const PROGRAMS: [(&str, [&str; 4]); 5] = [
    ("chain.large", ["chain", "16384", "8192", "eager"]),
    ("chain.small", ["chain", "256", "1024", "graph"]),
    ("train.small", ["train", "1024", "256", "eager"]),
    ("train.small.schedule", ["schedule", "1024", "256", "eager"]),
    ("train.large", ["train", "4096", "4096", "eager"]),
];

/// Rows, columns and depth, on both sides of where splitting starts to pay.
#[rustfmt::skip]
const SHAPES: &[[usize; 3]] = &[
    [32, 32, 32], [256, 256, 256], [512, 512, 512], [768, 768, 768], [1000, 1000, 1000],
    [1300, 1100, 900], [1537, 1537, 1537], [3001, 3003, 3005], [256, 1024, 1024], [256, 3000, 1024],
    [1024, 1024, 256], [1024, 3000, 256], [4096, 4096, 256], [4096, 4096, 64], [100_000, 64, 512],
    [100_000, 130, 512], [100_000, 256, 256], [64, 100_000, 512], [260, 50_000, 1000],
    [128, 128, 100_000], [1024, 900, 100_000], [512, 8192, 8192], [1, 4096, 4096], [256, 1024, 440], [440, 1024, 256], [256, 1024, 3000], [256, 256, 4096], [64, 4096, 4096],
];

pub(crate) fn run(bench: &mut Bench) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let keel = |gpu: &Device| -> Result<Command> {
        let mut command = Command::new(compile(folder.path(), include_str!("keel.cpp"))?);
        command.env("KEEL_DEVICE", gpu.to_string());
        Ok(command)
    };
    let wanted = PROGRAMS.iter().filter_map(|(id, words)| Some((*id, words, bench.gpu_for(id)?)));
    let wanted: Vec<_> = wanted.collect();
    let mut theirs =
        pytorch(bench, wanted.iter().flat_map(|(_, words, _)| **words).collect())?.into_iter();
    for (id, words, gpu) in wanted {
        let ([seconds, checksum], theirs) =
            (pairs(keel(&gpu)?.args(&words[..3]))?[0], theirs.next());
        let expected = theirs.map_or(checksum, |[_, checksum]| checksum);
        ensure!(
            (checksum / expected - 1.0).abs() < 1e-3,
            "{id}: the checksum is {checksum}, but PyTorch's is {expected}"
        );
        bench.report(Row::new(
            id,
            &gpu,
            seconds,
            &format!("PyTorch, {}", words[3]),
            theirs.map(|[seconds, _]| seconds),
        ));
    }
    for (id, shapes) in
        [("gemm.f32", &[[2048; 3], [4096; 3], [8192; 3]][..]), ("gemm.shapes", SHAPES)]
    {
        let Some(gpu) = bench.gpu_for(id) else { continue };
        let cases: Vec<_> = shapes
            .iter()
            .flat_map(|&[m, n, k]| (0..4).map(move |flags| [m, n, k, flags]))
            .collect();
        let timings =
            pairs(keel(&gpu)?.arg("gemm").args(cases.iter().flatten().map(usize::to_string)))?;
        let row = |([m, n, k, flags], [ours, sgemm]): (&[usize; 4], &[f64; 2])| {
            let rate = 2e-12 * (m * n * k) as f64 / ours;
            let note =
                format!("{m}x{n}x{k} {}, {rate:.0} TFLOP/s", ["NN", "TN", "NT", "TT"][*flags]);
            Row { note, ..Row::new(id, &gpu, *ours, "cuBLAS SGEMM", Some(*sgemm)) }
        };
        bench.report_cases(cases.iter().zip(&timings).map(row).collect())?;
    }
    Ok(())
}

/// Nothing, if PyTorch is missing.
fn pytorch(bench: &Bench, words: Vec<&str>) -> Result<Vec<[f64; 2]>> {
    let python = (!words.is_empty()).then(|| bench.python_with("torch")).flatten();
    python.map_or(Ok(Vec::new()), |mut python| {
        pairs(python.args(["-c", include_str!("peer.py")]).args(words))
    })
}

fn pairs(command: &mut Command) -> Result<Vec<[f64; 2]>> {
    let parse = |line: &str| {
        let (first, second) = line.split_once(' ').context("expected two numbers")?;
        Ok([first.parse()?, second.parse()?])
    };
    output_of(command)?.lines().map(parse).collect()
}
