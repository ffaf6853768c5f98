#include "core/kernels/kernel.hpp"
#include "core/kernels/lanes.hpp"

// Adds what each vertex takes from the nodes that it follows, and then the creases' own offsets: see field.py.
void add_offsets(Array<const short, 2> nodes, Array<const float, 2> shares, Array<const int> creases,
                 Array<const Vec3f, 2> field, Array<const Vec3f, 2> smoothing, float size, Array<Vec3f, 2> offsets) {
    std::vector<Lanes> at_nodes(field.shape[1]);
    for (Index frame = 0; frame < field.size(); ++frame) {
        std::transform(field[frame].begin(), field[frame].end(), at_nodes.begin(), to_lanes);
        for (Index vertex = 0; vertex < nodes.size(); ++vertex) {
            if (!shares.shape[1] || shares[vertex][0] == 0) continue;  // it is firm, for the nearest node comes first
            Lanes offset = 0;
            for (Index at = 0; at < nodes.shape[1]; ++at) offset += shares[vertex][at] * at_nodes[nodes[vertex][at]];
            offsets[frame][vertex] += to_point(size * offset);
        }
        for (Index at = 0; at < creases.size(); ++at) offsets[frame][creases[at]] += size * smoothing[frame][at];
    }
}
SUPPLE_KERNEL(add_offsets)

// From the bits of numbers in half precision. numpy takes ten times as long, where many are tiny.
void widen(Array<const std::uint16_t> halves, Array<float> singles) {
    for (Index at = 0; at < halves.size(); ++at) {
        int size = halves[at] & 0x7fff;
        int exponent = size < 0x7c00 ? 127 - 15 : 255 - 31;  // the highest stands for what is not finite
        float value = size < 0x400 ? size * 0x1p-24f : __builtin_bit_cast(float, (size << 13) + (exponent << 23));
        singles[at] = halves[at] & 0x8000 ? -value : value;
    }
}
SUPPLE_KERNEL(widen)
