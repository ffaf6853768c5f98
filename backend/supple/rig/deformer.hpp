// Skinning on demand: a vertex is moved only when it is asked for, and then in several poses at once, one in each lane.
// Frames that follow each other ask for nearly the same vertices.
#pragma once

#include <vector>

#include "core/kernels/arrays.hpp"
#include "core/kernels/lanes.hpp"

// As in deformer.py.
struct SkinTables {
    Array<const Vec3f> points;
    Array<const int> starts, bones;
    Array<const float> weights;
    Array<const bool> is_dual;
    Array<const int> key_rows;
};
struct Poses {
    Array<const Mat4f, 2> transforms;
    Array<const Vec3f, 2> offsets;
    Array<const Matrix<float, 3, 4>, 2> stretches;
    Array<const Matrix<float, 2, 4>, 2> dual_quaternions;
};

using Points = Vec3<Lanes>;  // one in each pose

inline Points in_all_lanes(Vec3f point) { return {Lanes(point.x), Lanes(point.y), Lanes(point.z)}; }
inline Vec3f in_lane(const Points& points, int lane) {
    // Quicker than indexing the lanes.
    auto read = [&](const Lanes& lanes) { return reinterpret_cast<const float*>(&lanes)[lane]; };
    return {read(points.x), read(points.y), read(points.z)};
}
inline Points magnitude(const Points& points) {
    return {magnitude(points.x), magnitude(points.y), magnitude(points.z)};
}

// Transforms, by their columns.
struct Affine {
    Points x, y, z, shift;

    void add(float weight, const Affine& other) {
        x += weight * other.x, y += weight * other.y, z += weight * other.z, shift += weight * other.shift;
    }
    Points place(const Points& point) const { return x * point.x + y * point.y + z * point.z + shift; }
    // Half the size of a box round one of half this size.
    Points reach(const Points& half) const {
        return magnitude(x) * half.x + magnitude(y) * half.y + magnitude(z) * half.z;
    }
};

// Values that are found when they are first asked for, and forgotten when the skin takes other poses.
template <class Value>
class PerPoses {
  public:
    explicit PerPoses(Index count) : slots(count, -1) { values.reserve(count); }

    // The reference lasts until they are forgotten.
    const Value& get(int number, auto find) {
        if (slots[number] < 0) [[unlikely]] add(number, find());
        return values[slots[number]];
    }
    bool has(int number) const { return slots[number] >= 0; }
    const Value& known(int number) const { return values[slots[number]]; }
    void forget() {
        for (int number : numbers) slots[number] = -1;
        numbers.clear(), values.clear();
    }

  private:
    std::vector<int> slots, numbers;
    std::vector<Value> values;

    void add(int number, const Value& value) {
        slots[number] = values.size(), numbers.push_back(number), values.push_back(value);
    }
};

class PosedSkin {
  public:
    PosedSkin(const SkinTables& skin, const Poses& poses)
        : skin(skin), poses(poses), bones(poses.transforms.shape[1]), stretches(poses.stretches.shape[1]),
          motions(poses.stretches.shape[1]), offsets(poses.offsets.shape[1]), places(skin.points.size()) {}

    // Those from `first` on. If there are too few, the last fills the other lanes.
    void take_poses(int first) {
        places.forget();
        taken = first;
        for (Index bone = 0; bone < Index(bones.size()); ++bone) bones[bone] = gather_affine(poses.transforms, bone);
        for (Index row = 0; row < Index(offsets.size()); ++row)
            offsets[row] = gather([&](int pose) { return poses.offsets[pose][row]; });
        for (Index bone = 0; bone < Index(motions.size()); ++bone) {
            stretches[bone] = gather_affine(poses.stretches, bone);
            auto part = [&](int row) {
                return gather([&](int pose) { return poses.dual_quaternions[pose][bone].row(row); });
            };
            Points scalars = gather([&](int pose) {
                return Vec3f{poses.dual_quaternions[pose][bone][0][3], poses.dual_quaternions[pose][bone][1][3]};
            });
            motions[bone] = {part(0), part(1), scalars.x, scalars.y};
        }
    }
    int first_pose() const { return taken; }
    int lanes_in_use() const { return std::min<Index>(LANES, poses.transforms.size() - taken); }

    Points operator[](int vertex) { return places.get(vertex, [&] { return skinned(vertex); }); }
    // Of a vertex that has been asked for.
    const Points& known(int vertex) const { return places.known(vertex); }
    Points in_triangle(Triangle corners, Vec3f weights) {
        return weights.x * (*this)[corners.x] + weights.y * (*this)[corners.y] + weights.z * (*this)[corners.z];
    }

    // Takes a small rest-space offset from a vertex to its posed place.
    Affine around(int vertex) const {
        Points point = shaped(vertex);
        if (skin.is_dual[vertex]) {
            Points place = by_dual_quaternions(vertex, point);
            auto along = [&](Vec3f axis) { return by_dual_quaternions(vertex, point + in_all_lanes(axis)) - place; };
            return {along({1, 0, 0}), along({0, 1, 0}), along({0, 0, 1}), place};
        }
        Affine blend{};
        for (int at = skin.starts[vertex]; at < skin.starts[vertex + 1]; ++at)
            blend.add(skin.weights[at], bones[skin.bones[at]]);
        return {blend.x, blend.y, blend.z, blend.place(point)};
    }

    const Affine& bone(int number) const { return bones[number]; }
    // By the shape keys, of one of the `key_rows`.
    const Points& offset(int row) const { return offsets[row]; }

  private:
    struct DualQuaternions {
        Points axis, moment;
        Lanes real, dual;
    };

    const SkinTables& skin;
    const Poses& poses;
    int taken = -1;
    std::vector<Affine> bones, stretches;
    std::vector<DualQuaternions> motions;
    std::vector<Points> offsets;
    PerPoses<Points> places;

    Points gather(auto in_pose) const {
        auto at = [&](int lane) { return in_pose(taken + std::min(lane, lanes_in_use() - 1)); };
        Vec3f a = at(0), b = at(1), c = at(2), d = at(3);
        return {Lanes{a.x, b.x, c.x, d.x}, Lanes{a.y, b.y, c.y, d.y}, Lanes{a.z, b.z, c.z, d.z}};
    }
    Affine gather_affine(const auto& matrices, Index bone) const {
        auto column = [&](int at) { return gather([&](int pose) { return matrices[pose][bone].column(at); }); };
        return {column(0), column(1), column(2), column(3)};
    }

    Points shaped(int vertex) const { return in_all_lanes(skin.points[vertex]) + offsets[skin.key_rows[vertex]]; }

    Points skinned(int vertex) const {
        Points point = shaped(vertex), place{};
        if (skin.is_dual[vertex]) return by_dual_quaternions(vertex, point);
        for (int at = skin.starts[vertex]; at < skin.starts[vertex + 1]; ++at)
            place += skin.weights[at] * bones[skin.bones[at]].place(point);
        return place;
    }

    // Blender blends the bones' stretches linearly, and their rigid motions on the side of the heaviest.
    Points by_dual_quaternions(int vertex, const Points& point) const {
        int first = skin.starts[vertex], last = skin.starts[vertex + 1];
        if (first == last) return {};
        Index heaviest = std::max_element(skin.weights.data + first, skin.weights.data + last) - skin.weights.data;
        DualQuaternions side = motions[skin.bones[heaviest]], blend{};
        Points stretched{};
        for (int at = first; at < last; ++at) {
            const DualQuaternions& motion = motions[skin.bones[at]];
            Lanes weight = skin.weights[at];
            stretched += weight * stretches[skin.bones[at]].place(point);
            weight = dot(side.axis, motion.axis) + side.real * motion.real < 0 ? -weight : weight;
            blend.axis += weight * motion.axis, blend.moment += weight * motion.moment;
            blend.real += weight * motion.real, blend.dual += weight * motion.dual;
        }
        auto [axis, moment, real, dual] = blend;
        Points turn = cross(axis, stretched) + moment;
        return stretched + 2 / (dot(axis, axis) + real * real) * (real * turn + cross(axis, turn) - dual * axis);
    }
};
