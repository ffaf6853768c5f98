// A body's potential in a step, and the spin within its change of coordinates.
#include "core/kernels/kernel.hpp"
#include "tools/softbody/elasticity.hpp"

// Returns d·Ad/2 - pull·d for a change d and a symmetric A, and adds to its gradient.
double add_inertia(Array<const double, 2> matrix, Array<const Vec3d> pull, Array<const Vec3d> change,
                   Array<Vec3d> gradient) {
    std::vector<double> product(matrix.size());
    in_wide_registers([&]() INLINED {
        for (Index row = 0; row < matrix.size(); ++row) {
            Row entries = matrix[row];
            double by = change[row / 3][row % 3];
            for (Index at = 0; at < entries.size(); ++at) product[at] += by * entries[at];
        }
    });
    double energy = 0;
    for (Index k = 0; k < change.size(); ++k) {
        Vec3d resisting{product[3 * k], product[3 * k + 1], product[3 * k + 2]};
        gradient[k] += resisting - pull[k];
        energy += dot(change[k], resisting / 2 - pull[k]);
    }
    return energy;
}

// Of inertia and elasticity, after a change of the free coordinates. Writes what `strain` does.
double potential(Clusters clusters, double shear_modulus, Array<const Vec3d> start, Array<const double, 2> matrix,
                 Array<const Vec3d> pull, Array<const Vec3d> change, Array<Vec3d, 2> gradients, Array<Vec3d> pulls) {
    std::vector<Vec3d> coordinates(start.begin(), start.end());
    for (Index k = 0; k < change.size(); ++k) coordinates[k] += change[k];
    double elastic = shear_modulus * strain(clusters, {coordinates.data(), {start.size()}}, gradients, pulls);
    for (Vec3d& each : pulls) each = shear_modulus * each;
    return elastic + add_inertia(matrix, pull, change, pulls);
}
SUPPLE_KERNEL(potential)

// The turn that fits the moves best, as a rotation vector. A free body's first coordinate is its centre, not an arm.
Vec3d best_spin(Array<const Vec3d> arms, Array<const Vec3d> moves) {
    constexpr double DEFINITE = 1.000001;  // so that a body which is crushed into a line still has an inertia
    Vec3d momentum{}, inertia[3] = {};
    for (Index k = 1; k < arms.size(); ++k) {
        momentum += cross(arms[k], moves[k]);
        for (int axis = 0; axis < 3; ++axis) {
            inertia[axis] -= arms[k][axis] * arms[k];
            inertia[axis][axis] += DEFINITE * dot(arms[k], arms[k]);
        }
    }
    auto [x, y, z] = inertia;
    return (momentum.x * cross(y, z) + momentum.y * cross(z, x) + momentum.z * cross(x, y)) / dot(x, cross(y, z));
}

// Takes the spin in a change along an arc, unless it is under the least angle.
void turn(Array<const Vec3d> arms, double least_angle, Array<Vec3d> change) {
    Vec3d spin = best_spin(arms, {change.data, {change.size()}}), axis = unit(spin);
    double angle = norm(spin);
    if (!(angle >= least_angle)) return;
    double sine = std::sin(angle), sagitta = 2 * std::sin(angle / 2) * std::sin(angle / 2);
    for (Index k = 1; k < arms.size(); ++k) {
        Vec3d unspun = change[k] - cross(spin, arms[k]), across = cross(axis, arms[k] + unspun);
        change[k] = unspun + sine * across + sagitta * cross(axis, across);
    }
}
SUPPLE_KERNEL(turn)
