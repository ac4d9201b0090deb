//! What all benchmarks share: options, the choice of work, medians and the report.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use keel_core::internal::cpu;
use keel_core::{Device, DeviceChoice};
use serde::Serialize;

/// Measures Keel beside its peers. A ratio is the peer's time over Keel's.
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask bench")]
pub(crate) struct Options {
    /// Run only the benchmarks whose ids start with one of these
    ids: Vec<String>,
    /// Also write the rows to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// A peer's program; docs/performance.md lists the names. May be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_peer)]
    peer: Vec<(String, PathBuf)>,
    /// How many runs a median is taken of, where one run is a whole process
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

/// One result. A missing peer, GPU or input leaves `ratio` null, and `note` says which.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Row {
    pub id: String,
    pub ratio: Option<f64>,
    pub peer: String,
    pub hardware: String,
    pub keel_seconds: Option<f64>,
    pub peer_seconds: Option<f64>,
    pub note: String,
}

pub(crate) struct Bench {
    options: Options,
    rows: Vec<Row>,
}

impl Row {
    pub(crate) fn new(
        id: &str,
        device: &Device,
        keel: f64,
        peer: &str,
        peer_seconds: Option<f64>,
    ) -> Self {
        let threads = cpu::threads(0).map_or(0, |threads| threads.current_num_threads());
        let host = format!("{}, {threads} threads", Device::cpu().name());
        Self {
            id: id.into(),
            ratio: peer_seconds.map(|peer| peer / keel),
            peer: if peer_seconds.is_some() { peer.into() } else { format!("{peer} (missing)") },
            hardware: if device.is_gpu() { format!("{}; {host}", device.name()) } else { host },
            keel_seconds: Some(keel),
            peer_seconds,
            note: String::new(),
        }
    }
}

impl Bench {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, rows: Vec::new() }
    }

    pub(crate) fn wants(&self, id: &str) -> bool {
        self.options.ids.is_empty() || self.options.ids.iter().any(|prefix| id.starts_with(prefix))
    }

    /// The GPU for a wanted benchmark. Without one, the benchmark is reported as skipped.
    pub(crate) fn gpu_for(&mut self, id: &str) -> Option<Device> {
        let gpu = self.wants(id).then(|| Device::open(DeviceChoice::BestGpu))?;
        gpu.inspect_err(|error| self.skip(id, &error.to_string())).ok()
    }

    pub(crate) fn peer(&self, name: &str) -> Option<&Path> {
        self.options.peer.iter().find(|(peer, _)| peer == name).map(|(_, path)| path.as_path())
    }

    /// The peer `python`, or else `python3`, if it has a library.
    pub(crate) fn python_with(&self, library: &str) -> Option<Command> {
        let python = || Command::new(self.peer("python").unwrap_or(Path::new("python3")));
        let probe = format!("import importlib.util; assert importlib.util.find_spec('{library}')");
        output_of(python().args(["-c", &probe])).ok().map(|_| python())
    }

    /// The median of `--runs` measurements.
    pub(crate) fn median_of_runs(&self, measure: impl FnMut() -> Result<f64>) -> Result<f64> {
        let runs = std::iter::repeat_with(measure).take(self.options.runs as usize);
        Ok(median(runs.collect::<Result<_>>()?))
    }

    pub(crate) fn skip(&mut self, id: &str, reason: &str) {
        self.report(Row { id: id.into(), note: format!("skipped: {reason}"), ..Row::default() });
    }

    /// Reports the worst of a benchmark's cases, and then each of them if there are several.
    pub(crate) fn report_cases(&mut self, cases: Vec<Row>) -> Result<()> {
        let ratio = |row: &Row| row.ratio.unwrap_or(f64::INFINITY);
        let worst = cases.iter().min_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        self.report(worst.context("nothing was timed")?.clone());
        if cases.len() > 1 {
            for case in cases {
                self.report(Row { id: format!("{}/case", case.id), ..case });
            }
        }
        Ok(())
    }

    pub(crate) fn report(&mut self, row: Row) {
        let time = |seconds: Option<f64>| {
            seconds.map_or("-".into(), |s| format!("{:.3?}", std::time::Duration::from_secs_f64(s)))
        };
        let ratio = row.ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
        println!(
            "{:<24} ratio {ratio:>6}  keel {:>10}  peer {:>10}  {}  {}",
            row.id,
            time(row.keel_seconds),
            time(row.peer_seconds),
            row.peer,
            row.note
        );
        self.rows.push(row);
    }

    pub(crate) fn finish(self) -> Result<()> {
        ensure!(
            !self.rows.is_empty(),
            "no benchmark's id starts with any of {:?}",
            self.options.ids
        );
        let Some(path) = self.options.json else { return Ok(()) };
        std::fs::write(&path, serde_json::to_string_pretty(&self.rows)? + "\n")
            .with_context(|| path.display().to_string())
    }
}

pub(crate) fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

/// The installation under test.
pub(crate) fn prefix() -> Result<PathBuf> {
    std::env::var_os("KEEL_PREFIX")
        .map(PathBuf::from)
        .context("start this with `cargo xtask bench`")
}

/// Builds a C++ program against the installation, unless `folder` has it already. The program may
/// include `timer.hpp`.
pub(crate) fn compile(folder: &Path, source: &str) -> Result<PathBuf> {
    let (program, file, prefix) = (folder.join("keel"), folder.join("keel.cpp"), prefix()?);
    if !program.exists() {
        std::fs::write(&file, source)?;
        std::fs::write(folder.join("timer.hpp"), include_str!("timer.hpp"))?;
        let paths = [("-I", "include"), ("-L", "lib"), ("-Wl,-rpath,", "lib")];
        let mut compiler = Command::new("c++");
        compiler.args(["-O2", "-Wall", "-Wextra", "-Werror"]).arg(file);
        compiler.args(paths.map(|(flag, part)| format!("{flag}{}", prefix.join(part).display())));
        output_of(compiler.args(["-lkeel", "-ldl", "-o"]).arg(&program))?;
    }
    Ok(program)
}

/// Runs a program and returns its standard output.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("{command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?}: {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs a program that prints `N` numbers on each line.
pub(crate) fn numbers<const N: usize>(command: &mut Command) -> Result<Vec<[f64; N]>> {
    let parse = |line: &str| {
        let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        numbers.try_into().map_err(|_| anyhow!("expected {N} numbers, not {line}"))
    };
    output_of(command)?.lines().map(parse).collect()
}

fn parse_peer(text: &str) -> Result<(String, PathBuf)> {
    let (name, path) = text.split_once('=').context("expected NAME=PATH")?;
    std::fs::metadata(path)?;
    // Links stay, since a virtual environment's Python is one, and is another Python if followed.
    Ok((name.into(), std::path::absolute(path)?))
}

/// The one that follows some words in a program's output.
pub(crate) fn number_after(text: &str, words: &str) -> Result<f64> {
    let word = text.split_once(words).and_then(|(_, rest)| rest.split_whitespace().next());
    let number = word.and_then(|word| word.parse().ok());
    number.with_context(|| format!("no number follows `{words}` in: {text}"))
}
