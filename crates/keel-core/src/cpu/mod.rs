//! The CPU backend: its threads, its memory, and the hostile scheduler that tests use.

pub(crate) mod hostile;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod rows;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

pub use memory::try_vec;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

use crate::{Error, Result, fork};

/// More threads than this is a mistake in the caller's settings.
const MAX_THREADS: usize = 4096;

/// Threads for CPU work: `count` new ones, or for 0 the shared ones.
///
/// There is one shared thread per core, or `KEEL_THREADS` of them. Unlike rayon's global pool
/// they are started anew in a forked child.
pub fn threads(count: usize) -> Result<Arc<ThreadPool>> {
    static SHARED: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    if count > 0 {
        return spawn(count);
    }
    let mut shared = SHARED.lock();
    let generation = fork::generation();
    if let Some((_, pool)) = shared.as_ref().filter(|(born, _)| *born == generation) {
        return Ok(pool.clone());
    }
    let pool = spawn(setting("KEEL_THREADS")?.unwrap_or(0))?;
    // The threads of an inherited pool do not exist here, so it must not be shut down.
    std::mem::forget(shared.replace((generation, pool.clone())));
    Ok(pool)
}

fn spawn(count: usize) -> Result<Arc<ThreadPool>> {
    crate::require!(count <= MAX_THREADS, "{count} threads asked for; the limit is {MAX_THREADS}");
    let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|n| format!("keel-{n}"));
    let refused = |error| Error::InvalidArgument(format!("cannot start CPU threads: {error}"));
    builder.build().map(Arc::new).map_err(refused)
}

/// One turn of a polling loop: short waits end at once, and long ones cost no core.
pub(crate) fn pause(waiting_since: Instant) {
    match waiting_since.elapsed() < Duration::from_micros(200) {
        true => std::thread::yield_now(),
        false => std::thread::sleep(Duration::from_micros(50)),
    }
}

/// Reads a whole number from the environment.
pub(crate) fn setting(name: &str) -> Result<Option<usize>> {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let refused = |_| Error::InvalidArgument(format!("{name}={text} is not a whole number"));
    text.parse().map(Some).map_err(refused)
}

/// The processor's model name.
pub(crate) fn name() -> String {
    let refresh = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(refresh).ok();
    let brand = system.and_then(|system| Some(system.cpus().first()?.brand().trim().to_owned()));
    brand.unwrap_or_else(|| "unknown processor".into())
}
