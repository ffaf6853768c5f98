#include "tools/untangle/presses.hpp"

#include "core/kernels/kernel.hpp"

std::vector<float> allowances(Presses presses, Array<const int, 2> pairs) {
    std::vector<float> allowed;
    for (Index at = 0; at < pairs.size(); ++at) allowed.push_back(presses.allowance(pairs[at][0], pairs[at][1]));
    return allowed;
}
SUPPLE_KERNEL(allowances)
