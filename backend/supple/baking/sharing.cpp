#include <numeric>

#include "core/kernels/kernel.hpp"

// Sets the shortest of the (K, V) offsets to zero, up to this share of their squares. Returns how many each key keeps.
std::vector<Index> drop_faint(Array<Vec3f, 2> keys, double share) {
    // Positive numbers rise with their bits, whose leading ones sort them to within 2%.
    constexpr int MINOR_BITS = 17;
    auto rank = [](Vec3f offset) { return __builtin_bit_cast(unsigned, dot(offset, offset)) >> MINOR_BITS; };
    std::vector<double> sums(1 << (32 - MINOR_BITS));
    for (Index key = 0; key < keys.size(); ++key)
        for (Vec3f offset : keys[key])
            if (rank(offset)) sums[rank(offset)] += dot(offset, offset);
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    unsigned least = unsigned(std::upper_bound(sums.begin(), sums.end(), share * sums.back()) - sums.begin());
    std::vector<Index> counts(keys.size());
    for (Index key = 0; key < keys.size(); ++key)
        for (Vec3f& offset : keys[key])
            if (rank(offset) < least) offset = {};
            else ++counts[key];
    return counts;
}
SUPPLE_KERNEL(drop_faint)
