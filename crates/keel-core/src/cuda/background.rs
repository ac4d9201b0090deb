//! The threads that compile kernels. They exist only while there is something to compile.

use std::collections::VecDeque;
use std::sync::Once;
use std::thread::{self, JoinHandle};

use crate::fork::{Mutex, Process};

const MOST_THREADS: usize = 4;

type Job = Box<dyn FnOnce() + Send>;

struct Workers {
    jobs: VecDeque<Job>,
    /// Those that have not been joined, each with the process that has it.
    threads: Vec<(Process, JoinHandle<()>)>,
    busy: usize,
    is_exiting: bool,
}

static WORKERS: Mutex<Workers> =
    Mutex::new(Workers { jobs: VecDeque::new(), threads: Vec::new(), busy: 0, is_exiting: false });

/// Ends the compiling when the main thread ends. The driver's compiler must not be torn down while
/// it runs. It registers its exit handlers as it goes, and only the exiting thread's destructors
/// are sure to run before those.
struct EndOfMainThread;

thread_local!(static END_OF_MAIN_THREAD: EndOfMainThread = const { EndOfMainThread });

/// The loader calls this, since the main thread may never ask for a kernel itself.
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN_THREAD: extern "C" fn() = watch_if_main_thread;

impl Drop for EndOfMainThread {
    fn drop(&mut self) {
        stop();
    }
}

/// Runs `job` on another thread, unless the process ends first.
pub(super) fn run(job: impl FnOnce() + Send + 'static) {
    stop_at_exit();
    // Most of the processor stays the caller's.
    let most = thread::available_parallelism().map_or(1, |cores| cores.get() / 4);
    let mut workers = WORKERS.lock();
    if workers.is_exiting {
        return;
    }
    workers.jobs.push_back(Box::new(job));
    workers.threads.retain(|(_, thread)| !thread.is_finished());
    if workers.busy < most.clamp(1, MOST_THREADS)
        && let Ok(thread) = thread::Builder::new().name("keel-compile".into()).spawn(work)
    {
        workers.busy += 1;
        workers.threads.push((Process::current(), thread));
    }
}

/// Waits for the kernels that are being compiled.
pub fn wait_for_generated_kernels() {
    let threads = std::mem::take(&mut WORKERS.lock().threads);
    for (process, thread) in threads {
        match process.is_current() {
            true => _ = thread.join(),
            // A forked child has only the handle.
            false => std::mem::forget(thread),
        }
    }
}

fn work() {
    let next = || {
        let mut workers = WORKERS.lock();
        let job = workers.jobs.pop_front();
        workers.busy -= usize::from(job.is_none());
        job
    };
    std::iter::from_fn(next).for_each(|job| job());
}

/// For a library that another thread has loaded, and an `exit` that another thread calls.
fn stop_at_exit() {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler may run on any thread.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(stop) });
    // Naming the static also keeps it in a program that links Keel statically.
    std::hint::black_box(&WATCH_MAIN_THREAD)();
}

extern "C" fn watch_if_main_thread() {
    // SAFETY: the two ids are always there to be read.
    if unsafe { libc::gettid() == libc::getpid() } {
        _ = END_OF_MAIN_THREAD.try_with(|_| ());
    }
}

extern "C" fn stop() {
    let mut workers = WORKERS.lock();
    workers.is_exiting = true;
    workers.jobs.clear();
    drop(workers);
    wait_for_generated_kernels();
}
