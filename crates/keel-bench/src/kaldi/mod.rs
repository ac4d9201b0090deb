//! `kaldi.*`: nnet3 built on Keel, beside the same sources on Kaldi's own cudamatrix.

mod process;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use keel_core::{Device, DeviceChoice};

use self::process::{Build, EARLY_STEPS, Totals, Workload, archive, checked_value, run_to_end};
use crate::bench::{Bench, Row, median};

const PEER: &str = "Kaldi's cudamatrix";
const DEFERRED: &str = "kaldi.deferred";
const MEMORY: &str = "kaldi.memory";
const THREADS: &str = "kaldi.threads";
const PROGRAMS: &str = "kaldi.programs";

const CHAIN: [&str; 4] = [
    "--leaky-hmm-coefficient=0.1",
    "--l2-regularize=0",
    "--apply-deriv-weights=false",
    "--max-param-change=2",
];
const FEED_FORWARD: &[&str] =
    &["--xent-regularize=0.1", "--optimization.memory-compression-level=2"];
const RECURRENT: &[&str] = &[
    "--xent-regularize=0.025",
    "--constrained=true",
    "--dropout=0.15",
    "--extra-left=40",
    "--optimization.min-deriv-time=-24",
    "--optimization.max-deriv-time-relative=31",
];

/// The builds draw different dropout masks, so their objectives agree only as two seeds' do.
const EARLY_OBJECTIVE_TOLERANCE: f64 = 0.005;
const OBJECTIVE_TOLERANCE: f64 = 0.1;
const OUTPUT_TOLERANCE: f64 = 1e-4;
/// TF32 keeps 10 bits of each factor.
const TF32_OUTPUT_TOLERANCE: f64 = 5e-3;

/// Natural gradient updates at every fourth step, so a timed stretch has a multiple of four.
const STEPS: usize = 8;
const STRETCHES: usize = 3;
/// Kaldi takes half of the free memory at once, which would starve the variants beside it.
const SHARE_OF_GPU: &str = "--cuda-memory-proportion=0.12";

struct Work {
    id: &'static str,
    /// The model to train. Without one the work is inference.
    model: Option<&'static str>,
    options: &'static [&'static str],
    counts_as_deferred: bool,
}

const TDNNF: Work = Work {
    id: "kaldi.tdnnf",
    model: Some("tdnnf.raw"),
    options: FEED_FORWARD,
    counts_as_deferred: true,
};
const WORK: [Work; 4] = [
    TDNNF,
    Work {
        id: "kaldi.lstm",
        model: Some("lstm.raw"),
        options: RECURRENT,
        counts_as_deferred: true,
    },
    Work {
        id: "kaldi.cnn",
        model: Some("cnn.raw"),
        options: FEED_FORWARD,
        counts_as_deferred: false,
    },
    Work { id: "kaldi.infer", model: None, options: &["--chunks=128"], counts_as_deferred: true },
];

struct Rig {
    gpu: Device,
    kaldi: Build,
    keel: Build,
    models: PathBuf,
    scratch: tempfile::TempDir,
}

struct Timed {
    seconds: f64,
    totals: Totals,
}

pub(crate) fn run(bench: &mut Bench) -> Result<()> {
    let ids = WORK.iter().map(|work| work.id).chain([DEFERRED, MEMORY, THREADS, PROGRAMS]);
    let wanted: Vec<_> = ids.filter(|id| bench.wants(id)).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let rig = match Rig::new(bench) {
        Ok(rig) => rig,
        Err(missing) => {
            wanted.iter().for_each(|id| bench.skip(id, &missing.to_string()));
            return Ok(());
        }
    };
    let (mut deferred, mut memory) = (Vec::new(), Vec::new());
    for work in &WORK {
        let is_deferred = bench.wants(DEFERRED) && work.counts_as_deferred;
        if bench.wants(work.id) || bench.wants(MEMORY) || is_deferred {
            rig.time_work(bench, work, is_deferred, &mut deferred, &mut memory)?;
        }
    }
    for (id, cases) in [(DEFERRED, deferred), (MEMORY, memory)] {
        if bench.wants(id) {
            bench.report_cases(cases)?;
        }
    }
    if bench.wants(THREADS) {
        bench.report_cases(
            [1, 4, 16].into_iter().map(|count| rig.time_threads(count)).collect::<Result<_>>()?,
        )?;
    }
    if bench.wants(PROGRAMS) {
        let cases = rig.time_programs(bench)?;
        bench.report_cases(cases)?;
    }
    Ok(())
}

impl Rig {
    fn new(bench: &Bench) -> Result<Self> {
        let peer = |name: &str| {
            let path = bench.peer(name).map(Path::to_path_buf);
            path.ok_or_else(|| anyhow::anyhow!("the peer `{name}` is missing"))
        };
        Ok(Self {
            gpu: Device::open(DeviceChoice::BestGpu)?,
            kaldi: Build { folder: peer("kaldi")?, is_deferred: false },
            keel: Build { folder: peer("kaldi-keel")?, is_deferred: false },
            models: peer("kaldi-models")?,
            scratch: tempfile::tempdir()?,
        })
    }

    fn row(&self, id: &str, keel: f64, kaldi: f64, note: String) -> Row {
        Row { note, ..Row::new(id, &self.gpu, keel, PEER, Some(kaldi)) }
    }

    /// `keel-workload` for `work`, with further `options`.
    fn command(&self, build: &Build, work: &Work, options: &[&str]) -> Result<Command> {
        let mut command = build.workload()?;
        command.args(CHAIN).args(work.options).args(options);
        command.arg(format!("--print-interval={EARLY_STEPS}"));
        match work.model {
            Some(model) => command.arg("train").arg(self.models.join(model)),
            None => command.arg("infer").arg(self.trained_model()?),
        };
        Ok(command)
    }

    /// The TDNN-F after a few steps, since a new model's output is all zeros.
    fn trained_model(&self) -> Result<PathBuf> {
        let model = self.scratch.path().join("trained.raw");
        if !model.exists() {
            let written = format!("--write-model={}", model.display());
            let options = ["--minibatches=8", "--warm-up=8", &written];
            run_to_end(&mut self.command(&self.keel, &TDNNF, &options)?)?;
        }
        Ok(model)
    }

    /// Reports the work's own rows, and adds its cases to the two lists.
    fn time_work(
        &self,
        bench: &mut Bench,
        work: &Work,
        is_deferred: bool,
        deferred: &mut Vec<Row>,
        memory: &mut Vec<Row>,
    ) -> Result<()> {
        let deferring = Build { is_deferred: true, ..self.keel.clone() };
        let mut variants = vec![(&self.kaldi, false), (&self.keel, false)];
        variants.extend(is_deferred.then_some((&deferring, false)));
        if bench.wants(work.id) {
            variants.extend([(&self.kaldi, true), (&self.keel, true)]);
        }
        let commands = variants.iter().map(|(build, is_tf32)| {
            self.command(
                build,
                work,
                &[SHARE_OF_GPU, &format!("--cuda-use-tf32-compute={is_tf32}")],
            )
        });
        let timed = time_in_turns(commands.collect::<Result<_>>()?, STEPS)?;
        let (kaldi, keel) = (&timed[0], &timed[1]);
        for (variant, (_, is_tf32)) in timed.iter().zip(&variants) {
            let tolerance = match (work.model, is_tf32) {
                (Some(_), _) => EARLY_OBJECTIVE_TOLERANCE,
                (None, true) => TF32_OUTPUT_TOLERANCE,
                (None, false) => OUTPUT_TOLERANCE,
            };
            require_close(
                work.id,
                variant.totals.checked_value,
                kaldi.totals.checked_value,
                tolerance,
            )?;
        }
        let mut others = timed[2..].iter();
        let mut held = keel.totals.bytes_held;
        if is_deferred && let Some(queued) = others.next() {
            require_close(DEFERRED, queued.totals.final_value, keel.totals.final_value, 0.0)?;
            deferred.push(self.row(DEFERRED, queued.seconds, kaldi.seconds, work.id.into()));
            held = held.max(queued.totals.bytes_held);
        }
        if let (Some(kaldi_tf32), Some(keel_tf32)) = (others.next(), others.next()) {
            let [ours, theirs] = [keel, kaldi].map(|timed| timed.totals.checked_value);
            let note = format!("checked value {ours}, Kaldi's {theirs}");
            bench.report(self.row(work.id, keel.seconds, kaldi.seconds, note));
            let (id, note) = (format!("{}.tf32", work.id), "both with TF32 products".into());
            bench.report(self.row(&id, keel_tf32.seconds, kaldi_tf32.seconds, note));
        }
        let [held, in_use, peak] =
            [held, keel.totals.bytes_in_use, kaldi.totals.bytes_in_use].map(|bytes| bytes / 1e6);
        let note = format!(
            "{}: {held:.0} MB held, {in_use:.0} in use; Kaldi has {peak:.0} in use",
            work.id
        );
        memory.push(Row {
            keel_seconds: None,
            peer_seconds: None,
            ..self.row(MEMORY, held, peak, note)
        });
        Ok(())
    }

    /// The seconds for each utterance, of all threads together.
    fn time_threads(&self, count: usize) -> Result<Row> {
        let command = |build: &Build| {
            let mut command = build.workload()?;
            command.args([SHARE_OF_GPU, "--warm-up=2", &format!("--threads={count}"), "decode"]);
            command.arg(self.trained_model()?);
            Ok(command)
        };
        let commands = [&self.kaldi, &self.keel].into_iter().map(command).collect::<Result<_>>()?;
        let timed = time_in_turns(commands, 2)?;
        let (kaldi, keel) = (&timed[0], &timed[1]);
        require_close(
            THREADS,
            keel.totals.checked_value,
            kaldi.totals.checked_value,
            OUTPUT_TOLERANCE,
        )?;
        let [keel, kaldi] = [keel, kaldi].map(|timed| timed.seconds / count as f64);
        Ok(self.row(THREADS, keel, kaldi, format!("an utterance, with {count} decoding")))
    }

    fn time_programs(&self, bench: &Bench) -> Result<Vec<Row>> {
        let (model, folder) = (self.trained_model()?, self.scratch.path());
        let write_inputs = |sizes: [&str; 2]| {
            run_to_end(self.keel.workload()?.args(sizes).arg("inputs").arg(&model).arg(folder))
        };
        let compute = |build: &Build, output: &str| {
            let mut command = build.command("nnet3bin/nnet3-compute-batch")?;
            command.args(["--frames-per-chunk=150", "--frame-subsampling-factor=3"]);
            command.arg(format!("--ivectors={}", archive(folder, "ivectors.ark"))).arg(&model);
            run_to_end(command.args([&archive(folder, "feats.ark"), output]))
        };
        let train = |build: &Build| {
            let mut command = build.command("chainbin/nnet3-chain-train")?;
            command.args(CHAIN).args(FEED_FORWARD).arg(&model).arg(folder.join("den.fst"));
            run_to_end(command.arg(archive(folder, "egs.ark")).arg(folder.join("next.raw")))
        };

        // The timed output is 6 GB, so that of one utterance is checked instead.
        write_inputs(["--minibatches=0", "--utterances=1"])?;
        let last_frames = |build: &Build| {
            compute(build, &archive(folder, "output.ark"))?;
            let bytes = std::fs::read(folder.join("output.ark"))?;
            let (_, words) = bytes[bytes.len() / 2..].as_rchunks();
            Ok(words.iter().map(|word| f64::from(f32::from_le_bytes(*word))).collect())
        };
        let [ours, theirs]: [Result<Vec<f64>>; 2] = [&self.keel, &self.kaldi].map(last_frames);
        let (ours, theirs) = (ours?, theirs?);
        let error: f64 = ours.iter().zip(&theirs).map(|(a, b)| (a - b).powi(2)).sum();
        let error = (error / theirs.iter().map(|b| b * b).sum::<f64>()).sqrt();
        ensure!(error < OUTPUT_TOLERANCE, "nnet3-compute-batch differs from Kaldi's by {error}");

        write_inputs(["--minibatches=48", "--utterances=640"])?;
        let time = |build: &Build| -> Result<[f64; 3]> {
            let mut objective = f64::NAN;
            let training = bench.median_of_runs(|| {
                let (seconds, log) = train(build)?;
                objective = checked_value(&log)?;
                Ok(seconds)
            })?;
            Ok([
                training,
                bench.median_of_runs(|| Ok(compute(build, "ark:/dev/null")?.0))?,
                objective,
            ])
        };
        let (keel, kaldi) = (time(&self.keel)?, time(&self.kaldi)?);
        require_close("nnet3-chain-train", keel[2], kaldi[2], OBJECTIVE_TOLERANCE)?;
        let names = ["nnet3-chain-train", "nnet3-compute-batch"].into_iter().enumerate();
        Ok(names
            .map(|(nth, name)| self.row(PROGRAMS, keel[nth], kaldi[nth], name.into()))
            .collect())
    }
}

/// Warms all up together. Then each is timed alone, in turns, so that drift meets all alike.
fn time_in_turns(mut commands: Vec<Command>, steps: usize) -> Result<Vec<Timed>> {
    let mut workloads = commands.iter_mut().map(Workload::start).collect::<Result<Vec<_>>>()?;
    workloads.iter_mut().try_for_each(Workload::wait_until_warm)?;
    let mut samples = vec![Vec::new(); workloads.len()];
    for _ in 0..STRETCHES {
        for (workload, samples) in workloads.iter_mut().zip(&mut samples) {
            samples.push(workload.seconds_a_step(steps)?);
        }
    }
    workloads.iter_mut().for_each(Workload::dismiss);
    let finish = |(workload, samples): (Workload, _)| {
        Ok(Timed { seconds: median(samples), totals: workload.totals()? })
    };
    workloads.into_iter().zip(samples).map(finish).collect()
}

fn require_close(what: &str, found: f64, expected: f64, tolerance: f64) -> Result<()> {
    ensure!(
        (found - expected).abs() <= tolerance * expected.abs(),
        "{what}: the checked value is {found} where {expected} is expected"
    );
    Ok(())
}
