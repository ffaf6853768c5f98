// The crossings of a skinned mesh, and the order that its box tree is built on: see crossings.py.
#include "core/kernels/kernel.hpp"
#include "geometry/crossing_search.hpp"

auto find_crossings(Tree tree, SkinBounds bounds, SkinTables tables, Poses poses) {
    PosedSkin skin(tables, poses);
    CrossingSearch search(tree, bounds, skin);
    CrossingColumns found;
    for (int first = 0; first < poses.transforms.size(); first += LANES) {
        skin.take_poses(first);
        search.each_pose([&](std::span<const Crossing> crossings) {
            for (const Crossing& crossing : crossings) found.add(crossing);
        });
    }
    return found.release();
}
SUPPLE_KERNEL(find_crossings)

// Splits a run where a power of two ends, along the axis that it spreads most on, and both parts likewise.
static void order_run(std::span<Index> run, Array<const Vec3d> centres) {
    if (run.size() <= FAN) return;
    Vec3d mean{}, spread{};
    for (Index point : run) mean += centres[point] / run.size();
    for (Index point : run)
        for (int axis : {0, 1, 2}) spread[axis] += (centres[point] - mean)[axis] * (centres[point] - mean)[axis];
    int widest = spread.x >= std::max(spread.y, spread.z) ? 0 : spread.y >= spread.z ? 1 : 2;
    std::size_t half = std::bit_floor(run.size() - 1);
    std::nth_element(run.begin(), run.begin() + half, run.end(),
                     [&](Index a, Index b) { return centres[a][widest] > centres[b][widest]; });
    order_run(run.first(half), centres), order_run(run.subspan(half), centres);
}

// Rearranges the indices of finite points, within each piece's stretch of them.
void order_in_space(Array<const Vec3d> centres, Array<const Index> piece_sizes, Array<Index> order) {
    Index* start = order.data;
    for (Index size : piece_sizes) order_run({start, start + size}, centres), start += size;
}
SUPPLE_KERNEL(order_in_space)
