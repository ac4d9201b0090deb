// A caller's own Matrix, whose memory Keel has never seen: cudaMalloc's under nvcc, else malloc's.
#include <cstdlib>
#include <stdexcept>

#ifdef __NVCC__
#include <cuda_runtime.h>
#endif

namespace Microsoft { namespace MSR { namespace CNTK {

template <class ElemType>
class Matrix {
public:
    Matrix() = default;
    Matrix(const Matrix&) = delete;
    ~Matrix() { Allocate(0); }

    size_t GetNumRows() const { return m_rows; }
    size_t GetNumCols() const { return m_cols; }
    ElemType* Data() const { return static_cast<ElemType*>(m_data); }
    size_t BufferSize() const { return m_bytes; }

    void Resize(size_t rows, size_t cols, size_t = 10000, bool growOnly = true) {
        const size_t bytes = rows * cols * sizeof(ElemType);
        if (bytes > m_bytes || (!growOnly && bytes != m_bytes)) Allocate(bytes);
        m_rows = rows, m_cols = cols;
    }

private:
    void Allocate(size_t bytes) {
#ifdef __NVCC__
        cudaFree(m_data);
        m_data = nullptr;
        if (bytes > 0 && cudaMalloc(&m_data, bytes) != cudaSuccess) throw std::bad_alloc();
#else
        keel::Device().synchronize();  // As cudaFree does.
        free(m_data);
        m_data = bytes > 0 ? malloc(bytes) : nullptr;
#endif
        m_bytes = bytes;
    }

    void* m_data = nullptr;
    size_t m_rows = 0, m_cols = 0, m_bytes = 0;
};

}}}
