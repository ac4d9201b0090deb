// The owners, views and exceptions of keel.hpp.
#include <keel.hpp>

#include "check.h"

namespace {

struct Triple {
    int a, b, c;
};

// Destroyed after main, when the thread's storage and perhaps the driver are gone.
std::unique_ptr<keel::Buffer<float>> outlives_main;

void owners_free_their_memory() {
    const keel::Device device;
    {
        keel::Buffer<double> matrix(3, 3, device, KEEL_BUFFER_PITCHED);
        keel::fill(matrix.view().row_range(1, 2).col_range(2, 1), 5);
        const keel::Buffer<double> moved = std::move(matrix);
        CHECK(keel::download(moved.view()) == (std::vector<double>{0, 0, 0, 0, 0, 5, 0, 0, 5}));
        CHECK(device.pool_stats().in_use > 0);
        THROWS(moved.view().col_range(2, 2), "2 columns from 2");
    }
    CHECK(device.pool_stats().in_use == 0);
}

void any_plain_type_works() {
    keel::Buffer<Triple> triples(std::vector<Triple>{{1, 2, 3}, {4, 5, 6}});
    keel::fill(triples.view().col_range(0, 1), Triple{7, 8, 9});
    const std::vector<Triple> read = keel::download(triples.view());
    CHECK(read[0].c == 9 && read[1].a == 4);
    THROWS(keel::Buffer<Triple>(1, SIZE_MAX / 4), "exceed");
}

void streams_and_events() {
    const keel::Stream stream;
    stream.make_current();
    keel::profile::set_enabled(true);
    const keel::Event start = stream.record_timed();
    keel::Buffer<int> buffer(1000, 1000);
    const keel::Event end = stream.record_timed();
    CHECK(end.seconds_since(start) > 0 && end.is_complete());
    CHECK(keel::profile::entries().at(0).calls == 1);
    keel::profile::set_enabled(false);
    if (keel::Device().is_gpu()) {
        CHECK(keel::Stream::adopt(stream.cuda_stream()).cuda_stream() == stream.cuda_stream());
    } else {
        THROWS(keel::Stream::adopt(nullptr), "needs a GPU");
    }
}

}  // namespace

int main() {
    owners_free_their_memory();
    any_plain_type_works();
    streams_and_events();
    try {
        keel::Device("cuda:99");
        CHECK(false);
    } catch (const keel::Error& error) {
        CHECK(error.status() == KEEL_ERROR_DEVICE_UNAVAILABLE);
    }
    outlives_main.reset(new keel::Buffer<float>(10, 10));
    puts("ok");
}
