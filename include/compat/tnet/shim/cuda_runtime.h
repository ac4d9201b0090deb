// The one call of the CUDA runtime that TNet makes, for builds without the CUDA toolkit and for
// the CPU. Leave this folder off the include path to use the real runtime.
#ifndef KEEL_TNET_SHIM_CUDA_RUNTIME_H
#define KEEL_TNET_SHIM_CUDA_RUNTIME_H

#include "../cudevice.h"

enum cudaError_t { cudaSuccess = 0 };
enum cudaMemcpyKind { cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };

/// "Device" is the one that CuDevice has selected. A failure throws, since TNet ignores the result.
inline cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
    const keel_device device = TNet::CuDevice::Instantiate().Id(), host = KEEL_DEVICE_CPU;
    const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    TNet::cu_detail::Calls::copy(
        keel::compat::view(static_cast<char*>(target), 1, bytes, bytes, to_device ? device : host),
        keel::compat::view(static_cast<const char*>(source), 1, bytes, bytes, from_device ? device : host));
    return cudaSuccess;
}

#endif
