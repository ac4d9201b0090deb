// The least that our TNet headers need of TNet's host types.
#ifndef TNET_HOST_H
#define TNET_HOST_H

#include <ostream>
#include <stdexcept>
#include <string>
#include <vector>

// TNet's macros, which no name in our headers may collide with.
#define Error(message) a macro of TNet
#define Warning(message) a macro of TNet
#define TraceLog(message) a macro of TNet

namespace TNet {

struct MyException : std::runtime_error {
    explicit MyException(const std::string& message) : std::runtime_error(message) {}
};

/// Rows are padded, so that a copy which ignores the stride shows.
template <typename T>
class Matrix {
public:
    Matrix() { Init(0, 0); }
    Matrix(size_t rows, size_t cols) { Init(rows, cols); }
    void Init(size_t rows, size_t cols) { values_.assign((rows_ = rows) * ((cols_ = cols) + 1) + 1, T()); }
    size_t Rows() const { return rows_; }
    size_t Cols() const { return cols_; }
    size_t Stride() const { return cols_ + 1; }
    const T* pData() const { return &values_[0]; }
    T* pData() { return &values_[0]; }
    T& operator()(size_t row, size_t column) { return values_[row * Stride() + column]; }

private:
    std::vector<T> values_;
    size_t rows_, cols_;
};

template <typename T>
class Vector : public Matrix<T> {
public:
    explicit Vector(size_t dim = 0) { Init(dim); }
    void Init(size_t dim) { Matrix<T>::Init(1, dim); }
    size_t Dim() const { return this->Cols(); }
};

/// Such as "1 2; 3 4".
template <typename T>
std::ostream& operator<<(std::ostream& out, const Matrix<T>& matrix) {
    for (size_t index = 0; index < matrix.Rows() * matrix.Cols(); ++index) {
        const size_t row = index / matrix.Cols(), column = index % matrix.Cols();
        out << (column ? " " : row ? "; " : "") << matrix.pData()[row * matrix.Stride() + column];
    }
    return out;
}

}  // namespace TNet

#endif
