// Trains a small network to tell three interleaved spirals apart.
//
//   c++ -O2 train.cpp $(pkg-config --cflags --libs keel)
#include <cmath>
#include <cstdio>

#include <keel.hpp>

using Matrix = keel::Buffer<float>;
using View = keel::View<float>;

// y = x * weights + bias, trained by gradient descent with momentum.
struct Layer {
    Matrix weights, bias, weight_step, bias_step;

    Layer(size_t inputs, size_t outputs, float spread, keel::Random& random)
        : weights(inputs, outputs), bias(1, outputs), weight_step(inputs, outputs), bias_step(1, outputs) {
        random.fill(weights.view(), KEEL_DISTRIBUTION_NORMAL);
        keel::map(weights.view(), KEEL_MAP_SCALE, {weights.view()}, spread);
    }

    void forward(View y, View x) {
        keel::map(y, KEEL_MAP_COPY, {bias.view()});  // One row serves every row.
        keel::multiply(y, x, weights.view(), 0, 1, 1);
    }

    void update(View x, View gradient, float rate) {
        const float momentum = 0.9f;
        keel::multiply(weight_step.view(), x, gradient, KEEL_TRANSPOSE_LEFT, 1, momentum);
        keel::reduce(bias_step.view(), KEEL_REDUCE_SUM, {gradient}, 1, momentum);
        keel::map(weights.view(), KEEL_MAP_ADD_SCALED, {weight_step.view(), weights.view()}, -rate, 1);
        keel::map(bias.view(), KEEL_MAP_ADD_SCALED, {bias_step.view(), bias.view()}, -rate, 1);
    }
};

int main() try {
    const size_t points = 600, width = 64, classes = 3;
    std::vector<float> coordinates;
    std::vector<int> labels;
    for (size_t n = 0; n < points; ++n) {
        const float radius = 0.1f + float(n) / points, angle = 2.094f * float(n % classes) + 5 * radius;
        coordinates.insert(coordinates.end(), {radius * std::cos(angle), radius * std::sin(angle)});
        labels.push_back(int(n % classes));
    }

    Matrix x(points, 2), hidden(points, width), hidden_gradient(points, width), output(points, classes),
        scores(1, points);
    keel::copy(x.view(), keel::host_view(coordinates.data(), points, 2));
    const keel::Buffer<int> targets(labels);
    const keel_indices right_class = keel::indices(KEEL_SELECT_CELL_OF_EACH_ROW, targets.view());
    keel::Random random(1);
    Layer first(2, width, 2, random), second(width, classes, 0.1f, random);

    std::printf("Training on %s\n", keel::Device().info().name);
    for (int step = 0; step <= 1000; ++step) {
        first.forward(hidden.view(), x.view());
        keel::map(hidden.view(), KEEL_MAP_TANH, {hidden.view()});
        second.forward(output.view(), hidden.view());
        keel::map_rows(output.view(), KEEL_ROWS_SOFTMAX, {output.view()});
        if (step % 200 == 0) {
            keel::gather(scores.view(), output.view(), right_class);
            keel::map(scores.view(), KEEL_MAP_LOG, {scores.view()});
            std::printf("step %4d  loss %.4f\n", step, -keel::reduce_to_host(KEEL_REDUCE_SUM, scores.view()) / points);
        }

        keel::add_to_cells(output.view(), right_class, -1);  // The gradient of the cross-entropy.
        keel::multiply(hidden_gradient.view(), output.view(), second.weights.view(), KEEL_TRANSPOSE_RIGHT);
        keel::map(hidden_gradient.view(), KEEL_MAP_TANH_GRADIENT, {hidden.view(), hidden_gradient.view()});
        second.update(hidden.view(), output.view(), 0.2f / points);
        first.update(x.view(), hidden_gradient.view(), 0.2f / points);
    }
} catch (const keel::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
