//! Noticing a column whose points or commas may group thousands, as a spreadsheet's formats do.

use bstr::ByteSlice;

/// The place of the first field such as `1.040`, if the column has no `mark` that must be a decimal
/// one, and also has hundreds without any mark, or if the table `has_other_decimals`.
pub(super) fn first_doubtful<'a>(
    fields: impl Iterator<Item = &'a [u8]>,
    mark: u8,
    has_other_decimals: bool,
) -> Option<usize> {
    let is_digits = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
    let (mut first, mut has_witness) = (None, has_other_decimals);
    for (place, field) in fields.enumerate() {
        let digits = field.trim_start_with(|sign| "+-−".contains(sign));
        match digits.split_once_str(&[mark]) {
            Some((whole @ [b'1'..=b'9', ..], group)) if whole.len() <= 3 && group.len() == 3 => {
                first = first.or(Some(place));
            }
            Some(_) => return None,
            // 999 is a common mark for a gap.
            None if digits.len() == 3 && is_digits(digits) => has_witness |= digits != b"999",
            None => {}
        }
    }
    first.filter(|_| has_witness)
}
