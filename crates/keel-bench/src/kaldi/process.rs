//! Kaldi's programs as processes, and the conversation with `keel-workload`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::bench::{number_after, prefix};

const FINAL_OBJECTIVE: &str = "Overall average objective function for 'output' is ";
/// What precedes the value to check in a log.
const CHECKED_VALUES: [&str; 2] = [FINAL_OBJECTIVE, "The output's norm is "];

/// Two draws of the dropout masks train alike for this many steps. The LSTM then turns chaotic, so
/// that even two runs of Kaldi's own build part by some per cent.
pub(super) const EARLY_STEPS: usize = 8;

/// Kaldi's `src` folder, built on its own cudamatrix or on Keel's.
#[derive(Clone)]
pub(super) struct Build {
    pub folder: PathBuf,
    pub is_deferred: bool,
}

/// A `keel-workload` that waits to be told how many steps to take.
pub(super) struct Workload {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
    log: NamedTempFile,
}

/// What a workload says at its end.
pub(super) struct Totals {
    pub bytes_in_use: f64,
    pub bytes_held: f64,
    /// The objective of the early steps, or the output's norm.
    pub checked_value: f64,
    /// The same over all steps.
    pub final_value: f64,
}

impl Build {
    /// One of its programs, on the Keel under test whichever one it was linked with.
    pub(super) fn command(&self, program: &str) -> Result<Command> {
        let inherited = std::env::var_os("LD_LIBRARY_PATH");
        let inherited = inherited.iter().flat_map(std::env::split_paths);
        let libraries = std::env::join_paths([prefix()?.join("lib")].into_iter().chain(inherited))?;
        let mut command = Command::new(self.folder.join(program));
        command.env("LD_LIBRARY_PATH", libraries).env("OPENBLAS_NUM_THREADS", "1");
        command.env("KEEL_DEFERRED", if self.is_deferred { "1" } else { "0" });
        Ok(command)
    }

    pub(super) fn workload(&self) -> Result<Command> {
        self.command("chainbin/keel-workload")
    }
}

impl Workload {
    pub(super) fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen()?);
        let mut child = command.spawn().with_context(|| format!("{command:?}"))?;
        let replies = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        Ok(Self { child, replies, log })
    }

    pub(super) fn wait_until_warm(&mut self) -> Result<()> {
        self.reply().map(drop)
    }

    pub(super) fn seconds_a_step(&mut self, steps: usize) -> Result<f64> {
        writeln!(self.child.stdin.as_ref().expect("it is open until the end"), "{steps}")?;
        self.reply()
    }

    /// Lets it end while others do.
    pub(super) fn dismiss(&mut self) {
        self.child.stdin = None;
    }

    pub(super) fn totals(mut self) -> Result<Totals> {
        self.dismiss();
        let (bytes_in_use, bytes_held) = (self.reply()?, self.reply()?);
        let status = self.child.wait()?;
        let log = std::fs::read_to_string(&self.log)?;
        ensure!(status.success(), "keel-workload: {status}: {log}");
        let final_value = checked_value(&log)?;
        let early = format!("for 'output' for minibatches 0-{} is ", EARLY_STEPS - 1);
        let checked_value = match log.contains(FINAL_OBJECTIVE) {
            true => number_after(&log, &early)?,
            false => final_value,
        };
        Ok(Totals { bytes_in_use, bytes_held, checked_value, final_value })
    }

    fn reply(&mut self) -> Result<f64> {
        let line = self.replies.next().with_context(|| {
            format!(
                "keel-workload ended: {}",
                std::fs::read_to_string(&self.log).unwrap_or_default()
            )
        })??;
        line.parse().with_context(|| format!("keel-workload printed `{line}`"))
    }
}

/// The seconds that a whole process takes, and its log.
pub(super) fn run_to_end(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("{command:?}"))?;
    let seconds = start.elapsed().as_secs_f64();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{command:?}: {}: {log}", output.status);
    Ok((seconds, log))
}

pub(super) fn checked_value(log: &str) -> Result<f64> {
    let value = CHECKED_VALUES.iter().find_map(|words| number_after(log, words).ok());
    value.with_context(|| format!("the log has no objective or norm: {log}"))
}

/// Kaldi's name for an archive.
pub(super) fn archive(folder: &Path, file: &str) -> String {
    format!("ark:{}", folder.join(file).display())
}
