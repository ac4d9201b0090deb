//! One rank's share of the scenarios, run in batches on several streams.

use std::hash::Hasher;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use keel_core::{Device, Error, Result};
use parking_lot::Mutex;
use twox_hash::XxHash64;

use super::store::Store;
use super::tally::{Member, Tally};
use super::{Ensemble, EnsembleProgress, Scenario, ScenarioSource};
use crate::solver::{Lane, MAX_BATCH};
use crate::{Basin, Field, Model, Outputs, Solver, output};

/// Nodes in a batch, for each of a GPU's multiprocessors: a few tiles.
const NODES_PER_MULTIPROCESSOR: usize = 14_000;
/// Progress is saved this often, unless saving would then take over a twentieth of the time.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Work<'a> {
    pub ensemble: &'a Ensemble,
    pub basin: &'a Basin,
    pub scenarios: &'a [Scenario],
    pub weights: &'a [u64],
    pub store: &'a Store,
    pub rank: usize,
    /// The indices of this rank's scenarios.
    pub share: Vec<usize>,
}

struct Ledger<F> {
    tally: Tally,
    progress: EnsembleProgress,
    observe: F,
    next_save: Instant,
}

impl Work<'_> {
    /// Adds the share to a tally, which is saved now and then.
    pub(super) fn run(&self, device: &Device, tally: Tally, observe: impl FnMut(EnsembleProgress) -> ControlFlow<()> + Send) -> Result<Tally> {
        let (lanes, batch) = self.plan(device)?;
        let progress = EnsembleProgress { done: 0, total: self.share.len() };
        let ledger = Mutex::new(Ledger { tally, progress, observe, next_save: Instant::now() + SAVE_INTERVAL });
        let (next, must_stop) = (AtomicUsize::new(0), AtomicBool::new(false));
        let work = || {
            let mut lane = Lane::new(device)?;
            while !must_stop.load(Ordering::Relaxed) {
                let Some(indices) = self.share.chunks(batch).nth(next.fetch_add(1, Ordering::Relaxed)) else { break };
                let outcome = self.run_batch(&mut lane, indices, &ledger);
                must_stop.fetch_or(!matches!(outcome, Ok(ControlFlow::Continue(()))), Ordering::Relaxed);
                _ = outcome?;
            }
            Ok(())
        };
        let outcome: Result<()> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..lanes).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a lane does not panic"))
        });
        let tally = ledger.into_inner().tally;
        outcome.or_else(|error| self.store.save(self.rank, &tally).and(Err(error))).map(|()| tally)
    }

    /// How many streams, and how many scenarios at a time on each.
    fn plan(&self, device: &Device) -> Result<(usize, usize)> {
        let (nodes, threads) = (self.basin.0.sea.stored_whole().len(), self.basin.0.threads.current_num_threads());
        // A scenario takes 36 bytes a node. Half the memory stays for others.
        let room = (device.memory_info()?.free / 2 / (40 * nodes)).max(1);
        let (lanes, batch) = match device.gpu_info() {
            Some(gpu) => (crate::tune("T_LANES", threads.clamp(2, 8)), crate::tune("T_BATCH", gpu.multiprocessors as usize * NODES_PER_MULTIPROCESSOR / nodes)),
            None => (threads.min(8), 1),
        };
        let batch = batch.min(self.share.len().div_ceil(lanes)).min(room).clamp(1, MAX_BATCH);
        Ok((lanes.min(room / batch).min(self.share.len()), batch))
    }

    fn run_batch<F: FnMut(EnsembleProgress) -> ControlFlow<()>>(&self, lane: &mut Lane, indices: &[usize], ledger: &Mutex<Ledger<F>>) -> Result<ControlFlow<()>> {
        let (mut started, mut models, mut members, mut failures) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let t0 = Instant::now(); // TUNE
        for &index in indices {
            match self.load(&self.scenarios[index].source) {
                Ok((source, model)) => {
                    started.push((index, source));
                    models.push(model);
                }
                Err(error) => failures.push((index, error.to_string())),
            }
        }
        let t1 = t0.elapsed(); // TUNE
        let solvers = lane.start(models, self.basin.description().steps_until(self.ensemble.seconds))?;
        let t2 = t0.elapsed(); let mut t3 = None; // TUNE
        for ((index, source), mut solver) in started.into_iter().zip(solvers) {
            _ = solver.synchronize(); t3.get_or_insert(t0.elapsed()); // TUNE
            match self.finish(index, &mut solver) {
                Ok(max_heights) => members.push(Member { index, source, weight: self.weights[index], max_heights }),
                Err(Error::Numeric(cause)) => failures.push((index, cause)),
                Err(error) => return Err(error),
            }
        }

        let t4 = t0.elapsed(); // TUNE
        let Ledger { tally, progress, observe, next_save } = &mut *ledger.lock();
        let thresholds: Vec<_> = self.ensemble.thresholds.iter().map(|height| *height as f32).collect();
        self.basin.0.threads.install(|| tally.add(&members, &thresholds));
        if crate::tune("T_LOG", 0) > 0 { eprintln!("batch {} load {t1:.1?} queued {t2:.1?} stepped {t3:.1?} read {t4:.1?} added {:.1?}", indices[0], t0.elapsed()); } // TUNE
        tally.failures.extend(failures);
        progress.done += indices.len();
        let now = Instant::now();
        if now >= *next_save {
            self.store.save(self.rank, tally)?;
            *next_save = now + SAVE_INTERVAL.max(20 * now.elapsed());
        }
        Ok(observe(*progress))
    }

    fn load(&self, source: &ScenarioSource) -> Result<(u64, Model)> {
        let hash = source.hash()?;
        Ok(match source {
            ScenarioSource::File(path) => (hash, self.basin.load_model(path)?),
            ScenarioSource::Given(source) => (hash, self.basin.model(source)?),
        })
    }

    /// Writes the gauge files, and returns the greatest heights.
    fn finish(&self, index: usize, solver: &mut Solver) -> Result<Vec<f32>> {
        let max_heights = solver.read(Field::MaxHeight, solver.description().geometry.whole())?;
        let label = self.ensemble.path("gauges").join(&self.scenarios[index].name).into();
        output::write_gauges(&Outputs { label, ..Outputs::default() }, solver).map(|()| max_heights)
    }
}

impl ScenarioSource {
    /// Never 0.
    pub(super) fn hash(&self) -> Result<u64> {
        let mut hasher = XxHash64::with_seed(0);
        match self {
            Self::File(path) => {
                let file = std::fs::File::open(path).map_err(Error::io(path))?;
                keel_core::require!(file.metadata().is_ok_and(|file| file.is_file()), "{} is not a file", path.display());
                std::io::copy(&mut &file, &mut Sink(&mut hasher)).map_err(Error::io(path))?;
            }
            Self::Given(source) => hasher.write(format!("{source:?}").as_bytes()),
        }
        Ok(hasher.finish().max(1))
    }
}

struct Sink<'a>(&'a mut XxHash64);

impl std::io::Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
