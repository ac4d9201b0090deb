//! Matrix products.

use keel_core::{Buffer, Device, Place, View};
use keel_matrix::{Blend, Factor, Precision, Real, multiply};

use crate::harness::{Case, Expected, Operand, properties};

properties!(products_match_three_loops: 150);
keel_core::device_tests!(a_large_product_keeps_full_precision, a_factor_may_repeat_one_row);

fn products_match_three_loops<T: Real>(case: &mut Case) {
    let inner = case.random.usize(..(500_000 / (case.shape.0 * case.shape.1 + 1)).clamp(2, 70));
    let blend = Blend::new(case.scalar(), case.scalar());
    check::<T>(case, inner, blend);
}

fn check<T: Real>(case: &mut Case, inner: usize, blend: Blend) {
    let ((rows, cols), turned) = (case.shape, [case.random.bool(), case.random.bool()]);
    let left = case.operand::<T>(if turned[0] { (inner, rows) } else { (rows, inner) });
    let right = case.operand::<T>(if turned[1] { (cols, inner) } else { (inner, cols) });
    let at = |matrix: &Operand<T>, turned, row, column| {
        if turned { matrix.at(column, row) } else { matrix.at(row, column) }
    };
    let mut target = case.operand::<T>(case.shape);
    let expected = target.expect(|row, column| {
        let terms = (0..inner)
            .filter(|_| blend.alpha != 0.0)
            .map(|k| at(&left, turned[0], row, k) * at(&right, turned[1], k, column));
        Expected::sum(terms).blended(blend.alpha, blend.beta, target.at(row, column))
    });
    let factor = |view, turned| if turned { Factor::Transposed(view) } else { Factor::Plain(view) };
    let (left, right) = (factor(left.view(), turned[0]), factor(right.view(), turned[1]));
    multiply(&case.stream, target.view_mut(), left, right, blend, Precision::Full).unwrap();
    target.check(&case.stream, &expected, &format!("product over {inner}, {turned:?}, {blend:?}"));
}

/// TF32 would miss the tolerance many times over.
fn a_large_product_keeps_full_precision(device: &Device) {
    let case = &mut Case::new(device, (300, 260), 1);
    case.special = false;
    check::<f32>(case, 256, Blend::new(0.5, 2.0));
}

fn a_factor_may_repeat_one_row(device: &Device) {
    let stream = device.current_stream();
    let row = Buffer::from_slice(&stream, &[1.0f32, 2.0]).unwrap();
    // SAFETY: all three rows are the buffer's one.
    let rows =
        unsafe { View::from_raw(row.view().as_ptr(), 3, 2, 0, Place::Device(device)) }.unwrap();
    let mut target = Buffer::<f32>::pitched(&stream, 2, 2).unwrap();
    multiply(
        &stream,
        target.view_mut(),
        Factor::Transposed(rows),
        rows.into(),
        Blend::ASSIGN,
        Precision::Tf32,
    )
    .unwrap();
    assert_eq!(stream.download(target.view()).unwrap(), [3.0, 6.0, 6.0, 12.0]);
}
