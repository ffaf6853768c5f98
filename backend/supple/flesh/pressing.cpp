// Frame by frame, the least bending of the membrane that meets what contact demands: see pressing.py.
#include "core/kernels/kernel.hpp"
#include "flesh/demands.hpp"
#include "flesh/forces.hpp"

struct PressTuning {
    float normal_smoothing;
    Ramp upright;
    float slack, settled;
    int most_solves;
    float stillness;
};

struct Body {
    Membrane membrane;
    Sides sides;
    Array<const float> areas, compliances, deepest;
    PressTuning tuning;

    int probes() const { return int(areas.size()); }
};

struct Jacobians {
    Array<const Mat3f, 2> matrices;
    Array<const int> of_probes;

    const Mat3f& at(Index frame, int probe) const { return matrices[frame][of_probes[probe]]; }
};

struct PosedProbes {
    Array<const Vec3f, 2> points;
    Array<const Vec3f, 2> stretched;  // normals, as long as the skin is stretched in area
    Array<const Vec3f, 2> normals;    // to find contacts by
    Jacobians jacobians;
};

// As in geometry/shortlist.py.
struct Shortlists {
    Array<const float> slack;
    Array<const Index> starts;
    Array<const int, 2> pairs;

    Shortlist of_frame(Index frame, Array<const Vec3f> points) const {
        if (!slack.size()) return {};
        return {points, slack, {pairs.data + 2 * starts[frame], {starts[frame + 1] - starts[frame], 2}}};
    }
};

struct PressState {
    Array<Vec3f> dent, velocities;
    Array<bool> pushing;
};

// Fills in the (f, P + Q) normals to find contacts by. They shrink to nothing where they cannot be trusted.
void contact_normals(Body body, Array<const Vec3f, 2> stretched, Jacobians jacobians, Array<Vec3f, 2> normals) {
    const Membrane& membrane = body.membrane;
    std::vector<Lanes> at_probes(stretched.shape[1]), at_nodes(membrane.nodes());
    for (Index frame = 0; frame < normals.size(); ++frame) {
        // In a crushed crease they point every way, and would make the dent chatter.
        std::transform(stretched[frame].begin(), stretched[frame].end(), at_probes.begin(), to_lanes);
        for (int node = 0; node < membrane.nodes(); ++node)
            at_nodes[node] = membrane.from_probes.times(node, at_probes);
        for (int probe = 0; probe < body.probes(); ++probe) {
            Vec3f normal = unit(
                to_point(at_probes[probe] + body.tuning.normal_smoothing * membrane.to_probes.times(probe, at_nodes)));
            // The end of a deep fold is inside out. Its contacts would suck the flesh in from all sides.
            Vec3f carried = unit(jacobians.at(frame, probe) * body.sides.probes.normals[probe]);
            normals[frame][probe] = normal * body.tuning.upright(dot(normal, carried));
        }
        for (int probe = body.probes(); probe < normals.shape[1]; ++probe)
            normals[frame][probe] = unit(stretched[frame][probe]);
    }
}
SUPPLE_KERNEL(contact_normals)

class Press {
  public:
    Press(const Body& body, const PosedProbes& posed, const Shortlists& lists, const ObstacleDemands& of_obstacles,
          const PressState& state)
        : body(body),
          membrane(body.membrane),
          posed(posed),
          lists(lists),
          of_obstacles(of_obstacles),
          dent(state.dent),
          velocities(state.velocities),
          of_skins(body.sides),
          forces(membrane, state.pushing),
          bulge(membrane),
          loads(membrane.nodes()),
          free(membrane.nodes()),
          unpushed(membrane.nodes()),
          shape(membrane.nodes()) {}

    // Out of contact, a node is a damped oscillator, whose offset and velocity `swing` takes from frame to frame.
    void step(Index next_frame, const Matrix<float, 2, 2>& swing, float fps, Array<Vec3f> offsets) {
        frame = next_frame;
        for (int node = 0; node < membrane.nodes(); ++node) {
            // What has all but stopped is stopped: that saves its bulge, and numbers too small to be quick.
            if (norm(dent[node]) + norm(velocities[node]) / fps < body.tuning.stillness)
                dent[node] = velocities[node] = {};
            free[node] = swing[0][0] * dent[node] + swing[0][1] * velocities[node];
            velocities[node] = swing[1][0] * dent[node] + swing[1][1] * velocities[node];
        }
        bulge.take_pose([&](int probe) {
            return jacobian(probe).transposed_times(body.areas[probe] * posed.stretched[frame][probe]);
        });
        for (int solves = 0; solves < body.tuning.most_solves; ++solves)
            if (solve() < body.tuning.settled) break;
        for (int node = 0; node < membrane.nodes(); ++node) {
            velocities[node] += (dent[node] - free[node]) * fps;
            offsets[node] = dent[node] + bulge[node];
        }
    }

  private:
    static constexpr float HARD = 1e-4;  // compliance that even bone is given, so that the solve is well posed
    static constexpr float LEAST_TRUST = 0.01;  // a contact with less is so slack that it moves nothing

    const Body& body;
    const Membrane& membrane;
    const PosedProbes& posed;
    const Shortlists& lists;
    const ObstacleDemands& of_obstacles;
    Array<Vec3f> dent, velocities;
    SkinDemands of_skins;
    ContactForces forces;
    Bulge bulge;
    LoadSum loads;
    std::vector<Vec3f> free, unpushed, dented;
    std::vector<Lanes> shape;
    Index frame = 0;
    float compliance = 0;  // of the contact whose loads are being summed

    const Mat3f& jacobian(int probe) const { return posed.jacobians.at(frame, probe); }

    // By what the skin meets as it is dented so far. Returns how far that moves the dent.
    float solve() {
        bulge.take_dent(dent);
        for (int node = 0; node < membrane.nodes(); ++node)
            shape[node] = to_lanes(dent[node] + bulge[node]), unpushed[node] = free[node] + bulge[node];
        dented.assign(posed.points[frame].begin(), posed.points[frame].end());
        for (int probe = 0; probe < body.probes(); ++probe)
            dented[probe] += jacobian(probe) * to_point(membrane.to_probes.times(probe, shape));
        forces.clear();
        meet_skins(), meet_obstacles();
        const Response& pushed = forces.solve();
        Lanes change = 0;
        for (int node = 0; node < membrane.nodes(); ++node) {
            // Contacts that contradict each other may ask for anything.
            Vec3f next = free[node] + pushed[node];
            if (float depth = norm(next); depth > body.deepest[node]) next *= body.deepest[node] / depth;
            change = greatest(change, magnitude(to_lanes(next - dent[node])));
            dent[node] = next;
        }
        return std::max({change.x, change.y, change.z});
    }

    void meet_skins() {
        const SelfContacts& contacts = of_skins.contacts({dented.data(), {Index(dented.size())}}, posed.normals[frame],
                                                         lists.of_frame(frame, posed.points[frame]));
        for (int contact = 0; contact < contacts.size(); ++contact) {
            if (contacts.trust[contact] < LEAST_TRUST) continue;
            Vec3f direction = contacts.normals[contact];
            push(contacts.probes[contact], 1, direction);
            for (int at = contacts.starts[contact]; at < contacts.starts[contact + 1]; ++at)
                push(contacts.others[at], contacts.shares[at], -direction);
            demand(of_skins.depth(contacts, contact, posed.points[frame]), contacts.trust[contact],
                   contacts.probes[contact]);
        }
    }

    void meet_obstacles() {
        for (int at = of_obstacles.starts[frame]; at < of_obstacles.starts[frame + 1]; ++at) {
            push(of_obstacles.probes[at], 1, of_obstacles.directions[at]);
            demand(of_obstacles.depths[at], of_obstacles.trust[at], of_obstacles.names[at]);
        }
    }

    // Adds a probe to the next contact, unless it is a partner's.
    void push(int probe, float share, Vec3f direction) {
        if (probe >= body.probes()) return;
        Lanes force = to_lanes(jacobian(probe).transposed_times(share * direction));
        membrane.to_probes.each_in(probe, [&](int node, float weight) { loads.add(node, weight * force); });
        compliance += share * body.compliances[probe];
    }

    void demand(float depth, float trust, int name) {
        std::span<const Load> sum = loads.take();
        for (const auto& [node, force] : sum) depth -= dot(force, unpushed[node]);
        forces.add(sum, depth, body.tuning.slack * (compliance + HARD) / std::max(trust * trust, 1e-12f), name);
        compliance = 0;
    }
};

// Fills the (f, N) offsets, and leaves the state as it is after the last frame.
void press_frames(Body body, PosedProbes posed, Shortlists lists, ObstacleDemands of_obstacles,
                  Matrix<float, 2, 2> swing, float fps, PressState state, Array<Vec3f, 2> offsets) {
    Press press(body, posed, lists, of_obstacles, state);
    for (Index frame = 0; frame < offsets.size(); ++frame) press.step(frame, swing, fps, offsets[frame]);
}
SUPPLE_KERNEL(press_frames)

// What each probe lacks of its gap at rest, where the skin has these normals.
std::vector<float> lacking_at_rest(Sides sides, Array<const Vec3f> normals) {
    Array<const Vec3f> points = sides.probes.points;
    SkinDemands demands(sides);
    const SelfContacts& contacts = demands.contacts(points, normals);
    std::vector<float> lacking(points.size());
    for (int contact = 0; contact < contacts.size(); ++contact) {
        float gap = dot(contacts.difference(contact, points), contacts.normals[contact]);
        lacking[contacts.probes[contact]] = std::max(sides.rules.gap - gap, 0.0f);
    }
    return lacking;
}
SUPPLE_KERNEL(lacking_at_rest)
