// Recorded programs around Kaldi's classes, on the host types of kaldi-host.
#include <keel.hpp>

#include "check.h"
#include "cudamatrix/cu-matrix-lib.h"

using namespace kaldi;

namespace {

typedef CuMatrix<float> Mat;

void step(Mat& weights, const Mat& input, const CuVector<float>& bias, float rate) {
    Mat output(input.NumRows(), weights.NumCols());
    output.AddMatMat(1, input, kNoTrans, weights, kNoTrans, 0);
    output.AddVecToRows(1, bias);
    output.Sigmoid(output);
    const Mat copy(output);
    output.MulElements(copy);
    weights.AddMatMat(-rate, input, kTrans, output, kNoTrans, 1);
}

keel::View<const float> view_of(const Mat& matrix) {
    return {matrix.Data(), size_t(matrix.NumRows()), size_t(matrix.NumCols()), size_t(matrix.Stride()), keel::Device()};
}

bool same(const Mat& a, const Mat& b) { return keel::download(view_of(a)) == keel::download(view_of(b)); }

}  // namespace

int main() {
    CuDevice::Instantiate().SelectGpuId("yes");
    Mat weights(30, 50), input(20, 30), other(20, 30);
    CuVector<float> bias(50);
    weights.SetRandn(), input.SetRandn(), other.SetRandn(), bias.SetRandn();
    Mat expected(weights);

    keel::Recording recording;
    const keel::Scalar rate = recording.scalar(0.01f);
    step(weights, input, bias, 0.01f);
    THROWS(weights.Sum(), "cannot be recorded");
    THROWS(keel::Recording(), "already recording");
    keel::Program program = recording.finish();
    CHECK(same(weights, expected) && program.passes() < 9);

    program.run(), step(expected, input, bias, 0.01f);
    CHECK(same(weights, expected));
    program.set_scalar(rate, 0.3f);
    program.rebind(input.Data(), view_of(other));
    input.Resize(0, 0);
    program.run(), step(expected, other, bias, 0.3f);
    CHECK(same(weights, expected));

    other.Resize(21, 30);
    THROWS(program.run(), "freed or resized");
    CHECK(same(weights, expected));
    FAILS(keel_recording_finish(nullptr), KEEL_ERROR_INVALID_ARGUMENT, "null");
    puts("ok");
}
