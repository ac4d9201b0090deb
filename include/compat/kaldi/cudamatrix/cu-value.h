// Kaldi's proxy for one element, on Keel.
#ifndef KEEL_KALDI_CU_VALUE_H
#define KEEL_KALDI_CU_VALUE_H

#include "cu-device.h"

namespace kaldi {

template <typename Real>
class CuValue {
public:
    CuValue(Real* data, keel_device device = cu_detail::selected())
        : view_(keel::compat::view(data, 1, 1, 1, device)) {}
    CuValue(const CuValue&) = default;

    /// Copies the element.
    CuValue& operator=(const CuValue& other) {
        cu_detail::Calls::copy(view_, other.view_);
        return *this;
    }

    Real operator=(Real value) {
        cu_detail::Calls::fill(view_, value);
        return value;
    }
    Real operator+=(Real value) { return *this = Real(*this) + value; }
    Real operator-=(Real value) { return *this = Real(*this) - value; }

    /// Waits for the stream.
    operator Real() const {
        Real value = 0;
        cu_detail::Calls::copy(keel::compat::host_row(&value, 1), view_);
        return value;
    }

private:
    keel_view view_;
};

}  // namespace kaldi

#endif
