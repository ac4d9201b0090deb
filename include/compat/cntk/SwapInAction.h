// CNTK's SwapInAction, on Keel.
#ifndef KEEL_CNTK_SWAP_IN_ACTION_H
#define KEEL_CNTK_SWAP_IN_ACTION_H

#include "SwapOutAction.h"

namespace Microsoft { namespace MSR { namespace CNTK {

template <typename ElemType>
class SwapInAction : public SwapAction<ElemType> {
public:
    /// `swpout` must outlive the calls, but may be destroyed first.
    SwapInAction(SwapOutAction<ElemType>* swpout, Matrix<ElemType>* GPUBuffer)
        : SwapAction<ElemType>(GPUBuffer, swpout ? swpout->m_pair : nullptr), m_swpout(swpout) {
        if (!swpout) throw keel::Error(KEEL_ERROR_INVALID_ARGUMENT, "a swap-in's swap-out action is null");
    }

    /// Restores the saved shape and starts the upload.
    void BeginAction() override {
        m_swpout->EndAction();
        m_swpout->Run(&keel::SwapAction::begin_in, this->m_bufferGPU);
    }
    /// Waits for the upload.
    void EndAction() override { m_swpout->Run(&keel::SwapAction::end_in, this->m_bufferGPU); }
    /// The host copy is the swap-out's.
    void ReleaseMemory() override {}

private:
    SwapOutAction<ElemType>* m_swpout;
};

}}}

#endif
