// The options of Kaldi's allocator. Keel's pools grow on demand, so the proportion is ignored.
#ifndef KEEL_KALDI_CU_ALLOCATOR_H
#define KEEL_KALDI_CU_ALLOCATOR_H

#include "cu-common.h"
#include "itf/options-itf.h"

namespace kaldi {

inline void RegisterCuAllocatorOptions(OptionsItf* options) {
    options->Register("cuda-cache-memory", &cu_detail::settings().cache_memory,
                      "Keep freed GPU memory for reuse. Turn it off for memory checkers.");
    options->Register("cuda-memory-proportion", &cu_detail::settings().memory_proportion,
                      "Ignored: memory is taken as it is needed.");
}

}  // namespace kaldi

#endif
