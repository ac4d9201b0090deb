// The functions of Kaldi's namespace cu, on Keel. Those for LSTMs are absent.
#ifndef KEEL_KALDI_CU_MATH_H
#define KEEL_KALDI_CU_MATH_H

#include "cu-array.h"

namespace kaldi {
namespace cu {

template <typename Real>
void Splice(const CuMatrixBase<Real>& source, const CuArrayBase<int32>& offsets, CuMatrixBase<Real>* target) {
    cu_detail::Calls::gather(target->View(), source.View(),
                             keel::compat::indices(KEEL_SELECT_ROW_OFFSETS, offsets.View()));
}

/// A column outside the source gives infinity.
template <typename Real>
void Copy(const CuMatrixBase<Real>& source, const CuArrayBase<int32>& columns, CuMatrixBase<Real>* target) {
    cu_detail::Calls::gather(target->View(), source.View(),
                             keel::compat::indices(KEEL_SELECT_COLUMNS, columns.View(), KEEL_OUTSIDE_INFINITY));
}

template <typename Real>
void Randomize(const CuMatrixBase<Real>& source, const CuArrayBase<int32>& rows, CuMatrixBase<Real>* target) {
    cu_detail::Calls::shuffle(target->View(), source.View(), rows.View(), "Randomize");
}

template <typename Real>
void RegularizeL1(CuMatrixBase<Real>* weights, CuMatrixBase<Real>* gradient, Real penalty, Real learning_rate) {
    typedef cu_detail::Calls Calls;
    const keel_view w = weights->View(), g = Calls::like(gradient->View(), w, "RegularizeL1");
    // Each of the two needs the other's old value.
    cu_detail::Memory kept;
    Calls::map(Calls::scratch(kept, g, g.rows, g.cols), KEEL_MAP_L1_GRADIENT, w, g, penalty, learning_rate);
    Calls::map(w, KEEL_MAP_L1_WEIGHT, w, g, penalty, learning_rate);
    Calls::copy(g, kept.view());
}

template <typename Real>
void EnsureNonzero(const CuMatrixBase<Real>& source, Real epsilon, CuMatrixBase<Real>* target) {
    cu_detail::Calls::map(target->View(), KEEL_MAP_AWAY_FROM_ZERO,
                          cu_detail::Calls::like(source.View(), target->View(), "EnsureNonzero"), epsilon);
}

template <typename Real>
void EnsureNonzero(const CuVectorBase<Real>& source, Real epsilon, CuVectorBase<Real>* target) {
    cu_detail::Calls::map(target->View(), KEEL_MAP_AWAY_FROM_ZERO,
                          cu_detail::Calls::like(source.View(), target->View(), "EnsureNonzero"), epsilon);
}

/// With `add_log`, y has a further column that holds the logarithm of each row's root mean square.
template <typename Real>
void NormalizePerRow(const CuMatrixBase<Real>& x, Real rms, bool add_log, CuMatrixBase<Real>* y) {
    typedef cu_detail::Calls Calls;
    const keel_view in = x.View(), out = Calls::of_shape(y->View(), in.rows, in.cols + add_log, "NormalizePerRow");
    if (add_log && in.rows > 0) {
        const keel_view last = keel::compat::part(out, 0, in.rows, in.cols, 1);
        Calls::reduce(last, KEEL_REDUCE_SUM_OF_SQUARES, in, 1.0 / double(in.cols));
        Calls::map(last, KEEL_MAP_LOG_AT_LEAST, last, std::ldexp(double(rms) * rms, -66));
        Calls::map(last, KEEL_MAP_SCALE, last, 0.5);
    }
    Calls::map_rows(keel::compat::part(out, 0, in.rows, 0, in.cols), KEEL_ROWS_NORMALIZE, in, rms);
}

/// Adds to `result`, or overwrites it if it is `gradient` itself.
template <typename Real>
void DiffNormalizePerRow(const CuMatrixBase<Real>& x, const CuMatrixBase<Real>& gradient, Real rms, bool add_log,
                         CuMatrixBase<Real>* result) {
    typedef cu_detail::Calls Calls;
    const char* method = "DiffNormalizePerRow";
    const keel_view in = x.View(), out = Calls::like(result->View(), in, method);
    const keel_view given = Calls::of_shape(gradient.View(), in.rows, in.cols + add_log, method);
    if (in.rows == 0) return;
    cu_detail::Memory separate, factors;
    const keel_view step = out.data == given.data ? out : Calls::scratch(separate, in, in.rows, in.cols);
    Calls::map_rows(step, KEEL_ROWS_NORMALIZE_GRADIENT, in, keel::compat::part(given, 0, in.rows, 0, in.cols), rms);
    if (add_log) {
        const keel_view column = Calls::scratch(factors, in, in.rows, 1);
        Calls::reduce(column, KEEL_REDUCE_SUM_OF_SQUARES, in);
        Calls::map(column, KEEL_MAP_AT_LEAST, column, std::ldexp(double(in.cols), -66));
        Calls::map(column, KEEL_MAP_DIVIDE, keel::compat::part(given, 0, in.rows, in.cols, 1), column);
        Calls::add_product(step, 1, in, column, 1);
    }
    if (separate.is_held()) Calls::add(out, 1, step, 1);
}

}  // namespace cu
}  // namespace kaldi

#endif
