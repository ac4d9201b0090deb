// The least that our Kaldi headers need of Kaldi's base and matrix libraries.
#ifndef KALDI_HOST_H
#define KALDI_HOST_H

#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <vector>

#define KALDI_ERR kaldi::Failure() = std::ostringstream().flush()
#define KALDI_WARN kaldi::messages()
#define KALDI_LOG kaldi::messages()

namespace kaldi {

typedef int32_t int32, MatrixIndexT;
typedef float BaseFloat;
enum MatrixTransposeType { kNoTrans = 111, kTrans = 112 };
enum MatrixResizeType { kSetZero, kUndefined, kCopyData };
enum MatrixStrideType { kDefaultStride, kStrideEqualNumCols };
enum SpCopyType { kTakeLower };
enum GeneralMatrixType { kFullMatrix };

struct Failure {
    [[noreturn]] void operator=(std::ostream& text) {
        throw std::runtime_error(static_cast<std::ostringstream&>(text).str());
    }
};

inline std::ostringstream& messages() {
    static std::ostringstream all;
    return all;
}

inline int GetVerboseLevel() { return 1; }
inline int Rand() { return std::rand(); }

struct Timer {
    double Elapsed() const { return 2; }
};

struct OptionsItf {
    template <typename T>
    void Register(const std::string& name, T*, const std::string&) {
        names += name + " ";
    }
    std::string names;
};

template <typename Real>
class CuVectorBase;
template <typename Real>
class CuVector;
template <typename Real>
class CuSubVector;
template <typename Real>
class CuMatrixBase;
template <typename Real>
class CuMatrix;
template <typename Real>
class CuSubMatrix;
template <typename Real>
class CuPackedMatrix;
template <typename Real>
class CuSpMatrix;
template <typename Real>
class CuTpMatrix;
template <typename Real>
class CuSparseMatrix;
template <typename Real>
class SpMatrix;
template <typename Real>
class TpMatrix;

template <typename Real>
struct VectorBase {
    MatrixIndexT Dim() const { return MatrixIndexT(values.size()); }
    const Real* Data() const { return values.data(); }
    template <typename Other>
    void CopyFromVec(const CuVectorBase<Other>&);
    void CopyRowsFromMat(const CuMatrixBase<Real>&);
    std::vector<Real> values;
};

template <typename Real>
struct Vector : VectorBase<Real> {
    explicit Vector(MatrixIndexT dim, MatrixResizeType = kSetZero) { this->values.resize(size_t(dim)); }
    template <typename Other>
    explicit Vector(const CuVectorBase<Other>&);
    void Swap(Vector* other) { this->values.swap(other->values); }
};

/// Rows are padded, so that a copy which ignores the stride shows.
template <typename Real>
struct MatrixBase {
    MatrixIndexT NumRows() const { return rows; }
    MatrixIndexT NumCols() const { return cols; }
    MatrixIndexT Stride() const { return cols + 1; }
    const Real* Data() const { return values.data(); }
    template <typename Other>
    void CopyFromMat(const CuMatrixBase<Other>&, MatrixTransposeType = kNoTrans);
    void CopyRowsFromVec(const CuVectorBase<Real>&);
    MatrixIndexT rows, cols;
    std::vector<Real> values;
};

template <typename Real>
struct Matrix : MatrixBase<Real> {
    explicit Matrix(MatrixIndexT rows = 0, MatrixIndexT cols = 0, MatrixResizeType = kSetZero)
        : MatrixBase<Real>{rows, cols, std::vector<Real>(size_t(rows * (cols + 1)))} {}
    template <typename Other>
    explicit Matrix(const CuMatrixBase<Other>&, MatrixTransposeType = kNoTrans);
    void Swap(Matrix* other) { std::swap(*this, *other); }
    void Swap(CuMatrix<Real>*);
};

struct GeneralMatrix {
    GeneralMatrixType Type() const { return kFullMatrix; }
    MatrixIndexT NumRows() const { return full.rows; }
    MatrixIndexT NumCols() const { return full.cols; }
    const Matrix<BaseFloat>& GetFullMatrix() const { return full; }
    void GetMatrix(Matrix<BaseFloat>* target) const { *target = full; }
    void CopyToMat(CuMatrixBase<BaseFloat>*, MatrixTransposeType = kNoTrans) const;
    void AddToMat(BaseFloat, CuMatrixBase<BaseFloat>*, MatrixTransposeType = kNoTrans) const;
    Matrix<BaseFloat> full;
};

/// Every row has the same one element.
template <typename Real>
struct SparseMatrix {
    MatrixIndexT NumRows() const { return rows; }
    MatrixIndexT NumCols() const { return cols; }
    const SparseMatrix& Row(MatrixIndexT) const { return *this; }
    MatrixIndexT NumElements() const { return 1; }
    const std::pair<MatrixIndexT, Real>& GetElement(MatrixIndexT) const { return element; }
    MatrixIndexT rows, cols;
    std::pair<MatrixIndexT, Real> element;
};

}  // namespace kaldi

#endif
