// The operations of Kaldi's dense matrices, on Keel. Include cu-matrix.h rather than this file.
#ifndef KEEL_KALDI_CU_MATRIX_BASE_H
#define KEEL_KALDI_CU_MATRIX_BASE_H

#include "cu-vector.h"
#include "matrix/sparse-matrix.h"

namespace kaldi {

/// No operation resizes the matrix. Those that take several steps are in cu-matrix-composed.h.
template <typename Real>
class CuMatrixBase {
    typedef MatrixTransposeType Trans;
    typedef const CuMatrixBase& Mat;
    typedef const CuVectorBase<Real>& Vec;
    typedef const CuArrayBase<int32>& Indices;

public:
    MatrixIndexT NumRows() const { return rows_; }
    MatrixIndexT NumCols() const { return cols_; }
    MatrixIndexT Stride() const { return stride_; }
    ::MatrixDim Dim() const { return ::MatrixDim{rows_, cols_, stride_}; }
    size_t SizeInBytes() const { return size_t(rows_) * size_t(stride_) * sizeof(Real); }
    const Real* Data() const { return data_; }
    Real* Data() { return data_; }
    const Real* RowData(MatrixIndexT row) const { return data_ + std::ptrdiff_t(row) * stride_; }
    Real* RowData(MatrixIndexT row) { return data_ + std::ptrdiff_t(row) * stride_; }
    /// The elements, for Keel's own calls.
    keel_view View() const { return keel::compat::view(data_, size_t(rows_), size_t(cols_), size_t(stride_), device_); }

    CuSubMatrix<Real> Range(MatrixIndexT row, MatrixIndexT rows, MatrixIndexT column, MatrixIndexT cols) const {
        return CuSubMatrix<Real>(*this, row, rows, column, cols);
    }
    CuSubMatrix<Real> RowRange(MatrixIndexT row, MatrixIndexT rows) const { return Range(row, rows, 0, cols_); }
    CuSubMatrix<Real> ColRange(MatrixIndexT column, MatrixIndexT cols) const { return Range(0, rows_, column, cols); }
    CuSubVector<Real> Row(MatrixIndexT row) const { return CuSubVector<Real>(*this, row); }
    CuValue<Real> operator()(MatrixIndexT row, MatrixIndexT column) { return Row(row)(column); }
    Real operator()(MatrixIndexT row, MatrixIndexT column) const { return Row(row)(column); }

    // Copies.

    template <typename Other>
    void CopyFromMat(const CuMatrixBase<Other>& source, Trans trans = kNoTrans) {
        Copy(View(), source.View(), trans);
    }
    template <typename Other>
    void CopyFromMat(const MatrixBase<Other>& source, Trans trans = kNoTrans) {
        Copy(View(), cu_detail::host(source), trans);
    }
    template <typename Other>
    void CopyToMat(MatrixBase<Other>* target, Trans trans = kNoTrans) const {
        Copy(cu_detail::host(*target), View(), trans);
    }
    void CopyFromGeneralMat(const GeneralMatrix& source, Trans trans = kNoTrans);
    void CopyRowsFromVec(Vec vector) { FillRows(vector.View()); }
    void CopyRowsFromVec(const VectorBase<Real>& vector) { FillRows(cu_detail::host(vector)); }
    void CopyColsFromVec(Vec vector);
    void CopyColFromVec(Vec vector, MatrixIndexT column) {
        Calls::copy(cu_detail::column_of(View(), column, "CopyColFromVec"), PerRow(vector, "CopyColFromVec"));
    }
    void CopyLowerToUpper() { Calls::set_triangle(View(), KEEL_TRIANGLE_UPPER_FROM_LOWER); }
    void CopyUpperToLower() { Calls::set_triangle(View(), KEEL_TRIANGLE_LOWER_FROM_UPPER); }
    void Write(std::ostream& out, bool binary) const { cu_detail::write(out, binary, KEEL_KALDI_MATRIX, View()); }

    // Fills.

    void SetZero() { Calls::zero(View()); }
    void Set(Real value) { Calls::fill(View(), value); }
    void SetZeroAboveDiag() { Calls::set_triangle(View(), KEEL_TRIANGLE_ZERO_UPPER); }
    void SetRandn() { CuRand<Real>().RandGaussian(this); }
    void SetRandUniform() { CuRand<Real>().RandUniform(this); }

    // Functions of each element: of another matrix, and in place.

    void Sigmoid(Mat x) { Map(KEEL_MAP_SIGMOID, "Sigmoid", x); }
    void Tanh(Mat x) { Map(KEEL_MAP_TANH, "Tanh", x); }
    void SoftHinge(Mat x) { Map(KEEL_MAP_SOFTPLUS, "SoftHinge", x); }
    void Heaviside(Mat x) { Map(KEEL_MAP_IS_ABOVE, "Heaviside", x); }
    void Exp(Mat x) { Map(KEEL_MAP_EXP, "Exp", x); }
    void ExpSpecial(Mat x) { Map(KEEL_MAP_EXP_LINEAR, "ExpSpecial", x); }
    void ExpLimited(Mat x, Real low, Real high) { Map(KEEL_MAP_EXP_CLAMPED, "ExpLimited", x, low, high); }
    void Log(Mat x) { Map(KEEL_MAP_LOG, "Log", x); }
    void Pow(Mat x, Real power) { Map(KEEL_MAP_POW, "Pow", x, power); }
    void PowAbs(Mat x, Real power, bool keep_sign = false) { Map(KEEL_MAP_POW_ABS, "PowAbs", x, power, keep_sign); }
    void Floor(Mat x, Real bound) { Map(KEEL_MAP_AT_LEAST, "Floor", x, bound); }
    void Ceiling(Mat x, Real bound) { Map(KEEL_MAP_AT_MOST, "Ceiling", x, bound); }
    void ApplyHeaviside() { Heaviside(*this); }
    void ApplyExp() { Exp(*this); }
    void ApplyExpSpecial() { ExpSpecial(*this); }
    void ApplyExpLimited(Real low, Real high) { ExpLimited(*this, low, high); }
    void ApplyLog() { Log(*this); }
    void ApplyPow(Real power) { Pow(*this, power); }
    void ApplyPowAbs(Real power, bool keep_sign = false) { PowAbs(*this, power, keep_sign); }
    void ApplyFloor(Real bound) { Floor(*this, bound); }
    void ApplyCeiling(Real bound) { Ceiling(*this, bound); }
    void Add(Real value) { Map(KEEL_MAP_SHIFT, "Add", *this, value); }
    void Scale(Real value) { Map(KEEL_MAP_SCALE, "Scale", *this, value); }
    void InvertElements() { Map(KEEL_MAP_RECIPROCAL, "InvertElements", *this); }
    void AddToDiag(Real value) {
        Calls::map(keel::compat::diagonal(View()), KEEL_MAP_SHIFT, keel::compat::diagonal(View()), value);
    }

    // Functions of several matrices' elements.

    void MulElements(Mat other) { Map(KEEL_MAP_MULTIPLY, "MulElements", *this, other); }
    void DivElements(Mat other) { Map(KEEL_MAP_DIVIDE, "DivElements", *this, other); }
    void Max(Mat other) { Map(KEEL_MAP_MAX, "Max", *this, other); }
    void Min(Mat other) { Map(KEEL_MAP_MIN, "Min", *this, other); }
    void DiffSigmoid(Mat output, Mat gradient) { Map(KEEL_MAP_SIGMOID_GRADIENT, "DiffSigmoid", output, gradient); }
    void DiffTanh(Mat output, Mat gradient) { Map(KEEL_MAP_TANH_GRADIENT, "DiffTanh", output, gradient); }
    void AddMat(Real alpha, Mat other, Trans trans = kNoTrans);
    void AddMatBlocks(Real alpha, Mat other, Trans trans = kNoTrans);
    void AddMatMatElements(Real alpha, Mat a, Mat b, Real beta) {
        Calls::add_product(View(), alpha, Like(a, "AddMatMatElements"), Like(b, "AddMatMatElements"), beta);
    }
    void SetMatMatDivMat(Mat a, Mat b, Mat c) {
        const char* method = "SetMatMatDivMat";
        Calls::map(View(), KEEL_MAP_MULTIPLY_DIVIDE, Like(a, method), Like(b, method), Like(c, method));
    }
    void EqualElementMask(Mat other, CuMatrix<Real>* mask) const {
        const keel_view second = Like(other, "EqualElementMask");
        mask->Resize(rows_, cols_, kUndefined);
        Calls::map(mask->View(), KEEL_MAP_IS_EQUAL, View(), second);
    }

    // With a vector along the rows or columns.

    void MulColsVec(Vec scale) { Calls::map(View(), KEEL_MAP_MULTIPLY, View(), PerColumn(scale, "MulColsVec")); }
    void MulRowsVec(Vec scale) { Calls::map(View(), KEEL_MAP_MULTIPLY, View(), PerRow(scale, "MulRowsVec")); }
    void DivRowsVec(Vec divisor) { Calls::map(View(), KEEL_MAP_DIVIDE, View(), PerRow(divisor, "DivRowsVec")); }
    void AddVecToRows(Real alpha, Vec row, Real beta = 1) {
        Calls::add(View(), alpha, PerColumn(row, "AddVecToRows"), beta);
    }
    void AddVecToCols(Real alpha, Vec column, Real beta = 1) {
        Calls::add(View(), alpha, PerRow(column, "AddVecToCols"), beta);
    }
    void AddVecVec(Real alpha, Vec x, Vec y) {
        Calls::add_product(View(), alpha, PerRow(x, "AddVecVec"), PerColumn(y, "AddVecVec"), 1);
    }
    void AddMatDiagVec(Real alpha, Mat other, Trans trans, Vec scale, Real beta = 1) {
        AddScaledBy(PerColumn(scale, "AddMatDiagVec"), alpha, other, trans, beta, "AddMatDiagVec");
    }
    void AddDiagVecMat(Real alpha, Vec scale, Mat other, Trans trans, Real beta = 1) {
        AddScaledBy(PerRow(scale, "AddDiagVecMat"), alpha, other, trans, beta, "AddDiagVecMat");
    }
    void ParametricRelu(Mat x, Vec above, Vec below) { DiffParametricRelu(x, x, above, below); }
    void DiffParametricRelu(Mat output, Mat gradient, Vec above, Vec below) {
        const char* method = "ParametricRelu";
        const keel_view inputs[] = {Like(output, method), Like(gradient, method), PerColumn(above, method),
                                    PerColumn(below, method)};
        Calls::map(View(), KEEL_MAP_TWO_SLOPES, inputs, 4, 0, 0);
    }

    // Functions of each row, and of groups of columns.

    void SoftMaxPerRow(Mat x) { Calls::map_rows(View(), KEEL_ROWS_SOFTMAX, x.View()); }
    void LogSoftMaxPerRow(Mat x) { Calls::map_rows(View(), KEEL_ROWS_LOG_SOFTMAX, x.View()); }
    void ApplySoftMaxPerRow() { SoftMaxPerRow(*this); }
    void ApplyLogSoftMaxPerRow() { LogSoftMaxPerRow(*this); }
    void DiffSoftmaxPerRow(Mat output, Mat gradient) {
        Calls::map_rows(View(), KEEL_ROWS_SOFTMAX_GRADIENT, output.View(), gradient.View());
    }
    void DiffLogSoftmaxPerRow(Mat output, Mat gradient) {
        Calls::map_rows(View(), KEEL_ROWS_LOG_SOFTMAX_GRADIENT, output.View(), gradient.View());
    }
    void DiffXent(Indices targets, CuVector<Real>* log_posteriors);
    void FindRowMaxId(CuArray<int32>* columns) const {
        columns->Resize(rows_, kUndefined);
        Calls::find_row_peaks(columns->View(), View());
    }
    void GroupPnorm(Mat x, Real power);
    void GroupMax(Mat x) { ReduceGroups(KEEL_REDUCE_MAX, x.View(), "GroupMax"); }
    void DiffGroupPnorm(Mat x, Mat output, Mat gradient, Real power);
    void GroupMaxDeriv(Mat x, Mat output) {
        cu_detail::Memory spread;
        Calls::map(View(), KEEL_MAP_IS_EQUAL, Like(x, "GroupMaxDeriv"), Spread(spread, output, "GroupMaxDeriv"));
    }
    void MulRowsGroupMat(Mat scales) {
        cu_detail::Memory spread;
        Calls::map(View(), KEEL_MAP_MULTIPLY, View(), Spread(spread, scales, "MulRowsGroupMat"));
    }

    // Products.

    void AddMatMat(Real alpha, Mat a, Trans trans_a, Mat b, Trans trans_b, Real beta) {
        Calls::multiply(View(), alpha, a.View(), trans_a == kTrans, b.View(), trans_b == kTrans, beta);
    }
    /// Updates the upper triangle too.
    void SymAddMat2(Real alpha, Mat a, Trans trans, Real beta) {
        AddMatMat(alpha, a, trans, a, trans == kTrans ? kNoTrans : kTrans, beta);
    }
    void Cholesky(CuMatrixBase* inverse = nullptr);

    // By index. -1 and null select nothing.

    void CopyRows(Mat source, Indices rows) {
        Calls::gather(View(), source.View(), cu_detail::optional(KEEL_SELECT_ROWS, rows));
    }
    void AddRows(Real alpha, Mat source, Indices rows) {
        Calls::gather(View(), source.View(), cu_detail::optional(KEEL_SELECT_ROWS, rows), KEEL_UPDATE_ADD, alpha);
    }
    void MulRows(Mat source, Indices rows) {
        Calls::gather(View(), source.View(), cu_detail::optional(KEEL_SELECT_ROWS, rows), KEEL_UPDATE_MULTIPLY);
    }
    void CopyCols(Mat source, Indices columns) {
        Calls::gather(View(), source.View(), cu_detail::optional(KEEL_SELECT_COLUMNS, columns));
    }
    void AddCols(Mat source, Indices columns) {
        Calls::gather(View(), source.View(), cu_detail::optional(KEEL_SELECT_COLUMNS, columns), KEEL_UPDATE_ADD);
    }
    void CopyRows(const CuArrayBase<const Real*>& rows) { Calls::gather(View(), keel_view(), Addresses(rows.View())); }
    void AddRows(Real alpha, const CuArrayBase<const Real*>& rows) {
        Calls::gather(View(), keel_view(), Addresses(rows.View()), KEEL_UPDATE_ADD, alpha);
    }
    void CopyToRows(const CuArrayBase<Real*>& rows) const {
        Scatter(keel_view(), Addresses(rows.View()), KEEL_UPDATE_ASSIGN, 1);
    }
    void AddToRows(Real alpha, const CuArrayBase<Real*>& rows) const {
        Scatter(keel_view(), Addresses(rows.View()), KEEL_UPDATE_ADD, alpha);
    }
    void AddToRows(Real alpha, Indices rows, CuMatrixBase* target) const {
        Scatter(target->View(), cu_detail::optional(KEEL_SELECT_ROWS, rows), KEEL_UPDATE_ADD, alpha);
    }
    void AddRowRanges(Mat source, const CuArrayBase<Int32Pair>& ranges) {
        Calls::gather(View(), source.View(), cu_detail::pairs(KEEL_SELECT_ROW_RANGES, ranges), KEEL_UPDATE_ADD);
    }
    void SumColumnRanges(Mat source, const CuArrayBase<Int32Pair>& ranges) {
        Calls::gather(View(), source.View(), cu_detail::pairs(KEEL_SELECT_COLUMN_RANGES, ranges));
    }
    void CopyRangeFromMatClamped(Mat source, int32 first, int32 end, int32 low, int32 high);
    void AddToElements(Real alpha, Indices columns) {
        Calls::scatter(View(), nullptr, cu_detail::optional(KEEL_SELECT_CELL_OF_EACH_ROW, columns), KEEL_UPDATE_ADD,
                       alpha);
    }
    void AddElements(Real alpha, const std::vector<MatrixElement<Real>>& elements);
    void AddElements(Real alpha, const CuArrayBase<Int32Pair>& cells, const Real* host_values);
    void Lookup(const CuArrayBase<Int32Pair>& cells, Real* host_values) const;
    void Lookup(const std::vector<Int32Pair>& cells, Real* host_values) const {
        Lookup(CuArray<Int32Pair>(cells), host_values);
    }

    // Values for the host, which wait for the stream.

    Real Sum() const { return Real(Calls::total(KEEL_REDUCE_SUM, View())); }
    Real Max() const { return Real(Calls::total(KEEL_REDUCE_MAX, View())); }
    Real Min() const { return Real(Calls::total(KEEL_REDUCE_MIN, View())); }
    Real FrobeniusNorm() const { return Real(std::sqrt(Calls::total(KEEL_REDUCE_SUM_OF_SQUARES, View()))); }
    Real Trace(bool check_square = true) const {
        Calls::require(!check_square || rows_ == cols_, "Trace", "the matrix is not square");
        return Real(Calls::total(KEEL_REDUCE_SUM, keel::compat::diagonal(View())));
    }
    bool ApproxEqual(Mat other, float tolerance = 0.01f) const {
        return cu_detail::is_close(View(), other.View(), tolerance);
    }
    bool IsUnit(Real tolerance = Real(0.001)) const;

    // Declared but absent, like packed, sparse and block matrices themselves: using one fails to link.
    void SymInvertPosDef();
    void CopyFromSp(const CuSpMatrix<Real>&);
    template <typename Other>
    void CopyFromTp(const CuTpMatrix<Other>&, Trans = kNoTrans);
    void AddMatSp(Real, Mat, Trans, const CuSpMatrix<Real>&, Real);
    void AddSpMat(Real, const CuSpMatrix<Real>&, Mat, Trans, Real);
    void AddMatTp(Real, Mat, Trans, const CuTpMatrix<Real>&, Trans, Real);
    void AddTpMat(Real, const CuTpMatrix<Real>&, Trans, Mat, Trans, Real);
    void AddSmat(Real, const CuSparseMatrix<Real>&, Trans = kNoTrans);
    void AddSmatMat(Real, const CuSparseMatrix<Real>&, Trans, Mat, Real);
    void AddMatSmat(Real, Mat, const CuSparseMatrix<Real>&, Trans, Real);

protected:
    typedef cu_detail::Calls Calls;

    CuMatrixBase() {}
    CuMatrixBase(const CuMatrixBase&) = delete;
    CuMatrixBase& operator=(const CuMatrixBase&) = delete;

    /// An empty matrix is 0 x 0.
    void PointAt(keel_view view) {
        Calls::require(std::max(view.rows, view.stride) <= 0x7fffffff, "Resize", "a size exceeds an int32");
        if (keel::compat::is_empty(view)) view = keel::compat::view<Real>(nullptr, 0, 0, 0, view.device);
        data_ = static_cast<Real*>(view.data);
        rows_ = MatrixIndexT(view.rows);
        cols_ = MatrixIndexT(view.cols);
        stride_ = MatrixIndexT(view.stride);
        device_ = view.device;
    }

    static void Copy(keel_view target, keel_view source, Trans trans);

private:
    keel_view Like(Mat other, const char* method) const { return Calls::like(other.View(), View(), method); }
    keel_view PerRow(Vec vector, const char* method) const {
        return rows_ ? Calls::per_row(vector.View(), View(), method) : View();
    }
    keel_view PerColumn(Vec vector, const char* method) const {
        return rows_ ? Calls::per_column(vector.View(), View(), method) : View();
    }
    static keel_indices Addresses(keel_view rows) { return keel::compat::indices(KEEL_SELECT_ADDRESSES, rows); }

    void Map(keel_map_function function, const char* method, Mat x, double a = 0, double b = 0) {
        Calls::map(View(), function, Like(x, method), a, b);
    }
    void Map(keel_map_function function, const char* method, Mat x, Mat y) {
        Calls::map(View(), function, Like(x, method), Like(y, method));
    }

    void AddScaledBy(keel_view scale, Real alpha, Mat other, Trans trans, Real beta, const char* method) {
        cu_detail::Memory turned;
        Calls::add_product(View(), alpha,
                           Calls::like(Calls::turned(turned, other.View(), trans == kTrans), View(), method), scale,
                           beta);
    }

    void Scatter(keel_view target, keel_indices rows, keel_update update, Real alpha) const {
        const keel_view source = View();
        if (rows_ > 0 || rows.values.cols > 0) Calls::scatter(target, &source, rows, update, alpha);
    }

    void FillRows(keel_view vector);
    void ReduceGroups(keel_reduction reduction, keel_view source, const char* method);
    keel_view Spread(cu_detail::Memory& memory, Mat groups, const char* method) const;

    Real* data_ = nullptr;
    MatrixIndexT rows_ = 0, cols_ = 0, stride_ = 0;
    keel_device device_ = KEEL_DEVICE_CPU;
};

}  // namespace kaldi

#endif
