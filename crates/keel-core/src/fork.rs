//! Notices `fork`, after which neither CUDA nor the parent's threads exist in the child.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that differs in a forked child from what its parent saw.
pub(crate) fn generation() -> u32 {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
    }
    static REGISTER: Once = Once::new();
    // SAFETY: the handler only touches an atomic, which is safe in a forked child.
    REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    GENERATION.load(Ordering::Relaxed)
}
