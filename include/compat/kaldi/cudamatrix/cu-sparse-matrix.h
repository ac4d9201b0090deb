// A dense stand-in for Kaldi's CuSparseMatrix, which serves a cross-entropy objective.
#ifndef KEEL_KALDI_CU_SPARSE_MATRIX_H
#define KEEL_KALDI_CU_SPARSE_MATRIX_H

#include "cu-matrix.h"

namespace kaldi {

template <typename Real>
class CuSparseMatrix {
public:
    explicit CuSparseMatrix(const SparseMatrix<Real>& source) : dense_(source.NumRows(), source.NumCols()) {
        std::vector<MatrixElement<Real>> elements;
        for (MatrixIndexT row = 0; row < source.NumRows(); ++row) {
            for (MatrixIndexT n = 0; n < source.Row(row).NumElements(); ++n) {
                const std::pair<MatrixIndexT, Real>& element = source.Row(row).GetElement(n);
                elements.push_back(MatrixElement<Real>{row, element.first, element.second});
            }
        }
        dense_.AddElements(1, elements);
    }

    MatrixIndexT NumRows() const { return dense_.NumRows(); }
    MatrixIndexT NumCols() const { return dense_.NumCols(); }
    Real Sum() const { return dense_.Sum(); }
    template <typename Other>
    void CopyToMat(CuMatrixBase<Other>* target, MatrixTransposeType trans = kNoTrans) const {
        target->CopyFromMat(dense_, trans);
    }

    /// Keel's own.
    const CuMatrix<Real>& Dense() const { return dense_; }

private:
    CuMatrix<Real> dense_;
};

template <typename Real>
Real TraceMatSmat(const CuMatrixBase<Real>& a, const CuSparseMatrix<Real>& b, MatrixTransposeType trans = kNoTrans) {
    // Where b has no element, an infinite one of a must not count.
    CuMatrix<Real> masked(a, trans == kTrans ? kNoTrans : kTrans);
    const keel_view mask = cu_detail::Calls::like(b.Dense().View(), masked.View(), "TraceMatSmat");
    cu_detail::Calls::map(masked.View(), KEEL_MAP_MASK, masked.View(), mask);
    return TraceMatMat(masked, b.Dense(), kTrans);
}

}  // namespace kaldi

#endif
