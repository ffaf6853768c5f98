// How the membrane answers forces, and gives back the volume that a dent takes: see membrane.py.
#pragma once

#include <bit>
#include <span>
#include <vector>

#include "core/kernels/marks.hpp"
#include "core/kernels/numbers.hpp"
#include "core/kernels/sparse.hpp"
#include "core/kernels/wide_lanes.hpp"

// Its dense rows are padded to whole blocks, each of WIDE nodes that lie near each other.
struct Membrane {
    SparseRows to_probes, from_probes;
    Array<const Vec3f> normals;
    Array<const short, 2> green;
    Array<const std::uint64_t, 2> reaches;  // a bit for each block of a row that is not zero
    Array<const float> scales;
    Array<const int> patches;
    Array<const int> swelling_starts, swelling_blocks;
    Array<const float, 2> swelling;

    int nodes() const { return int(normals.size()); }
    int blocks() const { return int(green.shape[1] / WIDE); }
    int patch_count() const { return int(swelling_starts.size()) - 1; }
};

struct Load {
    int node;
    Vec3f force;
};

// Some of the blocks, by a bit for each.
struct Blocks {
    std::vector<std::uint64_t> words;

    explicit Blocks(const Membrane& membrane) : words(membrane.reaches.shape[1]) {}
    void clear() { std::fill(words.begin(), words.end(), 0); }
    void add(std::span<const Load> loads) {
        for (const Load& load : loads) add(load.node / WIDE);
    }
    void add(unsigned block) { words[block / 64] |= 1ull << block % 64; }
    bool has(unsigned block) const { return words[block / 64] >> block % 64 & 1; }

    // Calls visit(block) for those that are also set in `filter(word)`.
    INLINED void each(auto filter, auto visit) const {
        for (int word = 0; word < int(words.size()); ++word)
            for (std::uint64_t left = words[word] & filter(word); left; left &= left - 1)
                visit(64 * word + std::countr_zero(left));
    }
};

// Sums forces node by node.
class LoadSum {
  public:
    explicit LoadSum(int count) : nodes(count), forces(count) {}

    void add(int node, Lanes force) { nodes.add(node), forces[node] += force; }

    // Starts a new sum too. The loads last until that is taken.
    std::span<const Load> take() {
        loads.clear();
        for (int node : nodes) loads.push_back({node, to_point(forces[node])}), forces[node] = 0;
        nodes.clear();
        return loads;
    }

  private:
    Marks nodes;
    std::vector<Lanes> forces;
    std::vector<Load> loads;
};

// The nodes' offsets under some loads. They are found only in the blocks that are asked for.
class Response {
  public:
    explicit Response(const Membrane& membrane) : membrane(membrane), sums(membrane.blocks()) {}

    void find(std::span<const Load> loads, const Blocks& blocks) {
        in_wide_registers([&]() INLINED {
            blocks.each([](int) { return ~0ull; }, [&](int block) INLINED { sums[block] = {}; });
            std::size_t first = 0;
            for (; first + AT_ONCE <= loads.size(); first += AT_ONCE) add<AT_ONCE>(&loads[first], blocks);
            for (; first < loads.size(); ++first) add<1>(&loads[first], blocks);
        });
    }

    Vec3f operator[](unsigned node) const { return membrane.scales[node] * sums[node / WIDE][node % WIDE]; }

  private:
    static constexpr int AT_ONCE = 3;  // loads, whose forces just fit into the processor's registers

    const Membrane& membrane;
    std::vector<VectorBlock> sums;

    template <int Count>
    INLINED void add(const Load* loads, const Blocks& blocks) {
        const short* rows[Count];
        Vec3f forces[Count];
        for (int at = 0; at < Count; ++at) {
            rows[at] = membrane.green[loads[at].node].data;
            forces[at] = membrane.scales[loads[at].node] * loads[at].force;
        }
        VectorBlock* all = sums.data();
        auto reached = [&](int word) INLINED {
            std::uint64_t any = 0;
            for (int at = 0; at < Count; ++at) any |= membrane.reaches[loads[at].node][word];
            return any;
        };
        blocks.each(reached, [&](int block) INLINED {
            Vec3<Wide> sum = all[block].all();
            for (int at = 0; at < Count; ++at) {
                Wide row = load_wide(rows[at] + WIDE * block);
                sum += {forces[at].x * row, forces[at].y * row, forces[at].z * row};
            }
            all[block].set_all(sum);
        });
    }
};

// The offsets that give back the volume which a dent takes.
class Bulge {
  public:
    explicit Bulge(const Membrane& membrane)
        : membrane(membrane), slopes(membrane.nodes()), growth(membrane.blocks() * WIDE), heights(growth.size()),
          lost(membrane.patch_count()), gains(membrane.patch_count()) {}

    // `slope(probe)` is how the volume grows with a probe's offset.
    template <class Slope>
    void take_pose(Slope slope) {
        std::fill(slopes.begin(), slopes.end(), Lanes(0));
        for (int probe = 0; probe < membrane.to_probes.size(); ++probe) {
            Lanes ours = to_lanes(slope(probe));
            membrane.to_probes.each_in(probe, [&](int node, float share) { slopes[node] += share * ours; });
        }
        for (int node = 0; node < membrane.nodes(); ++node)
            growth[node] = std::max(dot(membrane.normals[node], to_point(slopes[node])), 0.0f);
        std::fill(gains.begin(), gains.end(), UNKNOWN);
    }

    void take_dent(Array<Vec3f> dent) {
        std::fill(lost.begin(), lost.end(), 0.0f), std::fill(heights.begin(), heights.end(), 0.0f);
        for (int node = 0; node < membrane.nodes(); ++node)
            lost[membrane.patches[node]] -= dot(dent[node], to_point(slopes[node]));
        float most = 0;
        for (float volume : lost) most = std::max(most, std::abs(volume));
        in_wide_registers([&]() INLINED {
            for (int patch = 0; patch < membrane.patch_count(); ++patch) {
                if (std::abs(lost[patch]) <= NEGLIGIBLE * most) continue;
                float volume = lost[patch] / gain(patch), *all = heights.data();
                each_block(patch, [=](int first, Wide rise) INLINED {
                    store(load_wide(all + first) + volume * rise, all + first);
                });
            }
        });
    }

    Vec3f operator[](int node) const { return membrane.normals[node] * heights[node]; }

  private:
    static constexpr float CRUSHED = 0.4;  // skin that is crushed to less of its area cannot give all the volume back
    static constexpr float NEGLIGIBLE = 0.002;  // of the most that a patch has lost
    static constexpr float UNKNOWN = -1;

    const Membrane& membrane;
    std::vector<Lanes> slopes;
    std::vector<float> growth, heights, lost, gains;

    // Calls visit(first node, swelling) for the blocks that a patch reaches.
    INLINED void each_block(int patch, auto visit) const {
        auto blocks = membrane.swelling_blocks;
        auto swelling = membrane.swelling;
        for (int at = membrane.swelling_starts[patch], stop = membrane.swelling_starts[patch + 1]; at < stop; ++at)
            visit(WIDE * blocks[at], load_wide(swelling[at].data));
    }

    // The volume that a patch's swelling brings in this pose, beside what it brings at rest.
    INLINED float gain(int patch) {
        if (gains[patch] == UNKNOWN) {
            Wide volumes = 0;
            each_block(patch, [&](int first, Wide rise) INLINED { volumes += rise * load_wide(&growth[first]); });
            gains[patch] = sum(volumes);
        }
        return std::max(gains[patch], CRUSHED);
    }
};
