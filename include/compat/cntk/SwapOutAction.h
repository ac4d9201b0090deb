// CNTK's SwapOutAction, on Keel.
#ifndef KEEL_CNTK_SWAP_OUT_ACTION_H
#define KEEL_CNTK_SWAP_OUT_ACTION_H

#include "SwapAction.h"

namespace Microsoft { namespace MSR { namespace CNTK {

template <typename ElemType>
class SwapInAction;

template <typename ElemType>
class SwapOutAction : public SwapAction<ElemType> {
public:
    explicit SwapOutAction(Matrix<ElemType>* GPUBuffer) : SwapAction<ElemType>(GPUBuffer, std::make_shared<Pair>(GPUBuffer)) {}

    /// Starts the download. The matrix may still be read.
    void BeginAction() override { Run(&keel::SwapAction::begin_out, this->m_bufferGPU); }
    /// Waits, and resizes the matrix to 0 x 0.
    void EndAction() override { Run(&keel::SwapAction::end_out, this->m_bufferGPU); }
    void ReleaseMemory() override { Run(&keel::SwapAction::release_host, this->m_bufferGPU); }

    /// Null on the CPU.
    cudaStream_t GetSwapSteam() { return enabled ? static_cast<cudaStream_t>(this->m_pair->action.cuda_stream()) : nullptr; }

    bool m_hasDoneInitialSwap = false;
    bool m_isSwappedOut = false;

private:
    friend class SwapInAction<ElemType>;
    using Pair = typename SwapAction<ElemType>::Pair;

#ifdef CPUONLY
    static constexpr bool enabled = false;
#else
    static constexpr bool enabled = true;
#endif

    void Run(void (keel::SwapAction::*call)(), Matrix<ElemType>* matrix) {
        if (!enabled) return;
        this->m_pair->matrix = matrix;
        try {
            (this->m_pair->action.*call)();
        } catch (...) {
            UpdateFlags();
            throw;
        }
        UpdateFlags();
    }

    void UpdateFlags() {
        const keel_swap_state state = this->Saved().state;
        m_isSwappedOut = state == KEEL_SWAP_STATE_OUT || state == KEEL_SWAP_STATE_ARRIVING;
        m_hasDoneInitialSwap |= m_isSwappedOut;
    }
};

}}}

#endif
