// From the crossings of some poses to their penetrations: see detector.py.
#include <array>

#include "core/kernels/kernel.hpp"
#include "geometry/crossing_search.hpp"
#include "tools/untangle/depth_maps.hpp"
#include "tools/untangle/slides.hpp"

// As in detector.py.
struct Body {
    Array<const Triangle> triangles;
    Array<const Vec3f> vertices;
    Array<const int> vertex_bones, triangle_sites, triangle_samples;
    Array<const Index> crossing_at_rest;
    Array<const int> site_samples, site_pieces, piece_ranks;
    Array<const bool, 2> passing, may_collide;
    Array<const int, 2> hulls;
    Array<const Vec3f> directions;
    float press_tolerance;
    int kept_crossings;
};

// A crossing that could count, with the lighter segment first.
struct Hit {
    Crossing crossing;
    std::array<int, 2> sites, pieces;
    float allowed;
    bool is_strict;

    auto order() const { return std::tuple{pieces[0], pieces[1], crossing.triangles[0], crossing.triangles[1]}; }
};
using Hits = std::span<const Hit>;

class Detector {
  public:
    Detector(const Body& body, const DepthMapTables& tables, PosedSamples& posed, bool with_presses)
        : body(body), tables(tables), posed(posed), with_presses(with_presses), maps(tables, posed) {}

    // Those of one pose.
    void look_at(std::span<const Crossing> crossings) {
        hits.clear();
        for (const Crossing& crossing : crossings)
            if (Hit hit = judge(crossing); hit.allowed < INFINITY) hits.push_back(hit);
        std::sort(hits.begin(), hits.end(), [](const Hit& a, const Hit& b) { return a.order() < b.order(); });
        for (auto first = hits.begin(), last = first; first != hits.end(); first = last) {
            last = std::find_if(first, hits.end(), [&](const Hit& hit) { return hit.pieces != first->pieces; });
            measure({first, last});
        }
    }

    auto release() {
        return std::tuple_cat(std::tuple{frames, pieces, centres, radii, slides, depths, is_press, owners, is_strict},
                              kept.release());
    }

  private:
    const Body& body;
    const DepthMapTables& tables;
    PosedSamples& posed;
    bool with_presses;
    DepthMaps maps;
    std::vector<Hit> hits;
    std::vector<Index> frames, pieces, owners;
    std::vector<Vec3f> centres;
    std::vector<float> radii, slides, depths;
    std::vector<char> is_press, is_strict;
    CrossingColumns kept;

    Hit judge(Crossing crossing) const {
        auto rank = [&](int side) {
            return body.piece_ranks[body.site_pieces[body.triangle_sites[crossing.triangles[side]]]];
        };
        if (rank(0) > rank(1)) crossing.swap_sides();
        Hit hit{crossing};
        Vec3f at_rest[2]{};
        for (int side : {0, 1}) {
            hit.sites[side] = body.triangle_sites[crossing.triangles[side]];
            hit.pieces[side] = body.site_pieces[hit.sites[side]];
            for (int corner : {0, 1, 2})
                at_rest[side] += crossing.barycentric[side][corner] * spot(crossing, side, corner).point;
        }
        auto [first, second] = crossing.triangles;
        hit.allowed = tables.folds.allowance(hit.sites[0], hit.sites[1], norm(at_rest[0] - at_rest[1]),
                                             [&] { return longest_way(crossing); });
        Index pair = std::min(first, second) << 32 | std::max(first, second);
        if (hit.allowed == INFINITY) return hit;
        if (body.passing[hit.pieces[0]][hit.pieces[1]] || std::ranges::binary_search(body.crossing_at_rest, pair))
            hit.allowed = INFINITY;
        float give = tables.samples.presses.allowance(body.triangle_samples[first], body.triangle_samples[second]);
        hit.is_strict = hit.allowed == 0 && give == 0;
        return hit;
    }

    Spot spot(const Crossing& crossing, int side, int corner) const {
        int vertex = body.triangles[crossing.triangles[side]][corner];
        return {body.vertices[vertex], body.vertex_bones[vertex]};
    }

    float longest_way(const Crossing& crossing) const {
        float longest = 0;
        for (int ours : {0, 1, 2})
            for (int theirs : {0, 1, 2})
                longest = std::max(longest, tables.folds.way(spot(crossing, 0, ours), spot(crossing, 1, theirs)));
        return longest;
    }

    // Adds the penetration of these hits, unless a fold allows all of it, or it is a press that is not asked for.
    void measure(Hits hits) {
        const Hit& strictest = *std::ranges::min_element(hits, {}, &Hit::allowed);
        posed.take_pose(strictest.crossing.pose);
        std::vector<float> ways_out = slides_of(strictest);
        View view{.direction = shortest_slide(ways_out, body.directions)};
        for (const Hit& hit : hits) view.centre += hit.crossing.point() / hits.size();
        float depth = 0;
        bool counts = strictest.allowed == 0, is_too_deep = false;
        for (const Hit& hit : hits) {
            view.radius = std::max(view.radius, norm(hit.crossing.point() - view.centre));
            if (depth < tables.blur) depth = std::clamp(hit.crossing.separation(view.direction), depth, tables.blur);
            is_too_deep |= hit.is_strict;
        }
        auto matters = [&](float deep, float give) { return deep > depth || !counts || (!is_too_deep && deep > give); };
        maps.each_overlap(strictest.pieces[0], strictest.pieces[1], view, matters, [&](const Overlap& overlap) {
            is_too_deep |= is_beyond_give(overlap);
            if (overlap.is_cuff) return;
            depth = std::max(depth, overlap.depth);
            counts |= overlap.depth > overlap.allowed + tables.blur;
        });
        if (!counts || !(is_too_deep || with_presses)) return;
        keep_some(hits);
        frames.push_back(strictest.crossing.pose), centres.push_back(view.centre), radii.push_back(view.radius);
        pieces.insert(pieces.end(), {strictest.pieces[0], strictest.pieces[1]});
        slides.insert(slides.end(), ways_out.begin(), ways_out.end());
        depths.push_back(depth), is_press.push_back(!is_too_deep);
    }

    // For both the fold and the flesh, by more than a depth map's doubt.
    bool is_beyond_give(const Overlap& overlap) const {
        bool is_soft = overlap.give > 0 && overlap.allowed == 0;
        float doubt = is_soft ? std::min(tables.blur, body.press_tolerance * overlap.give) : tables.blur;
        return overlap.depth > std::max(overlap.allowed, overlap.give) + doubt;
    }

    // By the support functions of both hulls, less what lies in a fold with the place where they cross.
    std::vector<float> slides_of(const Hit& hit) {
        std::vector<float> totals(body.directions.size());
        std::vector<Vec3f> outline;
        for (int side : {0, 1}) {
            outline.clear();
            auto add = [&](int site) { outline.push_back((side ? 1.0f : -1.0f) * posed[body.site_samples[site]]); };
            bool is_cut = false;
            for (int site : body.hulls[hit.pieces[side]])
                if (site < 0) break;
                else if (body.may_collide[hit.sites[1 - side]][site]) add(site);
                else is_cut = true;
            if (is_cut || outline.empty()) add(hit.sites[side]);
            add_supports(outline, totals);
        }
        return totals;
    }

    // The directions are a multiple of AT_ONCE.
    void add_supports(const std::vector<Vec3f>& points, std::vector<float>& totals) const {
        constexpr int SETS = 4, AT_ONCE = SETS * LANES;
        for (Index first = 0; first < body.directions.size(); first += AT_ONCE) {
            Lanes axes[SETS][3], furthest[SETS] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
            for (int at = 0; at < AT_ONCE; ++at)
                for (int axis : {0, 1, 2}) axes[at / LANES][axis][at % LANES] = body.directions[first + at][axis];
            for (Vec3f point : points)
                for (int set = 0; set < SETS; ++set)
                    furthest[set] = greatest(furthest[set],
                                             axes[set][0] * point.x + axes[set][1] * point.y + axes[set][2] * point.z);
            for (int at = 0; at < AT_ONCE; ++at) totals[first + at] += furthest[at / LANES][at % LANES];
        }
    }

    // Evenly from the strict ones, and then from the others.
    void keep_some(Hits hits) {
        Index room = body.kept_crossings;
        for (bool strict : {true, false}) {
            Index count = std::ranges::count(hits, strict, &Hit::is_strict);
            Index taken = std::min(count, room), credit = count / 2;
            for (const Hit& hit : hits) {
                if (hit.is_strict != strict || (credit += taken) < count) continue;
                credit -= count;
                kept.add(hit.crossing), owners.push_back(frames.size()), is_strict.push_back(strict);
            }
            room -= taken;
        }
    }
};

// The search and the depth maps share the vertices that either has skinned.
auto find_penetrations(Body body, DepthMapTables maps, SkinTables skin, Tree tree, SkinBounds bounds, Poses poses,
                       bool with_presses) {
    PosedSamples posed(maps, skin, poses);
    Detector detector(body, maps, posed, with_presses);
    CrossingSearch search(tree, bounds, posed.skin);
    for (int first = 0; first < poses.transforms.size(); first += LANES) {
        posed.take_pose(first);
        search.each_pose([&](std::span<const Crossing> crossings) { detector.look_at(crossings); });
    }
    return detector.release();
}
SUPPLE_KERNEL(find_penetrations)

// From the crossings that a device has found, which come pose by pose.
auto measure_penetrations(Body body, DepthMapTables maps, SkinTables skin, Poses poses, Crossings crossings,
                          bool with_presses) {
    PosedSamples posed(maps, skin, poses);
    Detector detector(body, maps, posed, with_presses);
    std::vector<Crossing> of_pose;
    for (Index at = 0; at < crossings.size(); ++at) {
        of_pose.push_back(crossings[at]);
        if (at + 1 < crossings.size() && crossings.poses[at + 1] == crossings.poses[at]) continue;
        detector.look_at(of_pose), of_pose.clear();
    }
    return detector.release();
}
SUPPLE_KERNEL(measure_penetrations)
