// Which way each penetration opens, and the pairs of points that must part for it: see escape.py.
#include "core/kernels/kernel.hpp"
#include "geometry/crossings.hpp"
#include "tools/untangle/depth_maps.hpp"
#include "tools/untangle/slides.hpp"

constexpr int OF_EACH = 3;              // separations that a penetration gets from its depth map, and its crossings
constexpr float APART = 0.015f;         // body sizes: nearer ones would say the same
constexpr float STEP_SHARE = 0.6f;      // of the way that surely parts two triangles, which overstates the need
constexpr float LONGEST_STEP = 0.004f;  // body sizes: deeper overlaps are the depth map's to measure

// Viterbi's, through (F, K) states, where K is a multiple of LANES. The (K, K) transitions cost the same both ways.
std::vector<Index> cheapest_path(Array<const float, 2> costs, Array<const float, 2> transitions) {
    Index count = costs.size(), states = costs.shape[1];
    std::vector<float> totals(costs.data, costs.data + count * states);
    for (Index frame = 1; frame < count; ++frame)
        for (Index state = 0; state < states; ++state) {
            Lanes best = INFINITY;
            for (Index from = 0; from < states; from += LANES)
                best = least(best, load(&totals[(frame - 1) * states + from]) + load(&transitions[state][from]));
            totals[frame * states + state] += std::min({best.x, best.y, best.z, best.w});
        }
    std::vector<Index> path(count);
    for (Index frame = count - 1; frame >= 0; --frame) {
        float* row = &totals[frame * states];
        for (Index state = 0; state < states && frame + 1 < count; ++state)
            row[state] += transitions[path[frame + 1]][state];
        path[frame] = std::min_element(row, row + states) - row;
    }
    return path;
}
SUPPLE_KERNEL(cheapest_path)

std::vector<Vec3f> shortest_slides(Array<const float, 2> costs, Array<const Vec3f> directions) {
    std::vector<Vec3f> shortest;
    for (Index at = 0; at < costs.size(); ++at)
        shortest.push_back(shortest_slide({costs[at].begin(), costs[at].end()}, directions));
    return shortest;
}
SUPPLE_KERNEL(shortest_slides)

struct Candidate {
    Index number;
    float need;
    Vec3f place;
    float apart = 1;  // from those that are chosen
};

// The neediest, then others that are needy and far from those already chosen. This uses the candidates up.
static void choose_spread(std::vector<Candidate>& candidates, auto choose) {
    for (int count = 0; count < OF_EACH && !candidates.empty(); ++count) {
        Candidate best =
            *std::ranges::max_element(candidates, {}, [](const Candidate& each) { return each.need * each.apart; });
        choose(best);
        for (Candidate& each : candidates) each.apart = std::min(each.apart, norm(each.place - best.place));
        std::erase_if(candidates, [](const Candidate& each) { return each.apart <= APART; });
    }
    candidates.clear();
}

// Within each stretch of equal groups.
std::vector<Index> spread_choice(Array<const Index> groups, Array<const float> needs, Array<const Vec3f> places) {
    std::vector<Index> chosen;
    std::vector<Candidate> candidates;
    for (Index at = 0; at < groups.size(); ++at) {
        candidates.push_back({at, needs[at], places[at]});
        if (at + 1 == groups.size() || groups[at + 1] != groups[at])
            choose_spread(candidates, [&](const Candidate& best) { chosen.push_back(best.number); });
    }
    return chosen;
}
SUPPLE_KERNEL(spread_choice)

// As in escape.py.
struct Views {
    Array<const Index> poses;
    Array<const Index, 2> pieces;
    Array<const Vec3f> centres, directions;
    Array<const float> radii;
};

// Pairs of points on the skin, each in a triangle, and how much further the first must go along its view.
struct Openings {
    std::vector<Index> owners;
    std::vector<float> needs;
    std::vector<Triangle> corners;
    std::vector<Vec3f> barycentric, points;

    void add(Index owner, float need) { owners.push_back(owner), needs.push_back(need); }
    void add_side(Triangle triangle, Vec3f weights, Vec3f point) {
        corners.push_back(triangle), barycentric.push_back(weights), points.push_back(point);
    }
    auto release() { return std::tuple{owners, needs, corners, barycentric, points}; }
};

// Where the depth maps show more than these shares of what a fold allows, and of what the flesh gives.
// Only the views of some `owners` are taken, which come pose by pose.
auto deep_openings(DepthMapTables tables, SkinTables skin, Poses poses, Views views, float allowance_used,
                   float give_used, Array<const Index> owners) {
    PosedSamples posed(tables, skin, poses);
    DepthMaps maps(tables, posed);
    const Samples& samples = tables.samples;
    Openings openings;
    std::vector<Candidate> candidates;
    for (Index owner : owners) {
        posed.take_pose(views.poses[owner]);
        View view{views.centres[owner], views.directions[owner], views.radii[owner]};
        std::vector<Overlap> overlaps;
        auto matters = [&](float depth, float give) { return depth > give_used * give; };
        maps.each_overlap(views.pieces[owner][0], views.pieces[owner][1], view, matters, [&](const Overlap& overlap) {
            float need = overlap.depth - std::max(allowance_used * overlap.allowed, give_used * overlap.give);
            if (need <= 0) return;
            candidates.push_back({Index(overlaps.size()), need, posed[overlap.samples[0]]});
            overlaps.push_back(overlap);
        });
        choose_spread(candidates, [&](const Candidate& best) {
            openings.add(owner, best.need);
            for (int sample : overlaps[best.number].samples)
                openings.add_side(samples.corners[sample], samples.barycentric[sample], posed[sample]);
        });
    }
    return openings.release();
}
SUPPLE_KERNEL(deep_openings)

// Where triangles cross that may not overlap at all. The crossings of each owner lie together.
auto strict_openings(Crossings crossings, Array<const Index> owners, Array<const Vec3f> directions,
                     Array<const Triangle> triangles) {
    Openings openings;
    std::vector<Candidate> candidates;
    for (Index at = 0; at < crossings.size(); ++at) {
        float step = std::min(LONGEST_STEP, STEP_SHARE * crossings[at].separation(directions[owners[at]]));
        candidates.push_back({at, step, crossings[at].point()});
        if (at + 1 < crossings.size() && owners[at + 1] == owners[at]) continue;
        choose_spread(candidates, [&](const Candidate& best) {
            openings.add(owners[at], best.need);
            for (int side : {0, 1})
                openings.add_side(triangles[crossings.triangles[best.number][side]],
                                  crossings.barycentric[best.number][side], best.place);
        });
    }
    return openings.release();
}
SUPPLE_KERNEL(strict_openings)
