//! The families of operations.

use keel_core::{Error, Place, Result, Stream, View, require};
use keel_matrix::{
    Blend, Factor, Function, Indices, Input, Precision, Random, Real, RowFunction, Update,
};

use super::numbers::*;
use super::{with_element, with_real};
use crate::device::resolve;
use crate::ffi;
use crate::memory::{KEEL_TYPE_BYTE, keel_view};
use crate::status::{guard, keel_status};

/// Indices in a device's memory, and how to read them. It never grows.
#[repr(C)]
pub struct keel_indices {
    /// `int32_t`s in any shape without gaps.
    pub values: keel_view,
    /// What they select.
    pub select: keel_select,
    /// What one outside the matrix means.
    pub outside: keel_outside,
}

/// A place in a sequence of random numbers: any seed, and at first position 0. It never grows.
#[repr(C)]
pub struct keel_random {
    /// Chooses the sequence.
    pub seed: u64,
    /// How far it has been used.
    pub position: u64,
}

/// No function has more inputs.
const MOST_INPUTS: usize = 4;

/// A view, and the current stream of its device.
unsafe fn with_stream<'a>(view: *const keel_view, name: &str) -> Result<(&'a keel_view, Stream)> {
    // SAFETY: keel.h's rule for pointers.
    let view = unsafe { ffi::borrow(view, name)? };
    Ok((view, resolve(view.device)?.current_stream()))
}

unsafe fn typed<'a, T: Real>(view: *const keel_view, name: &str) -> Result<View<'a, T>> {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    unsafe { ffi::borrow(view, name)?.typed(name) }
}

/// The first `count` entries are the inputs. An array spares each call an allocation.
unsafe fn typed_inputs<'a, T: Real>(
    inputs: *const keel_view,
    count: usize,
) -> Result<[View<'a, T>; MOST_INPUTS]> {
    require!(count <= MOST_INPUTS, "no operation takes {count} inputs");
    let mut views = [View::from(&[][..]); MOST_INPUTS];
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    unsafe {
        for (view, input) in views.iter_mut().zip(ffi::slice(inputs, count, "inputs")?) {
            *view = input.typed("inputs")?;
        }
    }
    Ok(views)
}

/// Sets each element of `target` to `function` of the inputs' elements and of `a` and `b`.
///
/// An input has the target's shape, or one row that serves every row, or one column that serves
/// every column, or one element. It may be exactly the target, but not overlap it otherwise.
/// As in all `keel_matrix_*` calls, operands are on one device and of one type, `float` or
/// `double`, and nothing outside the target is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_map(
    target: *const keel_view,
    function: keel_map_function,
    inputs: *const keel_view,
    input_count: usize,
    a: f64,
    b: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_map", || unsafe {
        let ((target, stream), function) =
            (with_stream(target, "target")?, Function::try_from(function)?);
        let scalars = &[a, b][..function.scalars()];
        with_real!(target.r#type, {
            let inputs = typed_inputs::<T>(inputs, input_count)?.map(Input::View);
            keel_matrix::map(
                &stream,
                target.typed_mut("target")?,
                function,
                &inputs[..input_count],
                scalars,
            )
        })
    })
}

/// Sets each row of `target` to `function` of the inputs' rows and of `a`. The inputs have the
/// target's shape, and may be exactly the target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_map_rows(
    target: *const keel_view,
    function: keel_row_function,
    inputs: *const keel_view,
    input_count: usize,
    a: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_map_rows", || unsafe {
        let ((target, stream), function) =
            (with_stream(target, "target")?, RowFunction::try_from(function)?);
        let scalars = &[a][..function.scalars()];
        with_real!(target.r#type, {
            let inputs = typed_inputs::<T>(inputs, input_count)?.map(Input::View);
            keel_matrix::map_rows(
                &stream,
                target.typed_mut("target")?,
                function,
                &inputs[..input_count],
                scalars,
            )
        })
    })
}

/// `target = alpha * reduction + beta * target`; here and below, a `beta` of 0 ignores what the
/// target held. A column gets a result for each row, a row one for each column, and a single
/// element one for everything. One device gives the same bits on every run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_reduce(
    target: *const keel_view,
    reduction: keel_reduction,
    inputs: *const keel_view,
    input_count: usize,
    alpha: f64,
    beta: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_reduce", || unsafe {
        let ((target, stream), blend) = (with_stream(target, "target")?, Blend { alpha, beta });
        with_real!(target.r#type, {
            let inputs = &typed_inputs::<T>(inputs, input_count)?[..input_count];
            keel_matrix::reduce(
                &stream,
                target.typed_mut("target")?,
                reduction.try_into()?,
                inputs,
                blend,
            )
        })
    })
}

/// The reduction of all elements. Waits for the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_reduce_to_host(
    reduction: keel_reduction,
    inputs: *const keel_view,
    input_count: usize,
    result: *mut f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_reduce_to_host", || unsafe {
        require!(input_count > 0, "there are no inputs");
        let (first, stream) = with_stream(inputs, "inputs")?;
        ffi::set(result, "result", || {
            with_real!(first.r#type, {
                let inputs = &typed_inputs::<T>(inputs, input_count)?[..input_count];
                keel_matrix::reduce_to_host(&stream, reduction.try_into()?, inputs)
            })
        })
    })
}

/// Stores the column of each row's greatest element in the consecutive `int32_t`s of `target`:
/// the first on ties, NaN aside, and -1 for a row that has nothing else.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_find_row_peaks(
    target: *const keel_view,
    input: *const keel_view,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_find_row_peaks", || unsafe {
        let ((target, stream), input) =
            (with_stream(target, "target")?, ffi::borrow(input, "input")?);
        let target = target.typed_mut("target")?;
        with_real!(
            input.r#type,
            keel_matrix::find_row_peaks::<T>(&stream, target, input.typed("input")?)
        )
    })
}

fn update_of(update: keel_update, factor: f64) -> Result<Update> {
    match update {
        KEEL_UPDATE_ASSIGN => Ok(Update::Assign),
        KEEL_UPDATE_ADD => Ok(Update::Add(factor)),
        KEEL_UPDATE_MULTIPLY => Ok(Update::Multiply),
        _ => Err(Error::InvalidArgument(format!("no Update has the number {update}"))),
    }
}

impl keel_indices {
    unsafe fn numbers<'a>(&self) -> Result<Indices<'a>> {
        // SAFETY: keel.h's rule for pointers covers those in views.
        let values = unsafe { self.values.typed("indices")? };
        Ok(Indices { select: self.select.try_into()?, values, outside: self.outside.try_into()? })
    }

    unsafe fn addresses<'a>(&self) -> Result<View<'a, usize>> {
        let keel_view { data, rows, cols, r#type, device, .. } = self.values;
        let fits = r#type == KEEL_TYPE_BYTE && rows == 1 && cols.is_multiple_of(size_of::<usize>());
        require!(fits, "addresses must be one row of whole pointers, viewed as bytes");
        let count = cols / size_of::<usize>();
        // SAFETY: keel.h's rule for pointers covers those in views.
        unsafe { View::from_raw(data.cast(), 1, count, count, Place::Device(resolve(device)?)) }
    }
}

/// Updates each element of `target` with the one of `source` that `indices` selects for it.
/// A bad index is skipped, and gives `KEEL_ERROR_INVALID_DATA` once the work is done: from this
/// call on the CPU, and from the next call that waits for the stream on a GPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_gather(
    target: *const keel_view,
    source: *const keel_view,
    indices: *const keel_indices,
    update: keel_update,
    factor: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views and among the indices.
    guard("keel_matrix_gather", || unsafe {
        let ((target, stream), indices) =
            (with_stream(target, "target")?, ffi::borrow(indices, "indices")?);
        let update = update_of(update, factor)?;
        with_real!(target.r#type, {
            let target = target.typed_mut::<T>("target")?;
            match indices.select {
                KEEL_SELECT_ADDRESSES => keel_matrix::gather_from_addresses(
                    &stream,
                    target,
                    indices.addresses()?,
                    update,
                ),
                _ => keel_matrix::gather(
                    &stream,
                    target,
                    typed(source, "source")?,
                    indices.numbers()?,
                    update,
                ),
            }
        })
    })
}

/// Updates the elements of `target` that `indices` selects with those of `source`. Rows must be
/// selected at most once. Cells can only be added to; they may repeat, and if `source` is null
/// each gains `factor`. A bad index is handled as in `keel_matrix_gather`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_scatter(
    target: *const keel_view,
    source: *const keel_view,
    indices: *const keel_indices,
    update: keel_update,
    factor: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views and among the indices.
    guard("keel_matrix_scatter", || unsafe {
        let (indices, update) = (ffi::borrow(indices, "indices")?, update_of(update, factor)?);
        if indices.select == KEEL_SELECT_ADDRESSES {
            let ((source, stream), addresses) =
                (with_stream(source, "source")?, indices.addresses()?);
            return with_real!(source.r#type, {
                keel_matrix::scatter_to_addresses::<T>(
                    &stream,
                    addresses,
                    source.typed("source")?,
                    update,
                )
            });
        }
        let (target, stream) = with_stream(target, "target")?;
        with_real!(target.r#type, {
            let source = (!source.is_null()).then(|| typed::<T>(source, "source")).transpose()?;
            keel_matrix::scatter(
                &stream,
                target.typed_mut("target")?,
                source,
                indices.numbers()?,
                update,
            )
        })
    })
}

/// `target = alpha * transpose(source) + beta * target`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_transpose(
    target: *const keel_view,
    source: *const keel_view,
    alpha: f64,
    beta: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_transpose", || unsafe {
        let ((target, stream), blend) = (with_stream(target, "target")?, Blend { alpha, beta });
        with_real!(target.r#type, {
            keel_matrix::transpose::<T>(
                &stream,
                target.typed_mut("target")?,
                typed(source, "source")?,
                blend,
            )
        })
    })
}

/// Rewrites one triangle of a matrix in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_set_triangle(
    matrix: *const keel_view,
    triangle: keel_triangle,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_set_triangle", || unsafe {
        let ((matrix, stream), triangle) = (with_stream(matrix, "matrix")?, triangle.try_into()?);
        with_real!(
            matrix.r#type,
            keel_matrix::set_triangle::<T>(&stream, matrix.typed_mut("matrix")?, triangle)
        )
    })
}

/// Copies to another of the types `int32_t`, `float` and `double`, on one device. To `int32_t`,
/// values are truncated and saturate, and NaN gives 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_convert(
    target: *const keel_view,
    source: *const keel_view,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_convert", || unsafe {
        let ((target, stream), source) =
            (with_stream(target, "target")?, ffi::borrow(source, "source")?);
        with_element!(To = target.r#type, {
            let target = target.typed_mut::<To>("target")?;
            with_element!(
                From = source.r#type,
                keel_matrix::convert(&stream, target, source.typed::<From>("source")?)
            )
        })
    })
}

/// `target = alpha * left * right + beta * target`. `flags` is 0 or a sum of `KEEL_TRANSPOSE_*`
/// and at most one of `KEEL_ALLOW_TF32` and `KEEL_FORCE_SGEMM`.
/// A GPU needs cuBLAS 12 or 13, which is opened on the first product.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_multiply(
    target: *const keel_view,
    left: *const keel_view,
    right: *const keel_view,
    flags: u32,
    alpha: f64,
    beta: f64,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_multiply", || unsafe {
        let precision = match flags & !(KEEL_TRANSPOSE_LEFT | KEEL_TRANSPOSE_RIGHT) {
            0 => Precision::Full,
            KEEL_ALLOW_TF32 => Precision::Tf32,
            KEEL_FORCE_SGEMM => Precision::Sgemm,
            _ => {
                return Err(Error::InvalidArgument(format!(
                    "{flags} is not a sum of product flags that go together"
                )));
            }
        };
        let ((target, stream), blend) = (with_stream(target, "target")?, Blend { alpha, beta });
        with_real!(target.r#type, {
            let factor = |view, name, flag: u32| {
                typed::<T>(view, name).map(if flags & flag == 0 {
                    Factor::Plain
                } else {
                    Factor::Transposed
                })
            };
            let left = factor(left, "left", KEEL_TRANSPOSE_LEFT)?;
            let right = factor(right, "right", KEEL_TRANSPOSE_RIGHT)?;
            keel_matrix::multiply(
                &stream,
                target.typed_mut("target")?,
                left,
                right,
                blend,
                precision,
            )
        })
    })
}

/// Fills `target` with the next numbers of `random`, and moves it past them. They depend on the
/// target's shape and type, but not on its stride, address or device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_matrix_fill_random(
    target: *const keel_view,
    distribution: keel_distribution,
    random: *mut keel_random,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers, which covers those in views.
    guard("keel_matrix_fill_random", || unsafe {
        let (target, stream) = with_stream(target, "target")?;
        let &keel_random { seed, position } = ffi::borrow(random, "random")?;
        let mut state = Random { seed, position };
        with_real!(
            target.r#type,
            state.fill::<T>(&stream, target.typed_mut("target")?, distribution.try_into()?)
        )?;
        ffi::set(random, "random", || Ok(keel_random { seed, position: state.position }))
    })
}
