//! The `--long` options, for what easyWave lacks.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use keel_core::{Error, Result, require};

use super::flags::{Job, Mode};

struct LongOption {
    name: &'static str,
    /// Empty for a switch.
    value: &'static str,
    only_for: Option<Mode>,
    meaning: &'static str,
    set: fn(&mut Job, &OsStr) -> Result<()>,
}

macro_rules! options {
    ($($name:literal $value:literal $only_for:expr, $meaning:literal, |$job:pat_param, $word:pat_param| $set:expr;)+) => {
        &[$(LongOption {
            name: $name,
            value: $value,
            only_for: $only_for,
            meaning: $meaning,
            set: |$job, $word| {
                $set;
                Ok(())
            },
        }),+]
    };
}

const SINGLE: Option<Mode> = Some(Mode::Single);
const ENSEMBLE: Option<Mode> = Some(Mode::Ensemble);

const OPTIONS: &[LongOption] = options! {
    "sources" "FILE" ENSEMBLE, "The scenarios, as lines of: file [weight [name]], or CSV (required)", |job, v| job.source = Some(v.into());
    "exceed" "M,M,..." ENSEMBLE, "Map the probability of exceeding these heights [0.1,0.3,1,3]", |job, v| job.thresholds = Some(heights(v)?);
    "restart" "" ENSEMBLE, "Drop an earlier run's progress rather than resume it", |job, _| job.restart = true;
    "device" "DEVICE" None, "auto, cpu, cuda or cuda:N [KEEL_DEVICE, or else auto]", |job, v| job.named_device = Some(v.to_string_lossy().parse()?);
    "region" "W/E/S/N" None, "Read only this part of the grid; it may cross 180", |job, v| job.parameters.selection.region = Some(v.to_string_lossy().parse()?);
    "resolution" "STEP" None, "Read only nodes this far apart: degrees, or as 4m or 30s", |job, v| job.parameters.selection.resolution = Some(degrees(v)?);
    "periodic" "" None, "Join the ends of a 360-degree grid [unless it is Surfer 6]", |job, _| job.parameters.periodic = Some(true);
    "no-periodic" "" None, "Leave them open", |job, _| job.parameters.periodic = Some(false);
    "step" "SEC" None, "Time step, with any fraction", |job, v| job.parameters.time_step = number(&v.to_string_lossy())?;
    "timed" "" None, "Let faults slip at their rupture times and over their rise times", |job, _| job.parameters.timed_rupture = true;
    "horizontal" "" None, "Add the uplift from horizontal motion of a sloping sea floor", |job, _| job.parameters.horizontal_motion = true;
    "kajiura" "" None, "Smooth the uplift as the water column does", |job, _| job.parameters.kajiura_filter = true;
    "netcdf" "FILE" SINGLE, "Also write maxima, arrival times and gauges as NetCDF", |job, v| job.outputs.netcdf = Some(v.into());
    "netcdf-frames" "" SINGLE, "Put the frames in that file, not in files of their own", |job, _| job.outputs.frames_in_netcdf = true;
    "plot" "FILE.png" None, "Draw the results", |job, v| job.outputs.picture = Some(v.into());
    "observed" "GAUGE=FILE" SINGLE, "Draw these seconds and metres over a gauge; may be repeated", |job, v| job.observed.push(observed(v)?);
};

/// Applies `word` if it is one of the options, taking its value from after `=` or from `rest`.
pub(super) fn apply<'a>(
    job: &mut Job,
    word: &OsStr,
    rest: &mut impl Iterator<Item = &'a OsString>,
) -> Result<bool> {
    let Some(word) = word.as_bytes().strip_prefix(b"--").map(OsStr::from_bytes) else {
        return Ok(false);
    };
    let (name, attached) =
        split_at_equals(word).map_or((word, None), |(name, value)| (name, Some(value)));
    let Some(option) = OPTIONS.iter().find(|option| name == option.name) else { return Ok(false) };
    let name = option.name;
    let other = if job.mode == Mode::Single { "an ensemble" } else { "a single run" };
    require!(option.only_for.is_none_or(|mode| mode == job.mode), "--{name} is only for {other}");
    require!(attached.is_none() || !option.value.is_empty(), "--{name} takes no value");
    let value = match option.value {
        "" => Some(OsStr::new("")),
        _ => attached
            .or_else(|| rest.next().map(OsString::as_os_str).filter(|value| !Job::is_flag(value))),
    };
    let value =
        value.ok_or_else(|| Error::InvalidArgument(format!("--{name} needs {}", option.value)))?;
    (option.set)(job, value)
        .map(|()| true)
        .map_err(|error| Error::InvalidArgument(format!("--{name}: {error}")))
}

pub(super) fn usage(mode: Mode) -> String {
    let mut text = String::new();
    for option in OPTIONS.iter().filter(|option| option.only_for.is_none_or(|only| only == mode)) {
        _ = writeln!(
            text,
            "  {:<22}{}",
            format!("--{} {}", option.name, option.value),
            option.meaning
        );
    }
    text
}

fn split_at_equals(word: &OsStr) -> Option<(&OsStr, &OsStr)> {
    let mut parts = word.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    parts.next().zip(parts.next())
}

fn number(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| Error::InvalidArgument(format!("`{text}` is not a number")))
}

fn heights(list: &OsStr) -> Result<Vec<f64>> {
    list.to_string_lossy().split(',').map(number).collect()
}

/// With GMT's units.
fn degrees(step: &OsStr) -> Result<f64> {
    let step = step.to_string_lossy();
    let mut units = [('d', 1.0), ('m', 60.0), ('s', 3600.0)].into_iter();
    let (digits, parts) = units
        .find_map(|(unit, parts)| Some((step.strip_suffix(unit)?, parts)))
        .unwrap_or((&step, 1.0));
    Ok(number(digits)? / parts)
}

fn observed(word: &OsStr) -> Result<(OsString, OsString)> {
    let parts = split_at_equals(word).map(|(gauge, file)| (gauge.into(), file.into()));
    parts.ok_or_else(|| {
        Error::InvalidArgument(format!("expected GAUGE=FILE, not `{}`", word.display()))
    })
}
