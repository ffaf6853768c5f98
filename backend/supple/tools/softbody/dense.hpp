// The small dense products of a soft body's step, written so that the compiler vectorises them.
#pragma once

#include <vector>

#include "core/kernels/arrays.hpp"
#include "core/kernels/vectors.hpp"
#include "core/kernels/wide.hpp"

using Row = Array<const double>;  // K functions at one place
using Square = Array<double, 2>;  // over flattened coordinates: axis i of function k is at 3 k + i

// (K, 3) coordinates or forces, one axis after the other.
struct Axes {
    std::vector<double> x, y, z;

    explicit Axes(Index count) : x(count), y(count), z(count) {}
    explicit Axes(Array<const Vec3d> rows) : Axes(rows.size()) {
        for (Index k = 0; k < rows.size(); ++k) x[k] = rows[k].x, y[k] = rows[k].y, z[k] = rows[k].z;
    }
    Index size() const { return x.size(); }
    Vec3d operator[](Index k) const { return {x[k], y[k], z[k]}; }

    // The row times these. Here and in `push`, a longer row is cut short.
    INLINED Vec3d at(Row row) const {
        constexpr int WIDTH = 4;
        using Strip = double __attribute__((ext_vector_type(WIDTH)));
        Strip sums[3] = {}, across, along;
        const double* axes[3] = {x.data(), y.data(), z.data()};
        Index k = 0;
        for (; k + WIDTH <= size(); k += WIDTH) {
            __builtin_memcpy(&across, &row[k], sizeof across);
            for (int axis = 0; axis < 3; ++axis) {
                __builtin_memcpy(&along, axes[axis] + k, sizeof along);
                sums[axis] += across * along;
            }
        }
        Vec3d sum{};
        for (int lane = 0; lane < WIDTH; ++lane) sum += Vec3d{sums[0][lane], sums[1][lane], sums[2][lane]};
        for (; k < size(); ++k) sum += row[k] * (*this)[k];
        return sum;
    }

    // Add a force that acts at the row's place.
    INLINED void push(Row row, Vec3d force) {
        for (Index k = 0; k < size(); ++k) x[k] += row[k] * force.x, y[k] += row[k] * force.y, z[k] += row[k] * force.z;
    }
};

// One side of a sum of outer products: a row for each term, with room for a tile to overhang the last.
template <class T>
struct Factors {
    static constexpr int TILE_ROWS = 6, TILE_COLUMNS = 64 / sizeof(T);  // their sums fill twelve wide registers
    Index terms, width;
    Index stride;  // an odd number of cache lines, or a tile's rows would evict one another
    std::vector<T> values;

    Factors(Index terms, Index width)
        : terms(terms), width(width), stride(((width + TILE_COLUMNS - 1) / TILE_COLUMNS | 1) * TILE_COLUMNS),
          values(terms * stride + TILE_ROWS) {}
    T* operator[](Index term) { return values.data() + term * stride; }
    const T* operator[](Index term) const { return values.data() + term * stride; }
};

// Calls `take(i, j, sum)` with the sum over the terms of left[i] right[j], for each j below `stop(i)`.
// `stop` must not fall as i grows.
template <class T, class Stop, class Take>
void sum_outer_products(const Factors<T>& left, const Factors<T>& right, Stop stop, Take take) {
    constexpr int ROWS = Factors<T>::TILE_ROWS, COLUMNS = Factors<T>::TILE_COLUMNS;
    using Strip = T __attribute__((ext_vector_type(COLUMNS)));
    for (Index top = 0; top < left.width; top += ROWS) {
        Index rows = std::min<Index>(ROWS, left.width - top);
        for (Index start = 0; start < stop(top + rows - 1); start += COLUMNS) {
            T tile[ROWS][COLUMNS];
            in_wide_registers([&]() INLINED {
                Strip sums[ROWS] = {}, across;
                for (Index term = 0; term < left.terms; ++term) {
                    __builtin_memcpy(&across, right[term] + start, sizeof across);
                    for (int i = 0; i < ROWS; ++i) sums[i] += left[term][top + i] * across;
                }
                __builtin_memcpy(tile, sums, sizeof tile);
            });
            for (Index i = 0; i < rows; ++i)
                for (Index j = 0, count = std::min<Index>(COLUMNS, stop(top + i) - start); j < count; ++j)
                    take(top + i, start + j, double(tile[i][j]));
        }
    }
}
