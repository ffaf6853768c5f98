#include "core/kernels/kernel.hpp"
#include "core/kernels/sparse.hpp"
#include "core/kernels/wide_lanes.hpp"

// A sparse matrix as L D U, with ones on the diagonals of L and U, which are left out.
struct Factors {
    SparseRows lower, upper;
    Array<const float> diagonal;
    Array<const int> places;  // of each node among their rows
};

// Fills some rows of the inverse of that symmetric matrix's square, from the row `first` on.
void invert_square(Factors factors, Index first, Array<float, 2> rows) {
    constexpr int AT_ONCE = 3 * WIDE;
    constexpr float LEAST = 1e-20;  // what is smaller would soon be denormal, and slow
    int count = int(factors.places.size());
    std::vector<VectorBlock> columns;
    auto column = [&](int node, int at) -> float& {
        VectorBlock& block = columns[factors.places[node]];
        return (at < WIDE ? block.x : at < 2 * WIDE ? block.y : block.z)[at % WIDE];
    };
    auto substitute = [&](const SparseRows& triangle, int row, float scale) INLINED {
        Vec3<Wide> left = columns[row].all() * Wide(scale);
        triangle.each_in(row, [&](int other, float value) INLINED { left -= columns[other].all() * Wide(value); });
        for (Wide* each : {&left.x, &left.y, &left.z}) *each = __builtin_elementwise_abs(*each) < LEAST ? 0 : *each;
        columns[row].set_all(left);
    };
    for (int start = 0; start < rows.size(); start += AT_ONCE) {
        int some = int(std::min<Index>(AT_ONCE, rows.size() - start));
        columns.assign(count, {});
        for (int at = 0; at < some; ++at) column(first + start + at, at) = 1;
        in_wide_registers([&]() INLINED {
            for (int power = 0; power < 2; ++power) {
                for (int row = 0; row < count; ++row) substitute(factors.lower, row, 1);
                for (int row = count - 1; row >= 0; --row) substitute(factors.upper, row, 1 / factors.diagonal[row]);
            }
        });
        for (int at = 0; at < some; ++at)
            for (int node = 0; node < count; ++node) rows[start + at][node] = column(node, at);
    }
}
SUPPLE_KERNEL(invert_square)
