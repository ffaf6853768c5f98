// Dense algebra on panels: matrices of 24 columns, in square blocks, whose rows are three wide registers each.
#pragma once

#include "core/kernels/arrays.hpp"
#include "core/kernels/wide_lanes.hpp"

constexpr int WIDTH = 3 * WIDE;

struct Row {
    float values[WIDTH];

    INLINED float& operator[](int column) { return values[column]; }
    INLINED float operator[](int column) const { return values[column]; }
    INLINED Vec3<Wide> all() const {
        return {load_wide(values), load_wide(values + WIDE), load_wide(values + 2 * WIDE)};
    }
    INLINED void set_all(const Vec3<Wide>& row) {
        store(row.x, values), store(row.y, values + WIDE), store(row.z, values + 2 * WIDE);
    }
    INLINED bool is_zero() const { return std::all_of(values, values + WIDTH, [](float each) { return each == 0; }); }
};

inline int panels_for(int columns) { return (columns + WIDTH - 1) / WIDTH; }

// An upper triangle's panel reaches down to the end of its block on the diagonal. This many rows come before one.
inline Index triangle(Index panels) { return WIDTH * panels * (panels + 1) / 2; }

// Fused where the processor can, which makes it up to twice as fast. So these results, like a BLAS's, round by machine.
INLINED inline void subtract(Vec3<Wide>& from, float factor, const Vec3<Wide>& row) {
#pragma clang fp contract(on)
    from.x -= factor * row.x, from.y -= factor * row.y, from.z -= factor * row.z;
}

// Takes Aᵀ B, or A B, from so many rows, rounded up to a multiple of 3. Aᵀ has no more than 24.
template <bool IsTransposed>
INLINED inline void subtract_product(Row* block, int height, const Row* a, const Row* b, int depth) {
    constexpr int TILE = 3;  // rows: with four, the sums would not all stay in registers
    constexpr int RUN = 96;  // rows of each factor that stay in the first cache
    // A is far larger than the caches, and is read in bursts. So what follows it is fetched steadily meanwhile.
    auto ahead = reinterpret_cast<std::uintptr_t>(a) + RUN * sizeof(Row);
    for (int start = 0; start < depth; start += RUN)
        for (int top = 0; top < height; top += TILE) {
            Vec3<Wide> sums[TILE];
            for (int i = 0; i < TILE; ++i) sums[i] = block[top + i].all();
            for (int k = start, stop = std::min(depth, start + RUN); k < stop; ++k) {
                __builtin_prefetch(reinterpret_cast<const void*>(ahead += TILE * sizeof(float)));
                Vec3<Wide> row = b[k].all();
                for (int i = 0; i < TILE; ++i) subtract(sums[i], IsTransposed ? a[k][top + i] : a[top + i][k], row);
            }
            for (int i = 0; i < TILE; ++i) block[top + i].set_all(sums[i]);
        }
}

// A front's own rows, which elimination turns into U and U⁻ᵀ times their coupling to the later unknowns.
template <class Rows>
struct OwnRows {
    int size, later;
    Rows* rows;

    int own_panels() const { return panels_for(size); }
    int later_panels() const { return panels_for(later); }
    int in_block(int block) const { return std::min(WIDTH, size - WIDTH * block); }
    Rows* root(int panel) const { return rows + triangle(panel); }
    Rows* coupling(int panel) const { return root(own_panels()) + Index(WIDTH) * own_panels() * panel; }

    // Turns one block of a panel into that of U⁻ᵀ times it, once those above it have been. If the panel is U's own
    // and ends with that block, it finds the pivots, and returns whether they are positive.
    INLINED bool substitute(Row* panel, int block) const {
        Row* own = panel + WIDTH * block;
        const Row* diagonal = root(block) + WIDTH * block;
        subtract_product<true>(own, in_block(block), root(block), panel, WIDTH * block);
        for (int i = 0; i < in_block(block); ++i) {
            Vec3<Wide> row = own[i].all();
            for (int k = 0; k < i; ++k) subtract(row, diagonal[k][i], own[k].all());
            float pivot = diagonal[i][i];
            if (own == diagonal) {
                own[i].set_all(row);
                if (!((pivot = std::sqrt(own[i][i])) > 0)) return false;
            }
            own[i].set_all(row * Wide(1 / pivot));
        }
        return true;
    }

    // Turns a panel into U⁻¹ times it.
    INLINED void substitute_back(Row* panel) const {
        for (int block = own_panels() - 1; block >= 0; --block) {
            Row* own = panel + WIDTH * block;
            const Row* diagonal = root(block) + WIDTH * block;
            for (int i = in_block(block) - 1; i >= 0; --i) {
                Vec3<Wide> row = own[i].all();
                for (int k = in_block(block) - 1; k > i; --k) subtract(row, diagonal[i][k], own[k].all());
                own[i].set_all(row * Wide(1 / diagonal[i][i]));
            }
            subtract_product<false>(panel, WIDTH * block, root(block), own, in_block(block));
        }
    }
};
