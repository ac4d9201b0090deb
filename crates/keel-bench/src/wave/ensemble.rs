//! An ensemble's rate on a small grid, beside a single run's on a large one.

use std::fs;
use std::path::Path;

use anyhow::Result;
use keel_core::Device;
use keel_core::internal::testing::repository;
use keel_wave::Grid;

use super::run::{Run, Span, scattered_gauges, text};
use crate::bench::{Bench, Row, number_after};

const SOURCES: usize = 256;

/// `alone` are the arguments of `wave.loop.5min`, on the grid `pacific`.
pub(super) fn compare(
    bench: &mut Bench,
    gpu: &Device,
    pacific: &Path,
    alone: &[String],
    scratch: &Path,
) -> Result<()> {
    let grid = repository().join("data/wave/grids/indian.grd");
    let (list, gauges) = (scratch.join("sources.txt"), scratch.join("indian.poi"));
    let source = |index: usize| scratch.join(format!("{index}.flt"));
    (0..SOURCES).try_for_each(|index| fs::write(source(index), fault(index)))?;
    fs::write(&list, (0..SOURCES).map(|index| format!("{index}.flt\n")).collect::<String>())?;
    fs::write(&gauges, scattered_gauges(&Grid::read(&grid)?, 20))?;

    let words = [
        "ensemble",
        "-grid",
        &text(&grid),
        "--sources",
        &text(&list),
        "-poi",
        &text(&gauges),
        "-time",
        "180",
        "-verbose",
    ];
    let mut node_steps = 0.0;
    let computing = bench.median_of_runs(|| {
        let run = Run::keel(gpu, &words.map(String::from))?;
        node_steps = SOURCES as f64
            * number_after(&run.stdout, " s, for ")?
            * number_after(&run.stdout, " steps on ")?;
        number_after(&run.stdout, "Computing: ")
    })?;

    let nodes = Grid::read(pacific)?.values.len() as f64;
    let each_alone = bench.median_of_runs(|| {
        let run = Run::keel(gpu, alone)?;
        Ok(run.time(Span::Loop)? / (nodes * number_after(&run.stdout, "Finished ")?))
    })?;
    let row = Row::new(
        "wave.ensemble.rate",
        gpu,
        computing,
        "as many node-steps of wave.loop.5min",
        Some(node_steps * each_alone),
    );
    bench
        .report(Row { note: format!("{:.0} G node-steps/s", node_steps / computing / 1e9), ..row });
    Ok(())
}

/// Thrusts of magnitude 7.8 to 9 along the Sunda trench, from Simeulue to southern Sumatra.
fn fault(index: usize) -> String {
    let (along, size) = ((index / 16) as f64 / 15.0, (index * 7 % 16 + index / 16) % 16);
    let (lon, lat, magnitude) = (94.5 + 7.5 * along, 3.0 - 9.0 * along, 7.8 + 0.08 * size as f64);
    format!(
        "-location {lon:.3} {lat:.3} 8 -refpos MT -strike 320 -dip 12 -rake 90 -mw {magnitude:.2}\n"
    )
}
