//! Numbers as C programs write them, for files that must match theirs.

use std::fmt::Write;
use std::iter::repeat_n;

/// As C's `%.*g`, whatever the locale. `digits` is at least 1.
pub fn push_general(bytes: &mut Vec<u8>, value: f64, digits: usize, scratch: &mut String) {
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
