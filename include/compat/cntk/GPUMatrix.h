// Outside CNTK there is one matrix class, whatever the device.
#ifndef KEEL_CNTK_GPU_MATRIX_H
#define KEEL_CNTK_GPU_MATRIX_H

#include "Matrix.h"

namespace Microsoft { namespace MSR { namespace CNTK {

template <class ElemType>
using GPUMatrix = Matrix<ElemType>;

}}}

#endif
