//! The tsunami solver's settings.

use std::ffi::c_char;

use keel_core::Result;
use keel_wave::{Outputs, Parameters};

use crate::device::{KEEL_DEVICE_DEFAULT, keel_device};
use crate::ffi;
use crate::status::{guard, keel_status};

/// The settings of a simulation. Start from `keel_wave_options_init`, which gives easyWave's
/// defaults. Each field names its easyWave flag.
#[repr(C)]
pub struct keel_wave_options {
    /// Set by `keel_wave_options_init`.
    pub size: usize,
    /// Where to run.
    pub device: keel_device,
    /// CPU threads of the solver's own; 0 shares Keel's.
    pub threads: u32,
    /// Non-zero includes the Coriolis force (-coriolis).
    pub coriolis: i32,
    /// Non-zero lowers faults that stick out of the ground to 10 km (-adjust_ztop).
    pub lower_faults: i32,
    /// Seconds a step; 0 chooses a stable one (-step).
    pub time_step: f64,
    /// Shallower water is deepened to this many metres (-min_depth).
    pub min_depth: f64,
    /// Uplift below this share of its peak is dropped (-ssh0_rel).
    pub source_cut_relative: f64,
    /// Uplift below this many metres is dropped; of two cuts the smaller holds (-ssh0_abs).
    pub source_cut_absolute: f64,
    /// Metres that count as an arrival; 0: none; negative: share of the peak uplift (-ssh_arrival).
    pub arrival_height: f64,
    /// Smaller heights are set to 0 in every step (-ssh_zero).
    pub zero_height: f64,
    /// The window grows to hold every node that has exceeded this height (-ssh_clip).
    pub window_height: f64,
    /// Seconds between gauge samples; 0 keeps no series (-poi_dt_out).
    pub gauge_interval: f64,
    /// How many kilometres a gauge may move to reach a node (-poi_search_dist).
    pub gauge_search_distance: f64,
    /// The least depth of that node (-poi_min_depth).
    pub gauge_min_depth: f64,
    /// The greatest depth of that node (-poi_max_depth).
    pub gauge_max_depth: f64,
}

/// Which files `keel_wave_run` writes. Start from `keel_wave_outputs_init`.
#[repr(C)]
pub struct keel_wave_outputs {
    /// Set by `keel_wave_outputs_init`.
    pub size: usize,
    /// The start of every file's path; null means "eWave" (-label).
    pub label: *const c_char,
    /// Seconds between frames, rounded up to whole steps; 0 writes none (-propagation).
    pub frame_interval: f64,
    /// Smaller heights are written as 9999 in frames (-ssh_transparency).
    pub transparency: f64,
    /// Seconds of real time between early copies of the final files; 0 writes none (-dump).
    pub dump_interval: f64,
}

/// Converts both ways, naming each of the plain numbers once.
macro_rules! mirror_parameters {
    ($($field:ident),+) => {
        impl keel_wave_options {
            fn defaults(size: usize) -> Self {
                let Parameters { coriolis, lower_faults, threads, $($field,)+ .. } = Parameters::default();
                let (coriolis, lower_faults) = (coriolis.into(), lower_faults.into());
                Self { size, device: KEEL_DEVICE_DEFAULT, threads: threads as u32, coriolis, lower_faults, $($field),+ }
            }

            fn parameters(&self) -> Parameters {
                let mut parameters = Parameters::default();
                parameters.threads = self.threads as usize;
                parameters.coriolis = self.coriolis != 0;
                parameters.lower_faults = self.lower_faults != 0;
                $(parameters.$field = self.$field;)+
                parameters
            }
        }
    };
}

mirror_parameters!(
    time_step,
    min_depth,
    source_cut_relative,
    source_cut_absolute,
    arrival_height,
    zero_height,
    window_height,
    gauge_interval,
    gauge_search_distance,
    gauge_min_depth,
    gauge_max_depth
);

impl keel_wave_outputs {
    fn defaults(size: usize) -> Self {
        let Outputs { frame_interval, transparency, dump_interval, .. } = Outputs::default();
        Self { size, label: std::ptr::null(), frame_interval, transparency, dump_interval }
    }
}

pub(crate) unsafe fn read_options(
    options: *const keel_wave_options,
) -> Result<(Parameters, keel_device)> {
    // SAFETY: keel.h's rule for pointers.
    let options = unsafe { ffi::options(options, "options", keel_wave_options::defaults(0))? };
    Ok((options.parameters(), options.device))
}

pub(crate) unsafe fn read_outputs(outputs: *const keel_wave_outputs) -> Result<Outputs> {
    // SAFETY: keel.h's rule for pointers.
    let given = unsafe { ffi::options(outputs, "outputs", keel_wave_outputs::defaults(0))? };
    let mut outputs = Outputs::default();
    if !given.label.is_null() {
        // SAFETY: as above.
        outputs.label = unsafe { ffi::path(given.label, "label")? }.into();
    }
    outputs.frame_interval = given.frame_interval;
    outputs.transparency = given.transparency;
    outputs.dump_interval = given.dump_interval;
    Ok(outputs)
}

/// Sets the defaults. Pass `sizeof *options` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_options_init(
    options: *mut keel_wave_options,
    size: usize,
) -> keel_status {
    let defaults = || Ok(keel_wave_options::defaults(size));
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_options_init", || unsafe {
        ffi::set_sized(options, size, "options", defaults)
    })
}

/// Sets the defaults. Pass `sizeof *outputs` as `size`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_wave_outputs_init(
    outputs: *mut keel_wave_outputs,
    size: usize,
) -> keel_status {
    let defaults = || Ok(keel_wave_outputs::defaults(size));
    // SAFETY: keel.h's rule for pointers.
    guard("keel_wave_outputs_init", || unsafe {
        ffi::set_sized(outputs, size, "outputs", defaults)
    })
}
