// Eight numbers at once, for loops that run `in_wide_registers`. Memory is not aligned, so it holds plain floats.
#pragma once

#include <array>

#include "core/kernels/lanes.hpp"
#include "core/kernels/wide.hpp"

#pragma clang diagnostic ignored "-Wpsabi"  // they never cross a call

constexpr int WIDE = 8;
using Wide = float __attribute__((ext_vector_type(WIDE)));
using WideFlags = int __attribute__((ext_vector_type(WIDE)));

template <class Number>
INLINED inline Wide load_wide(const Number* values) {
    Number numbers __attribute__((ext_vector_type(WIDE)));
    std::memcpy(&numbers, values, sizeof numbers);
    return __builtin_convertvector(numbers, Wide);
}
INLINED inline void store(Wide wide, float* values) { std::memcpy(values, &wide, sizeof wide); }

INLINED inline float sum(Wide a) { return sum(Lanes(a.lo + a.hi)); }
INLINED inline float greatest(Wide a) {
    Lanes half = greatest(a.lo, a.hi);
    return std::max(std::max(half.x, half.z), std::max(half.y, half.w));
}
INLINED inline unsigned bits(WideFlags flags) {
    using Bits = bool __attribute__((ext_vector_type(WIDE)));
    return __builtin_bit_cast(unsigned char, __builtin_convertvector(flags < 0, Bits));
}

// The places of the bits that are set, in as many lanes.
INLINED inline WideFlags set_bits(unsigned bits) {
    static constexpr auto TABLE = [] {
        std::array<std::array<int, WIDE>, 1 << WIDE> table{};
        for (unsigned row = 0; row < table.size(); ++row)
            for (int bit = 0, lane = 0; bit < WIDE; ++bit)
                if (row >> bit & 1) table[row][lane++] = bit;
        return table;
    }();
    return __builtin_bit_cast(WideFlags, TABLE[bits]);
}

// Eight vectors, axis by axis.
struct VectorBlock {
    float x[WIDE], y[WIDE], z[WIDE];

    INLINED Vec3<Wide> all() const { return {load_wide(x), load_wide(y), load_wide(z)}; }
    INLINED void set_all(const Vec3<Wide>& vectors) { store(vectors.x, x), store(vectors.y, y), store(vectors.z, z); }
    INLINED Vec3f operator[](int lane) const { return {x[lane], y[lane], z[lane]}; }
    INLINED void set(int lane, Vec3f vector) { x[lane] = vector.x, y[lane] = vector.y, z[lane] = vector.z; }
};

INLINED inline Vec3<Wide> spread(Vec3f vector) { return {Wide(vector.x), Wide(vector.y), Wide(vector.z)}; }
