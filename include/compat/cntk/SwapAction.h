// What CNTK's swap actions share. They work on any Matrix<E> that has GetNumRows, GetNumCols, Data
// and Resize, so this file includes no Matrix.h. With CPUONLY defined, actions do nothing.
#ifndef KEEL_CNTK_SWAP_ACTION_H
#define KEEL_CNTK_SWAP_ACTION_H

#include <cstddef>
#include <memory>

#include "../../keel/swap.hpp"

// As CUDA's own headers have it.
typedef struct CUstream_st* cudaStream_t;

namespace Microsoft { namespace MSR { namespace CNTK {

template <class ElemType>
class Matrix;

/// The actions' earlier name, which has no element type.
class SyncAction {
public:
    SyncAction() = default;
    SyncAction(const SyncAction&) = delete;
    SyncAction& operator=(const SyncAction&) = delete;
    virtual ~SyncAction() {}

    virtual void BeginAction() = 0;
    virtual void EndAction() = 0;
    virtual void ReleaseMemory() = 0;
};

template <typename ElemType>
class SwapAction : public SyncAction {
public:
    ~SwapAction() override {
        if (m_pair) keel_swap_action_synchronize(m_pair->action.get());
    }

    Matrix<ElemType>* GetGPUMatrix() const { return m_bufferGPU; }
    /// The host copy, column after column. Null until the first swap-out begins.
    ElemType* GetCPUMatrix() const { return static_cast<ElemType*>(Saved().host); }
    /// The shape that was saved, or without a host copy the matrix's own.
    std::size_t GetRows() const { return HasSavedShape() ? Saved().rows : m_bufferGPU->GetNumRows(); }
    std::size_t GetCols() const { return HasSavedShape() ? Saved().cols : m_bufferGPU->GetNumCols(); }

protected:
    /// The state of a pair of actions. It lasts as long as either.
    struct Pair {
        Matrix<ElemType>* matrix;
        /// Where the matrix last had memory.
        keel_device device = KEEL_DEVICE_DEFAULT;
        keel::SwapAction action;

        explicit Pair(Matrix<ElemType>* first)
            : matrix(first),
              action([this] { return View(); },
                     [this](std::size_t rows, std::size_t cols) { matrix->Resize(rows, cols, 0, false); }) {}

        // Only the bytes matter, so the order of the elements does not.
        keel_view View() {
            const std::size_t rows = matrix->GetNumRows(), cols = matrix->GetNumCols();
            ElemType* const data = rows > 0 && cols > 0 ? matrix->Data() : nullptr;
            if (data) device = keel::Device::holding(data).id();
            return {data, rows, cols, cols, keel::detail::Element<ElemType>::type, device};
        }
    };

    /// For actions of the caller's own.
    SwapAction() = default;
    SwapAction(Matrix<ElemType>* matrix, std::shared_ptr<Pair> pair) : m_bufferGPU(matrix), m_pair(std::move(pair)) {
        if (!matrix) throw keel::Error(KEEL_ERROR_INVALID_ARGUMENT, "a swap action's matrix is null");
    }

    keel_swap_action_info Saved() const { return m_pair ? m_pair->action.info() : keel_swap_action_info(); }
    bool HasSavedShape() const { return Saved().host || Saved().state == KEEL_SWAP_STATE_OUT; }

    Matrix<ElemType>* m_bufferGPU = nullptr;
    std::shared_ptr<Pair> m_pair;
};

}}}

#endif
