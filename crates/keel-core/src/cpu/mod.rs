//! The CPU backend: its threads, its memory, and the hostile scheduler that tests use.

pub(crate) mod hostile;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod rows;
pub(crate) mod threads;

use std::time::{Duration, Instant};

pub use memory::{check_room_for_threads, shortage, try_vec};
use sysinfo::{CpuRefreshKind, RefreshKind, System};
pub use threads::{Threads, threads};

/// One turn of a polling loop: short waits end at once, and long ones cost no core.
pub(crate) fn pause(waiting_since: Instant) {
    match waiting_since.elapsed() < Duration::from_micros(200) {
        true => std::thread::yield_now(),
        false => std::thread::sleep(Duration::from_micros(50)),
    }
}

/// The processor's model name.
pub(crate) fn name() -> String {
    let refresh = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(refresh).ok();
    let brand = system.and_then(|system| Some(system.cpus().first()?.brand().trim().to_owned()));
    brand.unwrap_or_else(|| "unknown processor".into())
}
