//! Telling a series' missing heights from its true ones.

use bstr::ByteSlice;
use keel_core::Result;
use keel_geo::text;

/// What networks and spreadsheets write for a missing height.
const GAP_WORDS: [&str; 8] = ["", "-", "mm", "na", "n/a", "#n/a", "nan", "null"];
const GAP_NUMBERS: [f64; 6] = [9999.0, -9999.0, 99999.0, -99999.0, -999.0, -32767.0];

/// A height in a file.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// NaN for a word.
    metres: f64,
    /// It is written as a gap is.
    is_mark: bool,
}

impl Reading {
    /// `metres` is the field as a height, which a mark need not be.
    pub(crate) fn new(field: &[u8], metres: impl FnOnce() -> Result<f64>) -> Result<Self> {
        if GAP_WORDS.iter().any(|word| field.eq_ignore_ascii_case(word.as_bytes())) {
            return Ok(Self { metres: f64::NAN, is_mark: true });
        }
        let number = text::number(&field.replace(",", "."), "");
        let is_mark = number.is_ok_and(|number| GAP_NUMBERS.contains(&number));
        Ok(Self { metres: if is_mark { metres().unwrap_or(f64::NAN) } else { metres()? }, is_mark })
    }
}

/// The times and metres that are no gaps. A tide in millimetres does pass through −999, so a mark
/// counts as a height if it is no further from its neighbours than they are from theirs.
pub(crate) fn without_gaps<Time: Copy>(samples: &[(Time, Reading)]) -> Vec<(Time, f64)> {
    let is_height = |nth: usize| {
        let beside = |offset: isize| {
            let (_, reading) = samples.get(nth.checked_add_signed(offset)?)?;
            (!reading.is_mark).then_some(reading.metres)
        };
        let fits = |(before, after): (f64, f64)| {
            let step = |near: f64, far: Option<f64>| far.map_or(0.0, |far| (near - far).abs());
            let leeway = step(before, beside(-2)).max(step(after, beside(2)));
            let range = before.min(after) - leeway..=before.max(after) + leeway;
            range.contains(&samples[nth].1.metres)
        };
        beside(0).is_some() || beside(-1).zip(beside(1)).is_some_and(fits)
    };
    let kept = (0..samples.len()).filter(|nth| is_height(*nth));
    kept.map(|nth| (samples[nth].0, samples[nth].1.metres)).collect()
}
