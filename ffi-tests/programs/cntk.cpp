// Every transition of CNTK's swap actions. With OWN_MATRIX the matrix class is the caller's.
#include "SwapInAction.h"
#include "SwapOutAction.h"

#ifdef OWN_MATRIX
#include "cntk-own-matrix.h"
#else
#include "GPUMatrix.h"
#endif

#include <vector>

#include "check.h"

using namespace Microsoft::MSR::CNTK;

namespace {

template <typename E>
keel::View<E> elements(Matrix<E>& matrix) {
    const size_t count = matrix.GetNumRows() * matrix.GetNumCols();
    return keel::View<E>(matrix.Data(), 1, count, count, keel::Device());
}

// Random bits, so NaNs of all kinds, and a negative zero. The fill is only queued.
template <typename E>
std::vector<E> refill(Matrix<E>& matrix, size_t rows, size_t cols) {
    std::vector<E> values(rows * cols);
    for (size_t n = 0; n < values.size() * sizeof(E); ++n) reinterpret_cast<char*>(values.data())[n] = char(rand() >> 8);
    values[0] = E(-0.0);
    matrix.Resize(rows, cols);
    keel::Buffer<E> staged(values);
    keel::copy(elements(matrix), staged.view());
    return values;
}

template <typename E>
bool holds(Matrix<E>& matrix, size_t rows, size_t cols, const std::vector<E>& values) {
    return matrix.GetNumRows() == rows && matrix.GetNumCols() == cols &&
           memcmp(keel::download(elements(matrix)).data(), values.data(), values.size() * sizeof(E)) == 0;
}

template <typename E>
bool is_gone(Matrix<E>& matrix) {
    return matrix.GetNumRows() == 0 && matrix.GetNumCols() == 0 && matrix.BufferSize() == 0;
}

void run(SyncAction& action) { action.BeginAction(), action.EndAction(); }

size_t in_use(keel_pool pool) { return keel::Device().pool_stats(pool).in_use; }

template <typename E>
void round_trip() {
    Matrix<E> matrix;
    SwapOutAction<E> out(&matrix);
    SwapInAction<E> in(&out, &matrix);
    const std::vector<E> values = refill(matrix, 701, 503);
    CHECK(!out.m_hasDoneInitialSwap && !out.m_isSwappedOut && !out.GetCPUMatrix());
    CHECK(out.GetGPUMatrix() == &matrix && in.GetGPUMatrix() == &matrix && in.GetRows() == 701);
    CHECK((out.GetSwapSteam() != nullptr) == keel::Device().is_gpu());

    run(in), out.EndAction();  // Resident: nothing happens.
    CHECK(!out.m_hasDoneInitialSwap && holds(matrix, 701, 503, values));

    out.BeginAction(), out.BeginAction(), in.EndAction();  // Leaving.
    CHECK(!out.m_isSwappedOut && holds(matrix, 701, 503, values));
    out.EndAction();  // Out.
    CHECK(out.m_hasDoneInitialSwap && out.m_isSwappedOut && is_gone(matrix) && in_use(KEEL_POOL_DEVICE) == 0);
    CHECK(in_use(KEEL_POOL_PINNED) >= values.size() * sizeof(E) && in_use(KEEL_POOL_PINNED) <= values.size() * sizeof(E) / 8 * 9);

    run(out), in.EndAction(), in.ReleaseMemory();  // Still out, and still saved.
    CHECK(out.m_isSwappedOut && out.GetRows() == 701 && in.GetCols() == 503 && in.GetCPUMatrix() == out.GetCPUMatrix());
    CHECK(memcmp(out.GetCPUMatrix(), values.data(), values.size() * sizeof(E)) == 0);

    in.BeginAction(), in.BeginAction(), out.EndAction();  // Arriving.
    CHECK(out.m_isSwappedOut && matrix.GetNumRows() == 701);
    in.EndAction();
    CHECK(out.m_hasDoneInitialSwap && !out.m_isSwappedOut && holds(matrix, 701, 503, values));

    // The download must follow the queued fill, and the host copy the new shape.
    const std::vector<E> larger = refill(matrix, 900, 800);
    out.BeginAction(), run(in);
    CHECK(!out.m_isSwappedOut && in.GetRows() == 900 && holds(matrix, 900, 800, larger));
    run(out), in.BeginAction(), run(out), run(in);
    CHECK(holds(matrix, 900, 800, larger));
}

template <typename E>
void owner_interferes() {
    Matrix<E> matrix;
    SwapOutAction<E> out(&matrix);
    SwapInAction<E> in(&out, &matrix);
    run(out), run(in);
    CHECK(is_gone(matrix) && !out.m_isSwappedOut);

    refill(matrix, 30, 20), run(out);
    const std::vector<E> newer = refill(matrix, 5, 7);
    THROWS(in.BeginAction(), "refilled");
    CHECK(holds(matrix, 5, 7, newer));
    run(out), run(in);
    CHECK(holds(matrix, 5, 7, newer));

    out.BeginAction();
    const std::vector<E> grown = refill(matrix, 400, 300);
    THROWS(out.EndAction(), "resized");
    CHECK(!out.m_isSwappedOut && holds(matrix, 400, 300, grown));

    out.BeginAction(), out.ReleaseMemory(), out.EndAction();
    CHECK(!out.GetCPUMatrix() && holds(matrix, 400, 300, grown));
    run(out), out.ReleaseMemory(), out.ReleaseMemory();
    CHECK(in_use(KEEL_POOL_PINNED) == 0);
    THROWS(in.BeginAction(), "released");
}

template <typename E>
void destructors_wait() {
    Matrix<E> matrix;
    const std::vector<E> values = refill(matrix, 1000, 1000);
    SwapOutAction<E>* out = new SwapOutAction<E>(&matrix);
    SwapAction<E>* in = new SwapInAction<E>(out, &matrix);
    run(*out), in->BeginAction();
    delete static_cast<SwapAction<E>*>(out);
    CHECK(holds(matrix, 1000, 1000, values));
    delete in;
    SwapOutAction<E>(&matrix).BeginAction();
    CHECK(holds(matrix, 1000, 1000, values) && in_use(KEEL_POOL_PINNED) == 0);
}

#ifndef OWN_MATRIX
template <typename E>
void matrix_class() {
    const E values[] = {1, 2, 3, 4, 5, 6};
    GPUMatrix<E> matrix(2, 3, values, KEEL_DEVICE_DEFAULT);
    {
        Matrix<E> column = matrix.ColumnSlice(1, 1);
        CHECK(std::unique_ptr<E[]>(column.CopyToArray())[1] == 4);
        THROWS(column.Resize(1, 1), "view");
        SwapOutAction<E> out(&column);
        THROWS(run(out), "view");
        CHECK(!out.m_isSwappedOut && column.Data() == matrix.Data() + 2);
    }
    E* const address = matrix.Data();
    matrix.Resize(2, 2);
    CHECK(matrix.Data() == address && matrix.BufferSize() == 6 * sizeof(E));
    matrix.Resize(1, 2, 0, false);
    CHECK(matrix.BufferSize() == 2 * sizeof(E));

    const std::vector<E> saved = refill(matrix, 300, 300);
    SwapOutAction<E> out(&matrix);
    SwapInAction<E> in(&out, &matrix);
    run(out);
    keel::Device().set_pool_cap(1000);
    THROWS(in.BeginAction(), "out of memory");
    keel::Device().set_pool_cap(SIZE_MAX);
    run(in);
    CHECK(holds(matrix, 300, 300, saved));
}
#endif

template <typename E>
void check_all() {
#ifdef CPUONLY
    Matrix<E> matrix(3, 4);
    SwapOutAction<E> out(&matrix);
    SwapInAction<E> in(&out, &matrix);
    run(out), run(in), run(out), out.ReleaseMemory();
    CHECK(matrix.GetNumCols() == 4 && matrix.GetDeviceId() == CPUDEVICE && !out.m_hasDoneInitialSwap && !out.GetCPUMatrix());
#else
    round_trip<E>(), owner_interferes<E>(), destructors_wait<E>();
#ifndef OWN_MATRIX
    matrix_class<E>();
#endif
#endif
}

}  // namespace

int main() {
    check_all<float>(), check_all<double>();
    // Unlike the default stream, this one does not hold the actions' streams back by itself.
    keel::Stream compute;
    compute.make_current();
    check_all<float>(), check_all<double>();
    puts("ok");
}
