// Kaldi's dense matrices, on Keel: the owner, the view and the free functions.
#ifndef KEEL_KALDI_CU_MATRIX_H
#define KEEL_KALDI_CU_MATRIX_H

#include "cu-matrix-composed.h"

namespace kaldi {

template <typename Real>
class CuMatrix : public CuMatrixBase<Real> {
public:
    CuMatrix() {}
    CuMatrix(MatrixIndexT rows, MatrixIndexT cols, MatrixResizeType resize = kSetZero,
             MatrixStrideType stride = kDefaultStride) {
        Resize(rows, cols, resize, stride);
    }
    CuMatrix(const CuMatrix& source, MatrixTransposeType trans = kNoTrans) : CuMatrixBase<Real>() {
        Assign(source.View(), trans);
    }
    template <typename Other>
    explicit CuMatrix(const CuMatrixBase<Other>& source, MatrixTransposeType trans = kNoTrans) {
        Assign(source.View(), trans);
    }
    template <typename Other>
    explicit CuMatrix(const MatrixBase<Other>& source, MatrixTransposeType trans = kNoTrans) {
        Assign(cu_detail::host(source), trans);
    }

    CuMatrix& operator=(const CuMatrix& source) { return Assign(source.View(), kNoTrans); }
    CuMatrix& operator=(const CuMatrixBase<Real>& source) { return Assign(source.View(), kNoTrans); }
    CuMatrix& operator=(const MatrixBase<Real>& source) { return Assign(cu_detail::host(source), kNoTrans); }

    /// At the same shape, kUndefined keeps the contents unless the stride has to change.
    void Resize(MatrixIndexT rows, MatrixIndexT cols, MatrixResizeType resize = kSetZero,
                MatrixStrideType stride = kDefaultStride) {
        const uint32_t flags = cu_detail::buffer_flags(resize);
        const size_t height = cu_detail::size(rows, "Resize"), width = cu_detail::size(cols, "Resize");
        if (HasShape(height, width) && (stride == kDefaultStride || this->Stride() == cols)) {
            if (resize == kSetZero) this->SetZero();
            return;
        }
        static std::atomic<unsigned> made(0);
        const bool pitched = stride == kDefaultStride;
        const size_t spare = pitched && cu_detail::settings().debug_strides ? made++ % 3 * 32 : 0;
        const keel_view whole = Calls::allocate(memory_, cu_detail::selected(), this->View().type, height,
                                                width + spare, flags | (pitched ? KEEL_BUFFER_PITCHED : 0));
        this->PointAt(keel::compat::shaped(whole, height, width, whole.stride));
    }

    void Swap(CuMatrix* other) {
        const keel_view ours = this->View();
        memory_.swap(other->memory_);
        this->PointAt(other->View());
        other->PointAt(ours);
    }
    void Swap(Matrix<Real>* other) {
        Matrix<Real> ours(*this);
        *this = *other;
        other->Swap(&ours);
    }

    void Transpose() { Assign(this->View(), kTrans); }

    /// The input shows by itself whether it is binary.
    void Read(std::istream& in, bool /*binary*/) {
        CuMatrix fresh;
        cu_detail::read(in, KEEL_KALDI_MATRIX, this->View().type, &fresh.memory_);
        fresh.PointAt(fresh.memory_.view());
        Swap(&fresh);
    }

    /// Adds weight / probability at each element's cell, and sums weight * ln(probability) and weight.
    void CompObjfAndDeriv(const std::vector<MatrixElement<Real>>& elements, const CuMatrix& probabilities,
                          Real* objective, Real* weight) {
        std::vector<Int32Pair> host_cells;
        std::vector<Real> host_weights;
        cu_detail::split(elements, &host_cells, &host_weights);
        const CuArray<Int32Pair> cells(host_cells);
        const CuArray<Real> weights(host_weights), found(weights.Dim(), kUndefined), ratios(weights.Dim(), kUndefined);
        const keel_indices where = cu_detail::pairs(KEEL_SELECT_CELLS, cells);
        const keel_view steps = ratios.View();
        Calls::gather(found.View(), Calls::like(probabilities.View(), this->View(), "CompObjfAndDeriv"), where);
        Calls::map(steps, KEEL_MAP_DIVIDE, weights.View(), found.View());
        Calls::scatter(this->View(), &steps, where, KEEL_UPDATE_ADD, 1);
        Calls::map(found.View(), KEEL_MAP_LOG, found.View());
        *objective = Real(Calls::total(KEEL_REDUCE_DOT, weights.View(), found.View()));
        *weight = Real(Calls::total(KEEL_REDUCE_SUM, weights.View()));
    }

    // Declared but absent: using one fails to link.
    explicit CuMatrix(const CuSpMatrix<Real>&);
    template <typename Other>
    explicit CuMatrix(const CuTpMatrix<Other>&, MatrixTransposeType = kNoTrans);

private:
    typedef cu_detail::Calls Calls;

    bool HasShape(size_t rows, size_t cols) const {
        return rows == size_t(this->NumRows()) && cols == size_t(this->NumCols());
    }

    CuMatrix& Assign(keel_view source, MatrixTransposeType trans) {
        const size_t rows = trans == kTrans ? source.cols : source.rows,
                     cols = trans == kTrans ? source.rows : source.cols;
        if (HasShape(rows, cols)) {
            this->Copy(this->View(), source, trans);
        } else {
            // The source may be a view of the old elements.
            CuMatrix fresh(MatrixIndexT(rows), MatrixIndexT(cols), kUndefined);
            if (fresh.NumRows() > 0) this->Copy(fresh.View(), source, trans);
            Swap(&fresh);
        }
        return *this;
    }

    cu_detail::Memory memory_;
};

template <typename Real>
class CuSubMatrix : public CuMatrixBase<Real> {
public:
    CuSubMatrix(const CuMatrixBase<Real>& whole, MatrixIndexT row, MatrixIndexT rows, MatrixIndexT column,
                MatrixIndexT cols) {
        cu_detail::check_range(row, rows, whole.NumRows(), "RowRange");
        cu_detail::check_range(column, cols, whole.NumCols(), "ColRange");
        this->PointAt(keel::compat::part(whole.View(), size_t(row), size_t(rows), size_t(column), size_t(cols)));
    }
    /// `data` is on the selected device. Rows may overlap in a matrix that is only read.
    CuSubMatrix(const Real* data, MatrixIndexT rows, MatrixIndexT cols, MatrixIndexT stride) {
        const char* method = "CuSubMatrix";
        this->PointAt(keel::compat::view(data, cu_detail::size(rows, method), cu_detail::size(cols, method),
                                         cu_detail::size(stride, method), cu_detail::selected()));
    }
    CuSubMatrix(const CuSubMatrix& other) : CuMatrixBase<Real>() { this->PointAt(other.View()); }
};

template <typename Real>
Real TraceMatMat(const CuMatrixBase<Real>& a, const CuMatrixBase<Real>& b, MatrixTransposeType trans = kNoTrans) {
    cu_detail::Memory turned;
    return Real(cu_detail::Calls::total(KEEL_REDUCE_DOT, a.View(),
                                        cu_detail::Calls::turned(turned, b.View(), trans != kTrans)));
}

/// One product after another.
template <typename Real>
void AddMatMatBatched(Real alpha, std::vector<CuSubMatrix<Real>*>& c, const std::vector<CuSubMatrix<Real>*>& a,
                      MatrixTransposeType trans_a, const std::vector<CuSubMatrix<Real>*>& b,
                      MatrixTransposeType trans_b, Real beta) {
    cu_detail::Calls::require(a.size() == c.size() && b.size() == c.size(), "AddMatMatBatched",
                              "the lists differ in length");
    for (size_t n = 0; n < c.size(); ++n) c[n]->AddMatMat(alpha, *a[n], trans_a, *b[n], trans_b, beta);
}

template <typename Real>
bool SameDim(const CuMatrixBase<Real>& a, const CuMatrixBase<Real>& b) {
    return a.NumRows() == b.NumRows() && a.NumCols() == b.NumCols();
}

template <typename Real>
bool SameDimAndStride(const CuMatrixBase<Real>& a, const CuMatrixBase<Real>& b) {
    return SameDim(a, b) && a.Stride() == b.Stride();
}

template <typename Real>
bool ApproxEqual(const CuMatrixBase<Real>& a, const CuMatrixBase<Real>& b, double tolerance = 0.01) {
    return a.ApproxEqual(b, float(tolerance));
}

template <typename Real>
void AssertEqual(const CuMatrixBase<Real>& a, const CuMatrixBase<Real>& b, double tolerance = 0.01) {
    cu_detail::Calls::require(ApproxEqual(a, b, tolerance), "AssertEqual", "the matrices differ");
}

template <typename Real>
std::ostream& operator<<(std::ostream& out, const CuMatrixBase<Real>& matrix) {
    matrix.Write(out, false);
    return out;
}

// Kaldi's host classes declare these, and leave them to be defined here.

template <typename Real>
template <typename Other>
void MatrixBase<Real>::CopyFromMat(const CuMatrixBase<Other>& source, MatrixTransposeType trans) {
    source.CopyToMat(this, trans);
}

template <typename Real>
template <typename Other>
Matrix<Real>::Matrix(const CuMatrixBase<Other>& source, MatrixTransposeType trans)
    : Matrix(trans == kTrans ? source.NumCols() : source.NumRows(),
             trans == kTrans ? source.NumRows() : source.NumCols(), kUndefined) {
    source.CopyToMat(this, trans);
}

template <typename Real>
void Matrix<Real>::Swap(CuMatrix<Real>* other) {
    other->Swap(this);
}

inline void GeneralMatrix::CopyToMat(CuMatrixBase<BaseFloat>* target, MatrixTransposeType trans) const {
    target->CopyFromGeneralMat(*this, trans);
}

inline void GeneralMatrix::AddToMat(BaseFloat alpha, CuMatrixBase<BaseFloat>* target, MatrixTransposeType trans) const {
    CuMatrix<BaseFloat> dense(NumRows(), NumCols(), kUndefined);
    dense.CopyFromGeneralMat(*this);
    target->AddMat(alpha, dense, trans);
}

}  // namespace kaldi

#include "cu-rand.h"
#include "cu-sparse-matrix.h"

#endif
