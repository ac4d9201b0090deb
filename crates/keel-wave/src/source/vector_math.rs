//! A logarithm and an arc tangent without branches or calls, so that loops over them vectorise.
//! Unlike the system's, they give the same bits on every machine.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, FRAC_PI_8, LN_2, PI, SQRT_2};

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub(super) fn ln(x: f64) -> f64 {
    // Splits x into 2^exponent times a mantissa between the square roots of 1/2 and 2.
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let mantissa = f64::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let exponent = f64::from_bits(TWO_TO_52.to_bits() | (shifted >> 52)) - (TWO_TO_52 + 1023.0);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    exponent.mul_add(LN_2, 2.0 * s * odd_reciprocal_series(s * s))
}

/// The angle of the point (x, y), which is not the origin.
#[inline(always)]
pub(super) fn atan2(y: f64, x: f64) -> f64 {
    const TAN_PI_16: f64 = 0.198_912_367_379_658;
    const TAN_3_PI_16: f64 = 0.668_178_637_919_299;
    let is_steep = y.abs() > x.abs();
    let (small, large) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // Turning by the nearest multiple of pi/8 leaves at most pi/16 to the series.
    let (turn, tangent) =
        if small > TAN_PI_16 * large { (FRAC_PI_8, SQRT_2 - 1.0) } else { (0.0, 0.0) };
    let (turn, tangent) =
        if small > TAN_3_PI_16 * large { (FRAC_PI_4, 1.0) } else { (turn, tangent) };
    let t = f64::mul_add(-tangent, large, small) / f64::mul_add(tangent, small, large);
    let angle = t.mul_add(odd_reciprocal_series(-t * t), turn);
    let angle = if is_steep { FRAC_PI_2 - angle } else { angle };
    (if x < 0.0 { PI - angle } else { angle }).copysign(y)
}

/// 1 + z/3 + z²/5 + ..., to full precision for |z| up to 0.04.
#[inline(always)]
fn odd_reciprocal_series(z: f64) -> f64 {
    let mut sum = 1.0 / 21.0;
    for odd in [19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        sum = z.mul_add(sum, 1.0 / odd);
    }
    sum
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = |binades: f64| (random.f64() - 0.5) * ((random.f64() - 0.5) * binades).exp2();
        for _ in 0..200_000 {
            let (x, y, positive) = (any(8.0), any(30.0), any(400.0).abs());
            assert!((super::atan2(y, x) - y.atan2(x)).abs() < 1e-15, "atan2({y}, {x})");
            assert!((super::ln(positive) / positive.ln() - 1.0).abs() < 1e-15, "ln({positive})");
        }
    }
}
