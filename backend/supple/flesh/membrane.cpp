#include "core/kernels/kernel.hpp"
#include "core/kernels/sparse.hpp"
#include "core/linalg/panels.hpp"

// A sparse matrix as L D U, with ones on the diagonals of L and U, which are left out.
struct Factors {
    SparseRows lower, upper;
    Array<const float> diagonal;
    Array<const int> places;  // of each node among their rows
};

// Fills some rows of the inverse of that symmetric matrix's square, from the row `first` on.
void invert_square(Factors factors, Index first, Array<float, 2> rows) {
    constexpr float LEAST = 1e-20;  // what is smaller would soon be denormal, and slow
    int count = int(factors.places.size());
    std::vector<Row> panel;  // of the inverse's columns, which are its rows too
    auto substitute = [&](const SparseRows& triangle, int row, float scale) INLINED {
        Vec3<Wide> left = panel[row].all() * Wide(scale);
        triangle.each_in(row, [&](int other, float value) INLINED { left -= panel[other].all() * Wide(value); });
        for (Wide* each : {&left.x, &left.y, &left.z}) *each = __builtin_elementwise_abs(*each) < LEAST ? 0 : *each;
        panel[row].set_all(left);
    };
    for (int start = 0; start < rows.size(); start += WIDTH) {
        int some = int(std::min<Index>(WIDTH, rows.size() - start));
        panel.assign(count, {});
        for (int at = 0; at < some; ++at) panel[factors.places[first + start + at]][at] = 1;
        in_wide_registers([&]() INLINED {
            for (int power = 0; power < 2; ++power) {
                for (int row = 0; row < count; ++row) substitute(factors.lower, row, 1);
                for (int row = count - 1; row >= 0; --row) substitute(factors.upper, row, 1 / factors.diagonal[row]);
            }
        });
        for (int at = 0; at < some; ++at)
            for (int node = 0; node < count; ++node) rows[start + at][node] = panel[factors.places[node]][at];
    }
}
SUPPLE_KERNEL(invert_square)
