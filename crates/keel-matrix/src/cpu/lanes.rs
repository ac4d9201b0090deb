//! Loops over a stretch of a row, written so that the compiler turns them into SIMD.
//!
//! They work on copies of a few elements at a time, so a target may be exactly an input.

use std::array;

use super::math::Float;

const LANES: usize = 16;

/// Elements to read: consecutive ones, or one value over and over.
#[derive(Clone, Copy)]
pub(crate) struct Run<T> {
    start: *const T,
    step: usize,
}

/// The backing of a [`Run`] that repeats a value.
pub(crate) type Repeated<T> = [T; 2 * LANES];

impl<T: Copy> Run<T> {
    #[inline(always)]
    pub(crate) fn new(start: *const T) -> Self {
        Self { start, step: 1 }
    }

    /// Valid while `backing` is left alone.
    #[inline(always)]
    pub(crate) fn repeating(value: T, backing: &mut Repeated<T>) -> Self {
        backing.fill(value);
        Self { start: backing.as_ptr(), step: 0 }
    }

    #[inline(always)]
    unsafe fn read<const N: usize>(self, index: usize) -> [T; N] {
        // SAFETY: the callers' promise that the run is long enough.
        unsafe { self.start.add(index * self.step).cast::<[T; N]>().read() }
    }
}

/// `target[i] = formula(inputs[i])` for `i` below `len`.
///
/// # Safety
/// All hold `len` elements, and an input is the target or apart from it.
#[inline(always)]
pub(crate) unsafe fn transform<T: Float, const N: usize>(
    target: *mut T,
    inputs: [Run<T>; N],
    len: usize,
    formula: impl Fn([T; N]) -> T,
) {
    let mut index = 0;
    // SAFETY: the caller's promise.
    unsafe {
        while index + LANES <= len {
            let mut blocks = [[T::zero(); LANES]; N];
            for input in 0..N {
                blocks[input] = inputs[input].read(index);
            }
            let mut results = [T::zero(); LANES];
            for lane in 0..LANES {
                results[lane] = formula(array::from_fn(|input| blocks[input][lane]));
            }
            target.add(index).cast::<[T; LANES]>().write(results);
            index += LANES;
        }
        while index < len {
            *target.add(index) = formula(array::from_fn(|input| inputs[input].read::<1>(index)[0]));
            index += 1;
        }
    }
}

/// Merges `term(inputs[i])` for `i` below `len`, in an order that depends only on `len`.
///
/// # Safety
/// The inputs hold `len` elements.
#[inline(always)]
pub(crate) unsafe fn fold<T: Float, Total: Copy, const N: usize>(
    inputs: [Run<T>; N],
    len: usize,
    empty: Total,
    term: impl Fn([T; N]) -> Total,
    merge: impl Fn(Total, Total) -> Total,
) -> Total {
    // Enough independent totals to hide the latency of an addition.
    const WIDTH: usize = 2 * LANES;
    let (mut total, mut index) = (empty, 0);
    // SAFETY: the caller's promise.
    unsafe {
        if len >= WIDTH {
            let mut totals = [empty; WIDTH];
            while index + WIDTH <= len {
                let mut blocks = [[T::zero(); WIDTH]; N];
                for input in 0..N {
                    blocks[input] = inputs[input].read(index);
                }
                for lane in 0..WIDTH {
                    let values = array::from_fn(|input| blocks[input][lane]);
                    totals[lane] = merge(totals[lane], term(values));
                }
                index += WIDTH;
            }
            // Seeing the merges below, the compiler would keep the totals in narrow vectors.
            let mut totals = std::hint::black_box(totals);
            for half in [16, 8, 4, 2, 1] {
                for lane in 0..half {
                    totals[lane] = merge(totals[lane], totals[lane + half]);
                }
            }
            total = totals[0];
        }
        while index < len {
            total = merge(total, term(array::from_fn(|input| inputs[input].read::<1>(index)[0])));
            index += 1;
        }
    }
    total
}
