// Packed matrices are absent. They are declared, so that a file that only mentions them compiles;
// using one fails to link.
#ifndef KEEL_KALDI_CU_PACKED_MATRIX_H
#define KEEL_KALDI_CU_PACKED_MATRIX_H

#include "cu-matrix.h"

namespace kaldi {

template <typename Real>
class CuPackedMatrix {
public:
    MatrixIndexT NumRows() const;
    MatrixIndexT NumCols() const;
    void SetRandn();
    Real operator()(MatrixIndexT, MatrixIndexT) const;
};

template <typename Real>
class CuSpMatrix : public CuPackedMatrix<Real> {
public:
    explicit CuSpMatrix(MatrixIndexT, MatrixResizeType = kSetZero);
    explicit CuSpMatrix(const SpMatrix<Real>&);
    explicit CuSpMatrix(const CuMatrixBase<Real>&, SpCopyType = kTakeLower);
};

template <typename Real>
class CuTpMatrix : public CuPackedMatrix<Real> {
public:
    explicit CuTpMatrix(MatrixIndexT, MatrixResizeType = kSetZero);
    explicit CuTpMatrix(const TpMatrix<Real>&);
    explicit CuTpMatrix(const CuMatrixBase<Real>&, MatrixTransposeType = kNoTrans);
};

}  // namespace kaldi

#endif
