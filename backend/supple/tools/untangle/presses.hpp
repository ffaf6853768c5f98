// How deep the flesh lets two samples overlap: see presses.py.
#pragma once

#include <algorithm>

#include "core/kernels/arrays.hpp"

struct Presses {
    Array<const float> give, room;
    float unseen_depth;

    // As a depth map would measure it.
    float allowance(int first, int second) const {
        return std::max(std::min({give[first] + give[second], room[first], room[second]}) - unseen_depth, 0.0f);
    }
};
