//! Sharing matrices with PyTorch, CuPy, NumPy and others without a copy, by DLPack 1.
//!
//! DLPack says nothing about when the data is ready. Use one stream on both sides, as happens by
//! default, or wait before handing a matrix over.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use keel_core::{Buffer, Device, DeviceChoice, Error, Place, Result, View, ViewMut, require};

use crate::{Element, Kind};

/// DLPack's `DLManagedTensorVersioned`, with its `DLTensor` spelled out.
#[derive(Debug)]
#[repr(C)]
pub struct ManagedTensor {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    data_type: DataType,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const READ_ONLY: u64 = 1;

/// A tensor that another library lent. Dropping it waits for the device, and gives it back.
#[derive(Debug)]
pub struct Imported {
    tensor: NonNull<ManagedTensor>,
    device: Device,
    kind: Kind,
    start: *mut c_void,
    shape: (usize, usize),
    stride: usize,
}

// SAFETY: DLPack lets any thread use a tensor and call its deleter.
unsafe impl Send for Imported {}

/// The tensor comes first, so that its address is also that of the whole.
#[repr(C)]
struct Exported {
    tensor: ManagedTensor,
    shape: [i64; 2],
    strides: [i64; 2],
    _owner: Box<dyn Send>,
}

/// Hands a buffer over as a tensor of two dimensions, whose deleter frees it.
pub fn export<T: Element>(buffer: Buffer<T>) -> NonNull<ManagedTensor> {
    let tensor = describe(buffer.view());
    lend(tensor, Box::new(buffer))
}

/// Hands a view over as a tensor of two dimensions, whose deleter drops `owner`.
///
/// # Safety
/// The view's memory is writable, and stays valid until the deleter is called.
pub unsafe fn export_view<T: Element>(
    view: View<'_, T>,
    owner: Box<dyn Send>,
) -> NonNull<ManagedTensor> {
    lend(describe(view), owner)
}

fn describe<T: Element>(view: View<'_, T>) -> Box<Exported> {
    unsafe extern "C" fn delete(tensor: *mut ManagedTensor) {
        // SAFETY: `lend` made the tensor from this box, and DLPack calls a deleter once.
        drop(unsafe { Box::from_raw(tensor.cast::<Exported>()) });
    }
    let gpu = match view.place() {
        Place::Device(device) => device.gpu_info(),
        _ => None,
    };
    let tensor = ManagedTensor {
        major: 1,
        minor: 0,
        context: ptr::null_mut(),
        deleter: Some(delete),
        flags: 0,
        data: if view.is_empty() { ptr::null_mut() } else { view.as_ptr().cast_mut().cast() },
        device_type: if gpu.is_some() { CUDA } else { CPU },
        device_id: gpu.map_or(0, |gpu| gpu.ordinal as i32),
        dimensions: 2,
        data_type: DataType::of(T::KIND),
        shape: ptr::null_mut(),
        strides: ptr::null_mut(),
        byte_offset: 0,
    };
    let (shape, strides) =
        (<[usize; 2]>::from(view.shape()).map(|n| n as i64), [view.stride() as i64, 1]);
    Box::new(Exported { tensor, shape, strides, _owner: Box::new(()) })
}

fn lend(mut exported: Box<Exported>, owner: Box<dyn Send>) -> NonNull<ManagedTensor> {
    exported._owner = owner;
    let exported = NonNull::from(Box::leak(exported));
    let whole = exported.as_ptr();
    // SAFETY: the box is alive until the deleter runs, and so are the arrays inside it.
    unsafe {
        (*whole).tensor.shape = (&raw mut (*whole).shape).cast();
        (*whole).tensor.strides = (&raw mut (*whole).strides).cast();
    }
    exported.cast()
}

impl DataType {
    fn of(kind: Kind) -> Self {
        let (integer, float) = (0, 2);
        Self {
            code: if kind == Kind::I32 { integer } else { float },
            bits: 8 * kind.size() as u8,
            lanes: 1,
        }
    }
}

impl Imported {
    /// Takes over a writable tensor of up to two dimensions whose rows have no gaps. A vector
    /// becomes one row. If this fails, the tensor is still the caller's.
    ///
    /// # Safety
    /// `tensor` is a valid DLPack tensor that the caller owns.
    pub unsafe fn new(tensor: NonNull<ManagedTensor>) -> Result<Self> {
        // SAFETY: the caller's promise. Only the version is read before it is known.
        let major = unsafe { tensor.cast::<u32>().read() };
        require!(major == 1, "the tensor is of DLPack {major}, but Keel reads DLPack 1");
        // SAFETY: the caller's promise.
        let given = unsafe { tensor.as_ref() };
        require!(given.flags & READ_ONLY == 0, "the tensor is read-only");
        let kinds = [Kind::I32, Kind::F32, Kind::F64];
        let kind = kinds.into_iter().find(|kind| DataType::of(*kind) == given.data_type);
        let DataType { code, bits, lanes } = given.data_type;
        let kind = kind.ok_or_else(|| {
            Error::InvalidArgument(format!(
                "the tensor's type (code {code}, {bits} bits, {lanes} lane(s)) is not int32, float32 or float64"
            ))
        })?;
        let dimensions = given.dimensions;
        require!(
            (0..=2).contains(&dimensions),
            "the tensor has {dimensions} dimensions, not up to 2"
        );
        require!(dimensions == 0 || !given.shape.is_null(), "the tensor has no shape");
        let from_end = |array: *mut i64, nth: i32| {
            // SAFETY: the caller's promise that the array has an entry for each dimension.
            (!array.is_null() && nth <= dimensions)
                .then(|| unsafe { *array.add((dimensions - nth) as usize) })
        };
        let [cols, rows] = [1, 2].map(|nth| from_end(given.shape, nth).unwrap_or(1));
        require!(rows >= 0 && cols >= 0, "the tensor's shape is {rows} x {cols}");
        let step = from_end(given.strides, 1).filter(|_| cols > 1 && rows > 0).unwrap_or(1);
        let stride = from_end(given.strides, 2).filter(|_| rows > 1 && cols > 0).unwrap_or(cols);
        require!(
            step == 1 && stride >= cols,
            "the tensor's strides are ({stride}, {step}), but rows must be contiguous and apart; \
             make a contiguous copy, or pass the transpose"
        );
        let choice = match (given.device_type, usize::try_from(given.device_id)) {
            (CPU | CUDA_HOST, _) => DeviceChoice::Cpu,
            (CUDA, Ok(ordinal)) => DeviceChoice::Gpu(ordinal),
            (other, _) => {
                let id = given.device_id;
                return Err(Error::InvalidArgument(format!(
                    "DLPack device ({other}, {id}) is no CPU or CUDA GPU"
                )));
            }
        };
        let offset = if given.data.is_null() { 0 } else { given.byte_offset as usize };
        require!(
            given.data.addr().checked_add(offset).is_some(),
            "the tensor's byte offset of {offset} leaves the address space"
        );
        let start = given.data.wrapping_byte_add(offset);
        let [rows, cols, stride] = [rows, cols, stride].map(|n| n as usize);
        // SAFETY: the caller's promise; the view is only made for its checks.
        unsafe {
            match kind.size() {
                4 => View::<u32>::from_raw(start.cast(), rows, cols, stride, Place::Host)
                    .map(drop)?,
                _ => View::<u64>::from_raw(start.cast(), rows, cols, stride, Place::Host)
                    .map(drop)?,
            }
        }
        Ok(Self { device: Device::open(choice)?, tensor, kind, start, shape: (rows, cols), stride })
    }

    /// The element type.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The device that holds the memory.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The tensor's elements, if they are `T`s.
    pub fn view_mut<T: Element>(&mut self) -> Result<ViewMut<'_, T>> {
        require!(T::KIND == self.kind, "the tensor holds {:?}, not {:?}", self.kind, T::KIND);
        let ((rows, cols), place) = (self.shape, Place::Device(&self.device));
        // SAFETY: the tensor is ours until we are dropped, which waits for the work on it.
        unsafe { ViewMut::from_raw(self.start.cast(), rows, cols, self.stride, place) }
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        // The lender may reuse the memory at once. If waiting fails, the work is gone too.
        _ = self.device.wait_for_work();
        // SAFETY: we own the tensor, and nothing uses it any more.
        unsafe {
            if let Some(deleter) = self.tensor.as_ref().deleter {
                deleter(self.tensor.as_ptr());
            }
        }
    }
}
