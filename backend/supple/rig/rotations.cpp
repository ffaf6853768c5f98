#include "core/kernels/kernel.hpp"

// Divides each by its root mean square stretch. Returns those that are then no rotations, by more than `tolerance`.
std::vector<Index> unscale(Array<Mat3d> matrices, double tolerance) {
    std::vector<Index> distorted;
    for (Index at = 0; at < matrices.size(); ++at) {
        Mat3d& matrix = matrices[at];
        double squares = 0;
        for (int row = 0; row < 3; ++row) squares += dot(matrix.row(row), matrix.row(row));
        double factor = 1 / std::max(std::sqrt(squares / 3), 1e-30);
        for (auto& row : matrix.rows)
            for (double& entry : row) entry *= factor;
        bool is_distorted = dot(cross(matrix.row(0), matrix.row(1)), matrix.row(2)) < 0;
        for (int i = 0; i < 3; ++i)
            for (int j = 0; j <= i; ++j)
                is_distorted |= std::abs(dot(matrix.row(i), matrix.row(j)) - (i == j)) > tolerance;
        if (is_distorted) distorted.push_back(at);
    }
    return distorted;
}
SUPPLE_KERNEL(unscale)

void invert(Array<const Mat4d> transforms, Array<Mat4d> inverses, Array<bool> is_singular) {
    for (Index at = 0; at < transforms.size(); ++at) {
        const Mat4d& own = transforms[at];
        double determinant = dot(cross(own.column(0), own.column(1)), own.column(2));
        inverses[at] = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};
        is_singular[at] = determinant == 0;
        for (int i = 0; i < 3 && determinant != 0; ++i) {
            Vec3d row = cross(own.column((i + 1) % 3), own.column((i + 2) % 3)) / determinant;
            for (int j = 0; j < 3; ++j) inverses[at][i][j] = row[j];
            inverses[at][i][3] = -dot(row, own.column(3));
        }
    }
}
SUPPLE_KERNEL(invert)

void carry(Array<const Mat4d, 2> transforms, Array<const Index> bones, Array<const Vec3d> points,
           Array<Vec3d, 2> placed) {
    for (Index frame = 0; frame < transforms.size(); ++frame)
        for (Index at = 0; at < points.size(); ++at) placed[frame][at] = transforms[frame][bones[at]].place(points[at]);
}
SUPPLE_KERNEL(carry)

void attach(Array<const Mat4d, 2> transforms, Array<const Index> bones, Array<const Mat4d> offsets,
            Array<Mat4d, 2> products) {
    for (Index frame = 0; frame < transforms.size(); ++frame)
        for (Index at = 0; at < offsets.size(); ++at) products[frame][at] = transforms[frame][bones[at]] * offsets[at];
}
SUPPLE_KERNEL(attach)
