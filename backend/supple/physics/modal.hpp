// The material of a ModalBody, for modal.cpp and integrator.cpp.
#pragma once

#include "core/kernels/kernel.hpp"
#include "core/kernels/wide_lanes.hpp"

using Vector = std::vector<float>;

struct ModalBody {
    Array<const float> stiffnesses;
    Array<const float, 3> gradients;
    Array<const float> cluster_moduli;
    float lame_ratio;
};

// As NeoHookean.beyond_linear in material.py: returns the energy, and writes the stress.
INLINED inline float respond(const Mat3f& gradient, float bulk, Mat3f& stress) {
    Vec3f cofactors[3];
    for (int i = 0; i < 3; ++i) cofactors[i] = cross(gradient.row((i + 1) % 3), gradient.row((i + 2) % 3));
    float first = gradient[0][0] + gradient[1][1] + gradient[2][2];
    float second = cofactors[0].x + cofactors[1].y + cofactors[2].z, third = dot(gradient.row(0), cofactors[0]);
    float excess = second + third, pressure = bulk * (first + excess);
    for (int i = 0; i < 3; ++i) {
        for (int j = 0; j < 3; ++j) stress[i][j] = (pressure - 1) * cofactors[i][j] - pressure * gradient[j][i];
        stress[i][i] += bulk * excess + pressure * first;
    }
    return bulk * excess * (first + excess / 2) - third;
}

// Of a cluster's nine rows. The modes that do not fill a register come last, one by one.
INLINED inline Mat3f displacement_gradient(Array<const float, 2> rows, Array<const float> coordinates) {
    Wide sums[9] = {};
    Index mode = 0;
    for (; mode + WIDE <= coordinates.size(); mode += WIDE)
        for (int at = 0; at < 9; ++at) sums[at] += load_wide(&rows[at][mode]) * load_wide(&coordinates[mode]);
    Mat3f gradient;
    for (int at = 0; at < 9; ++at) gradient[at / 3][at % 3] = sum(sums[at]);
    for (; mode < coordinates.size(); ++mode)
        for (int at = 0; at < 9; ++at) gradient[at / 3][at % 3] += rows[at][mode] * coordinates[mode];
    return gradient;
}

// The other way: adds the work of a stress on each mode. Meanwhile the next cluster's rows are fetched.
INLINED inline void add_forces(Array<const float, 2> rows, const Mat3f& stress, float modulus, float* forces) {
    constexpr int CACHE_LINE = 64;  // bytes
    auto work = [&](auto read) INLINED {
        auto of = [&](int i) INLINED {
            return read(3 * i) * stress[i][0] + read(3 * i + 1) * stress[i][1] + read(3 * i + 2) * stress[i][2];
        };
        return modulus * (of(0) + of(1) + of(2));
    };
    auto next = reinterpret_cast<std::uintptr_t>(rows.data + 9 * rows.shape[1]);
    Index mode = 0;
    for (; mode + WIDE <= rows.shape[1]; mode += WIDE, next += 9 * sizeof(Wide)) {
        for (unsigned line = 0; line < 9 * sizeof(Wide); line += CACHE_LINE)
            __builtin_prefetch(reinterpret_cast<const void*>(next + line));
        Wide added = work([&](int at) INLINED { return load_wide(&rows[at][mode]); });
        store(load_wide(forces + mode) + added, forces + mode);
    }
    for (; mode < rows.shape[1]; ++mode) forces[mode] += work([&](int at) INLINED { return rows[at][mode]; });
}

// Each cluster's rows are used twice while they are in the cache: reading them is most of a step's cost.
inline std::tuple<double, Vector> beyond_linear(const ModalBody& body, Array<const float> coordinates) {
    Vector force(coordinates.size());
    double energy = 0;
    in_wide_registers([&]() INLINED {
        for (Index cluster = 0; cluster < body.gradients.size(); ++cluster) {
            auto rows = body.gradients[cluster];
            Mat3f stress;
            float modulus = body.cluster_moduli[cluster];
            energy += modulus * respond(displacement_gradient(rows, coordinates), body.lame_ratio + 1, stress);
            add_forces(rows, stress, modulus, force.data());
        }
    });
    return {energy, force};
}
