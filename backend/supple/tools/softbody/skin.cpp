// Where a body's probes are, and how far they move.
#include "core/kernels/kernel.hpp"
#include "tools/softbody/dense.hpp"

// The rows times the coordinates.
std::vector<Vec3d> place(Array<const double, 2> rows, Array<const Vec3d> coordinates) {
    Axes axes(coordinates);
    std::vector<Vec3d> points(rows.size());
    in_wide_registers([&]() INLINED {
        for (Index at = 0; at < rows.size(); ++at) points[at] = axes.at(rows[at]);
    });
    return points;
}
SUPPLE_KERNEL(place)

// The length of the longest of the (K, P) columns' products with a change.
float farthest(Array<const float, 2> columns, Array<const Vec3f> change) {
    Index count = columns.shape[1];
    std::vector<float> x(count), y(count), z(count);
    in_wide_registers([&]() INLINED {
        for (Index k = 0; k < change.size(); ++k) {
            Array<const float> column = columns[k];
            Vec3f by = change[k];
            for (Index at = 0; at < count; ++at)
                x[at] += column[at] * by.x, y[at] += column[at] * by.y, z[at] += column[at] * by.z;
        }
    });
    float most = 0;
    for (Index at = 0; at < count; ++at) most = std::max(most, x[at] * x[at] + y[at] * y[at] + z[at] * z[at]);
    return std::sqrt(most);
}
SUPPLE_KERNEL(farthest)
