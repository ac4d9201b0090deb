//! Noticing a column whose points may group thousands, as many spreadsheets that save semicolons do.

use bstr::ByteSlice;

/// The place of the first field such as `1.040`, if the column has no point that must be a decimal
/// one, and also has hundreds without any point or a decimal comma.
pub(super) fn first_doubtful<'a>(fields: impl Iterator<Item = &'a [u8]>) -> Option<usize> {
    let is_digits = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
    let (mut first, mut has_witness) = (None, false);
    for (place, field) in fields.enumerate() {
        let digits = field.trim_start_with(|sign| "+-−".contains(sign));
        match digits.split_once_str(".") {
            Some((whole @ [b'1'..=b'9', ..], group)) if whole.len() <= 3 && group.len() == 3 => {
                first = first.or(Some(place));
            }
            Some(_) => return None,
            // 999 is a common mark for a gap.
            None if digits.len() == 3 && is_digits(digits) => has_witness |= digits != b"999",
            None => has_witness |= digits.contains(&b','),
        }
    }
    first.filter(|_| has_witness)
}
