// Times recorded programs and products through the installed headers. peer.py has the same work.
//
//   program chain ROWS COLUMNS | train WIDTH BATCH   prints "seconds checksum"
//   program schedule WIDTH BATCH                     trains with a new rate for each step
//   program gemm M N K FLAGS...                      prints "seconds sgemm_seconds" for each four
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>

#include <keel.hpp>

namespace {

using Matrix = keel::Buffer<float>;
using Call = std::function<void()>;

double sample(const Call& call, int calls) {
    keel::Device().synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n < calls; ++n) call();
    keel::Device().synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

// The median of seven samples of about 10 ms, taken in turns.
std::vector<double> seconds_of(const std::vector<Call>& calls) {
    std::vector<std::vector<double>> samples(calls.size());
    std::vector<int> counts;
    for (const Call& call : calls) call(), counts.push_back(1 + int(0.01 / sample(call, 2)));
    for (size_t n = 0; n < 7 * calls.size(); ++n) {
        const size_t which = n % calls.size();
        samples[which].push_back(sample(calls[which], counts[which]));
    }
    std::vector<double> medians;
    for (auto& all : samples) std::sort(all.begin(), all.end()), medians.push_back(all[3]);
    return medians;
}

Matrix spread(size_t rows, size_t cols, float low, float high) {
    std::vector<float> values(rows * cols);
    for (size_t n = 0; n < values.size(); ++n) values[n] = low + (high - low) * float(n * n % 1000003) / 1000003;
    Matrix matrix(rows, cols);
    keel::copy(matrix.view(), keel::host_view(values.data(), rows, cols));
    return matrix;
}

// The checksum is taken after three runs.
void report(const Call& run, const std::function<double()>& checksum) {
    for (int n = 0; n < 3; ++n) run();
    const double sum = checksum();
    std::printf("%.9g %.9g\n", seconds_of({run})[0], sum);
}

void chain(size_t rows, size_t cols) {
    Matrix matrix = spread(rows, cols, 0, 1), b = spread(rows, cols, 1, 2), bias = spread(1, cols, 2, 3);
    Matrix column_scales = spread(1, cols, 1, 1.5), row_scales = spread(rows, 1, 1, 1.5);
    const auto x = matrix.view();
    const auto calls = [&] {
        keel::map(x, KEEL_MAP_ADD_SCALED, {bias.view(), x}, 1, 1);
        keel::map(x, KEEL_MAP_MULTIPLY, {x, column_scales.view()});
        keel::map(x, KEEL_MAP_MULTIPLY, {x, row_scales.view()});
        keel::map(x, KEEL_MAP_ADD_SCALED, {b.view(), x}, 0.5, 1);
        keel::map(x, KEEL_MAP_LOG, {x});
        keel::map(x, KEEL_MAP_MULTIPLY, {x, b.view()});
    };
    keel::Program program = keel::record(calls);
    report([&] { program.run(); }, [&] { return keel::reduce_to_host(KEEL_REDUCE_SUM, x); });
}

struct Layer {
    Matrix weights, bias, weight_step, bias_step, output, gradient;
};

void train(size_t width, size_t batch, double decay) {
    const size_t sizes[] = {440, width, width, width, width, 3000};
    std::vector<Layer> layers;
    for (int n = 0; n < 5; ++n) {
        const size_t in = sizes[n], out = sizes[n + 1];
        const float limit = 4 / std::sqrt(float(in));
        layers.push_back({spread(in, out, -limit, limit), {1, out}, {in, out}, {1, out}, {batch, out}, {batch, out}});
    }
    Matrix input = spread(batch, 440, -1, 1);
    std::vector<int> classes;
    for (size_t n = 0; n < batch; ++n) classes.push_back(int(n * 7 % 3000));
    const keel::Buffer<int> labels(classes);
    const double momentum = 0.9;
    double rate = 0.01 / double(batch);
    const auto input_of = [&](int n) { return n ? layers[n - 1].output.view() : input.view(); };
    const auto calls = [&] {
        for (int n = 0; n < 5; ++n) {
            const auto y = layers[n].output.view();
            keel::multiply(y, input_of(n), layers[n].weights.view());
            keel::map(y, KEEL_MAP_ADD_SCALED, {layers[n].bias.view(), y}, 1, 1);
            if (n < 4) keel::map(y, KEEL_MAP_SIGMOID, {y});
        }
        keel::map_rows(layers[4].gradient.view(), KEEL_ROWS_SOFTMAX, {layers[4].output.view()});
        keel::add_to_cells(layers[4].gradient.view(), keel::indices(KEEL_SELECT_CELL_OF_EACH_ROW, labels.view()), -1);
        for (int n = 4; n >= 0; --n) {
            Layer& layer = layers[n];
            if (n > 0) {
                const auto below = layers[n - 1].gradient.view();
                keel::multiply(below, layer.gradient.view(), layer.weights.view(), KEEL_TRANSPOSE_RIGHT);
                keel::map(below, KEEL_MAP_SIGMOID_GRADIENT, {input_of(n), below});
            }
            keel::multiply(layer.weight_step.view(), input_of(n), layer.gradient.view(), KEEL_TRANSPOSE_LEFT, 1, momentum);
            keel::reduce(layer.bias_step.view(), KEEL_REDUCE_SUM, {layer.gradient.view()}, 1, momentum);
            keel::map(layer.weights.view(), KEEL_MAP_ADD_SCALED, {layer.weight_step.view(), layer.weights.view()}, -rate, 1);
            keel::map(layer.bias.view(), KEEL_MAP_ADD_SCALED, {layer.bias_step.view(), layer.bias.view()}, -rate, 1);
        }
    };
    const auto step = layers[0].weight_step.view();
    keel::Recording recording;
    const keel::Scalar scalar = recording.scalar(rate);
    calls();
    keel::Program program = recording.finish();
    const auto run = [&] { program.set_scalar(scalar, rate *= decay), program.run(); };
    report(run, [&] { return keel::reduce_to_host(KEEL_REDUCE_DOT, step, step); });
}

void gemm(size_t m, size_t n, size_t k, uint32_t flags) {
    Matrix a = flags & KEEL_TRANSPOSE_LEFT ? Matrix(k, m) : Matrix(m, k), ours(m, n);
    Matrix b = flags & KEEL_TRANSPOSE_RIGHT ? Matrix(n, k) : Matrix(k, n), theirs(m, n);
    keel::Random random(1);
    random.fill(a.view(), KEEL_DISTRIBUTION_NORMAL), random.fill(b.view(), KEEL_DISTRIBUTION_NORMAL);
    const auto seconds = seconds_of({[&] { keel::multiply(ours.view(), a.view(), b.view(), flags); },
                                     [&] { keel::multiply(theirs.view(), a.view(), b.view(), flags | KEEL_FORCE_SGEMM); }});
    keel::map(ours.view(), KEEL_MAP_ADD_SCALED, {ours.view(), theirs.view()}, 1, -1);
    const double squares = keel::reduce_to_host(KEEL_REDUCE_DOT, ours.view(), ours.view());
    if (!(squares <= 1e-10 * double(m * n * k))) throw std::runtime_error("the products differ");
    std::printf("%.9g %.9g\n", seconds[0], seconds[1]);
}

}  // namespace

int main(int count, char** words) try {
    const std::string work = count >= 4 ? words[1] : "";
    const auto number = [&](int n) { return std::stoul(words[n]); };
    if (work == "chain") chain(number(2), number(3));
    if (work == "train") train(number(2), number(3), 1);
    if (work == "schedule") train(number(2), number(3), 1 - 1e-6);
    for (int n = 2; work == "gemm" && n + 3 < count; n += 4) gemm(number(n), number(n + 1), number(n + 2), uint32_t(number(n + 3)));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
