// Pairs of points that lie before or behind each other and face opposite ways, by a tree with eight branches.
//
// Each branch has a ball round its points and another round their normals, for most of a point's neighbours face as
// it does. The tree is made for the rest shape, and only its balls follow the pose.
#pragma once

#include <bit>
#include <vector>

#include "core/kernels/arrays.hpp"
#include "core/kernels/wide_lanes.hpp"

// The pairs that a device has found for one frame: see shortlist.py. Without any `slack` there is no list.
struct Shortlist {
    Array<const Vec3f> points;  // as they were then
    Array<const float> slack;
    Array<const int, 2> pairs;
};

class OpposedPairs {
  public:
    float reach, beside, opposed;

    // The two are within `reach`, and within `beside` across their normals, whose product is below -`opposed`.
    OpposedPairs(Array<const Vec3f> rest_points, Array<const Vec3f> rest_normals, float reach, float beside,
                 float opposed)
        : reach(reach), beside(beside), opposed(opposed), order(rest_points.size()) {
        for (Index count = rest_points.size(); levels.empty() || count > 1;)
            levels.emplace_back(count = std::max<Index>(1, (count + WIDE - 1) / WIDE));
        levels.emplace_back(1);  // the root has no siblings
        std::vector<Place> places;
        for (int at = 0; at < rest_points.size(); ++at) {
            Vec3f point = rest_points[at], way = beside * rest_normals[at];
            places.push_back({{point.x, point.y, point.z, way.x, way.y, way.z}, at});
            if (!std::isfinite(dot(point, point) + dot(way, way))) places.back() = {{}, at};
        }
        arrange(places.data(), places.size());
        std::transform(places.begin(), places.end(), order.begin(), [](const Place& each) { return each.index; });
    }

    // Calls visit(first, second) once for each pair of which one `is_sought`. No normal is longer than 1.
    template <class IsSought, class Visit>
    void each(Array<const Vec3f> points, Array<const Vec3f> normals, IsSought is_sought, Visit visit) {
        take_leaves(points, normals, is_sought);
        in_wide_registers([&]() INLINED {
            for (std::size_t level = 1; level < levels.size(); ++level) enclose(levels[level - 1], levels[level]);
            near.start(1), near.add(0, 0, 1);
            for (std::size_t level = levels.size() - 2; level > 0; --level)
                open<false>(levels[level], levels[level + 1]), open<false>(levels[level], levels[level]);
            open<false>(levels[0], levels[1]), open<true>(levels[0], levels[0]);
        });
        for (int at = 0; at < near.size; ++at) visit(order[near.firsts[at]], order[near.seconds[at]]);
    }

    // The same pairs. The tree is needed only for the points that have strayed from where the list had them.
    template <class IsSought, class Visit>
    void each(Array<const Vec3f> points, Array<const Vec3f> normals, const Shortlist& list, IsSought is_sought,
              Visit visit) {
        if (!list.slack.size()) return each(points, normals, is_sought, visit);
        has_strayed.resize(points.size());
        for (Index at = 0; at < points.size(); ++at)
            has_strayed[at] = norm(points[at] - list.points[at]) > list.slack[at];
        auto visit_sought = [&](int first, int second) {
            if (is_sought(first) || is_sought(second)) visit(first, second);
        };
        each(points, normals, [&](int at) { return bool(has_strayed[at]); }, visit_sought);
        for (Index at = 0; at < list.pairs.size(); ++at) {
            int first = list.pairs[at][0], second = list.pairs[at][1];
            bool are_paired = pair_up(points[first] - points[second], normals[first], normals[second]);
            if (are_paired && !has_strayed[first] && !has_strayed[second]) visit(first, second);
        }
    }

  private:
    static constexpr float ROOMY = 1.00001;  // so that rounding loses nothing from a ball round a stray point
    static constexpr float LOST = 1e30;      // squared distance, beyond which a ball's size might overflow

    struct Place {
        float axes[6];
        int index;
    };
    // Eight siblings. A leaf's balls have no size.
    struct Branches {
        VectorBlock points, normals;
        float radii[WIDE], spreads[WIDE];  // of the two balls
        unsigned present, sought;          // a bit for each
    };
    // Filled without a branch, which the processor could not foresee.
    struct Pairs {
        std::vector<int> firsts, seconds;
        int size = 0;

        void start(std::size_t calls) {
            size = 0;
            if (firsts.size() < WIDE * calls) firsts.resize(WIDE * calls), seconds.resize(WIDE * calls);
        }
        // One branch with some of the children of another.
        INLINED void add(int first, int parent, unsigned children) {
            WideFlags ours = first, theirs = WIDE * parent + set_bits(children);
            std::memcpy(&firsts[size], &ours, sizeof ours), std::memcpy(&seconds[size], &theirs, sizeof theirs);
            size += std::popcount(children);
        }
    };

    std::vector<int> order;                     // of the leaves
    std::vector<std::vector<Branches>> levels;  // from the leaves up
    Pairs near, nearer;
    std::vector<char> has_strayed;

    template <class T>
    INLINED decltype(T{} < T{}) pair_up(Vec3<T> offsets, Vec3<T> ours, Vec3<T> theirs) const {
        Vec3<T> ways = ours - theirs;
        T squares = dot(offsets, offsets), along = dot(offsets, ways);
        return (squares < reach * reach) & (dot(ours, theirs) < -opposed) &
               ((squares - beside * beside) * dot(ways, ways) < along * along);
    }

    // Halves them along their longest axis, again and again.
    static void arrange(Place* places, std::size_t count) {
        if (count <= WIDE) return;
        float extents[6];
        for (int axis = 0; axis < 6; ++axis) {
            float low = INFINITY, high = -INFINITY;
            for (std::size_t at = 0; at < count; ++at)
                low = std::min(low, places[at].axes[axis]), high = std::max(high, places[at].axes[axis]);
            extents[axis] = high - low;
        }
        std::size_t axis = std::max_element(extents, extents + 6) - extents, half = std::bit_floor(count - 1);
        std::nth_element(places, places + half, places + count,
                         [=](const Place& a, const Place& b) { return a.axes[axis] < b.axes[axis]; });
        arrange(places, half), arrange(places + half, count - half);
    }

    template <class IsSought>
    void take_leaves(Array<const Vec3f> points, Array<const Vec3f> normals, IsSought is_sought) {
        for (int first = 0; first < int(order.size()); first += WIDE) {
            Branches& leaves = levels[0][first / WIDE];
            unsigned present = 0, sought = 0;
            for (int lane = 0; lane < std::min(WIDE, int(order.size()) - first); ++lane) {
                int at = order[first + lane];
                leaves.points.set(lane, points[at]), leaves.normals.set(lane, normals[at]);
                present |= ((dot(points[at], points[at]) < LOST) & (dot(normals[at], normals[at]) > 0)) << lane;
                sought |= unsigned(is_sought(at)) << lane;
            }
            leaves.present = present, leaves.sought = sought & present;
        }
    }

    // Sets one of the `centres`, and returns the radius of a ball there round the balls that are present.
    INLINED static float ball(const VectorBlock& inner, const float* radii, unsigned present, VectorBlock& centres,
                              int lane) {
        WideFlags is_present = (WideFlags{1, 2, 4, 8, 16, 32, 64, 128} & int(present)) != 0;
        Vec3<Wide> all = inner.all();
        Vec3f total{sum(is_present ? all.x : 0), sum(is_present ? all.y : 0), sum(is_present ? all.z : 0)};
        centres.set(lane, total * (1.0f / std::max(std::popcount(present), 1)));
        Vec3<Wide> offsets = all - spread(centres[lane]);
        return ROOMY * greatest(is_present ? __builtin_elementwise_sqrt(dot(offsets, offsets)) + load_wide(radii) : 0);
    }

    INLINED static void enclose(const std::vector<Branches>& children, std::vector<Branches>& parents) {
        for (Branches& each : parents) each.present = each.sought = 0;
        for (int at = 0; at < int(children.size()); ++at) {
            const Branches& inner = children[at];
            Branches& outer = parents[at / WIDE];
            int lane = at % WIDE;
            outer.radii[lane] = ball(inner.points, inner.radii, inner.present, outer.points, lane);
            outer.spreads[lane] = ball(inner.normals, inner.spreads, inner.present, outer.normals, lane);
            outer.present |= (inner.present != 0) << lane, outer.sought |= (inner.sought != 0) << lane;
        }
    }

    // A bit for each of ours that could hold a point that pairs with one in a branch of theirs.
    template <bool AreLeaves>
    INLINED unsigned may_pair(const Branches& ours, const Branches& theirs, int lane) const {
        unsigned wanted = theirs.sought >> lane & 1 ? ours.present : ours.sought;
        Vec3<Wide> offsets = ours.points.all() - spread(theirs.points[lane]), normal = spread(theirs.normals[lane]);
        if constexpr (AreLeaves) return wanted & bits(pair_up(offsets, ours.normals.all(), normal));
        Vec3<Wide> sums = ours.normals.all() + normal;  // short, of normals that are opposed
        Wide furthest = load_wide(ours.radii) + (theirs.radii[lane] + reach);
        Wide longest = load_wide(ours.spreads) + (theirs.spreads[lane] + std::sqrt(2 - 2 * opposed));
        return wanted & bits((dot(offsets, offsets) < furthest * furthest) & (dot(sums, sums) < longest * longest));
    }

    // Replaces the first of each near pair by its children, and swaps the two: twice takes them down a level.
    template <bool AreLeaves>
    INLINED void open(const std::vector<Branches>& children, const std::vector<Branches>& others) {
        nearer.start(near.size);
        for (int at = 0; at < near.size; ++at) {
            unsigned parent = near.firsts[at], other = near.seconds[at], lane = other % WIDE;
            unsigned paired = may_pair<AreLeaves>(children[parent], others[other / WIDE], lane);
            bool are_siblings = &children == &others && parent == other / WIDE;  // they would meet twice
            nearer.add(other, parent, are_siblings ? paired & ~0u << (lane + AreLeaves) : paired);
        }
        std::swap(near, nearer);
    }
};
