// The C interface as data. The build script writes the tables from the headers.
#pragma once

#include <atmi_runtime.h>

#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../check.h"

/// A parameter or a field. Its type is spelled as in Rust, such as "*const keel_view".
struct Member {
    const char* name;
    const char* type;
    std::size_t offset;
};

struct Struct {
    std::size_t size;
    std::vector<Member> fields;
};

struct Function {
    /// Takes the arguments' addresses, and returns the result if that is a number.
    long (*call)(void* const* arguments);
    std::string result;
    std::vector<Member> parameters;
};

template <typename Result, typename... Parameters, std::size_t... N>
long call_with(Result (*function)(Parameters...), [[maybe_unused]] void* const* arguments, std::index_sequence<N...>) {
    if constexpr (std::is_integral_v<Result> || std::is_enum_v<Result>) {
        return function(*static_cast<Parameters*>(arguments[N])...);
    } else {
        return function(*static_cast<Parameters*>(arguments[N])...), 0;
    }
}

template <typename Result, typename... Parameters>
constexpr auto positions_of(Result (*)(Parameters...)) {
    return std::index_sequence_for<Parameters...>();
}

template <auto function>
long call(void* const* arguments) {
    return call_with(function, arguments, positions_of(function));
}

// Defines `aliases`, `structs` and `functions`: maps from names.
#include "interface.inc"

/// What a pointer type points to, or nothing for any other type.
inline std::string pointee(const std::string& type) {
    return type.rfind("*mut ", 0) == 0 || type.rfind("*const ", 0) == 0 ? type.substr(type.find(' ') + 1) : "";
}

inline bool is_handle(const std::string& type) { return functions.count(pointee(type) + "_free"); }
