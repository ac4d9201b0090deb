//! The per-operation profile.

use std::ffi::c_char;

use keel_core::profile;

use crate::ffi;
use crate::status::{guard, keel_status};

/// The totals of one operation. It never grows.
#[repr(C)]
pub struct keel_profile_entry {
    /// Such as "copy.upload".
    pub name: [c_char; 112],
    /// How often it ran.
    pub calls: u64,
    /// How long it took in all, on its device.
    pub seconds: f64,
}

/// Turns the profile on (non-zero) or off for the whole process. It starts off.
#[unsafe(no_mangle)]
pub extern "C" fn keel_profile_set_enabled(enabled: i32) {
    profile::set_enabled(enabled != 0);
}

/// Forgets everything measured so far.
#[unsafe(no_mangle)]
pub extern "C" fn keel_profile_reset() {
    profile::reset();
}

/// Stores up to `capacity` entries, sorted by name, and in `count` how many there are.
/// Waits for timed GPU work. `entries` may be null if `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keel_profile_read(
    entries: *mut keel_profile_entry,
    capacity: usize,
    count: *mut usize,
) -> keel_status {
    guard("keel_profile_read", || {
        // SAFETY: keel.h's rule for pointers.
        let (places, count) =
            unsafe { (ffi::outputs(entries, capacity, "entries")?, ffi::output(count, "count")?) };
        let entries = profile::entries()?;
        for (place, entry) in places.iter_mut().zip(&entries) {
            let (name, seconds) = (ffi::fixed_text(&entry.name), entry.time.as_secs_f64());
            place.write(keel_profile_entry { name, calls: entry.calls, seconds });
        }
        count.write(entries.len());
        Ok(())
    })
}
