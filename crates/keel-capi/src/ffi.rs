//! Every use of a caller's raw pointer.
//!
//! Each function is unsafe for the same reason: a pointer that is not null must be valid for its
//! type and length, as keel.h demands of callers. `name` is the parameter's name in keel.h.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use keel_core::{Result, require};

pub(crate) unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    check(pointer, name)?;
    // SAFETY: not null, aligned, and otherwise the caller's promise.
    Ok(unsafe { &*pointer })
}

pub(crate) unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: the caller's promise.
    Ok(Path::new(OsStr::from_bytes(unsafe { text(pointer, name)? }.to_bytes())))
}

pub(crate) unsafe fn optional_path(pointer: *const c_char, name: &str) -> Result<Option<PathBuf>> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { path(pointer, name) }.map(PathBuf::from)).transpose()
}

/// Reads a struct that begins with its size. What the caller's version lacks, and all of it if
/// the pointer is null, comes from `defaults`.
pub(crate) unsafe fn options<T>(pointer: *const T, name: &str, mut defaults: T) -> Result<T> {
    if !pointer.is_null() {
        // SAFETY: the caller's promise; the struct has as many bytes as it says.
        unsafe {
            let size = *borrow(pointer.cast::<usize>(), name)?;
            check_size::<T>(size, name)?;
            (&raw mut defaults).cast::<u8>().copy_from_nonoverlapping(pointer.cast(), size);
        }
    }
    Ok(defaults)
}

/// A place for a result. Take it before doing the work, so that a null output changes nothing.
pub(crate) unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    check(pointer, name)?;
    // SAFETY: not null, aligned, and otherwise the caller's promise.
    Ok(unsafe { &mut *pointer.cast() })
}

/// Stores what `compute` returns, calling it only if there is a place for the result.
pub(crate) unsafe fn set<T>(
    pointer: *mut T,
    name: &str,
    compute: impl FnOnce() -> Result<T>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let place = unsafe { output(pointer, name)? };
    place.write(compute()?);
    Ok(())
}

/// Stores a new handle to what `create` returns.
pub(crate) unsafe fn create<T>(
    pointer: *mut *mut T,
    name: &str,
    create: impl FnOnce() -> Result<T>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { set(pointer, name, || Ok(Box::into_raw(Box::new(create()?)))) }
}

/// Drops a handle from [`create`]; null is allowed.
pub(crate) unsafe fn free<T>(name: &str, handle: *mut T) {
    crate::status::guard(name, || {
        if !handle.is_null() {
            check(handle, "handle")?;
            // SAFETY: handles are boxes, and the caller gives this one up.
            drop(unsafe { Box::from_raw(handle) });
        }
        Ok(())
    });
}

/// Null is allowed if `len` is 0.
pub(crate) unsafe fn slice<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check_array(pointer, len, name)?;
    // SAFETY: checked above, and otherwise the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(pointer, len) })
}

/// Places for `len` results. Null is allowed if `len` is 0.
pub(crate) unsafe fn outputs<'a, T>(
    pointer: *mut T,
    len: usize,
    name: &str,
) -> Result<&'a mut [MaybeUninit<T>]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check_array(pointer, len, name)?;
    // SAFETY: checked above, and otherwise the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer.cast(), len) })
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    check(pointer, name)?;
    // SAFETY: not null, and otherwise the caller's promise.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

/// Stores as much of a struct that may grow as the caller's version of it has room for.
pub(crate) unsafe fn set_sized<T>(
    pointer: *mut T,
    size: usize,
    name: &str,
    compute: impl FnOnce() -> Result<T>,
) -> Result<()> {
    check(pointer, name)?;
    check_size::<T>(size, name)?;
    let value = compute()?;
    // SAFETY: both structs have at least `size` bytes.
    unsafe { pointer.cast::<u8>().copy_from_nonoverlapping((&raw const value).cast(), size) };
    Ok(())
}

/// Text to hand out, cut at any NUL.
pub(crate) fn owned_text(bytes: impl AsRef<[u8]>) -> CString {
    CString::new(bytes.as_ref().split(|byte| *byte == 0).next().unwrap_or_default())
        .unwrap_or_default()
}

/// The item that a caller's index names.
pub(crate) fn pick<'a, T>(items: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    require!(index < items.len(), "there is no {kind} {index} among {}", items.len());
    Ok(&items[index])
}

/// Text in a fixed array: cut at a character if it is too long, and always terminated.
pub(crate) fn fixed_text<const N: usize>(text: &str) -> [c_char; N] {
    let bytes = &text.as_bytes()[..text.floor_char_boundary(N - 1)];
    std::array::from_fn(|index| bytes.get(index).map_or(0, |byte| *byte as c_char))
}

fn check<T>(pointer: *const T, name: &str) -> Result<()> {
    require!(!pointer.is_null(), "`{name}` is null");
    require!(pointer.is_aligned(), "`{name}` ({pointer:p}) is not aligned");
    Ok(())
}

fn check_array<T>(pointer: *const T, len: usize, name: &str) -> Result<()> {
    let fits = len <= isize::MAX as usize / size_of::<T>();
    require!(fits, "`{name}` cannot have {len} elements: they exceed the address space");
    check(pointer, name)
}

fn check_size<T>(size: usize, name: &str) -> Result<()> {
    let known = size_of::<T>();
    require!(
        (1..=known).contains(&size) && size.is_multiple_of(align_of::<T>()),
        "the size of `{name}` is given as {size}, but this version of Keel knows it as {known}"
    );
    Ok(())
}
