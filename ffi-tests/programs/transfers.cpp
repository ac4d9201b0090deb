// Task groups and the bandwidth bench, through keel.hpp and so through keel.h.
#include <numeric>

#include <keel.hpp>

#include "check.h"

namespace {

void a_round_trip_follows_its_dependencies() {
    const std::size_t count = 10 << 20, bytes = count * sizeof(int);
    std::vector<int> sent(count), received(count), again(count);
    std::iota(sent.begin(), sent.end(), 1);
    keel::Buffer<int> buffer(1, count);
    keel::TaskGroup uploads, downloads(keel::TaskGroup::ordered);

    const keel::Task up = uploads.copy(buffer.view().data(), sent.data(), bytes, keel::TaskOptions().timed());
    const keel::Task down = downloads.copy(received.data(), buffer.view().data(), bytes, keel::TaskOptions().after(up).timed());
    const keel::Task last = uploads.copy(again.data(), received.data(), bytes, keel::TaskOptions().after(downloads));
    last.wait();
    CHECK(again == sent);
    CHECK(up.times().started < up.times().ended && up.times().ended <= down.times().started);
    THROWS(last.times(), "not timed");

    THROWS(uploads.copy(buffer.view().data() + 1, sent.data(), bytes), "overruns its target");
    THROWS(uploads.wait(), "overruns its target");
    uploads.wait();
    FAILS(keel_task_group_copy(uploads.get(), NULL, sent.data(), 4, NULL, NULL), KEEL_ERROR_INVALID_ARGUMENT, "null");
}

void the_bench_measures_or_says_why_not() {
    keel::BandwidthOptions options;
    options.cases = "h2d.pinned,host";
    options.max_bytes = 2 << 20;
    const keel::Bandwidth results(options);
    const std::vector<keel_bandwidth_row> rows = results.rows();
    CHECK(rows.size() == 4 && std::string(rows[3].name) == "host" && rows[3].bytes == 2 << 20);
    CHECK(rows[3].min_gbps > 0 && rows[3].min_gbps <= rows[3].gbps && rows[3].gbps <= rows[3].max_gbps);
    CHECK(keel::Device().is_gpu() ? !rows[0].skipped && rows[0].gbps > 0 : strstr(rows[0].skipped, "no GPU") != 0);
    CHECK(results.text(KEEL_BANDWIDTH_FORMAT_CSV).find("\nhost,,2097152,") != std::string::npos);
    options.cases = "sideways";
    THROWS(keel::Bandwidth{options}, "`sideways` is not a case");
}

}  // namespace

int main() {
    a_round_trip_follows_its_dependencies();
    the_bench_measures_or_says_why_not();
    puts("ok");
}
