// The matrix operations that take several of Keel's. Include cu-matrix.h rather than this file.
#ifndef KEEL_KALDI_CU_MATRIX_COMPOSED_H
#define KEEL_KALDI_CU_MATRIX_COMPOSED_H

#include "cu-matrix-base.h"
#include "matrix/sp-matrix.h"
#include "matrix/tp-matrix.h"

namespace kaldi {

namespace cu_detail {

/// How many times `part` goes into `whole`.
inline size_t multiple(size_t whole, size_t part, const char* method) {
    Calls::require(part ? whole % part == 0 : whole == 0, method, "one size is no whole multiple of the other");
    return part ? whole / part : 1;
}

template <typename Real>
void split(const std::vector<MatrixElement<Real>>& elements, std::vector<Int32Pair>* cells,
           std::vector<Real>* weights) {
    for (const MatrixElement<Real>& element : elements) {
        cells->push_back(Int32Pair{element.row, element.column});
        weights->push_back(element.weight);
    }
}

}  // namespace cu_detail

template <typename Real>
void CuMatrixBase<Real>::Copy(keel_view target, keel_view source, Trans trans) {
    if (trans != kTrans) return Calls::copy(target, source);
    // The GPU transposes, if there is one.
    cu_detail::Memory near, turned;
    const keel_view from = Calls::brought(near, source, source.type, std::max(target.device, source.device));
    const bool direct = from.type == target.type && from.device == target.device && from.data != target.data;
    direct ? Calls::transpose(target, from) : Calls::copy(target, Calls::turned(turned, from, true));
}

template <typename Real>
void CuMatrixBase<Real>::CopyFromGeneralMat(const GeneralMatrix& source, Trans trans) {
    if (source.Type() == kFullMatrix) return CopyFromMat(source.GetFullMatrix(), trans);
    Matrix<BaseFloat> dense;
    source.GetMatrix(&dense);
    CopyFromMat(dense, trans);
}

template <typename Real>
void CuMatrixBase<Real>::FillRows(keel_view vector) {
    if (rows_ <= 1 || vector.cols != size_t(cols_))
        return Calls::copy(View(), cu_detail::unrolled(vector, View(), "CopyRowsFromVec"));
    cu_detail::Memory near;
    Calls::map(View(), KEEL_MAP_COPY, Calls::brought(near, vector, vector.type, device_));
}

template <typename Real>
void CuMatrixBase<Real>::CopyColsFromVec(Vec vector) {
    if (vector.Dim() == rows_) return Calls::map(View(), KEEL_MAP_COPY, PerRow(vector, "CopyColsFromVec"));
    const keel_view turned = keel::compat::shaped(View(), size_t(cols_), size_t(rows_), size_t(rows_));
    Calls::transpose(View(), cu_detail::unrolled(vector.View(), turned, "CopyColsFromVec"));
}

template <typename Real>
void CuMatrixBase<Real>::AddMat(Real alpha, Mat other, Trans trans) {
    if (trans == kTrans && other.data_ != data_) return Calls::transpose(View(), other.View(), alpha, 1);
    cu_detail::Memory turned;
    Calls::add(View(), alpha, Calls::like(Calls::turned(turned, other.View(), trans == kTrans), View(), "AddMat"), 1);
}

template <typename Real>
void CuMatrixBase<Real>::AddMatBlocks(Real alpha, Mat other, Trans trans) {
    const char* method = "AddMatBlocks";
    const size_t rows = size_t(rows_), cols = size_t(cols_);
    if (rows == 0) return;
    cu_detail::Memory turned, copy, band, first, second;
    const keel_view source = Calls::turned(turned, other.View(), trans == kTrans);
    if (source.rows >= rows && source.cols >= cols) {
        // Sum the bands of blocks, and then in each row of that sum, its blocks.
        const size_t down = cu_detail::multiple(source.rows, rows, method),
                     across = cu_detail::multiple(source.cols, cols, method);
        const size_t length = rows * source.cols;
        Calls::reduce(Calls::scratch(band, source, 1, length), KEEL_REDUCE_SUM,
                      keel::compat::shaped(Calls::gapless(copy, source), down, length, length));
        const keel_indices ranges = cu_detail::computed(first, source, KEEL_SELECT_ROW_RANGES, 2 * rows,
                                                        [=](size_t n) { return (n + 1) / 2 * across; });
        Calls::require(rows * across <= 0x7fffffff, method, "there are too many blocks");
        Calls::gather(View(), keel::compat::shaped(band.view(), rows * across, cols, cols), ranges, KEEL_UPDATE_ADD,
                      alpha);
    } else {
        // Repeat the block along a band, and add that to every band.
        cu_detail::multiple(rows, source.rows, method);
        cu_detail::multiple(cols, source.cols, method);
        const keel_indices columns =
            cu_detail::computed(first, source, KEEL_SELECT_COLUMNS, cols, [=](size_t n) { return n % source.cols; });
        const keel_indices lines =
            cu_detail::computed(second, source, KEEL_SELECT_ROWS, rows, [=](size_t n) { return n % source.rows; });
        Calls::gather(Calls::scratch(band, source, source.rows, cols), source, columns);
        Calls::gather(View(), band.view(), lines, KEEL_UPDATE_ADD, alpha);
    }
}

template <typename Real>
void CuMatrixBase<Real>::DiffXent(Indices targets, CuVector<Real>* log_posteriors) {
    log_posteriors->Resize(rows_, kUndefined);
    log_posteriors->CopyElements(*this, kNoTrans, targets);
    Calls::map(log_posteriors->View(), KEEL_MAP_LOG_AT_LEAST, log_posteriors->View(), 1e-20);
    AddToElements(-1, targets);
}

/// Each element becomes the reduction of its group of the source's columns.
template <typename Real>
void CuMatrixBase<Real>::ReduceGroups(keel_reduction reduction, keel_view source, const char* method) {
    const size_t group = cu_detail::multiple(source.cols, size_t(cols_), method), count = size_t(rows_) * size_t(cols_);
    cu_detail::Memory copy, results;
    const keel_view groups = Calls::gapless(copy, Calls::of_shape(source, size_t(rows_), source.cols, method));
    Calls::scratch(results, source, size_t(rows_), size_t(cols_));
    Calls::reduce(keel::compat::shaped(results.view(), count, 1, 1), reduction,
                  keel::compat::shaped(groups, count, group, group));
    Calls::copy(View(), results.view());
}

/// A matrix of this one's shape, in which each element of `groups` fills its group of columns.
template <typename Real>
keel_view CuMatrixBase<Real>::Spread(cu_detail::Memory& memory, Mat groups, const char* method) const {
    const size_t cols = size_t(cols_), group = cu_detail::multiple(cols, size_t(groups.cols_), method);
    cu_detail::Memory indices;
    const keel_indices columns =
        cu_detail::computed(indices, View(), KEEL_SELECT_COLUMNS, cols, [=](size_t n) { return n / group; });
    Calls::gather(Calls::scratch(memory, View(), size_t(rows_), cols), groups.View(), columns);
    return memory.view();
}

template <typename Real>
void CuMatrixBase<Real>::GroupPnorm(Mat x, Real power) {
    const char* method = "GroupPnorm";
    Calls::require(power >= 0, method, "the power is negative");
    if (power == 1) return ReduceGroups(KEEL_REDUCE_SUM_OF_ABS, x.View(), method);
    if (power == 2) {
        ReduceGroups(KEEL_REDUCE_SUM_OF_SQUARES, x.View(), method);
        return ApplyPow(0.5);
    }
    CuMatrix<Real> terms(x.rows_, x.cols_, kUndefined, kStrideEqualNumCols);
    Calls::map(terms.View(), KEEL_MAP_ABS, x.View());
    if (power == 0) {
        terms.ApplyHeaviside();
        return ReduceGroups(KEEL_REDUCE_SUM, terms.View(), method);
    }
    GroupMax(terms);
    if (std::isinf(power)) return;
    // Dividing by each group's maximum keeps the powers in range.
    CuMatrix<Real> scales(*this);
    scales.ApplyFloor(std::numeric_limits<Real>::min());
    scales.ApplyCeiling(std::numeric_limits<Real>::max());
    cu_detail::Memory spread;
    Calls::map(terms.View(), KEEL_MAP_DIVIDE, terms.View(), terms.Spread(spread, scales, method));
    terms.ApplyPow(power);
    ReduceGroups(KEEL_REDUCE_SUM, terms.View(), method);
    ApplyPow(1 / power);
    MulElements(scales);
}

template <typename Real>
void CuMatrixBase<Real>::DiffGroupPnorm(Mat x, Mat output, Mat gradient, Real power) {
    const char* method = "DiffGroupPnorm";
    cu_detail::Memory norms, gradients;
    output.Like(gradient, method);
    Calls::map(View(), KEEL_MAP_NORM_GRADIENT, Like(x, method), Spread(norms, output, method),
               Spread(gradients, gradient, method), power);
}

/// Kaldi's host classes do the work.
template <typename Real>
void CuMatrixBase<Real>::Cholesky(CuMatrixBase* inverse) {
    Calls::require(rows_ == cols_, "Cholesky", "the matrix is not square");
    if (inverse) Like(*inverse, "Cholesky");
    if (rows_ == 0) return;
    TpMatrix<Real> factor(rows_);
    factor.Cholesky(SpMatrix<Real>(Matrix<Real>(*this), kTakeLower));
    CopyFromMat(Matrix<Real>(factor));
    if (!inverse) return;
    factor.Invert();
    inverse->CopyFromMat(Matrix<Real>(factor));
}

template <typename Real>
void CuMatrixBase<Real>::CopyRangeFromMatClamped(Mat source, int32 first, int32 end, int32 low, int32 high) {
    const char* method = "CopyRangeFromMatClamped";
    const int64_t count = int64_t(end) - first;
    Calls::require(count >= 0 && count <= rows_, method, "the range does not fit the matrix");
    if (count == 0) return;
    cu_detail::Memory indices;
    const auto row = [=](size_t n) { return std::min(std::max(first + int32(n), low), high); };
    cu_detail::check_range(row(0), row(size_t(count - 1)) - row(0) + 1, source.rows_, method);
    Calls::gather(RowRange(0, int32(count)).View(), source.View(),
                  cu_detail::computed(indices, View(), KEEL_SELECT_ROWS, size_t(count), row));
}

template <typename Real>
void CuMatrixBase<Real>::AddElements(Real alpha, const std::vector<MatrixElement<Real>>& elements) {
    std::vector<Int32Pair> cells;
    std::vector<Real> weights;
    cu_detail::split(elements, &cells, &weights);
    for (const Int32Pair& cell : cells) {
        cu_detail::check_range(cell.first, 1, rows_, "AddElements");
        cu_detail::check_range(cell.second, 1, cols_, "AddElements");
    }
    AddElements(alpha, CuArray<Int32Pair>(cells), weights.data());
}

template <typename Real>
void CuMatrixBase<Real>::AddElements(Real alpha, const CuArrayBase<Int32Pair>& cells, const Real* host_values) {
    cu_detail::Memory near;
    const keel_view values =
        Calls::brought(near, keel::compat::host_row(host_values, size_t(cells.Dim())), View().type, device_);
    Calls::scatter(View(), &values, cu_detail::pairs(KEEL_SELECT_CELLS, cells), KEEL_UPDATE_ADD, alpha);
}

template <typename Real>
void CuMatrixBase<Real>::Lookup(const CuArrayBase<Int32Pair>& cells, Real* host_values) const {
    cu_detail::Memory values;
    Calls::gather(Calls::scratch(values, View(), 1, size_t(cells.Dim())), View(),
                  cu_detail::pairs(KEEL_SELECT_CELLS, cells));
    Calls::copy(keel::compat::host_row(host_values, size_t(cells.Dim())), values.view());
}

template <typename Real>
bool CuMatrixBase<Real>::IsUnit(Real tolerance) const {
    CuMatrix<Real> difference(*this);
    difference.AddToDiag(-1);
    return Calls::total(KEEL_REDUCE_SUM_OF_SQUARES, difference.View()) <= double(tolerance) * rows_;
}

}  // namespace kaldi

#endif
