//! Thread pools that go on working in a forked child.

use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::memory::check_room_for_threads;
use crate::error::{Error, Result};
use crate::fork::{self, Mutex, Process};
use crate::require;
use crate::settings::whole_number;

/// More threads than this is a mistake in the caller's settings.
const MAX_THREADS: usize = 4096;

/// A rayon pool that is started anew in a forked child. Clones share the threads.
#[derive(Clone)]
pub struct Threads(Arc<Shared>);

struct Shared {
    count: usize,
    started: Mutex<Option<Started>>,
}

struct Started {
    process: Process,
    pool: Arc<ThreadPool>,
}

impl Threads {
    /// `count` new threads, or for 0 the shared ones: one per core, or `KEEL_THREADS` of them.
    pub fn new(count: usize) -> Result<Self> {
        static SHARED: OnceLock<Threads> = OnceLock::new();
        if count > 0 {
            return Self::start(count);
        } else if let Some(shared) = SHARED.get() {
            return Ok(shared.clone());
        }
        let started = Self::start(whole_number("KEEL_THREADS")?.unwrap_or(0))?;
        Ok(fork::get_or_init(&SHARED, || started).clone())
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// Runs `work` so that rayon's parallel iterators inside it use these threads.
    ///
    /// # Panics
    /// In a forked child in which the system refuses to start threads.
    pub fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.pool().unwrap_or_else(|error| panic!("{error}")).install(work)
    }

    /// The pool of this process. Keep it for one call only: a later one may be in a child.
    pub fn pool(&self) -> Result<Arc<ThreadPool>> {
        let mut started = self.0.started.lock();
        match started.as_ref().filter(|started| started.process.is_current()) {
            Some(started) => Ok(started.pool.clone()),
            None => Ok(started.insert(Started::new(self.0.count)?).pool.clone()),
        }
    }

    fn start(count: usize) -> Result<Self> {
        require!(count <= MAX_THREADS, "{count} threads asked for; the limit is {MAX_THREADS}");
        let started = Started::new(count)?;
        let count = started.pool.current_num_threads();
        Ok(Self(Arc::new(Shared { count, started: Mutex::new(Some(started)) })))
    }
}

impl Started {
    fn new(count: usize) -> Result<Self> {
        let refused = |error| Error::InvalidArgument(format!("cannot start CPU threads: {error}"));
        // Pools that start side by side must not each count on the same room.
        static STARTING: Mutex<()> = Mutex::new(());
        let turn = STARTING.lock();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let count = if count > 0 { count } else { cores() };
        check_room_for_threads(count)?;
        let builder = ThreadPoolBuilder::new().num_threads(count);
        let pool = builder.thread_name(|n| format!("keel-{n}")).build().map_err(refused)?;
        drop(turn);
        // A fork must not catch a thread in the one-time set-up that its first job goes through.
        pool.install(|| {});
        Ok(Self { process: Process::current(), pool: Arc::new(pool) })
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if !self.process.is_current() {
            // Shutting the pool down takes locks that the parent's threads may have held.
            std::mem::forget(self.pool.clone());
        }
    }
}

/// The pool of [`Threads::new`], for use within one call.
pub fn threads(count: usize) -> Result<Arc<ThreadPool>> {
    Threads::new(count)?.pool()
}
