// Task groups and the bandwidth bench. Include <keel.hpp> rather than this file.
#ifndef KEEL_TRANSFERS_HPP
#define KEEL_TRANSFERS_HPP

#include "core.hpp"

namespace keel {

class TaskGroup;

/// One copy of a group. It need not be kept.
class Task {
public:
    explicit Task(keel_task* owned) : handle_(owned) {}
    void wait() const { check(keel_task_wait(get())); }
    /// Waits. The copy must have been timed.
    keel_task_times times() const { return detail::get_sized<keel_task_times>(keel_task_get_times, get()); }
    keel_task* get() const noexcept { return handle_.get(); }

private:
    detail::Handle<keel_task, keel_task_free> handle_;
};

/// What a copy waits for, as in `TaskOptions().after(task).after(group).timed()`.
class TaskOptions {
public:
    TaskOptions& after(const Task& task) { return tasks_.push_back(task.get()), *this; }
    TaskOptions& after(const TaskGroup& group);
    TaskOptions& timed() { return timed_ = true, *this; }

    keel_task_options raw() const {
        keel_task_options raw = detail::get_sized<keel_task_options>(keel_task_options_init);
        raw.after = tasks_.data();
        raw.after_count = tasks_.size();
        raw.after_groups = groups_.data();
        raw.after_group_count = groups_.size();
        raw.timed = timed_;
        return raw;
    }

private:
    std::vector<const keel_task*> tasks_;
    std::vector<const keel_task_group*> groups_;
    bool timed_ = false;
};

/// Asynchronous copies that are waited for together. The destructor waits too.
class TaskGroup {
public:
    enum Order { unordered, ordered };

    explicit TaskGroup(Order order = unordered, Device device = Device())
        : handle_(detail::get<keel_task_group*>(keel_task_group_create, device.id(), order == ordered)) {}

    /// The direction follows from the addresses, which must stay valid until the copy has ended.
    Task copy(void* target, const void* source, std::size_t bytes, const TaskOptions& options = TaskOptions()) {
        const keel_task_options raw = options.raw();
        return Task(detail::get<keel_task*>(keel_task_group_copy, get(), target, source, bytes, &raw));
    }
    /// Throws the first failure since the last wait.
    void wait() { check(keel_task_group_wait(get())); }
    keel_task_group* get() const noexcept { return handle_.get(); }

private:
    detail::Handle<keel_task_group, keel_task_group_free> handle_;
};

inline TaskOptions& TaskOptions::after(const TaskGroup& group) { return groups_.push_back(group.get()), *this; }

/// keel_bandwidth_options, starting with the defaults.
struct BandwidthOptions : keel_bandwidth_options {
    BandwidthOptions() { check(keel_bandwidth_options_init(this, sizeof(keel_bandwidth_options))); }
};

/// Transfer rates, measured on construction.
class Bandwidth {
public:
    explicit Bandwidth(const BandwidthOptions& options = BandwidthOptions())
        : handle_(detail::get<keel_bandwidth*>(keel_bandwidth_measure, &options)) {}

    /// Their texts live as long as this object.
    std::vector<keel_bandwidth_row> rows() const {
        std::vector<keel_bandwidth_row> rows(detail::get<std::size_t>(keel_bandwidth_count_rows, get()));
        for (std::size_t n = 0; n < rows.size(); ++n) {
            rows[n] = detail::get_sized<keel_bandwidth_row>(keel_bandwidth_get_row, get(), n);
        }
        return rows;
    }
    std::string text(keel_bandwidth_format format = KEEL_BANDWIDTH_FORMAT_TABLE) const {
        return detail::get<const char*>(keel_bandwidth_get_text, get(), format);
    }
    keel_bandwidth* get() const noexcept { return handle_.get(); }

private:
    detail::Handle<keel_bandwidth, keel_bandwidth_free> handle_;
};

}  // namespace keel

#endif
