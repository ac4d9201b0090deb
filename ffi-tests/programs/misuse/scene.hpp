// The memory and the objects behind one call's arguments.
#pragma once

#include <functional>
#include <list>

#include "interface.hpp"

class Scene {
public:
    Scene() = default;
    Scene(const Scene&) = delete;
    ~Scene() {
        for (auto action = actions_.rbegin(); action != actions_.rend(); ++action) (*action)();
    }

    /// Whether the call worked, for the actions that clean up after it.
    bool succeeded = false;
    /// Objects of the same call that have to go together, by any name.
    std::map<std::string, void*> shared;

    /// Host memory that a failed call must leave alone.
    void* room(std::size_t bytes = 4096) { return host_.emplace_back(bytes, blank).data(); }
    /// Whether nothing was put in this room, which makes it an output.
    static bool is_blank(const char* room) { return memcmp(room, std::string(8, blank).data(), 8) == 0; }

    template <typename T>
    T* keep(const T& value) {
        return static_cast<T*>(memcpy(room(sizeof value), &value, sizeof value));
    }

    /// Zeros, or the given elements, on the default device. A failed call must leave them alone.
    keel_view* view(keel_type type, std::size_t rows, std::size_t cols, const void* elements = nullptr) {
        keel_buffer* buffer;
        keel_view view;
        OK(keel_buffer_create(KEEL_DEVICE_DEFAULT, type, rows, cols, 0, &buffer));
        finally([buffer] { keel_buffer_free(buffer); });
        OK(keel_buffer_get_view(buffer, &view));
        const keel_view host = on_host(view, const_cast<void*>(elements));
        if (elements) OK(keel_memory_copy(&view, &host));
        return keep(views_.emplace_back(view));
    }

    /// 4 x 4 floats that no other matrix has.
    keel_view* matrix() {
        float values[16];
        for (int n = 0; n < 16; ++n) values[n] = float(1 + n + 16 * views_.size());
        return view(KEEL_TYPE_F32, 4, 4, values);
    }

    /// Actions run at the end, the latest first.
    void finally(std::function<void()> action) { actions_.push_back(std::move(action)); }

    std::vector<std::vector<char>> snapshot() const {
        std::vector<std::vector<char>> all(host_.begin(), host_.end());
        for (const keel_view& view : views_) {
            const keel_view host = on_host(view, all.emplace_back(view.rows * view.cols * sizeof(double)).data());
            OK(keel_memory_copy(&host, &view));
        }
        return all;
    }

private:
    static constexpr char blank = 0x5a;

    static keel_view on_host(const keel_view& view, void* data) {
        return {data, view.rows, view.cols, view.cols, view.type, KEEL_DEVICE_CPU};
    }

    std::list<std::vector<char>> host_;
    std::vector<keel_view> views_;
    std::vector<std::function<void()>> actions_;
};
