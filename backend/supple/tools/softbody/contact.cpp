// The barrier (see physics/barrier.py) and Coulomb friction of a step's contacts. Lengths are in margins.
#include <limits>

#include "core/kernels/kernel.hpp"
#include "tools/softbody/dense.hpp"

// A body's part in the contacts.
struct Side {
    Array<const double, 2> rows;  // (n, free), with no columns where there is no second body
    Index start;                  // of its coordinates, among the island's
};

struct Table {
    Side first, second;
    Array<const Vec3d> known;  // how far obstacles and pins part the sides
    Array<const Vec3d> normals;
    Array<const double> gaps;  // as the step starts
    Array<const double> friction, scales;
    Array<double> loads;   // the most force that friction has
    Array<Vec3d> sliding;  // its direction, as a variable of its own
    Array<Vec3d> parted;   // where it was last linearised
    Array<Mat3d> springs;  // the Hessian there, by the parting
    double creep, knee;
};

void add_parting(Array<const double, 2> rows, Array<const Vec3d> change, Array<Vec3d> parted) {
    Axes axes(change);
    in_wide_registers([&]() INLINED {
        for (Index at = 0; at < rows.size(); ++at) parted[at] += axes.at(rows[at]);
    });
}
SUPPLE_KERNEL(add_parting)

// How far each contact's sides part in a change of the island.
std::vector<Vec3d> parting(const Table& table, Array<const Vec3d> change) {
    std::vector<Vec3d> parted(table.known.begin(), table.known.end());
    for (auto [rows, start] : {table.first, table.second})
        if (Index free = rows.shape[1]) add_parting(rows, {&change[start], {free}}, {parted.data(), {rows.size()}});
    return parted;
}

void add_pushes(Side side, const std::vector<Vec3d>& pushes, Array<Vec3d> gradient) {
    Axes sum(side.rows.shape[1]);
    for (Index at = 0; at < side.rows.size(); ++at)
        if (dot(pushes[at], pushes[at]) != 0) sum.push(side.rows[at], pushes[at]);
    for (Index k = 0; k < sum.size(); ++k) gradient[side.start + k] += sum[k];
}

// One contact, once its sides have parted by some vector.
struct State {
    double gap;
    Vec3d slip;    // along the surface
    double speed;  // its smoothed length

    State(const Table& table, Index at, Vec3d parted) {
        double opened = dot(parted, table.normals[at]);
        gap = table.gaps[at] + opened;
        slip = parted - opened * table.normals[at];
        speed = std::sqrt(dot(slip, slip) + table.creep * table.creep);
    }
};

struct Barrier {
    double energy = 0, force = 0, stiffness = 0;

    Barrier(double gap, double knee) {
        if (gap >= 1) return;
        double held = std::max(gap, knee), past = held - gap, logarithm = std::log(held);
        double at_held = 1 / held - 1 - logarithm;
        stiffness = (1 + 1 / held) / held;
        force = at_held + stiffness * past;
        energy = (held - 1) * logarithm + past * (at_held + force) / 2;
    }
};

// The loads that a step starts with.
void load(Table table) {
    for (Index at = 0; at < table.gaps.size(); ++at) {
        Barrier barrier(std::max(table.gaps[at], 0.0), table.knee);
        table.loads[at] = table.friction[at] * table.scales[at] * barrier.force;
    }
}
SUPPLE_KERNEL(load)

double energy_at(const Table& table, const std::vector<Vec3d>& parted) {
    double sum = 0;
    for (Index at = 0; at < table.gaps.size(); ++at) {
        State state(table, at, parted[at]);
        sum += table.scales[at] * Barrier(state.gap, table.knee).energy + table.loads[at] * state.speed;
    }
    return sum;
}

double energy(Table table, Array<const Vec3d> change) { return energy_at(table, parting(table, change)); }
SUPPLE_KERNEL(energy)

double least_gap(Table table, Array<const Vec3d> change) {
    std::vector<Vec3d> parted = parting(table, change);
    double least = std::numeric_limits<double>::infinity();
    for (Index at = 0; at < table.gaps.size(); ++at) least = std::min(least, State(table, at, parted[at]).gap);
    return least;
}
SUPPLE_KERNEL(least_gap)

// As the last Newton step foresaw it. That of the barrier itself is far off until the end.
double expected_force(const State& before, const State& now, double knee) {
    Barrier barrier(before.gap, knee);
    return std::max(barrier.force - barrier.stiffness * (now.gap - before.gap), 0.0);
}

// Chan, Golub and Mulet's primal-dual update. Plain Newton overshoots the kink between sticking and sliding.
Vec3d followed(Vec3d sliding, const State& before, const State& now) {
    double growth = dot(before.slip, now.slip - before.slip) / before.speed;
    sliding = (now.slip - sliding * growth) / before.speed;
    return sliding / std::max(norm(sliding), 1.0);
}

// Updates friction since the last linearisation, and adds to the island's gradient.
// Returns the energy under the new loads, and whether any contact carries a force.
std::tuple<double, bool> linearise(Table table, Array<const Vec3d> change, bool is_first, bool renews_loads,
                                   Array<Vec3d> gradient) {
    std::vector<Vec3d> parted = parting(table, change), pushes(parted.size());
    bool presses = false;
    for (Index at = 0; at < table.gaps.size(); ++at) {
        State before(table, at, is_first ? parted[at] : table.parted[at]), now(table, at, parted[at]);
        table.parted[at] = parted[at];
        double scale = table.scales[at];
        if (renews_loads) table.loads[at] = table.friction[at] * scale * expected_force(before, now, table.knee);
        Vec3d sliding = table.sliding[at] = followed(table.sliding[at], before, now);
        Vec3d normal = table.normals[at], direction = now.slip / now.speed;
        Barrier barrier(now.gap, table.knee);
        presses |= barrier.stiffness != 0 || table.loads[at] != 0;
        pushes[at] = table.loads[at] * direction - scale * barrier.force * normal;
        for (int i = 0; i < 3; ++i)
            for (int j = 0; j < 3; ++j) {
                double along = normal[i] * normal[j], turning = sliding[i] * direction[j] + sliding[j] * direction[i];
                double across = (i == j) - along - turning / 2;
                table.springs[at][i][j] = scale * barrier.stiffness * along + table.loads[at] / now.speed * across;
            }
    }
    for (Side side : {table.first, table.second}) add_pushes(side, pushes, gradient);
    return {energy_at(table, parted), presses};
}
SUPPLE_KERNEL(linearise)

// Adds to the Hessian's block between two sides, or a side and itself. The sums are in single precision.
void add_springs(Table table, int row_side, int column_side, Square block) {
    auto rows = (row_side ? table.second : table.first).rows, columns = (column_side ? table.second : table.first).rows;
    Array<Mat3d> springs = table.springs;
    constexpr int PAIRS = 6, FIRST[PAIRS] = {0, 1, 2, 0, 0, 1}, SECOND[PAIRS] = {0, 1, 2, 1, 2, 2};  // of axes
    std::vector<Index> active;
    for (Index at = 0; at < springs.size(); ++at)
        if (springs[at][0][0] + springs[at][1][1] + springs[at][2][2] != 0) active.push_back(at);
    Index height = block.shape[0] / 3, width = block.shape[1] / 3;
    Factors<float> left(active.size(), PAIRS * height), right(active.size(), width);
    for (Index term = 0; term < left.terms; ++term) {
        Index at = active[term];
        for (Index k = 0; k < height; ++k)
            for (int pair = 0; pair < PAIRS; ++pair)
                left[term][PAIRS * k + pair] = float(rows[at][k] * springs[at][FIRST[pair]][SECOND[pair]]);
        std::copy_n(columns[at].data, width, right[term]);
    }
    auto add = [&](Index k, Index l, int i, int j, double sum) {
        block[3 * k + i][3 * l + j] += sum;
        if (i != j) block[3 * k + j][3 * l + i] += sum;
    };
    bool is_symmetric = row_side == column_side;
    auto stop = [&](Index row) { return is_symmetric ? row / PAIRS + 1 : width; };
    sum_outer_products(left, right, stop, [&](Index row, Index l, double sum) {
        Index k = row / PAIRS, pair = row % PAIRS;
        add(k, l, FIRST[pair], SECOND[pair], sum);
        if (is_symmetric && k != l) add(l, k, FIRST[pair], SECOND[pair], sum);
    });
}
SUPPLE_KERNEL(add_springs)
