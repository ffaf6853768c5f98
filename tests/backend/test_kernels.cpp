#include "core/kernels/kernel.hpp"

struct Slab {
    Vec3d normal;
    float low, high;
};

struct Scene {
    Array<const Vec3f, 2> points;
    Slab slab;
    bool inverted;
};

std::tuple<std::vector<Vec3f>, std::vector<Index>, double> within(const Scene& scene, Array<int> counts) {
    std::vector<Vec3f> found;
    std::vector<Index> frames;
    double sum = 0;
    for (Index frame = 0; frame < scene.points.size(); ++frame)
        for (Vec3f point : scene.points[frame]) {
            double height = dot(point.as<double>(), scene.slab.normal);
            if ((scene.slab.low < height && height < scene.slab.high) == scene.inverted) continue;
            found.push_back(point);
            frames.push_back(frame);
            sum += height;
            ++counts[frame];
        }
    return {found, frames, sum};
}
SUPPLE_KERNEL(within)

std::vector<Vec3d> placed(Mat4d first, Mat4d second, Array<const Vec3d> points) {
    std::vector<Vec3d> result;
    for (Vec3d point : points) result.push_back((second * first).place(point));
    std::sort(result.begin(), result.end(), [](Vec3d a, Vec3d b) { return a.x < b.x; });
    return result;
}
SUPPLE_KERNEL(placed)

// Holds rows of all these lengths at once.
std::vector<char> last_row(Array<const Index> lengths) {
    std::vector<std::vector<char>> rows;
    for (Index length : lengths) rows.emplace_back(length, 1);
    return rows.back();
}
SUPPLE_KERNEL(last_row)
