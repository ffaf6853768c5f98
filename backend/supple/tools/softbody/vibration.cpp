// A body's damping matrix as it turns.
#include "core/kernels/kernel.hpp"
#include "tools/softbody/dense.hpp"

// Writes R D Rᵀ for each 3 by 3 block of a symmetric D.
void turn_blocks(Array<const double, 2> at_rest, Mat3d rotation, Square turned) {
    for (Index k = 0; k < at_rest.size(); k += 3)
        for (Index l = 0; l <= k; l += 3) {
            Vec3d rows[3];
            for (int i = 0; i < 3; ++i)
                rows[i] = rotation * Vec3d{at_rest[k + i][l], at_rest[k + i][l + 1], at_rest[k + i][l + 2]};
            for (int j = 0; j < 3; ++j) {
                Vec3d column = rotation * Vec3d{rows[0][j], rows[1][j], rows[2][j]};
                for (int i = 0; i < 3; ++i) turned[l + j][k + i] = turned[k + i][l + j] = column[i];
            }
        }
}
SUPPLE_KERNEL(turn_blocks)

// (3 K, 3): three orthonormal changes that spin a free body about its centre, which is its first coordinate.
std::vector<Vec3d> spins_of(Array<const Vec3d> arms) {
    std::vector<Vec3d> spins(3 * arms.size());
    for (Index k = 1; k < arms.size(); ++k) {
        auto [x, y, z] = arms[k];
        spins[3 * k] = {0, z, -y}, spins[3 * k + 1] = {-z, 0, x}, spins[3 * k + 2] = {y, -x, 0};
    }
    for (int axis = 0; axis < 3; ++axis) {
        Vec3d products{};
        for (Vec3d row : spins) products += row[axis] * row;
        for (Vec3d& row : spins) {
            for (int later = axis + 1; later < 3; ++later) row[later] -= products[later] / products[axis] * row[axis];
            row[axis] /= std::sqrt(products[axis]);
        }
    }
    return spins;
}

// Leaves travel undamped, and spin too but for a drag. With S the spins and P = I - S Sᵀ, D becomes P D P + drag S Sᵀ.
void spare_rigid_motion(Array<const Vec3d> coordinates, double drag, Square damping) {
    Index size = damping.size();
    for (Index axis = 0; axis < 3; ++axis)
        for (Index at = 0; at < size; ++at) damping[axis][at] = damping[at][axis] = 0;
    std::vector<Vec3d> by_rows = spins_of(coordinates), pulls(size);
    Axes spins({by_rows.data(), {size}});
    Mat3d within{};  // Sᵀ D S
    for (Index at = 0; at < size; ++at) {
        pulls[at] = spins.at({damping[at].data, {size}});
        for (int i = 0; i < 3; ++i)
            for (int j = 0; j < 3; ++j) within[i][j] += spins[at][i] * pulls[at][j];
    }
    for (Index at = 0; at < size; ++at) pulls[at] -= (within * spins[at] + drag * spins[at]) / 2;
    Axes pulled({pulls.data(), {size}});
    in_wide_registers([&]() INLINED {
        for (Index row = 0; row < size; ++row) {
            Vec3d spin = spins[row], pull = pulled[row];
            Array<double> entries = damping[row];
            for (Index at = 0; at < size; ++at) entries[at] -= dot(spin, pulled[at]) + dot(pull, spins[at]);
        }
    });
}
SUPPLE_KERNEL(spare_rigid_motion)
