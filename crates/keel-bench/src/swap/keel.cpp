// Times swapping through the installed headers.
//
//   program copy|positive PERCENT_ZERO | stream LAYERS WIDTH BATCH | small BUFFERS
//
// Prints "seconds peer_seconds note" for each case.
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>

#include <keel.hpp>

namespace {

using Matrix = keel::Buffer<float>;
using Call = std::function<void()>;

struct Work {
    Call timed, prepare = [] {};
};

// The medians of seven runs of each, taken in turns after three for learning.
std::vector<double> seconds_of(const std::vector<Work>& works) {
    std::vector<std::vector<double>> samples(works.size());
    for (size_t n = 0; n < 10 * works.size(); ++n) {
        const Work& work = works[n % works.size()];
        work.prepare();
        keel::Device().synchronize();
        const auto start = std::chrono::steady_clock::now();
        work.timed();
        keel::Device().synchronize();
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        if (n >= 3 * works.size()) samples[n % works.size()].push_back(time.count());
    }
    std::vector<double> medians;
    for (auto& all : samples) std::sort(all.begin(), all.end()), medians.push_back(all[3]);
    return medians;
}

void compare(const Work& ours, const Call& peer, const char* note) {
    const std::vector<double> seconds = seconds_of({ours, {peer}});
    std::printf("%.9g %.9g %s\n", seconds[0], seconds[1], note);
}

// The note says what one more pass moves.
void compare_passes(const Call& pass, const Call& peer, const keel::SwapManager& manager) {
    const std::vector<double> seconds = seconds_of({{pass}, {peer}});
    const keel_swap_stats before = manager.stats();
    pass(), peer();
    const keel_swap_stats after = manager.stats();
    std::printf("%.9g %.9g %.0f MiB in, %.0f out, %d misses\n", seconds[0], seconds[1],
                (after.bytes_to_device - before.bytes_to_device) / 1048576.0,
                (after.bytes_to_host - before.bytes_to_host) / 1048576.0, int(after.misses - before.misses));
}

void require_same(keel::View<const float> a, keel::View<const float> b) {
    const std::vector<float> first = keel::download(a), second = keel::download(b);
    if (std::memcmp(first.data(), second.data(), first.size() * sizeof(float))) throw std::runtime_error("the data differ");
}

void copy(double percent_zero, bool is_positive) {
    const size_t elements = 64 << 20;
    Matrix data(1, elements), scratch(1, elements), pinned(1, elements, keel::Device(), KEEL_BUFFER_PINNED);
    keel::Random random(1);
    random.fill(data.view(), KEEL_DISTRIBUTION_NORMAL), random.fill(scratch.view(), KEEL_DISTRIBUTION_UNIFORM);
    keel::map(scratch.view(), KEEL_MAP_IS_ABOVE, {scratch.view()}, percent_zero / 100);
    keel::map(data.view(), KEEL_MAP_MASK, {data.view(), scratch.view()});
    if (is_positive) keel::map(data.view(), KEEL_MAP_ABS, {data.view()});
    const Call down = [&] { keel::copy_async(pinned.view(), data.view()); };
    const Call up = [&] { keel::copy_async(data.view(), pinned.view()); };

    keel::SwapManager manager(2 * elements * sizeof(float));
    keel::SwapBuffer<float> buffer(manager, 1, elements);
    // The release is timed too, since the manager learns to start the transfer there.
    std::vector<keel::Lease<float>> held;
    const Call write = [&] { held.push_back(buffer.overwrite()), keel::copy(held[0].view(), data.view()); };
    const Call evict = [&] { held.clear(), buffer.evict(); };
    compare({evict, write}, down, "out");
    compare({[&] { buffer.read(); }, evict}, up, "in");
    require_same(buffer.read().view(), data.view());
    if (percent_zero > 0) return;

    keel::copy(scratch.view(), data.view());
    keel::SwapAction action(scratch);
    const Call out = [&] { action.begin_out(), action.end_out(); }, in = [&] { action.begin_in(), action.end_in(); };
    compare({out, in}, down, "out, by an action");
    compare({in, out}, up, "in, by an action");
    require_same(scratch.view(), data.view());
}

// Inference whose weights are four times the budget.
void stream(size_t layers, size_t width, size_t batch) {
    keel::SwapManager manager(layers * width * width * sizeof(float) / 4);
    std::vector<Matrix> resident;
    std::vector<keel::SwapBuffer<float>> swapped;
    keel::Random random(1);
    for (size_t n = 0; n < layers; ++n) {
        resident.emplace_back(width, width), swapped.emplace_back(manager, width, width);
        random.fill(resident[n].view(), KEEL_DISTRIBUTION_NORMAL);
        keel::copy(swapped[n].overwrite().view(), resident[n].view());
    }
    Matrix input(batch, width), hidden(batch, width), expected(batch, width), output(batch, width);
    random.fill(input.view(), KEEL_DISTRIBUTION_NORMAL);
    const auto layer = [&](size_t n, Matrix& x, keel::View<const float> weights) {
        keel::multiply(hidden.view(), n ? x.view() : input.view(), weights, 0, 1 / std::sqrt(double(width)));
        keel::map(x.view(), KEEL_MAP_TANH, {hidden.view()});
    };
    const Call all_resident = [&] {
        for (size_t n = 0; n < layers; ++n) layer(n, expected, resident[n].view());
    };
    const Call pass = [&] {
        for (size_t n = 0; n < layers; ++n) layer(n, output, swapped[n].read().view());
    };
    compare_passes(pass, all_resident, manager);
    require_same(output.view(), expected.view());
}

// Buffers of 1 to 64 KiB, updated in turn. The peer uploads, updates and downloads each.
void small(size_t count) {
    std::vector<size_t> starts(1);
    for (size_t n = 0; n < count; ++n) starts.push_back(starts[n] + 256 * (1 + n * 37 % 64));
    keel::SwapManager manager(starts[count] * sizeof(float) / 4);
    std::vector<keel::SwapBuffer<float>> buffers;
    for (size_t n = 0; n < count; ++n) buffers.emplace_back(manager, 1, starts[n + 1] - starts[n]);
    Matrix pinned(1, starts[count], keel::Device(), KEEL_BUFFER_PINNED), scratch(1, 256 * 64);
    const auto on_host = [&](size_t n) { return pinned.view().col_range(starts[n], starts[n + 1] - starts[n]); };
    const auto update = [](size_t n, keel::View<float> x) { keel::map(x, KEEL_MAP_SHIFT, {x}, double(n + 1)); };
    const Call by_hand = [&] {
        for (size_t n = 0; n < count; ++n) {
            const auto host = on_host(n), x = scratch.view().col_range(0, host.cols());
            keel::copy_async(x, host), update(n, x), keel::copy_async(host, x);
        }
    };
    const Call pass = [&] {
        for (size_t n = 0; n < count; ++n) update(n, buffers[n].update().view());
    };
    compare_passes(pass, by_hand, manager);
    for (size_t n = 0; n < count; ++n) require_same(buffers[n].read().view(), on_host(n));
}

}  // namespace

int main(int count, char** words) try {
    const std::string work = count >= 3 ? words[1] : "";
    const auto number = [&](int n) { return std::stoul(words[n]); };
    if (work == "copy" || work == "positive") copy(double(number(2)), work == "positive");
    if (work == "stream" && count == 5) stream(number(2), number(3), number(4));
    if (work == "small") small(number(2));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
