//! Scopes: the caller's code runs at every iteration, and its calls are held back and fused.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use keel_core::internal::scope::{self, OpenScope, Runner};
use keel_core::{Error, Result, Stream};

use super::plan::{plan, plan_once};

/// Whether the program or its environment has turned the deferred mode on or off.
static IS_MODE_CHOSEN: AtomicBool = AtomicBool::new(false);

/// Speeds up a loop's body. Element-wise calls are fused, independent ones overlap,
/// and a GPU gets work that repeats as one CUDA graph.
///
/// Every call works in a scope, and gives the bits that it gives outside.
///
/// ```
/// use keel_core::{Buffer, Device};
/// use keel_matrix::{Function, Input, Scope, map};
///
/// let stream = Device::default_device()?.current_stream();
/// let mut x = Buffer::from_slice(&stream, &[1.0f32, 2.0])?;
/// let mut scope = Scope::new();
/// for factor in [2.0, 3.0] {
///     scope.run(|| {
///         map(&stream, x.view_mut(), Function::Scale, &[Input::Target], &[factor])?;
///         map(&stream, x.view_mut(), Function::Shift, &[Input::Target], &[1.0])
///     })?;
/// }
/// assert_eq!(scope.passes(), 1);
/// assert_eq!(stream.download(x.view())?, [10.0, 16.0]);
/// # Ok::<(), keel_core::Error>(())
/// ```
#[derive(Default)]
pub struct Scope(Runner);

impl Scope {
    /// A scope that has not run yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `calls`. This thread's calls are queued when it returns, also with an error, or sooner
    /// if something needs their results.
    pub fn run<T, E: From<Error>>(&mut self, calls: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let open = self.begin()?;
        let outcome = calls();
        let ended = self.end(open);
        let value = outcome?;
        Ok(ended.map(|()| value)?)
    }

    /// Queues the calls that this thread holds, so that the caller's own code can follow.
    pub fn flush() -> Result<()> {
        scope::flush()
    }

    /// Turns the deferred mode on or off for the whole process. In it, every thread's calls on a
    /// GPU are held and fused as in a scope, and queued in stretches or when a result is needed.
    pub fn set_deferred(is_deferred: bool) -> Result<()> {
        IS_MODE_CHOSEN.store(true, Relaxed);
        // SAFETY: as in `begin`.
        unsafe { scope::set_deferred(is_deferred.then_some(plan_once)) }
    }

    /// Turns the deferred mode on if `KEEL_DEFERRED` is 1, unless the program has chosen already.
    pub fn defer_as_environment_says() -> Result<()> {
        match std::env::var("KEEL_DEFERRED").unwrap_or_default().as_str() {
            "1" if !IS_MODE_CHOSEN.load(Relaxed) => Self::set_deferred(true),
            "1" | "0" | "" => Ok(()),
            other => {
                Err(Error::InvalidArgument(format!("KEEL_DEFERRED={other} is neither 0 nor 1")))
            }
        }
    }

    /// How many steps its latest run took, where a fused stretch of calls counts as one.
    pub fn passes(&self) -> usize {
        self.0.passes()
    }

    /// How many CUDA graphs it keeps.
    pub fn graphs(&self) -> usize {
        self.0.graphs()
    }
}

/// What Keel's other crates need of a scope.
#[easy_ext::ext(ScopeInternals)]
impl Scope {
    /// Runs the calls of a composed operation so that they are fused, also outside a scope.
    pub fn fuse(stream: &Stream, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        if scope::holds_calls_on(stream) { calls() } else { Self::new().run(calls) }
    }

    /// The first half of `run`, for callers that have no closure.
    pub fn begin(&mut self) -> Result<OpenScope> {
        // SAFETY: a plan moves a call only past those that it does not conflict with, fuses only
        // calls whose elements are independent, and drops only stores that nothing reads.
        unsafe { OpenScope::begin(plan, std::mem::take(&mut self.0)) }
    }

    /// The second half.
    pub fn end(&mut self, open: OpenScope) -> Result<()> {
        let (runner, outcome) = open.end();
        self.0 = runner;
        outcome
    }
}
