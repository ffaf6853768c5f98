// The forces by which contacts hold the membrane back: a linear complementarity problem, solved by block pivoting.
//
// Few of the contacts push. So their matrix is filled in only for those that are tried, and the others are checked
// against the membrane's offsets.
#pragma once

#include <utility>

#include "flesh/membrane.hpp"

class ContactForces {
  public:
    // `pushing` says, by their names, which contacts pushed in the latest solve.
    ContactForces(const Membrane& membrane, Array<bool> pushing)
        : pushing(pushing),
          blocks(membrane.blocks()),
          total(membrane.nodes()),
          response(membrane),
          tried_blocks(membrane),
          touched_blocks(membrane),
          other_blocks(membrane) {}

    void clear() {
        contacts.clear(), loads.clear(), tried.clear(), matrix.clear(), tried_blocks.clear(), touched_blocks.clear();
    }

    // A force of 1 brings these loads. Their work on the offsets, plus `slack` times the force, must come to `need`.
    void add(std::span<const Load> own_loads, float need, float slack, int name) {
        contacts.push_back({int(loads.size()), int(own_loads.size()), name, need, slack});
        loads.insert(loads.end(), own_loads.begin(), own_loads.end());
        touched_blocks.add(own_loads);
    }

    // The offsets under forces that are nowhere negative, meet all needs, and exceed none where they push.
    const Response& solve() {
        bool is_checked = false;
        if (std::any_of(contacts.begin(), contacts.end(), [](const Contact& each) { return each.need > 0; })) {
            guess();
            for (int pivots = 0; pivots < MOST_PIVOTS && !is_checked; ++pivots) {
                balance();
                is_checked = !pivot_among_tried() && !pivot_among_all();
            }
            std::fill(pushing.begin(), pushing.end(), false);
            for (Contact& each : contacts) pushing[each.name] = each.force > 0, each.force = std::max(0.0, each.force);
        }
        other_blocks.clear();
        for (int block = 0; block < blocks; ++block)
            if (!(is_checked && touched_blocks.has(block))) other_blocks.add(block);
        respond(other_blocks);
        return response;
    }

  private:
    static constexpr int MOST_PIVOTS = 30;

    struct Contact {
        int first_load, load_count, name;
        float need, slack;
        int row = -1;  // in the matrix, once it has been tried
        bool is_active = false;
        double force = 0;
    };

    Array<bool> pushing;
    int blocks;
    std::vector<Contact> contacts;
    std::vector<Load> loads;
    std::vector<Contact*> tried, active;
    std::vector<double> matrix, factor, solution;  // the first two are lower triangles, row by row
    LoadSum total;
    Response response;
    Blocks tried_blocks, touched_blocks, other_blocks;

    static Index start_of(Index row) { return row * (row + 1) / 2; }
    double entry(const Contact* first, const Contact* second) const {
        return matrix[start_of(std::max(first->row, second->row)) + std::min(first->row, second->row)];
    }
    std::span<const Load> loads_of(const Contact& contact) const {
        return {loads.data() + contact.first_load, std::size_t(contact.load_count)};
    }

    float work(const Contact& contact) const {
        Vec3f products{};
        for (const auto& [node, force] : loads_of(contact)) {
            Vec3f offset = response[node];
            products += {force.x * offset.x, force.y * offset.y, force.z * offset.z};
        }
        return products.x + products.y + products.z;
    }

    void respond(const Blocks& where) {
        for (const Contact* each : tried)
            if (each->force != 0)
                for (const Load& load : loads_of(*each))
                    total.add(load.node, float(each->force) * to_lanes(load.force));
        response.find(total.take(), where);
    }

    void guess() {
        bool is_known =
            std::any_of(contacts.begin(), contacts.end(), [&](const Contact& each) { return pushing[each.name]; });
        for (Contact& each : contacts) each.is_active = is_known ? pushing[each.name] : each.need > 0;
    }

    void add_row(Contact& contact) {
        contact.row = int(tried.size());
        tried.push_back(&contact), tried_blocks.add(loads_of(contact));
        response.find(loads_of(contact), tried_blocks);
        for (const Contact* other : tried) matrix.push_back(work(*other));
        matrix.back() += contact.slack;
    }

    // The forces that just meet the needs of the active contacts, by Cholesky's factorisation.
    void balance() {
        for (Contact& each : contacts) {
            if (each.is_active && each.row < 0) add_row(each);
            each.force = 0;
        }
        active.clear();
        std::copy_if(tried.begin(), tried.end(), std::back_inserter(active),
                     [](const Contact* each) { return each->is_active; });
        Index count = Index(active.size());
        factor.resize(start_of(count)), solution.resize(count);
        for (Index i = 0; i < count; ++i) {
            double* row = &factor[start_of(i)];
            for (Index j = 0; j < i; ++j) {
                const double* above = &factor[start_of(j)];
                row[j] = (entry(active[i], active[j]) - dot_product(row, above, j)) / above[j];
            }
            // No pivot is less than the slack, but for rounding.
            double pivot = entry(active[i], active[i]) - dot_product(row, row, i);
            row[i] = std::sqrt(std::max(double(active[i]->slack), pivot));
            solution[i] = (active[i]->need - dot_product(row, solution.data(), i)) / row[i];
        }
        for (Index i = count - 1; i >= 0; --i) {
            const double* row = &factor[start_of(i)];
            double force = active[i]->force = solution[i] / row[i];
            for (Index j = 0; j < i; ++j) solution[j] -= force * row[j];
        }
    }

    // Lets go of those that pull, and takes up those that are not met. False if there are none.
    bool pivot_among_tried() {
        bool has_changed = false;
        for (Contact* each : tried) {
            double met = 0;
            if (!each->is_active)
                for (const Contact* other : active) met += entry(each, other) * other->force;
            bool was_active = std::exchange(each->is_active, each->is_active ? each->force > 0 : met < each->need);
            has_changed |= each->is_active != was_active;
        }
        return has_changed;
    }

    bool pivot_among_all() {
        respond(touched_blocks);
        bool has_changed = false;
        for (Contact& each : contacts)
            if (each.row < 0) has_changed |= each.is_active = work(each) < each.need;
        return has_changed;
    }
};
