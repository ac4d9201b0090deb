// As much of CNTK's Matrix as swapping needs, for programs outside CNTK.
#ifndef KEEL_CNTK_MATRIX_H
#define KEEL_CNTK_MATRIX_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>

#include "../../keel/core.hpp"

typedef int DEVICEID_TYPE;
#define CPUDEVICE KEEL_DEVICE_CPU

namespace Microsoft { namespace MSR { namespace CNTK {

/// Dense, column after column, without padding. A device is CPUDEVICE or a GPU's ordinal.
template <class ElemType>
class Matrix {
public:
    explicit Matrix(DEVICEID_TYPE deviceId = KEEL_DEVICE_DEFAULT) : m_device(Choose(deviceId)) {}
    /// Zeros.
    Matrix(std::size_t rows, std::size_t cols, DEVICEID_TYPE deviceId = KEEL_DEVICE_DEFAULT) : Matrix(deviceId) {
        Resize(rows, cols);
        SetValue(0);
    }
    /// A copy of host values.
    Matrix(std::size_t rows, std::size_t cols, const ElemType* values, DEVICEID_TYPE deviceId) : Matrix(deviceId) {
        Resize(rows, cols);
        keel::copy(Columns(), keel::host_view(values, cols, rows));
    }
    Matrix(Matrix&& other) noexcept : m_device(other.m_device) { Swap(other); }
    Matrix& operator=(Matrix other) noexcept { return Swap(other), *this; }

    std::size_t GetNumRows() const { return m_rows; }
    std::size_t GetNumCols() const { return m_cols; }
    std::size_t GetNumElements() const { return m_rows * m_cols; }
    bool IsEmpty() const { return GetNumElements() == 0; }
    DEVICEID_TYPE GetDeviceId() const { return m_device.id(); }
    ElemType* Data() const { return m_storage ? m_storage->view().data() + m_offset : nullptr; }
    /// The bytes that are allocated.
    std::size_t BufferSize() const { return Capacity() * sizeof(ElemType); }

    /// Reallocates if more room is needed or, without growOnly, if the size differs at all.
    /// The contents are then undefined.
    void Resize(std::size_t rows, std::size_t cols, std::size_t /* nonzeros */ = 10000, bool growOnly = true) {
        if (rows == m_rows && cols == m_cols) return;
        if (m_isView || m_storage.use_count() > 1) throw std::logic_error("Resize: the matrix is a view, or has one");
        if (rows > 0 && cols > SIZE_MAX / rows) throw std::length_error("Resize: the size exceeds the address space");
        const std::size_t elements = rows * cols;
        if (elements > Capacity() || (!growOnly && elements != Capacity())) {
            m_storage = elements ? std::make_shared<Storage>(1, elements, m_device, KEEL_BUFFER_UNINITIALIZED) : nullptr;
        }
        m_rows = rows, m_cols = cols;
    }

    /// A view of some columns.
    Matrix ColumnSlice(std::size_t first, std::size_t count) const {
        keel::detail::check_range(first, count, m_cols, "columns");
        Matrix slice(GetDeviceId());
        slice.m_storage = m_storage, slice.m_offset = m_offset + first * m_rows;
        slice.m_rows = m_rows, slice.m_cols = count, slice.m_isView = true;
        return slice;
    }

    void SetValue(ElemType value) { keel::fill(Columns(), value); }

    /// The elements in a host array, for the caller to delete[].
    ElemType* CopyToArray() const {
        std::unique_ptr<ElemType[]> values(new ElemType[GetNumElements()]);
        keel::copy(keel::host_view(values.get(), m_cols, m_rows), Columns());
        return values.release();
    }

    /// For Keel's matrix calls: each of its rows is one of this matrix's columns.
    keel::View<ElemType> Columns() const { return keel::View<ElemType>(Data(), m_cols, m_rows, m_rows, m_device); }

private:
    using Storage = keel::Buffer<ElemType>;

    static keel::Device Choose(DEVICEID_TYPE deviceId) {
#ifdef CPUONLY
        deviceId = CPUDEVICE;
#endif
        return keel::Device(deviceId);
    }
    std::size_t Capacity() const { return m_storage ? m_storage->view().cols() : 0; }
    void Swap(Matrix& other) noexcept {
        std::swap(m_device, other.m_device), std::swap(m_storage, other.m_storage), std::swap(m_isView, other.m_isView);
        std::swap(m_offset, other.m_offset), std::swap(m_rows, other.m_rows), std::swap(m_cols, other.m_cols);
    }

    keel::Device m_device;
    std::shared_ptr<Storage> m_storage;
    std::size_t m_offset = 0, m_rows = 0, m_cols = 0;
    bool m_isView = false;
};

}}}

#endif
