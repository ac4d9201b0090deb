// Generated from crates/keel-matrix/src/ops/map/args.rs by `cargo xtask header`; do not edit.

#pragma once

#include <cstddef>
#include <cstdint>
#include "launch_args.h"

/// The most calls of the two kernels for sequences. Longer arguments make a launch dearer.
constexpr static const size_t SHORT_SEQUENCE = 4;

constexpr static const size_t LONG_SEQUENCE = 10;

/// A stride of 0 repeats a row, and a step of 0 a column. An absent input is all zeros.
struct MapInput {
  Rows rows;
  size_t step;
};

/// A checked call as plain data.
struct MapCall {
  Rows target;
  MapInput inputs[4];
  size_t rows;
  size_t cols;
  double scalars[2];
};

struct MapArgs {
  MapCall call;
  int32_t function;
  Packing packing;
  /// From one of a thread's packs to the next. One of the two is 0.
  int64_t rows_apart;
  int64_t columns_apart;
};

struct SequenceStep {
  /// Its `rows_apart` is 0.
  MapArgs map;
  size_t inputs;
};

/// Calls in `float` that one launch runs in order.
template<size_t LENGTH>
struct SequenceArgs {
  SequenceStep steps[LENGTH];
  int32_t count;
  int32_t block_rows;
};
