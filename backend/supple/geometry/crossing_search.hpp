// Descends a box tree against itself. A box is found only when it is reached: from the bones while it is large, and
// from skinned vertices at the end.
#pragma once

#include <array>
#include <bit>
#include <span>

#include "geometry/crossings.hpp"
#include "rig/skin_bounds.hpp"

constexpr int FAN = 4;          // as in crossings.py
constexpr float SPECK = 1e-4f;  // likewise

// As in crossings.py.
struct Tree {
    Array<const Triangle> triangles;
    Array<const int> level_starts;
    Array<const int, 2> children;
    Array<const Index> mask_starts;
    Array<const bool> masks;
    Array<const int, 2> root_pairs;

    int levels() const { return level_starts.size() - 1; }
    int count(int level) const { return level_starts[level + 1] - level_starts[level]; }
    bool is_wanted(int level, int first, int second) const {
        return mask_starts[level] < 0 || masks[mask_starts[level] + Index(first) * count(level) + second];
    }
};

using Triangles = Points[3];  // one in each pose

inline Points heights_of(const Triangles& corners, const Points& origin, const Points& axis) {
    return {dot(corners[0] - origin, axis), dot(corners[1] - origin, axis), dot(corners[2] - origin, axis)};
}

inline LaneFlags straddle(const Points& heights) {
    return ((heights.x > 0) ^ (heights.y > 0)) | ((heights.x > 0) ^ (heights.z > 0));
}

inline Points choose(LaneFlags flags, const Points& yes, const Points& no) {
    return {flags ? yes.x : no.x, flags ? yes.y : no.y, flags ? yes.z : no.z};
}

// Where a triangle cuts the plane of another: its two ends in barycentric weights, and how far along a line they lie.
struct Cut {
    Points ends[2];
    Lanes along[2];

    // For corners at these heights over the plane, on both its sides, and this far along the line.
    Cut(const Points& heights, const Points& places) {
        auto [a, b, c] = heights;
        Lanes on_ab = a / (a - b), on_bc = b / (b - c), on_ca = c / (c - a);
        Points third{0, 1 - on_bc, on_bc};
        ends[0] = choose((a > 0) ^ (b > 0), {1 - on_ab, on_ab, 0}, third);
        ends[1] = choose((a > 0) ^ (c > 0), {on_ca, 0, 1 - on_ca}, third);
        along[0] = dot(ends[0], places), along[1] = dot(ends[1], places);
    }
    Lanes start() const { return least(along[0], along[1]); }
    Lanes stop() const { return greatest(along[0], along[1]); }
    Points at(Lanes place) const { return ends[0] + (place - along[0]) / (along[1] - along[0]) * (ends[1] - ends[0]); }
};

// Each triangle cuts the other's plane in a segment. Both lie on one line, and the triangles cross where they overlap.
// Gives a bit for each pose in which they do, and sets the barycentric weights of a common point.
inline unsigned intersect(const Triangles (&pair)[2], Points (&barycentric)[2]) {
    auto normal = [](const Triangles& corners) { return cross(corners[1] - corners[0], corners[2] - corners[0]); };
    Points normals[2]{{}, normal(pair[1])}, ours = heights_of(pair[0], pair[1][0], normals[1]);
    if (!any(straddle(ours))) return 0;
    normals[0] = normal(pair[0]);
    Points theirs = heights_of(pair[1], pair[0][0], normals[0]);
    LaneFlags straddling = straddle(ours) & straddle(theirs);
    if (!any(straddling)) return 0;
    Points line = cross(normals[0], normals[1]);
    Cut first(ours, heights_of(pair[0], pair[0][0], line)), second(theirs, heights_of(pair[1], pair[0][0], line));
    Lanes start = greatest(first.start(), second.start()), stop = least(first.stop(), second.stop());
    barycentric[0] = first.at((start + stop) / 2), barycentric[1] = second.at((start + stop) / 2);
    return bits(straddling & (start < stop));
}

inline LaneFlags are_specks(const Boxes& boxes) {
    Points size = boxes.high - boxes.low;
    return (size.x < SPECK) & (size.y < SPECK) & (size.z < SPECK);
}

inline LaneFlags are_specks(const Triangles& corners) {
    Boxes round;
    for (const Points& corner : corners) round.take_in(corner);
    return are_specks(round);
}

// The boxes of a node's children, and those round them all.
struct Fan {
    Boxes children[FAN], whole;

    // A bit for each child.
    unsigned meeting(const Boxes& boxes) const {
        unsigned meet = 0;
        for (int child = 0; child < FAN; ++child) meet |= children[child].meet(boxes) << child;
        return meet;
    }
};

// Of its level. The boxes are those that its parent found.
struct Node {
    int number;
    const Boxes* boxes;
};

struct Pair {
    Node first, second;
};

// Level 0 holds the leaves, whose children are triangles. `bounds` are those of the levels above.
class CrossingSearch {
  public:
    CrossingSearch(const Tree& tree, const SkinBounds& bounds, PosedSkin& skin)
        : tree(tree), bounds(bounds), skin(skin), fans(tree.children.size()) {}

    // Calls visit(crossings) for each of the poses that the skin has taken.
    void each_pose(auto visit) {
        fans.forget(), pairs.clear();
        int top = tree.levels() - 1;
        roots.clear();
        for (int root = 0; root < tree.count(top); ++root) roots.push_back(round_node(top, root));
        for (Index pair = 0; pair < tree.root_pairs.size(); ++pair) {
            int first = tree.root_pairs[pair][0], second = tree.root_pairs[pair][1];
            if (roots[first].meet(roots[second])) pairs.push_back({{first, &roots[first]}, {second, &roots[second]}});
        }
        for (int level = top; level >= 0; --level) descend(level);
        for (Pair pair : pairs) test({pair.first.number, pair.second.number});
        for (std::vector<Crossing>& of_pose : in_lanes) {
            visit(std::span<const Crossing>(of_pose));
            of_pose.clear();
        }
    }

  private:
    const Tree& tree;
    const SkinBounds& bounds;
    PosedSkin& skin;
    PerPoses<Fan> fans;
    std::vector<Boxes> roots;
    std::vector<Pair> pairs, next_pairs;
    std::vector<Crossing> in_lanes[LANES];

    Boxes round_triangle(int triangle) {
        Boxes round;
        for (int corner : {0, 1, 2}) round.take_in(skin[tree.triangles[triangle][corner]]);
        return round;
    }

    Boxes round_node(int level, int node) {
        int patch = tree.level_starts[level] + node - tree.count(0);
        Boxes empty, round = level == 0 || bounds.is_dual[patch] ? open(level, node).whole : bounds.boxes(patch, skin);
        LaneFlags specks = are_specks(round);
        return {choose(specks, empty.low, round.low), choose(specks, empty.high, round.high)};
    }

    const Fan& open(int level, int node) {
        return fans.get(tree.level_starts[level] + node, [&] {
            Fan fan;
            for (int at = 0; at < FAN; ++at)
                if (int child = tree.children[tree.level_starts[level] + node][at]; child >= 0)
                    fan.whole.take_in(fan.children[at] = level ? round_node(level - 1, child) : round_triangle(child));
            return fan;
        });
    }

    bool is_open(int level, int node) const { return fans.has(tree.level_starts[level] + node); }

    // Squared, at rest, of a node above the leaves.
    float size(int level, int node) const {
        Vec3f half = bounds.halves[tree.level_starts[level] + node - tree.count(0)];
        return dot(half, half);
    }

    // Whether a node meets some boxes, as far as opening its parts that are larger than `fine` tells.
    bool reaches(int level, int node, const Boxes& boxes, float fine) {
        unsigned meet = open(level, node).meeting(boxes);
        if (level == 0) return meet;
        for (; meet; meet &= meet - 1) {
            int child = tree.children[tree.level_starts[level] + node][std::countr_zero(meet)];
            if (child < 0) continue;
            if (!is_open(level - 1, child) && size(level - 1, child) <= fine) return true;
            if (reaches(level - 1, child, boxes, fine)) return true;
        }
        return false;
    }

    // The box round a few of a belly's triangles may hold all the fine ones of a hand. So the larger of two nodes is
    // looked into first, and the other is opened only if it is still reached.
    bool is_worth_opening(int level, Pair pair) {
        if (level == 0) return true;
        auto [larger, smaller] = pair;
        if (size(level, smaller.number) > size(level, larger.number)) std::swap(larger, smaller);
        return reaches(level, larger.number, *smaller.boxes, size(level, smaller.number));
    }

    // From the pairs of nodes that meet on a level, to those of their children.
    void descend(int level) {
        next_pairs.clear();
        for (Pair pair : pairs) {
            if (!is_worth_opening(level, pair)) continue;
            const Fan &ours = open(level, pair.first.number), &theirs = open(level, pair.second.number);
            if (!ours.whole.meet(theirs.whole)) continue;
            unsigned meet = 0;
            for (int child = 0; child < FAN; ++child) meet |= theirs.meeting(ours.children[child]) << FAN * child;
            auto child = [&](Node node, const Fan& fan, int at) {
                return Node{tree.children[tree.level_starts[level] + node.number][at], &fan.children[at]};
            };
            for (; meet; meet &= meet - 1) {
                int bit = std::countr_zero(meet);
                Node first = child(pair.first, ours, bit / FAN), second = child(pair.second, theirs, bit % FAN);
                if (first.number < 0 || second.number < 0) continue;  // an infinite box meets even an empty one
                if (level == 0 || tree.is_wanted(level - 1, first.number, second.number))
                    next_pairs.push_back({first, second});
            }
        }
        std::swap(pairs, next_pairs);
    }

    void test(std::array<int, 2> pair) {
        Points corners[2][3], barycentric[2];
        for (int side : {0, 1})
            for (int corner : {0, 1, 2})
                corners[side][corner] = skin.known(tree.triangles[pair[side]][corner]);
        unsigned lanes = intersect(corners, barycentric);
        if (lanes) lanes &= ~bits(are_specks(corners[0]) | are_specks(corners[1]));
        for (; lanes; lanes &= lanes - 1) {
            int lane = std::countr_zero(lanes);
            if (lane >= skin.lanes_in_use()) break;
            Crossing& crossing =
                in_lanes[lane].emplace_back(Crossing{skin.first_pose() + lane, {pair[0], pair[1]}});
            for (int side : {0, 1}) {
                crossing.barycentric[side] = in_lane(barycentric[side], lane);
                for (int corner : {0, 1, 2}) crossing.corners[side][corner] = in_lane(corners[side][corner], lane);
            }
        }
    }
};
