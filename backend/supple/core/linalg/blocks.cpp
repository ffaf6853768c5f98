// Cholesky's method on one block of a few hundred rows, where LAPACK's copies and threads cost more than they gain.
#include "core/kernels/kernel.hpp"
#include "core/kernels/wide.hpp"

constexpr int PANEL = 6, WIDTH = 8;  // rows and columns of a tile, whose sums fill twelve wide registers
using Strip = double __attribute__((ext_vector_type(WIDTH)));

// Takes the rows above from a panel. The last tile may reach below the diagonal, which nothing reads.
INLINED inline void update_panel(Array<double, 2> matrix, Index top, Array<double, 2> columns) {
    // Read in place, the panel's columns would evict one another from the cache.
    for (Index above = 0; above < top; ++above) std::copy_n(&matrix[above][top], PANEL, columns[above].data);
    for (Index start = matrix.size() - WIDTH; start + WIDTH > top; start -= WIDTH) {
        Strip sums[PANEL] = {}, across;
        for (Index above = 0; above < top; ++above) {
            std::memcpy(&across, &matrix[above][start], sizeof across);
            for (int row = 0; row < PANEL; ++row) sums[row] += columns[above][row] * across;
        }
        for (int row = 0; row < PANEL; ++row) {
            std::memcpy(&across, &matrix[top + row][start], sizeof across);
            across -= sums[row];
            std::memcpy(&matrix[top + row][start], &across, sizeof across);
        }
    }
}

INLINED inline void subtract(Array<double> from, double factor, Array<double> row, Index start) {
    for (Index at = start; at < from.size(); ++at) from[at] -= factor * row[at];
}

// Turns the upper triangle of A into that of U, with A = Uᵀ U. False if it is not positive definite.
INLINED inline bool factorise(Array<double, 2> matrix) {
    // The first panel leaves room for a tile's overhang, and makes the others whole.
    Index size = matrix.size(), first = size <= WIDTH ? size : WIDTH + (size - WIDTH) % PANEL;
    std::vector<double> columns(size * PANEL);
    for (Index top = 0, stop = first; top < size; top = stop, stop += PANEL) {
        if (top) update_panel(matrix, top, {columns.data(), {size, PANEL}});
        for (Index row = top; row < stop; ++row) {
            Array<double> entries = matrix[row];
            for (Index above = top; above < row; ++above) subtract(entries, matrix[above][row], matrix[above], row);
            if (!(entries[row] > 0)) return false;
            double inverse = 1 / std::sqrt(entries[row]);
            for (Index at = row; at < size; ++at) entries[at] *= inverse;
        }
    }
    return true;
}

// Factorises the matrix, and turns the side into U⁻ᵀ times it.
bool eliminate(Array<double, 2> matrix, Array<double> side) {
    bool is_definite;
    in_wide_registers([&]() INLINED { is_definite = factorise(matrix); });
    if (!is_definite) return false;
    for (Index row = 0; row < side.size(); ++row) subtract(side, side[row] /= matrix[row][row], matrix[row], row + 1);
    return true;
}
SUPPLE_KERNEL(eliminate)

// Turns the side into U⁻¹ times it.
void substitute(Array<const double, 2> root, Array<double> side) {
#pragma clang fp reassociate(on)
    for (Index row = side.size() - 1; row >= 0; --row) {
        double known = 0;
        for (Index at = row + 1; at < side.size(); ++at) known += root[row][at] * side[at];
        side[row] = (side[row] - known) / root[row][row];
    }
}
SUPPLE_KERNEL(substitute)

// Turns the side into A⁻¹ times it.
bool solve(Array<double, 2> matrix, Array<double> side) {
    if (!eliminate(matrix, side)) return false;
    substitute({matrix.data, {matrix.size(), matrix.size()}}, side);
    return true;
}
SUPPLE_KERNEL(solve)
