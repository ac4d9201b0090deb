//! `swap.*`, from C++ through the installed headers.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use keel_core::Device;

use crate::bench::{Bench, Row, compile, output_of};

/// The id, the arguments of keel.cpp, and the peer.
const PATTERNS: [(&str, &str, &str); 5] = [
    ("swap.dense", "copy 0", "pinned cudaMemcpyAsync"),
    ("swap.sparse", "copy 50", "pinned cudaMemcpyAsync"),
    ("swap.relu", "positive 50", "pinned cudaMemcpyAsync"),
    ("swap.stream", "stream 32 4096 8192", "Keel, resident"),
    ("swap.small", "small 10000", "copies on one stream"),
];
/// Its width and batch.
const NETWORK: [&str; 2] = ["2048", "16384"];

pub(crate) fn run(bench: &mut Bench) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (id, arguments, peer) in PATTERNS {
        let Some(gpu) = bench.gpu_for(id) else { continue };
        let mut program = Command::new(compile(folder.path(), include_str!("keel.cpp"))?);
        let output =
            output_of(program.env("KEEL_DEVICE", gpu.to_string()).args(arguments.split(' ')))?;
        let parse = |line: &str| -> Result<Row> {
            let [ours, theirs, note] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("expected two times and a note: {line}");
            };
            Ok(Row {
                note: note.into(),
                ..Row::new(id, &gpu, ours.parse()?, peer, Some(theirs.parse()?))
            })
        };
        bench.report_cases(output.lines().map(parse).collect::<Result<_>>()?)?;
    }
    match ["swap.overhead", "swap.train"].map(|id| bench.gpu_for(id)) {
        [Some(gpu), _] | [_, Some(gpu)] => train(bench, &gpu),
        _ => Ok(()),
    }
}

/// The example fails unless both of its runs learn the same weights.
fn train(bench: &mut Bench, gpu: &Device) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut program =
        Command::new(compile(folder.path(), include_str!("../../../../examples/swap.cpp"))?);
    let output = output_of(program.env("KEEL_DEVICE", gpu.to_string()).args(NETWORK))?;
    let line =
        |start: &str| output.lines().find(|line| line.starts_with(start)).context(output.clone());
    let seconds_and_loss = |run: &str| -> Result<(f64, f64)> {
        let words: Vec<_> = line(run)?.split(' ').collect();
        Ok((words[1].parse::<f64>()? / 1e3, words[words.len() - 1].parse()?))
    };
    let ((resident, _), (swapped, loss)) =
        (seconds_and_loss("resident")?, seconds_and_loss("swapped")?);
    if bench.wants("swap.overhead") {
        let row = Row::new("swap.overhead", gpu, swapped, "Keel, resident", Some(resident));
        bench.report(Row { note: line("At most")?.into(), ..row });
    }
    if bench.wants("swap.train") {
        let theirs = bench.python_with("torch").map(|python| pytorch(python, loss)).transpose()?;
        bench.report(Row::new("swap.train", gpu, swapped, "PyTorch, save_on_cpu", theirs));
    }
    Ok(())
}

fn pytorch(mut python: Command, our_loss: f64) -> Result<f64> {
    let output = output_of(python.args(["-c", include_str!("peer.py")]).args(NETWORK))?;
    let (seconds, loss) = output.trim().split_once(' ').context("expected two numbers")?;
    let is_close = (our_loss / loss.parse::<f64>()? - 1.0).abs() < 1e-3;
    ensure!(is_close, "swap.train: the loss is {our_loss}, but PyTorch's is {loss}");
    Ok(seconds.parse()?)
}
