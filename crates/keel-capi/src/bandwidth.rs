//! The bandwidth bench.

use std::ffi::{CString, c_char};

use ::keel_bandwidth::{Case, Options, Report};

use crate::device::{KEEL_DEVICE_DEFAULT, keel_device, resolve};
use crate::ffi;
use crate::status::{guard, keel_status};

/// One of `KEEL_BANDWIDTH_FORMAT_*`.
pub type keel_bandwidth_format = i32;

/// For people, with the link and the notes.
pub const KEEL_BANDWIDTH_FORMAT_TABLE: keel_bandwidth_format = 0;
/// Everything, with the hardware.
pub const KEEL_BANDWIDTH_FORMAT_JSON: keel_bandwidth_format = 1;
/// A line for each row.
pub const KEEL_BANDWIDTH_FORMAT_CSV: keel_bandwidth_format = 2;
/// The tables of ATMI's pcie_bw example.
pub const KEEL_BANDWIDTH_FORMAT_ATMI: keel_bandwidth_format = 3;

/// Measured transfer rates.
pub struct keel_bandwidth {
    report: Report,
    /// Each row's label, and its reason for being skipped.
    words: Vec<(CString, Option<CString>)>,
    texts: [CString; 4],
}

/// What to measure. Start from `keel_bandwidth_options_init`.
#[repr(C)]
pub struct keel_bandwidth_options {
    /// Set by `keel_bandwidth_options_init`.
    pub size: usize,
    /// As `keel bandwidth --cases` takes them; null means all that suit the device.
    pub cases: *const c_char,
    /// The first size in bytes.
    pub min_bytes: usize,
    /// Sizes double up to this.
    pub max_bytes: usize,
    /// Timed samples of each case and size.
    pub repeats: u32,
    /// What to measure.
    pub device: keel_device,
}

/// One case at one size. GB are 10^9 bytes. Figures that were not measured are 0.
#[repr(C)]
pub struct keel_bandwidth_row {
    /// The case, and its peer if it has one. Valid until the results are freed.
    pub name: *const c_char,
    /// Why it was not measured, or null.
    pub skipped: *const c_char,
    /// Bytes a copy.
    pub bytes: usize,
    /// The median rate in GB/s.
    pub gbps: f64,
    /// The slowest sample's.
    pub min_gbps: f64,
    /// The fastest sample's.
    pub max_gbps: f64,
    /// The median time of one copy.
    pub microseconds: f64,
    /// The share of the link's theoretical rate.
    pub link_share: f64,
}

impl keel_bandwidth_options {
    fn defaults(size: usize) -> Self {
        let Options { sizes, repeats, .. } = Options::default();
        let (min_bytes, max_bytes) = (sizes[0], sizes[sizes.len() - 1]);
        Self {
            size,
            cases: std::ptr::null(),
            min_bytes,
            max_bytes,
            repeats: repeats as u32,
            device: KEEL_DEVICE_DEFAULT,
        }
    }
}

/// Sets the defaults: every case from 1 MiB to 1 GiB. Pass `sizeof *options` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_bandwidth_options_init(
    options: *mut keel_bandwidth_options,
    size: usize,
) -> keel_status {
    let defaults = || Ok(keel_bandwidth_options::defaults(size));
    // SAFETY: keel.h's rule for pointers.
    guard("keel_bandwidth_options_init", || unsafe {
        ffi::set_sized(options, size, "options", defaults)
    })
}

/// Measures, which by default takes some seconds. `options` may be null. Bytes that arrive wrong
/// give `KEEL_ERROR_INVALID_DATA`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_bandwidth_measure(
    options: *const keel_bandwidth_options,
    results: *mut *mut keel_bandwidth,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_bandwidth_measure", || unsafe {
        ffi::create(results, "results", || {
            let (given, mut options) = (
                ffi::options(options, "options", keel_bandwidth_options::defaults(0))?,
                Options::default(),
            );
            if !given.cases.is_null() {
                options.cases = Case::select(&ffi::text(given.cases, "cases")?.to_string_lossy())?;
            }
            options.sizes = ::keel_bandwidth::doubling(given.min_bytes, given.max_bytes);
            options.repeats = given.repeats as usize;
            let device = resolve(given.device)?;
            let report = ::keel_bandwidth::measure(
                device,
                &::keel_bandwidth::other_gpus(device, &options),
                &options,
            )?;
            let words = report.rows.iter().map(|row| {
                (ffi::owned_text(row.label()), row.skipped.as_ref().map(ffi::owned_text))
            });
            let texts = [report.table(), report.json(), report.csv(), report.atmi_table()]
                .map(ffi::owned_text);
            Ok(keel_bandwidth { words: words.collect(), texts, report })
        })
    })
}

/// How many rows there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_bandwidth_count_rows(
    results: *const keel_bandwidth,
    count: *mut usize,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_bandwidth_count_rows", || unsafe {
        ffi::set(count, "count", || Ok(ffi::borrow(results, "results")?.words.len()))
    })
}

/// One row; they go by case, then by size. Pass `sizeof *row` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_bandwidth_get_row(
    results: *const keel_bandwidth,
    index: usize,
    row: *mut keel_bandwidth_row,
    size: usize,
) -> keel_status {
    let read = |results: &keel_bandwidth| {
        let (row, (name, skipped)) =
            (ffi::pick(&results.report.rows, index, "row")?, &results.words[index]);
        let [gbps, min_gbps, max_gbps, microseconds, link_share] =
            [row.gbps, row.min_gbps, row.max_gbps, row.microseconds, row.link_share]
                .map(Option::unwrap_or_default);
        let (name, skipped) =
            (name.as_ptr(), skipped.as_ref().map_or(std::ptr::null(), |reason| reason.as_ptr()));
        Ok(keel_bandwidth_row {
            name,
            skipped,
            bytes: row.bytes,
            gbps,
            min_gbps,
            max_gbps,
            microseconds,
            link_share,
        })
    };
    // SAFETY: keel.h's rule for pointers.
    guard("keel_bandwidth_get_row", || unsafe {
        ffi::set_sized(row, size, "row", || read(ffi::borrow(results, "results")?))
    })
}

/// The results as text, which is valid until they are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_bandwidth_get_text(
    results: *const keel_bandwidth,
    format: keel_bandwidth_format,
    text: *mut *const c_char,
) -> keel_status {
    // SAFETY: keel.h's rule for pointers.
    guard("keel_bandwidth_get_text", || unsafe {
        ffi::set(text, "text", || {
            Ok(ffi::pick(&ffi::borrow(results, "results")?.texts, format as usize, "format")?
                .as_ptr())
        })
    })
}

/// Frees results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_bandwidth_free(results: *mut keel_bandwidth) {
    // SAFETY: keel.h's rule for pointers.
    unsafe { ffi::free("keel_bandwidth_free", results) }
}
