//! The text forms: numbers between square brackets.

use std::fmt::Write;
use std::iter::repeat_n;

use keel_core::Result;

use super::{Matrix, Object, Source, invalid, reserve};
use crate::{Element, Kind};

/// No number needs as many characters, not even the largest `f64` written out.
const LONGEST_NUMBER: usize = 1100;

pub(super) fn read<T: Element>(input: &mut Source<'_>, object: Object) -> Result<Matrix<T>> {
    open_bracket(input)?;
    let mut matrix = Matrix { rows: 0, cols: 0, values: Vec::new() };
    // Kaldi lets only an integer array run over several lines.
    let ends_row = |byte| matches!(byte, b'\n' | b'\r' | b';') && T::KIND != Kind::I32;
    let mut word = Vec::new();
    loop {
        let next = input.skip_while(|byte| byte.is_ascii_whitespace() && !ends_row(byte))?;
        let in_row = matrix.values.len() - matrix.rows * matrix.cols;
        let Some(mark) = next.filter(|byte| *byte == b']' || ends_row(*byte)) else {
            let place =
                |text| invalid(format!("row {}, column {}: {text}", matrix.rows + 1, in_row + 1));
            let value = number(input, &mut word)?.map_err(place)?;
            reserve(&mut matrix.values, 1)?;
            matrix.values.push(value);
            continue;
        };
        input.next_if(|_| true)?;
        if object == Object::Vector && mark != b']' {
            return Err(invalid("a vector must be on one line; is this a matrix?"));
        } else if in_row > 0 && matrix.rows > 0 && in_row != matrix.cols {
            let (row, cols) = (matrix.rows + 1, matrix.cols);
            return Err(invalid(format!(
                "row {row} has {in_row} values, but those before have {cols}"
            )));
        } else if in_row > 0 || object == Object::Vector {
            (matrix.rows, matrix.cols) = (matrix.rows + 1, in_row);
        }
        if mark == b']' {
            input.next_if(|byte| byte == b'\r')?;
            input.next_if(|byte| byte == b'\n')?;
            return Ok(matrix);
        }
    }
}

pub(super) fn write<T: Element>(
    bytes: &mut Vec<u8>,
    lines: &[&[T]],
    object: Object,
    digits: usize,
) -> Result<()> {
    let (digits, mut scratch) = (if T::KIND == Kind::I32 { 10 } else { digits }, String::new());
    bytes.extend(if T::KIND == Kind::I32 { &b"["[..] } else { b" [" });
    for line in lines {
        bytes.extend(if object == Object::Matrix { &b"\n  "[..] } else { b" " });
        for value in line.iter().map(|value| value.widen()) {
            reserve(bytes, digits + 16)?;
            push_general(bytes, value, digits, &mut scratch);
            bytes.push(b' ');
        }
    }
    bytes.extend(if lines.is_empty() { &b" ]\n"[..] } else { b"]\n" });
    Ok(())
}

fn open_bracket(input: &mut Source<'_>) -> Result<()> {
    // Editors on Windows start a UTF-8 file with this mark.
    for expected in "\u{feff}".bytes() {
        input.next_if(|byte| byte == expected)?;
    }
    input.skip_while(|byte| byte.is_ascii_whitespace())?;
    match input.next_if(|_| true)? {
        Some(b'[') => Ok(()),
        Some(0xfe | 0xff) => Err(invalid("the text seems to be UTF-16; save it as UTF-8")),
        Some(other) => Err(invalid(format!(
            "expected `[` or a binary object, but found `{}`; an archive's key must be read first",
            other.escape_ascii()
        ))),
        None => Err(invalid("the input is only white space")),
    }
}

/// The inner error says what is wrong with the text.
fn number<T: Element>(input: &mut Source<'_>, word: &mut Vec<u8>) -> Result<Result<T, String>> {
    word.clear();
    let belongs = |byte: u8| !byte.is_ascii_whitespace() && byte != b']' && byte != b';';
    if input.take_while(belongs, LONGEST_NUMBER, |bytes| word.extend_from_slice(bytes))?.is_none() {
        return Ok(Err("the input ends before the closing `]`".into()));
    }
    let text =
        std::str::from_utf8(word).ok().filter(|text| text.len() < LONGEST_NUMBER).unwrap_or("?");
    let value = match T::KIND {
        Kind::I32 => text.parse::<i32>().ok().map(f64::from),
        Kind::F32 => text.parse::<f32>().ok().map(f64::from),
        Kind::F64 => text.parse().ok(),
    };
    let overflows =
        |value: &f64| value.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
    Ok(value.filter(|value| !overflows(value)).map(T::narrow).ok_or_else(|| {
        let shown = word[..word.len().min(40)].escape_ascii();
        format!("`{shown}` is not a number that fits {:?}", T::KIND)
    }))
}

/// As C's `%.*g`, whatever the locale.
fn push_general(bytes: &mut Vec<u8>, value: f64, digits: usize, scratch: &mut String) {
    scratch.clear();
    _ = write!(scratch, "{value:.*e}", digits - 1);
    let Some(at) = scratch.bytes().rposition(|byte| byte == b'e') else {
        return bytes.extend(scratch.to_lowercase().bytes());
    };
    let exponent: i32 = scratch[at + 1..].parse().expect("Rust wrote the exponent");
    let (sign, mantissa) = scratch[..at].split_at(value.is_sign_negative().into());
    let (first, fraction) = (mantissa.as_bytes()[0], mantissa.get(2..).unwrap_or_default());
    let is_fixed = (-4..digits as i32).contains(&exponent);
    let (whole, fraction) = fraction.split_at(if is_fixed { exponent.max(0) as usize } else { 0 });
    let fraction = fraction.trim_end_matches('0');
    bytes.extend(sign.bytes());
    if is_fixed && exponent < 0 {
        let zeros = repeat_n(b'0', (-exponent - 1) as usize);
        bytes.extend("0.".bytes().chain(zeros).chain([first]));
    } else {
        bytes.push(first);
        bytes.extend(whole.bytes().chain((!fraction.is_empty()).then_some(b'.')));
    }
    bytes.extend(fraction.bytes());
    if !is_fixed {
        bytes.extend(format!("e{exponent:+03}").bytes());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_look_as_printf_has_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let any = std::iter::repeat_with(|| (random.f64() - 0.5) * 10f64.powi(random.i32(-9..20)));
        let edges = [0.0, -0.0, 1e-4, 9.99999999e-5, 100.0, 999999.95, 1e300, f64::NEG_INFINITY];
        for value in edges.into_iter().chain(any.take(5000)) {
            for digits in [1, 2, 7, 17, 40] {
                let (mut ours, mut text) = (Vec::new(), [0u8; 64]);
                super::push_general(&mut ours, value, digits as usize, &mut String::new());
                // SAFETY: the format takes an int and a double, and the size is the buffer's.
                let length = unsafe {
                    libc::snprintf(text.as_mut_ptr().cast(), 64, c"%.*g".as_ptr(), digits, value)
                };
                assert_eq!(ours, text[..length as usize], "{value} with {digits} digits");
            }
        }
    }
}
