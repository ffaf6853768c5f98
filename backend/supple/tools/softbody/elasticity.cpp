// A body's elastic energy, and its Hessian.
#include "tools/softbody/elasticity.hpp"

#include "core/kernels/kernel.hpp"

SUPPLE_KERNEL(strain)

// The most of a pressure that the shear stiffness outweighs.
double capped(double pressure, Gradient gradient) {
    double widest = 0;  // no less than the largest stretch, squared
    for (Vec3d one : gradient) {
        double sum = 0;
        for (Vec3d other : gradient) sum += std::abs(dot(one, other));
        widest = std::max(widest, sum);
    }
    double most = 1 / std::sqrt(widest);
    return std::min(std::max(pressure, -most), most / 2);
}

Vec3d perpendicular(Vec3d v) { return unit(cross(v, std::abs(v.x) < std::abs(v.y) ? Vec3d{1, 0, 0} : Vec3d{0, 1, 0})); }

// The functions' slopes along a direction.
template <class T>
void write_slopes(Array<const double, 2> slopes, Vec3d along, Index count, T* into) {
    Row x = slopes[0], y = slopes[1], z = slopes[2];
    in_wide_registers([=]() INLINED {
        for (Index k = 0; k < count; ++k) into[k] = T(along.x * x[k] + along.y * y[k] + along.z * z[k]);
    });
}

// The bulk's part: the outer product of the volume's gradient with itself.
template <class T>
void add_swelling(const Clusters& clusters, Array<const Vec3d, 2> gradients, Square hessian) {
    Index free = hessian.size() / 3;
    Factors<T> swelling(gradients.size(), hessian.size());  // one axis after the other
    for (Index cluster = 0; cluster < gradients.size(); ++cluster) {
        Gradient gradient = gradients[cluster];
        double root = std::sqrt(clusters.volumes[cluster] * volume_response(clusters, gradient).bulk);
        Vec3d x = cofactor(gradient, 0), y = cofactor(gradient, 1), z = cofactor(gradient, 2);
        for (int i = 0; i < 3; ++i)
            write_slopes(clusters.slopes[cluster], root * Vec3d{x[i], y[i], z[i]}, free, swelling[cluster] + i * free);
    }
    std::vector<Index> places(hessian.size());  // in the Hessian
    for (Index at = 0; at < hessian.size(); ++at) places[at] = at % free * 3 + at / free;
    sum_outer_products(swelling, swelling, [](Index i) { return i + 1; }, [&](Index i, Index j, double sum) {
        hessian[places[j]][places[i]] = hessian[places[i]][places[j]] += sum;
    });
}

// The pressure's part. Between axes i and j of functions with slopes s and t, the volume's second derivative is
// v · (s × t), where v is the third row of F. With v = a × b, that is (a · s)(b · t) - (b · s)(a · t).
// Returns the first of those two products for each pair of functions, by the third axis.
template <class T>
std::vector<Vec3d> turning(const Clusters& clusters, Array<const Vec3d, 2> gradients, bool definite, Index free) {
    std::vector<Vec3d> products(free * free);
    Factors<T> first(gradients.size(), free), second(gradients.size(), free);
    for (int third = 0; third < 3; ++third) {
        for (Index cluster = 0; cluster < gradients.size(); ++cluster) {
            Gradient gradient = gradients[cluster];
            double pressure = volume_response(clusters, gradient).pressure;
            pressure = clusters.volumes[cluster] * (definite ? capped(pressure, gradient) : pressure);
            Vec3d row{gradient[0][third], gradient[1][third], gradient[2][third]}, across = perpendicular(row);
            write_slopes(clusters.slopes[cluster], across, free, first[cluster]);
            write_slopes(clusters.slopes[cluster], pressure * cross(row, across), free, second[cluster]);
        }
        sum_outer_products(first, second, [&](Index) { return free; },
                           [&](Index k, Index l, double sum) { products[k * free + l][third] = sum; });
    }
    return products;
}

// Writes the Hessian by the free coordinates. Unless it is `precise`, the sums are in single precision.
void hessian(Clusters clusters, Array<const Vec3d, 2> gradients, bool definite, bool precise, Square into) {
    Index free = into.size() / 3;
    auto products = (precise ? turning<double> : turning<float>)(clusters, gradients, definite, free);
    for (Index k = 0; k < free; ++k)
        for (Index l = 0; l < free; ++l) {
            auto [x, y, z] = products[k * free + l] - products[l * free + k];
            double stretching = clusters.quadratic[k][l];
            Vec3d block[3] = {{stretching, z, -y}, {-z, stretching, x}, {y, -x, stretching}};
            for (int i = 0; i < 3; ++i)
                for (int j = 0; j < 3; ++j) into[3 * k + i][3 * l + j] = block[i][j];
        }
    (precise ? add_swelling<double> : add_swelling<float>)(clusters, gradients, into);
}
SUPPLE_KERNEL(hessian)
