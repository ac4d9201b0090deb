// What the host and the kernel share. Each struct mirrors its namesake in keel-wave's solver/.
#pragma once
#include <cstdint>

struct alignas(16) Quad {
    float at[4];
    __device__ float& operator[](int c) { return at[c]; }
    __device__ float operator[](int c) const { return at[c]; }
};

struct alignas(8) RowCoefficients {
    float mass_east;
    float mass_south;
    float coriolis_east;
    float coriolis_north;
    float flux_east;
    float unused;
};

struct Constants {
    float mass_north;
    float flux_north;
    float zero_height;
    float arrival_height;  // infinite if no arrivals are recorded
    float window_height;
    float height_limit;
};

struct alignas(16) Status {
    // The box of nodes that the window must hold, bounds included.
    int32_t west, east, south, north;
    uint32_t blown_up;
    uint32_t listed;    // entries in the list of awake tiles
    uint32_t ready[2];  // how many of them an even and an odd pass works on
    uint64_t tile_steps;
    uint64_t unused;
};

// The gauge nodes among one thread's nodes, and the sample slot of the first.
struct alignas(8) GaugePatch {
    uint32_t nodes;
    uint32_t first_slot;
};

struct Pass {
    const Quad* from[4];  // height, eastward flux, northward flux; depth, minus infinity on land
    Quad* to[3];
    Quad* max_height;
    uint32_t* arrival;  // the step's number plus 1, or 0
    float* samples;     // the row for this pass's first sample
    const RowCoefficients* rows;  // readable for a tile's height beyond either end
    const float* edge_scales[4];  // west, east, south, north; padded like `rows`
    uint32_t* settled;         // per tile and thread: the nodes that await no arrival
    const int32_t* gauge_table_of_tile;
    const GaugePatch* gauge_tables;
    uint32_t* asleep;  // per tile: it has water, all of it still
    int2* awake;       // column and row
    Status* status;
    uint32_t stride;  // in quads, whose 32-bit index reaches 2^34 nodes
    int32_t nx, ny;
    int32_t tiles_x, tiles_y;
    int32_t steps;
    uint32_t first_step;
    uint32_t sampled_steps;  // bit s: the gauges are sampled after step s of this pass
    uint32_t slots;
    uint32_t parity;
    Constants constants;
};

struct Batch {
    Pass passes[16];
};
static_assert(sizeof(Batch) <= 4096, "the limit of a kernel's arguments");
