//! Holding calls back, so that they can be fused and launched together.
//!
//! An operation runs as always: it checks its arguments, takes its scratch memory and chooses its
//! kernels. It only declares its operands too, with [`Submit::call`]. The [`Work`] that it
//! then submits is kept by the thread's [`OpenScope`] or [`Recording`], if it has one, or in the
//! deferred mode. Work that was not declared is never held, so an operation that knows nothing of
//! this is still right.

mod arena;
mod call;
mod deferred;
mod graphs;
mod open;
mod overlap;
mod queue;
mod submit;
mod tape;
mod thread;
mod work;

pub use call::{Bytes, Call, Operands, Plan, Planner};
pub use deferred::set_deferred;
pub use open::{OpenScope, Recording, current_run, flush, flush_scope, holds_calls_on};
pub use overlap::Overlap;
pub use queue::Runner;
pub use submit::{CallGuard, Submit};
pub(crate) use submit::{after_allocation, retain_if_recorded, reuse_recorded};
pub use tape::Tape;
pub use work::Work;
