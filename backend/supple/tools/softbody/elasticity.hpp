// A body's stable Neo-Hookean energy (see physics/material.py) and its gradient, summed over its clusters.
#pragma once

#include "tools/softbody/dense.hpp"

struct Clusters {
    Array<const double, 3> slopes;     // (C, 3, K) of the functions
    Array<const double> volumes;       // (C,)
    Array<const double, 2> quadratic;  // (K, K): the term in |F|²
    double bulk;
    Array<const double, 2> crushing;  // for each cubic term, the volume below which it sets in, and its factor
};

// A deformation gradient, by its columns.
using Gradient = Array<const Vec3d>;

inline Vec3d cofactor(Gradient gradient, int axis) { return cross(gradient[(axis + 1) % 3], gradient[(axis + 2) % 3]); }

// All of the energy density but the term in |F|², and its two derivatives by the volume.
struct Response {
    double energy, pressure, bulk;
};

inline Response volume_response(const Clusters& clusters, Gradient gradient) {
    double volume = dot(gradient[0], cofactor(gradient, 0)), growth = volume - 1;
    Response sum{growth * (clusters.bulk / 2 * growth - 1), clusters.bulk * growth - 1, clusters.bulk};
    for (Index term = 0; term < clusters.crushing.size(); ++term) {
        double crush = std::max(clusters.crushing[term][0] - volume, 0.0), slope = clusters.crushing[term][1] * crush;
        sum = {sum.energy + slope * crush * crush, sum.pressure - 3 * slope * crush, sum.bulk + 6 * slope};
    }
    return sum;
}

// Returns the energy. Writes each cluster's deformation gradient, and the energy's by the free coordinates.
inline double strain(Clusters clusters, Array<const Vec3d> coordinates, Array<Vec3d, 2> gradients, Array<Vec3d> pulls) {
    Axes places(coordinates), forces(pulls.size());
    double energy = 0;
    in_wide_registers([&]() INLINED {
        for (Index cluster = 0; cluster < gradients.size(); ++cluster) {
            auto slopes = clusters.slopes[cluster];
            for (int axis = 0; axis < 3; ++axis) gradients[cluster][axis] = places.at(slopes[axis]);
            Gradient gradient{gradients[cluster].data, {3}};
            Response response = volume_response(clusters, gradient);
            double volume = clusters.volumes[cluster];
            energy += volume * (response.energy - 1.5);
            for (int axis = 0; axis < 3; ++axis)
                forces.push(slopes[axis], volume * response.pressure * cofactor(gradient, axis));
        }
    });
    for (Index k = 0; k < coordinates.size(); ++k) {
        Vec3d stretching = places.at(clusters.quadratic[k]);
        energy += dot(stretching, coordinates[k]) / 2;
        if (k < pulls.size()) pulls[k] = stretching + forces[k];
    }
    return energy;
}
