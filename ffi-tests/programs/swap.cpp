// A recorded program on swapped buffers.
#include <keel.hpp>

#include "check.h"

int main() {
    keel::SwapManager manager(2 * 4096);
    std::vector<keel::SwapBuffer<float>> buffers;
    for (int n = 0; n < 5; ++n) buffers.emplace_back(manager, 32, 32);

    auto first = buffers[0].update();
    const float* bound = first.view().data();
    keel::Program increment = keel::record([&] { keel::map(first.view(), KEEL_MAP_SHIFT, {first.view()}, 1); });
    THROWS(keel::record([&] { buffers[1].read(); }), "cannot be recorded");
    increment.run();
    first.release();
    THROWS(first.view(), "released");
    THROWS(increment.run(), "released");

    for (int n = 1; n < 15; ++n) {
        auto lease = buffers[n % 5].update();
        THROWS(increment.run(), "released");  // Also if the lease has the old address.
        increment.rebind(bound, lease.view());
        bound = lease.view().data();
        increment.run();
    }
    for (auto& buffer : buffers) CHECK(keel::download(buffer.read().view()) == std::vector<float>(1024, 3));

    // Two operands may come back at each other's addresses.
    const float *old_x, *old_y;
    keel::Program copy = [&] {
        auto x = buffers[0].update(), y = buffers[1].update();
        old_x = x.view().data(), old_y = y.view().data();
        return keel::record([&] { keel::map(y.view(), KEEL_MAP_SCALE, {x.view()}, 2); });
    }();
    {
        auto y = buffers[0].update(), x = buffers[1].update();
        CHECK(x.view().data() == old_y);
        copy.rebind(old_x, x.view()), copy.rebind(old_y, y.view());
        copy.run();
        CHECK(keel::download(x.view())[0] == 3 && keel::download(y.view())[0] == 6);
    }

    keel::Buffer<short> shorts(std::vector<short>{1, 2, 3});
    keel::SwapAction action(shorts);
    action.begin_out(), action.end_out();
    CHECK(shorts.view().cols() == 0 && action.info().state == KEEL_SWAP_STATE_OUT);
    action.begin_in(), action.end_in();
    CHECK(keel::download(shorts.view()) == (std::vector<short>{1, 2, 3}));
    puts("ok");
}
