//! DLPack.

use std::ffi::c_void;
use std::ptr::NonNull;

use keel_core::{Error, Result};
use keel_matrix::dlpack::{self, Imported};
use keel_matrix::{Element, Kind};

use super::with_element;
use crate::ffi;
use crate::memory::{keel_buffer, keel_view};
use crate::status::{guard, keel_status};

/// Lends a view to another library, and stores a `DLManagedTensorVersioned *` in `tensor`. On
/// success the tensor takes over `owner`, and its deleter frees it. If `owner` is null, the memory
/// must outlive the tensor. Work on the view is not waited for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_dlpack_export(
    view: *const keel_view,
    owner: *mut keel_buffer,
    tensor: *mut *mut c_void,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, and the promise above. Handles are boxes.
    guard("keel_dlpack_export", || unsafe {
        let view = *ffi::borrow(view, "view")?;
        with_element!(T = view.r#type, {
            ffi::set(tensor, "tensor", || {
                let lent = view.typed_mut::<T>("view")?;
                let owner = (!owner.is_null()).then(|| Box::from_raw(owner)._memory);
                Ok(dlpack::export_view(lent.view(), Box::new(owner)).as_ptr().cast())
            })
        })
    })
}

/// Takes over a `DLManagedTensorVersioned` as a buffer, without a copy. It must be writable, of up
/// to two dimensions, and without gaps in a row. Freeing the buffer waits for the device and then
/// calls the tensor's deleter. On failure the tensor is still the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_dlpack_import(
    tensor: *mut c_void,
    buffer: *mut *mut keel_buffer,
) -> keel_status {
    fn view_of<T: Element>(imported: &mut Imported) -> Result<keel_view> {
        let device = imported.device().clone();
        Ok(keel_view::of(imported.view_mut::<T>()?.view(), &device))
    }
    let import = || {
        let tensor =
            NonNull::new(tensor.cast()).ok_or(Error::InvalidArgument("`tensor` is null".into()))?;
        // SAFETY: keel.h's rule for pointers.
        let mut imported = unsafe { Imported::new(tensor)? };
        let view = match imported.kind() {
            Kind::I32 => view_of::<i32>(&mut imported),
            Kind::F32 => view_of::<f32>(&mut imported),
            Kind::F64 => view_of::<f64>(&mut imported),
        }?;
        Ok(keel_buffer { view, _memory: Box::new(imported) })
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_dlpack_import", || unsafe { ffi::create(buffer, "buffer", import) })
}
