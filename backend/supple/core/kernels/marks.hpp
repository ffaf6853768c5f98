// A set of small numbers that is quick to fill and to empty. It lists them in the order in which they were added.
#pragma once

#include <vector>

#include "core/kernels/arrays.hpp"

class Marks {
  public:
    explicit Marks(Index count) : is_marked(count), members(count + 1) {}

    void add(int number) { members[size] = number, size += !is_marked[number], is_marked[number] = true; }
    void clear() {
        while (size) is_marked[members[--size]] = false;
    }
    auto begin() const { return members.begin(); }
    auto end() const { return members.begin() + size; }

  private:
    std::vector<short> is_marked;
    std::vector<int> members;
    Index size = 0;
};
