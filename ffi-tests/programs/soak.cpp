// Eight threads use matrices, one swap manager and solvers at once, round after round. Each must get
// what it gets alone, and memory must stay flat. KEEL_SOAK_ROUNDS makes the run longer.
#include <malloc.h>

#include <future>

#include <keel.hpp>

#include "check.h"

#ifdef __SANITIZE_ADDRESS__
extern "C" size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace {

const size_t threads = 8, side = 96;
using Values = std::vector<float>;

Values multiply(uint64_t seed) {
    keel::Buffer<float> x(side + seed, side), weights(side, side), y(side + seed, side);
    keel::Random random(seed);
    random.fill(x.view(), KEEL_DISTRIBUTION_NORMAL), random.fill(weights.view(), KEEL_DISTRIBUTION_NORMAL);
    keel::Program layer = keel::record([&] {
        keel::multiply(y.view(), x.view(), weights.view());
        keel::map_rows(x.view(), KEEL_ROWS_SOFTMAX, {y.view()});
    });
    layer.run(), layer.run();
    return keel::download(x.view());
}

// Every other thread's buffers are large enough to be packed, and one's reach the file.
Values swap(keel::SwapManager& manager, uint64_t seed) {
    std::vector<keel::SwapBuffer<float>> layers;
    for (int n = 0; n < 16; ++n) layers.emplace_back(manager, seed == 1 ? 1024 : seed % 2 ? 256 + seed : 10, 1024);
    keel::Random(seed).fill(layers[0].overwrite().view(), KEEL_DISTRIBUTION_NORMAL);
    for (size_t n = 1; n < layers.size(); ++n) {
        keel::map(layers[n].overwrite().view(), KEEL_MAP_AT_LEAST, {layers[n - 1].read().view()}, n % 4 ? -1 : 0);
    }
    Values sums;
    for (auto& layer : layers) sums.push_back(float(keel::reduce_to_host(KEEL_REDUCE_SUM, layer.read().view())));
    return sums;
}

Values solve(uint64_t seed) {
    const keel_wave_grid grid = {side, side, 0, 10, 0, 10};
    Values sea(side * side, -4000), uplift(side * side, 0);
    uplift[side * (30 + seed) + 40] = 1;
    keel::Wave wave = keel::Wave::from_arrays(grid, sea, grid, uplift, {{"gauge", 5, 5, 0}});
    wave.advance(40);
    return wave.read(KEEL_WAVE_FIELD_MAX_HEIGHT);
}

// The jobs come in another order on each thread, and half of the threads have a stream of their own.
std::vector<Values> work(keel::SwapManager& manager, size_t thread) {
    const keel::Stream stream = thread < 4 ? keel::Stream() : thread < 6 ? keel::Stream::per_thread() : keel::Stream::default_stream();
    stream.make_current();
    std::vector<Values> results(3);
    for (size_t turn = thread; turn < thread + 3; ++turn) {
        results[turn % 3] = turn % 3 == 0 ? multiply(thread) : turn % 3 == 1 ? swap(manager, thread) : solve(thread);
    }
    return results;
}

// The host memory that is not the manager's copies.
size_t heap_beside(keel::SwapManager& manager) {
    const keel::Device device;
    const keel_swap_stats swapped = manager.stats();
    device.trim_pool(KEEL_POOL_DEVICE), device.trim_pool(KEEL_POOL_PINNED);
    CHECK(device.pool_stats(KEEL_POOL_DEVICE).in_use == swapped.device_bytes);
    CHECK(swapped.file_bytes == 0);
#ifdef __SANITIZE_ADDRESS__
    const size_t heap = __sanitizer_get_current_allocated_bytes();
#else
    const size_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;
#endif
    return heap + (device.is_gpu() ? device.pool_stats(KEEL_POOL_PINNED).in_use : 0) - swapped.host_bytes;
}

}  // namespace

int main() {
    keel::SwapOptions options;
    options.host_cap = 8 << 20, options.spill_folder = ".";
    keel::SwapManager manager(32 << 20, options);
    std::vector<std::vector<Values>> alone;
    for (size_t n = 0; n < threads; ++n) alone.push_back(std::async(std::launch::async, work, std::ref(manager), n).get());
    const auto run = [&](size_t rounds) {
        for (size_t round = 0; round < rounds; ++round) {
            std::vector<std::future<std::vector<Values>>> results;
            for (size_t n = 0; n < threads; ++n) results.push_back(std::async(std::launch::async, work, std::ref(manager), n));
            for (size_t n = 0; n < threads; ++n) CHECK(results[n].get() == alone[n]);
        }
    };

    // The manager's memory of each thread's past uses grows until it is full.
    std::vector<std::future<void>> fillers;
    for (size_t thread = 0; thread < threads; ++thread) {
        fillers.push_back(std::async(std::launch::async, [&] {
            for (size_t n = 0; n < 70000; ++n) keel::SwapBuffer<float>(manager, 1, 1).overwrite();
        }));
    }
    for (auto& filler : fillers) filler.get();
    // A GPU's driver takes longer to reach its own full size.
    run(keel::Device().is_gpu() ? 25 : 5);
    const size_t before = heap_beside(manager);
    run(getenv("KEEL_SOAK_ROUNDS") ? std::stoul(getenv("KEEL_SOAK_ROUNDS")) : 20);
    const size_t after = heap_beside(manager);
    fprintf(stderr, "the heap went from %zu to %zu bytes\n", before, after);
    CHECK(after < before + (1 << 20) && manager.stats().bytes_to_file > 0 && manager.stats().compression > 1);
    puts("ok");
}
