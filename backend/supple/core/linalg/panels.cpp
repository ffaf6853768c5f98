// Multifrontal Cholesky: see panels.py and dissection.py. Below a diagonal lies what nothing reads.
#include "core/linalg/panels.hpp"

#include "core/kernels/kernel.hpp"

// Both arrays have one row to spare, into which a wide store may reach.
struct Front {
    int size, later;
    Array<float, 2> own_rows;
    Array<float, 2> update;  // the triangle among the later unknowns, which it leaves to the front above

    OwnRows<Row> own() const { return {size, later, reinterpret_cast<Row*>(own_rows.data)}; }
    Row* update_panel(int panel) const { return reinterpret_cast<Row*>(update.data) + triangle(panel); }
    int within_panel(int column) const { return (column < size ? column : column - size) % WIDTH; }

    // The row of a column's panel, which must reach that far.
    Row& in_panel(int row, int column) const {
        if (column < size) return own().root(column / WIDTH)[row];
        int panel = (column - size) / WIDTH;
        return row < size ? own().coupling(panel)[row] : update_panel(panel)[row - size];
    }
    float& entry(int row, int column) const { return in_panel(row, column)[within_panel(column)]; }
};

struct Entries {
    Array<const int> rows, columns;
    Array<const float> values;
};

void assemble(Front front, Array<const float> diagonal, Entries constraints, Array<const Index> elements,
              Array<const int, 2> element_rows, Array<const float, 3> blocks, Array<const float> factors) {
    for (int row = 0; row < front.size; ++row) front.entry(row, row) += diagonal[row];
    for (Index at = 0; at < constraints.rows.size(); ++at)
        front.entry(constraints.rows[at], constraints.columns[at]) += constraints.values[at];
    for (Index at = 0; at < elements.size(); ++at) {
        auto block = blocks[blocks.size() == 1 ? 0 : elements[at]];
        auto rows = element_rows[at];
        float factor = factors[elements[at]];
        // A node at a time. Its three unknowns lie in one panel, unless it is fixed.
        for (int j = 0; j < rows.size(); j += 3)
            for (int i = 0; i < rows.size(); i += 3) {
                if (rows[i] > rows[j] || rows[j] == front.size + front.later) continue;
                Row* target = &front.in_panel(rows[i], rows[j]);
                int first = front.within_panel(rows[j]);
                for (int down = 0; down < 3; ++down)
                    for (int across = 0; across < 3; ++across)
                        target[down][first + across] += factor * block[i + down][j + across];
            }
    }
}
SUPPLE_KERNEL(assemble)

// A child's update, at these ascending rows and columns. Most follow one another, so columns go a run at a time.
void add_update(Front front, Array<const int> rows, Array<const float, 2> child) {
    int count = int(rows.size()), own = int(std::lower_bound(rows.begin(), rows.end(), front.size) - rows.begin());
    // A run ends with a panel, the child's or the front's.
    auto follows = [&](int at) { return rows[at] == rows[at - 1] + 1 && at % WIDTH && front.within_panel(rows[at]); };
    in_wide_registers([&]() INLINED {
        for (int first = 0, stop = 1; first < count; first = stop++) {
            while (stop < std::min(count, first + WIDE) && follows(stop)) ++stop;
            WideFlags is_in_run = WideFlags{0, 1, 2, 3, 4, 5, 6, 7} < stop - first;
            const float* source = &child[triangle(first / WIDTH)][first % WIDTH];
            auto add = [&](int from, int to, int top) INLINED {
                if (from >= to) return;
                float* column = &front.entry(top, rows[first]);
                for (int at = from; at < to; ++at) {
                    float* target = column + WIDTH * (rows[at] - top);
                    store(load_wide(target) + (is_in_run ? load_wide(source + WIDTH * at) : 0), target);
                }
            };
            add(0, std::min(own, stop), 0), add(own, stop, front.size);
        }
    });
}
SUPPLE_KERNEL(add_update)

// False if it is not positive definite.
bool eliminate(Front front) {
    OwnRows<Row> own = front.own();
    bool is_definite = true;
    in_wide_registers([&]() INLINED {
        for (int panel = 0; panel < own.own_panels(); ++panel)
            for (int block = 0; block <= panel; ++block) is_definite &= own.substitute(own.root(panel), block);
        for (int panel = 0; panel < own.later_panels(); ++panel) {
            for (int block = 0; block < own.own_panels(); ++block) own.substitute(own.coupling(panel), block);
            for (int block = 0; block <= panel; ++block)
                subtract_product<true>(front.update_panel(panel) + WIDTH * block, WIDTH, own.coupling(block),
                                       own.coupling(panel), own.size);
        }
    });
    return is_definite;
}
SUPPLE_KERNEL(eliminate)

struct Factor {
    Array<const Index> own_starts, later_starts;
    Array<const int> later;
    Array<const Index> row_starts;
    Array<const float, 2> rows;

    Index fronts() const { return own_starts.size() - 1; }
    OwnRows<const Row> own(Index front) const {
        return {int(own_starts[front + 1] - own_starts[front]), int(later_starts[front + 1] - later_starts[front]),
                reinterpret_cast<const Row*>(rows[row_starts[front]].data)};
    }

    // Both sweeps work on a copy of a front's own rows, padded to whole blocks.
    void take(Index front, const std::vector<Row>& strip, std::vector<Row>& panel) const {
        panel.assign(strip.begin() + own_starts[front], strip.begin() + own_starts[front + 1]);
        panel.resize(WIDTH * own(front).own_panels());
    }

    // Most loads act on a small part of the body, and leave the other fronts alone.
    INLINED void sweep_up(Index front, std::vector<Row>& strip, std::vector<Row>& panel) const {
        take(front, strip, panel);
        if (std::ranges::all_of(panel, &Row::is_zero)) return;
        OwnRows<const Row> factor = own(front);
        for (int block = 0; block < factor.own_panels(); ++block) factor.substitute(panel.data(), block);
        std::copy_n(panel.begin(), factor.size, strip.begin() + own_starts[front]);
        for (int first = 0; first < factor.later; first += WIDTH) {
            Row block[WIDTH] = {};
            int count = std::min(WIDTH, factor.later - first);
            subtract_product<true>(block, count, factor.coupling(first / WIDTH), panel.data(), factor.size);
            for (int at = 0; at < count; ++at) {
                Row& target = strip[later[later_starts[front] + first + at]];
                target.set_all(target.all() + block[at].all());
            }
        }
    }

    INLINED void sweep_down(Index front, std::vector<Row>& strip, std::vector<Row>& panel) const {
        take(front, strip, panel);
        OwnRows<const Row> factor = own(front);
        for (int first = 0; first < factor.later; first += WIDTH) {
            Row block[WIDTH];
            int count = std::min(WIDTH, factor.later - first);
            for (int at = 0; at < count; ++at) block[at] = strip[later[later_starts[front] + first + at]];
            subtract_product<false>(panel.data(), factor.size, factor.coupling(first / WIDTH), block, count);
        }
        factor.substitute_back(panel.data());
        std::copy_n(panel.begin(), factor.size, strip.begin() + own_starts[front]);
    }
};

// Fills a panel's width of the moves and the reactions, from the column `first` on.
void solve(Factor factor, Array<const Index> places, Array<const float, 2> multipliers, Array<const float, 2> loads,
           Array<float, 2> moves, Array<float, 2> reactions, Index first) {
    Index count = places.size(), width = std::min<Index>(WIDTH, loads.shape[1] - first);
    std::vector<Row> strip(count + multipliers.size()), panel;
    for (Index at = 0; at < count; ++at) std::copy_n(&loads[at][first], width, strip[places[at]].values);
    in_wide_registers([&]() INLINED {
        for (Index front = 0; front < factor.fronts(); ++front) factor.sweep_up(front, strip, panel);
        panel.assign(strip.begin() + count, strip.end());
        for (Index row = 0; row < multipliers.size(); ++row) {
            Vec3<Wide> total{};
            for (Index at = 0; at < multipliers.size(); ++at) subtract(total, -multipliers[row][at], panel[at].all());
            strip[count + row].set_all(total);
        }
        for (Index front = factor.fronts() - 1; front >= 0; --front) factor.sweep_down(front, strip, panel);
    });
    for (Index at = 0; at < count; ++at) std::copy_n(strip[places[at]].values, width, &moves[at][first]);
    for (Index at = 0; at < reactions.size(); ++at) std::copy_n(strip[count + at].values, width, &reactions[at][first]);
}
SUPPLE_KERNEL(solve)
