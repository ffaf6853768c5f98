// Four numbers that the processor works on at once. Clang gives them their arithmetic, lane by lane.
#pragma once

#include <cstring>

#include "core/kernels/vectors.hpp"

constexpr int LANES = 4;
using Lanes = float __attribute__((ext_vector_type(LANES)));
using LaneFlags = int __attribute__((ext_vector_type(LANES)));  // what comparing them gives

inline Lanes load(const float* values) {
    Lanes lanes;
    std::memcpy(&lanes, values, sizeof lanes);
    return lanes;
}
inline Lanes to_lanes(Vec3f point) { return {point.x, point.y, point.z, 0}; }
inline Vec3f to_point(Lanes lanes) { return {lanes.x, lanes.y, lanes.z}; }

inline Lanes least(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes greatest(Lanes a, Lanes b) { return a > b ? a : b; }
inline Lanes magnitude(Lanes a) { return __builtin_elementwise_abs(a); }
inline float sum(Lanes a) { return (a.x + a.z) + (a.y + a.w); }

inline bool any(LaneFlags flags) { return __builtin_reduce_or(flags) != 0; }

// One bit for each lane.
inline unsigned bits(LaneFlags flags) {
    using Bits = bool __attribute__((ext_vector_type(LANES)));
    return __builtin_bit_cast(unsigned char, __builtin_convertvector(flags < 0, Bits)) & 15;
}
