//! The CUDA backend, on the driver API that cudarc opens at run time.

pub(crate) mod blas;
pub(crate) mod context;
pub(crate) mod driver;
pub(crate) mod graph;
pub(crate) mod kernel;
mod pages;
pub(crate) mod tensor_map;

pub(crate) use context::Gpu;
pub(crate) use cudarc::driver::sys;

/// Calls a driver function and turns its status into a `Result` that names it.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::driver::check(
            stringify!($function),
            $crate::cuda::sys::$function($($argument),*),
        )
    };
}
pub(crate) use cu;

/// A driver handle, which CUDA lets any thread use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle<T>(pub T);

// SAFETY: the driver API is thread-safe, and its handles belong to a context, not to a thread.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}
