//! One rank's share of the scenarios, run in batches on several threads.

use std::fs::File;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use keel_core::internal::cpu::{Threads, check_room_for_threads};
use keel_core::{Device, Error, Event, PinnedBuffer, Result, require};
use parking_lot::{Mutex, RwLock};

use super::gauge_files::GaugeFiles;
use super::grids::Grids;
use super::list::{Scenario, ScenarioSource};
use super::options::{Ensemble, EnsembleProgress};
use super::records::{GaugeRecord, Log};
use super::store::Store;
use super::tally::{Tallies, Tally};
use super::version_1;
use crate::family::{Family, Plan, Started};
use crate::identity::{self, Identity};
use crate::simulation::read_to_pinned;
use crate::source::SourceFile;
use crate::{Field, Simulation, Source, within};

/// Progress is saved this often, unless saving would then take over a twentieth of the time.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);

type Observer<'a> = &'a mut (dyn FnMut(EnsembleProgress) -> ControlFlow<()> + Send);

pub(super) struct Work<'a, F> {
    pub ensemble: &'a Ensemble,
    pub grids: &'a Grids<'a, F>,
    pub scenarios: &'a [Scenario],
    pub gauge_files: &'a GaugeFiles,
    pub store: &'a Store<Tallies<'a>>,
    /// If there are gauges.
    pub log: Option<Log>,
    pub rank: usize,
    pub tasks: Vec<Task>,
}

/// A scenario to run.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub index: usize,
    /// `None` if it is in the sums already, and is run only for its gauges.
    pub weight: Option<u64>,
}

/// What the tally keeps of a finished scenario.
struct Record {
    source_hash: u64,
    warnings: Vec<String>,
}

/// What the threads share.
struct Ledger<'a> {
    /// Threads add to its sums under the read lock, and note the scenario in the journal before
    /// they let go. So under the write lock the two agree.
    tally: RwLock<Tally>,
    journal: Mutex<Journal<'a>>,
    next_batch: AtomicUsize,
    must_stop: AtomicBool,
    /// A GPU's driver allocates for one thread at a time, so they may as well start in turn.
    allocating: Mutex<()>,
}

struct Journal<'a> {
    /// Scenarios that are not yet listed in the tally.
    outcomes: Vec<(usize, Result<Record>)>,
    progress: EnsembleProgress,
    observe: Observer<'a>,
    /// `None` while a thread is saving.
    next_save: Option<Instant>,
}

impl<F: Family> Work<'_, F> {
    /// Adds the tasks to a tally, which is saved now and then.
    pub(super) fn run(
        &self,
        device: &Device,
        tally: Tally,
        observe: Observer<'_>,
    ) -> Result<Tally> {
        let plan = self.grids.family.plan(device, self.tasks.len())?;
        let journal = Journal {
            outcomes: Vec::new(),
            progress: EnsembleProgress { done: 0, total: self.tasks.len() },
            observe,
            next_save: Some(Instant::now() + SAVE_INTERVAL),
        };
        let ledger = Ledger {
            tally: RwLock::new(tally),
            journal: Mutex::new(journal),
            next_batch: AtomicUsize::new(0),
            must_stop: AtomicBool::new(false),
            allocating: Mutex::new(()),
        };
        let feed = || {
            // With helpers of its own, a thread never waits for another's turn at them.
            let threads = Threads::new(self.grids.family.threads().count().div_ceil(plan.queues))?;
            let feed = || self.feed(device, plan, &threads, &ledger);
            // Staying on one of them saves hand-overs, but a CPU's queued passes need them free.
            if device.is_gpu() { threads.install(feed) } else { feed() }
        };
        let stop = |_: &Error| ledger.must_stop.store(true, Ordering::Relaxed);
        let outcome = thread::scope(|scope| {
            let spawn = |_| {
                check_room_for_threads(1).inspect_err(stop)?;
                let spawned =
                    thread::Builder::new().spawn_scoped(scope, || feed().inspect_err(stop));
                let refused =
                    |error| Error::InvalidArgument(format!("cannot start a thread: {error}"));
                spawned.map_err(refused).inspect_err(stop)
            };
            let mut feeders = (0..plan.queues).map(spawn).collect::<Result<Vec<_>>>()?.into_iter();
            feeders.try_for_each(|feeder| feeder.join().expect("a feeding thread does not panic"))
        });
        let mut tally = ledger.tally.into_inner();
        ledger.journal.lock().post(&mut tally);
        outcome.inspect_err(|_| _ = self.store.save(self.rank, &tally)).map(|()| tally)
    }

    /// Takes batch after batch through one queue.
    fn feed(
        &self,
        device: &Device,
        plan: Plan,
        threads: &Threads,
        ledger: &Ledger<'_>,
    ) -> Result<()> {
        let load_next = || {
            let number = ledger.next_batch.fetch_add(1, Ordering::Relaxed);
            let tasks = self.tasks.chunks(plan.batch).nth(number)?;
            let load = |task: &Task| match self.load(*task, threads) {
                Ok((record, member)) => Some(Ok(((*task, record), member))),
                Err(error) => ledger.fail(*task, error).err().map(Err),
            };
            let loaded: Result<(Vec<_>, Vec<_>)> = tasks.iter().filter_map(load).collect();
            Some((tasks.len(), loaded))
        };
        let mut upcoming = load_next();
        let mut first_round = device.is_gpu().then(|| ledger.allocating.lock());
        let mut queue = self.grids.family.queue(device)?;
        let mut landing = PinnedBuffer::zeroed(device, self.store.format.shape.nodes)?;
        while let Some((count, loaded)) =
            upcoming.take().filter(|_| !ledger.must_stop.load(Ordering::Relaxed))
        {
            let ((records, members), seconds) = (loaded?, self.ensemble.seconds);
            let started =
                self.grids.family.start(&mut queue, members, seconds, || first_round = None)?;
            // A GPU steps meanwhile.
            upcoming = load_next();
            for ((task, record), started) in records.into_iter().zip(started) {
                match self.finish(task, record, started, &mut landing, ledger) {
                    Err(error @ (Error::Numeric(_) | Error::InvalidData(_))) => {
                        ledger.fail(task, error)?
                    }
                    outcome => outcome?,
                }
            }
            if self.report(count, ledger)?.is_break() {
                ledger.must_stop.store(true, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    fn load(&self, task: Task, threads: &Threads) -> Result<(Record, F::Member)> {
        let source = &self.scenarios[task.index].source;
        let source_hash = source_hash(source, false)?;
        let given = |source: &Source| {
            let member = self.grids.family.member(source, threads).map_err(within("the source"))?;
            Ok::<_, Error>((member, Vec::new()))
        };
        let (member, warnings) = match source {
            ScenarioSource::File(path) => {
                let SourceFile { source, warnings, .. } =
                    SourceFile::read(path, self.grids.family.description().coordinates)?;
                (
                    self.grids.family.member(&source, threads).map_err(within(path.display()))?,
                    warnings,
                )
            }
            ScenarioSource::Given(source) => given(source)?,
            ScenarioSource::Deferred(make) => given(&make.0())?,
        };
        Ok((Record { source_hash, warnings }, member))
    }

    /// Keeps what a scenario's gauges saw, and adds its greatest heights to the sums.
    fn finish(
        &self,
        task: Task,
        mut record: Record,
        started: Started,
        landing: &mut PinnedBuffer<f32>,
        ledger: &Ledger<'_>,
    ) -> Result<()> {
        let (mut simulation, name) = (started?, &self.scenarios[task.index].name);
        let heights = match self.ensemble.gauges_only {
            true => &[],
            false => greatest_heights(self.grids, &mut *simulation, landing)?,
        };
        self.gauge_files.write(name, &mut *simulation)?;
        if let Some(log) = &self.log {
            log.append(task.index, record.source_hash, &GaugeRecord::of(&mut *simulation)?)?;
        }
        let Some(weight) = task.weight else { return Ok(()) };

        let shared = &self.grids.family.description().warnings;
        let mut own = simulation.description().warnings.clone();
        own.retain(|warning| !shared.contains(warning));
        own.extend(simulation.warnings()?);
        record.warnings.extend(own.iter().map(|warning| format!("scenario {name}: {warning}")));
        let levels: Vec<_> = self.ensemble.levels().iter().map(|height| *height as f32).collect();
        let tally = ledger.tally.read();
        tally.sums.add(heights, weight, &levels);
        ledger.journal.lock().outcomes.push((task.index, Ok(record)));
        Ok(())
    }

    /// Counts a batch, saves the tally if that is due, and asks whether to go on.
    fn report(&self, count: usize, ledger: &Ledger<'_>) -> Result<ControlFlow<()>> {
        let now = Instant::now();
        if ledger.journal.lock().next_save.take_if(|due| *due <= now).is_some() {
            let mut tally = ledger.tally.write();
            ledger.journal.lock().post(&mut tally);
            self.store.save(self.rank, &tally)?;
            ledger.journal.lock().next_save = Some(now + SAVE_INTERVAL.max(20 * now.elapsed()));
        }
        let Journal { progress, observe, .. } = &mut *ledger.journal.lock();
        progress.done += count;
        Ok(observe(*progress))
    }
}

/// At every node of every grid, none of them negative. On land that floods they are flow depths.
fn greatest_heights<'a>(
    grids: &Grids<'_, impl Family>,
    simulation: &mut dyn Simulation,
    landing: &'a mut PinnedBuffer<f32>,
) -> Result<&'a [f32]> {
    let whole = simulation.description().geometry.whole();
    let copied = read_to_pinned(simulation, Field::MaxHeight, whole, landing)?;
    copied.iter().try_for_each(Event::synchronize)?;
    // SAFETY: the only work on the buffer was the copy that has just been waited for.
    let heights = unsafe { landing.host_unsynchronized() };
    for part in grids.parts() {
        let (whole, heights) = (part.geometry.whole(), &mut heights[part.nodes.clone()]);
        if part.nest.is_some() {
            simulation.field_into(part.number, Field::MaxHeight, whole, heights)?;
        }
        if simulation.description().floods {
            let flow_depths = simulation.field(part.number, Field::MaxFlowDepth, whole)?;
            for (node, (height, flow_depth)) in heights.iter_mut().zip(flow_depths).enumerate() {
                let greatest = if grids.depth(&part, node) == 0.0 { flow_depth } else { *height };
                *height = if greatest > 0.0 { greatest } else { 0.0 };
            }
        }
    }
    Ok(heights)
}

impl Ledger<'_> {
    /// Leaves a scenario out of the maps, unless the fault cannot be its own.
    fn fail(&self, task: Task, error: Error) -> Result<()> {
        if task.weight.is_none() || matches!(error, Error::OutOfMemory { .. }) {
            return Err(error);
        }
        self.journal.lock().outcomes.push((task.index, Err(error)));
        Ok(())
    }
}

impl Journal<'_> {
    fn post(&mut self, tally: &mut Tally) {
        for (index, outcome) in self.outcomes.drain(..) {
            match outcome {
                Ok(Record { source_hash, warnings }) => {
                    tally.sources[index] = source_hash;
                    if !warnings.is_empty() {
                        tally.warnings.insert(index, warnings.join("; "));
                    }
                }
                Err(error) => _ = tally.failures.insert(index, error.to_string()),
            }
        }
    }
}

/// Never 0.
pub(super) fn source_hash(source: &ScenarioSource, is_version_1: bool) -> Result<u64> {
    let of_source = |source: &Source| {
        let mut identity = Identity::default();
        identity.source(source);
        identity.finish()
    };
    let hash = match source {
        ScenarioSource::File(path) => {
            let file = File::open(path).map_err(Error::io(path))?;
            let is_file = file.metadata().is_ok_and(|file| file.is_file());
            require!(is_file, "{} is not a file", path.display());
            identity::of_bytes(file).map_err(Error::io(path))?
        }
        ScenarioSource::Given(source) if is_version_1 => version_1::source(source),
        ScenarioSource::Given(source) => of_source(source),
        ScenarioSource::Deferred(make) => of_source(&make.0()),
    };
    Ok(hash.max(1))
}
