// Where a deforming skin meets itself: see self_contact.py.
#pragma once

#include <limits>
#include <vector>

#include "core/kernels/numbers.hpp"
#include "geometry/opposed_pairs.hpp"

struct ContactProbes {
    Array<const Vec3f> points, normals;
    Array<const float> thickness;
    float spacing;
};

// Some of the probes, each with a weighted mean of those that it meets.
struct SelfContacts {
    std::vector<int> probes, starts, others;
    std::vector<float> shares;
    std::vector<Vec3f> normals;
    std::vector<float> trust;

    int size() const { return int(probes.size()); }

    template <class Values>
    auto mean_met(int contact, const Values& values) const {
        decltype(1.0f * values[0]) mean{};
        for (int at = starts[contact]; at < starts[contact + 1]; ++at) mean += shares[at] * values[others[at]];
        return mean;
    }
    template <class Points>
    Vec3f difference(int contact, const Points& points) const {
        return points[probes[contact]] - mean_met(contact, points);
    }
};

class ContactSearch {
  public:
    // For skins from `gap` apart to `depth` deep.
    ContactSearch(const ContactProbes& rest, float depth, float gap)
        : rest(rest),
          gap(gap),
          deepest(std::hypot(depth, rest.spacing / 2)),
          reach(std::hypot(std::max(depth, gap), rest.spacing / 2)),
          pairs(rest.points, rest.normals, reach, SUPPORT * rest.spacing, OPPOSED.low) {}

    // Of two that meet, one `is_sought(probe)`, and `may_meet(first, second)` has the last word.
    template <class IsSought, class MayMeet>
    const SelfContacts& find(Array<const Vec3f> points, Array<const Vec3f> normals, IsSought is_sought,
                             MayMeet may_meet, const Shortlist& list = {}) {
        meetings.clear();
        pairs.each(points, normals, list, is_sought, [&](int first, int second) {
            if (are_back_to_back(first, second)) return;
            Vec3f offset = points[first] - points[second], way = unit(normals[second] - normals[first]);
            float apart = dot(offset, way), opposed = -dot(normals[first], normals[second]);
            float weight = weigh(dot(offset, offset), apart, opposed, rest.thickness[first] + rest.thickness[second]);
            if (!(weight > 0) || !may_meet(first, second)) return;
            meetings.push_back({first, second, weight, apart, way});
            meetings.push_back({second, first, weight, apart, -way});
        });
        if (gap > rest.spacing) hide_the_further(points.size());
        gather(points.size());
        return found;
    }

    const OpposedPairs& pairing() const { return pairs; }

  private:
    // Cosines between one normal and the other's reverse, from not meeting to meeting fully.
    static constexpr Ramp OPPOSED{0.1, 0.5};
    // Of both thicknesses together: skin that lies further behind is the far side of something.
    static constexpr Ramp THROUGH{0.3, 0.45};
    static constexpr float SUPPORT = 1.2;  // spacings to the side, beyond which a probe has no weight

    struct Meeting {
        int ours, theirs;
        float weight, gap;
        Vec3f way;
    };
    struct Total {
        float weight, weighted_gap;
        int count, contact, next;
    };

    const ContactProbes& rest;
    float gap, deepest, reach;
    OpposedPairs pairs;
    std::vector<Meeting> meetings;
    std::vector<Total> totals;
    SelfContacts found;

    float weigh(float square, float apart, float opposed, float thickness) const {
        float support = SUPPORT * rest.spacing, beside = 1 - (square - apart * apart) / (support * support);
        if (beside <= 0 || apart <= -deepest) return 0;
        float fading = 1 - smoothstep(0.8f * reach, reach, std::sqrt(square));
        float through = THROUGH(-apart / (thickness + 1e-30f));
        return beside * beside * beside * OPPOSED(opposed) * fading * (1 - through);
    }

    // At rest: the two sides of one thing, or things that were made to overlap.
    bool are_back_to_back(int first, int second) const {
        Vec3f offset = rest.points[first] - rest.points[second];
        float distance = norm(offset);
        return distance < 2.5f * reach && dot(offset, rest.normals[second] - rest.normals[first]) < -0.6f * distance;
    }

    // A wide search may see several skins in a row, of which the first hides the rest.
    void hide_the_further(Index count) {
        std::vector<float> nearest(count, std::numeric_limits<float>::infinity());
        for (const Meeting& each : meetings)
            if (each.weight > 0.05f) nearest[each.ours] = std::min(nearest[each.ours], std::abs(each.gap));
        for (Meeting& each : meetings)
            each.weight *= 1 - smoothstep(0.5f, 1.0f, (std::abs(each.gap) - nearest[each.ours]) / rest.spacing);
    }

    void gather(Index count) {
        totals.assign(count, {0, 0, 0, -1, 0});
        for (const Meeting& each : meetings) {
            Total& total = totals[each.ours];
            total.weight += each.weight, total.weighted_gap += each.weight * each.gap, total.count += each.weight > 0;
        }
        found.probes.clear(), found.trust.clear(), found.starts.assign(1, 0);
        for (int probe = 0; probe < count; ++probe) {
            Total& total = totals[probe];
            if (!(total.weight > 1e-3f && total.weighted_gap < gap * total.weight)) continue;
            total.contact = found.size(), total.next = found.starts.back();
            found.probes.push_back(probe), found.starts.push_back(total.next + total.count);
            found.trust.push_back(smoothstep(0.0f, 0.5f, total.weight));
        }
        found.others.resize(found.starts.back()), found.shares.resize(found.starts.back());
        found.normals.assign(found.size(), {});
        for (const Meeting& each : meetings) {
            Total& total = totals[each.ours];
            if (total.contact < 0 || !(each.weight > 0)) continue;
            found.others[total.next] = each.theirs, found.shares[total.next++] = each.weight / total.weight;
            found.normals[total.contact] += each.weight * each.way;
        }
        for (Vec3f& normal : found.normals) normal = unit(normal);
    }
};
