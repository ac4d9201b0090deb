//! Kaldi's formats and DLPack.

use std::ffi::{OsStr, c_char, c_void};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use keel_core::{Buffer, Error, Result, View, require};
use keel_matrix::dlpack::{self, Imported};
use keel_matrix::kaldi::{self, Encoding, Matrix};
use keel_matrix::{Element, Kind};

use super::numbers::*;
use super::with_element;
use crate::device::{keel_device, resolve};
use crate::ffi;
use crate::memory::{keel_buffer, keel_type, keel_view};
use crate::status::{guard, keel_status};

/// Bytes to read, such as those of a `FILE`. The functions must not throw. It never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct keel_reader {
    /// Passed to the functions.
    pub context: *mut c_void,
    /// Returns the next byte without taking it, or a negative number at the end.
    pub peek: Option<unsafe extern "C" fn(context: *mut c_void) -> i32>,
    /// Takes up to `size` bytes and returns how many; 0 means the end.
    pub read: Option<
        unsafe extern "C" fn(context: *mut c_void, bytes: *mut c_void, size: usize) -> usize,
    >,
}

/// A place to write bytes. The function must not throw. It never grows.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct keel_writer {
    /// Passed to the function.
    pub context: *mut c_void,
    /// Writes up to `size` bytes and returns how many; 0 means failure.
    pub write: Option<
        unsafe extern "C" fn(context: *mut c_void, bytes: *const c_void, size: usize) -> usize,
    >,
}

/// A reader that looks only one byte ahead, so that what follows an object stays the caller's.
struct Lookahead(keel_reader, [u8; 1]);

impl Read for Lookahead {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: keel.h's rule for pointers covers the caller's functions.
        let call = |read: unsafe extern "C" fn(_, _, _) -> _| unsafe {
            read(self.0.context, bytes.as_mut_ptr().cast(), bytes.len())
        };
        Ok(self.0.read.map_or(0, call).min(bytes.len()))
    }
}

impl BufRead for Lookahead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        // SAFETY: keel.h's rule for pointers covers the caller's functions.
        let next = self.0.peek.map_or(-1, |peek| unsafe { peek(self.0.context) });
        self.1 = [next as u8];
        Ok(&self.1[..usize::from(next >= 0)])
    }

    fn consume(&mut self, count: usize) {
        if count > 0 {
            _ = self.read(&mut [0]);
        }
    }
}

impl Write for keel_writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: keel.h's rule for pointers covers the caller's functions.
        let written = self
            .write
            .map_or(0, |write| unsafe { write(self.context, bytes.as_ptr().cast(), bytes.len()) });
        Ok(written.min(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

unsafe fn path_of<'a>(path: *const c_char) -> Result<&'a Path> {
    // SAFETY: keel.h's rule for pointers.
    Ok(Path::new(OsStr::from_bytes(unsafe { ffi::text(path, "path")? }.to_bytes())))
}

fn upload<T: Element>(
    device: keel_device,
    read: impl FnOnce() -> Result<Matrix<T>>,
) -> Result<keel_buffer> {
    let (device, matrix) = (resolve(device)?, read()?);
    let stream = device.current_stream();
    let stride =
        if matrix.rows > 1 { Buffer::<T>::pitched_stride(matrix.cols) } else { matrix.cols };
    // SAFETY: every element is written here.
    let mut memory =
        unsafe { Buffer::<T>::uninitialized(&stream, matrix.rows, matrix.cols, stride)? };
    stream.copy(memory.view_mut(), matrix.view()?)?;
    Ok(keel_buffer { view: keel_view::of(memory.view(), device), _memory: Box::new(memory) })
}

/// # Safety
/// The view describes valid memory.
unsafe fn with_host_copy<T: Element>(
    view: &keel_view,
    write: impl FnOnce(View<'_, T>) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let values =
        resolve(view.device)?.current_stream().download::<T>(unsafe { view.typed("view")? })?;
    write(View::from(values.as_slice()).reshape(view.rows, view.cols)?)
}

fn encoding_of(encoding: keel_kaldi_encoding) -> Result<Encoding> {
    match encoding {
        KEEL_KALDI_ENCODING_BINARY => Ok(Encoding::Binary),
        KEEL_KALDI_ENCODING_COLUMN_QUARTILES => Ok(Encoding::ColumnQuartiles),
        KEEL_KALDI_ENCODING_TWO_BYTES => Ok(Encoding::TwoBytes),
        KEEL_KALDI_ENCODING_ONE_BYTE => Ok(Encoding::OneByte),
        1.. => Ok(Encoding::Text(encoding as usize)),
        _ => Err(Error::InvalidArgument(format!("no Encoding has the number {encoding}"))),
    }
}

/// Reads a Kaldi file of one object, in any encoding and either precision, into a new buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_kaldi_load(
    path: *const c_char,
    object: keel_kaldi_object,
    device: keel_device,
    r#type: keel_type,
    buffer: *mut *mut keel_buffer,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_kaldi_load", || unsafe {
        let (path, object) = (path_of(path)?, object.try_into()?);
        with_element!(
            T = r#type,
            ffi::create(buffer, "buffer", || upload::<T>(device, || kaldi::load(path, object)))
        )
    })
}

/// Like `keel_kaldi_load` for the next object of a stream, such as an archive after its key.
/// Nothing after the object is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_kaldi_read(
    reader: *const keel_reader,
    object: keel_kaldi_object,
    device: keel_device,
    r#type: keel_type,
    buffer: *mut *mut keel_buffer,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_kaldi_read", || unsafe {
        let (reader, object) = (*ffi::borrow(reader, "reader")?, object.try_into()?);
        require!(reader.peek.is_some() && reader.read.is_some(), "a function of `reader` is null");
        let input = &mut Lookahead(reader, [0]);
        with_element!(
            T = r#type,
            ffi::create(buffer, "buffer", || upload::<T>(device, || kaldi::read(input, object)))
        )
    })
}

/// Writes a view on any device as a Kaldi file of one object. Waits for the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_kaldi_save(
    path: *const c_char,
    view: *const keel_view,
    object: keel_kaldi_object,
    encoding: keel_kaldi_encoding,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_kaldi_save", || unsafe {
        let (path, view) = (path_of(path)?, ffi::borrow(view, "view")?);
        let (object, encoding) = (object.try_into()?, encoding_of(encoding)?);
        with_element!(
            T = view.r#type,
            with_host_copy::<T>(view, |host| kaldi::save(path, host, object, encoding))
        )
    })
}

/// Like `keel_kaldi_save` to a stream, without the two bytes that open a binary file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_kaldi_write(
    writer: *const keel_writer,
    view: *const keel_view,
    object: keel_kaldi_object,
    encoding: keel_kaldi_encoding,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_kaldi_write", || unsafe {
        let (output, view) = (&mut { *ffi::borrow(writer, "writer")? }, ffi::borrow(view, "view")?);
        require!(output.write.is_some(), "the function of `writer` is null");
        let (object, encoding) = (object.try_into()?, encoding_of(encoding)?);
        with_element!(
            T = view.r#type,
            with_host_copy::<T>(view, |host| kaldi::write(output, host, object, encoding))
        )
    })
}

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
