// Looking at a penetration along a direction, to find the samples of its two pieces that lie in line.
#pragma once

#include <limits>
#include <utility>

#include "rig/skin_bounds.hpp"
#include "tools/untangle/folds.hpp"
#include "tools/untangle/presses.hpp"

// As in depth_maps.py.
struct Samples {
    Array<const Triangle> corners;
    Array<const Vec3f> barycentric, at_rest;
    Array<const int> bones, sites;
    Presses presses;
};
struct DepthMapTables {
    Samples samples;
    Folds folds;
    Array<const int> skin_starts, cuff_starts;
    Array<const int, 2> patches;
    SkinBounds bounds;
    float cell, blur;
};

struct View {
    Vec3f centre, direction;
    float radius;
};

// The first sample lies behind the second.
struct Overlap {
    int samples[2];
    float depth;
    float allowed, give;  // by a fold, and by the flesh
    bool is_cuff;
};

constexpr int PATCH = 32;  // samples, as in patches.py

// The samples in one pose after another, skinned only when they are asked for.
class PosedSamples {
  public:
    struct Patch {
        Points places[LANES][PATCH / LANES];  // for each pose, with a sample in each lane
    };

    PosedSkin skin;

    PosedSamples(const DepthMapTables& tables, const SkinTables& skin, const Poses& poses)
        : skin(skin, poses), tables(tables), singles(tables.samples.corners.size()), boxes(tables.patches.size()),
          patches(tables.patches.size()) {}

    void take_pose(int pose) {
        lane = pose % LANES;
        if (skin.first_pose() != pose - lane)
            skin.take_poses(pose - lane), singles.forget(), boxes.forget(), patches.forget();
    }

    Vec3f operator[](int sample) { return in_lane(singles.get(sample, [&] { return skinned(sample); }), lane); }

    // The middle and half the size of a box round a patch that is not dual.
    std::pair<Vec3f, Vec3f> box(int patch) {
        const auto& [middles, halves] = boxes.get(patch, [&] {
            Boxes round = tables.bounds.boxes(patch, skin);
            return std::pair{round.middle(), round.half()};
        });
        return {in_lane(middles, lane), in_lane(halves, lane)};
    }

    const auto& patch(int number) { return patches.get(number, [&] { return skinned_patch(number); }).places[lane]; }

  private:
    const DepthMapTables& tables;
    int lane = 0;
    PerPoses<Points> singles;
    PerPoses<std::pair<Points, Points>> boxes;
    PerPoses<Patch> patches;

    Points skinned(int sample) {
        return skin.in_triangle(tables.samples.corners[sample], tables.samples.barycentric[sample]);
    }

    Patch skinned_patch(int number) {
        Patch patch;
        for (int row = 0; row < PATCH / LANES; ++row) {
            auto at = [&](int column) { return skinned(tables.patches[number][row * LANES + column]); };
            Points a = at(0), b = at(1), c = at(2), d = at(3);
            for (int pose : {0, 1, 2, 3})
                for (int axis : {0, 1, 2})
                    patch.places[pose][row][axis] = Lanes{a[axis][pose], b[axis][pose], c[axis][pose], d[axis][pose]};
        }
        return patch;
    }
};

class DepthMaps {
  public:
    DepthMaps(const DepthMapTables& tables, PosedSamples& posed) : tables(tables), posed(posed) {}

    // Calls visit(overlap) for each that lies in no fold, unless matters(depth, give) has turned it down first.
    void each_overlap(Index first, Index second, const View& view, auto matters, auto visit) {
        aim(view);
        float top = list_in_view(theirs, tables.skin_starts, second, 1);
        float bottom = list_in_view(ours, tables.skin_starts, first, -1);
        draw(front, theirs, 1, std::max(bottom, list_in_view(cuff, tables.cuff_starts, first, -1)));
        if (draw(back, ours, -1, top)) compare(false, matters, visit);
        if (draw(back, cuff, -1, top)) compare(true, matters, visit);
    }

  private:
    static constexpr int MOST_CELLS = 40;                             // along each side
    static constexpr float STEPS = 1 << 24, HIGHEST = 100;  // heights are whole numbers of steps, which fit an int
    static constexpr Index EMPTY = std::numeric_limits<Index>::min();

    // Each cell holds a height above a sample's number, so that the greatest is the furthest towards the other piece.
    // One more cell takes all that is out of view.
    using Map = std::vector<Index>;

    struct Sighted {
        int patch;
        float height;  // the most that it may reach towards the other piece
    };

    const DepthMapTables& tables;
    PosedSamples& posed;
    Map front, back;
    std::vector<Sighted> ours, theirs, cuff;
    Vec3f centre, right, up, ahead;
    float radius;
    int side;  // in cells

    void aim(const View& view) {
        centre = view.centre, ahead = view.direction;
        Vec3f sizes = maximum(ahead, -ahead), least_like{};
        least_like[sizes.x <= std::min(sizes.y, sizes.z) ? 0 : sizes.y <= sizes.z ? 1 : 2] = 1;
        right = unit(cross(ahead, least_like)), up = cross(ahead, right);
        radius = std::min(0.49f * MOST_CELLS * tables.cell, view.radius + tables.cell);
        side = 2 * int(radius / tables.cell + 1.01f);
    }

    // Lists the patches that may be in view, and gives their greatest height.
    float list_in_view(std::vector<Sighted>& sighted, Array<const int> starts, Index piece, float towards) {
        sighted.clear();
        for (int patch = starts[piece]; patch < starts[piece + 1]; ++patch) {
            if (tables.bounds.is_dual[patch]) {
                sighted.push_back({patch, HIGHEST});
                continue;
            }
            auto [middle, half] = posed.box(patch);
            auto reach = [&](Vec3f way) { return dot(maximum(way, -way), half); };
            float height = dot(middle - centre, ahead);
            Vec3f outwards = middle - centre - height * ahead;
            if (dot(outwards, outwards) - reach(outwards) <= radius * norm(outwards))
                sighted.push_back({patch, towards * height + reach(ahead)});
        }
        float greatest = -HIGHEST;
        for (Sighted each : sighted) greatest = std::max(greatest, each.height);
        return greatest;
    }

    // Those patches that reach past the other piece, whose greatest height is given. Says whether there were any.
    bool draw(Map& map, const std::vector<Sighted>& sighted, float towards, float opposite) {
        map.assign(side * side + 1, EMPTY);
        bool is_drawn = false;
        for (auto [patch, height] : sighted)
            if (height + opposite > tables.blur) draw_patch(map, patch, towards), is_drawn = true;
        return is_drawn;
    }

    void draw_patch(Map& map, int patch, float towards) {
        auto whole = [](Lanes values) { return __builtin_convertvector(values, LaneFlags); };
        Points origin = in_all_lanes(centre), normal = in_all_lanes(towards * ahead);
        Points across = in_all_lanes(right / tables.cell), along = in_all_lanes(up / tables.cell);
        float reach = radius / tables.cell, middle = side / 2;
        const int* sample = tables.patches[patch].data;
        for (const Points& places : posed.patch(patch)) {
            Points offsets = places - origin;
            Lanes x = dot(offsets, across), y = dot(offsets, along), z = dot(offsets, normal);
            LaneFlags is_seen = (x * x + y * y < reach * reach) & (magnitude(z) < HIGHEST);
            LaneFlags cells = whole(is_seen ? x + middle : Lanes(side)) * side + whole(is_seen ? y + middle : 0);
            LaneFlags heights = whole(is_seen ? z * STEPS : 0);
            for (int lane = 0; lane < LANES; ++lane)
                map[cells[lane]] = std::max(map[cells[lane]], Index(heights[lane]) << 32 | *sample++);
        }
    }

    void compare(bool is_cuff, auto matters, auto visit) {
        const Samples& samples = tables.samples;
        for (int cell = 0; cell < side * side; ++cell) {
            Index steps = (front[cell] >> 32) + (back[cell] >> 32);  // far below 0 if either is empty
            float depth = steps / STEPS - tables.blur;
            if (depth <= 0) continue;
            int first = int(back[cell]), second = int(front[cell]);
            float give = samples.presses.allowance(first, second);
            if (!matters(depth, give)) continue;
            Spot ours{samples.at_rest[first], samples.bones[first]};
            Spot theirs{samples.at_rest[second], samples.bones[second]};
            float allowed =
                tables.folds.allowance(samples.sites[first], samples.sites[second], norm(ours.point - theirs.point),
                                       [&] { return tables.folds.way(ours, theirs); });
            if (allowed < INFINITY) visit(Overlap{{first, second}, depth, allowed, give, is_cuff});
        }
    }
};
