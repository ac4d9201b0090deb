// Recorded programs. Include <keel.hpp> rather than this file. keel.h documents the C call behind
// each function.
#ifndef KEEL_PROGRAM_HPP
#define KEEL_PROGRAM_HPP

#include "core.hpp"

namespace keel {

/// A scalar that can change between the runs of a program.
struct Scalar {
    std::size_t number;
};

/// Recorded calls.
class Program {
public:
    explicit Program(keel_program* owned) : handle_(owned) {}

    void run() { check(keel_program_run(get())); }
    void set_scalar(Scalar scalar, double value) { check(keel_program_set_scalar(get(), scalar.number, value)); }
    template <typename T>
    void rebind(const typename View<T>::value_type* old, View<T> replacement) {
        const keel_view raw = replacement.raw();
        check(keel_program_rebind(get(), old, &raw));
    }
    std::size_t passes() const { return detail::get<std::size_t>(keel_program_count_passes, get()); }
    keel_program* get() const noexcept { return handle_.get(); }

private:
    detail::Handle<keel_program, keel_program_free> handle_;
};

/// This thread's calls are recorded, and not run, until finish() or the end of its scope.
class Recording {
public:
    explicit Recording(Device device = Device()) { check(keel_recording_begin(device.id())); }
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording() {
        if (is_open_) keel_recording_cancel();
    }

    Scalar scalar(double value) { return {detail::get<std::size_t>(keel_recording_add_scalar, value)}; }
    Program finish() {
        is_open_ = false;
        return Program(detail::get<keel_program*>(keel_recording_finish));
    }

private:
    bool is_open_ = true;
};

/// Records the calls that `calls()` makes.
template <typename Calls>
Program record(Calls calls, Device device = Device()) {
    Recording recording(device);
    calls();
    return recording.finish();
}

}  // namespace keel

#endif
