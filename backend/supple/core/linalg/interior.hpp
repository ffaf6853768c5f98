// Solving a Program by Mehrotra's interior-point method, with one factorisation a step.
#pragma once

#include <utility>

#include "core/linalg/program.hpp"
#include "core/linalg/skyline.hpp"

namespace interior {

constexpr int MOST_STEPS = 60;            // most programs take 10; one with a task out of reach takes many
constexpr double START = 15, GAP = 3e-5;  // the mean product of room and force, at first and at last
constexpr double OF_THE_WORST = 0.3;      // share of the costliest shortfall, which START is raised to
constexpr double RESIDUAL = 1e-3;         // of the forces' balance
constexpr double TO_THE_EDGE = 0.99;      // share of the way to where something would turn negative
constexpr double HARD = 1e5;              // the strength of a bound

// A limit or a bound has room to spare or a shortfall, a force, and the reserve of its strength beyond that force.
struct Constraints {
    std::vector<double> room, shortfall, force, reserve;

    explicit Constraints(int count) : room(count), shortfall(count), force(count), reserve(count) {}
};

class Solver {
public:
    // Of one part of a program whose rows count each part's unknowns from 0.
    Solver(const Program& program, const Part& part)
        : program_(program), part_(part), size_(int(part.unknowns.size())), limits_(int(part.limits.size())),
          count_(limits_ + 2 * size_), hessian_(firsts()), factor_(firsts()), residual_(hessian_.padded_size()),
          move_(residual_), slacks_(count_), stiffness_(count_), offsets_(count_), changes_(count_), now_(count_),
          step_(count_) {
        const Rows& squares = program.squares;
        for (int row : part.squares) {
            squares.add_outer(hessian_, row, squares.weights[row]);
            squares.add_to(residual_, row, squares.weights[row] * squares.offsets[row]);
        }
        for (int i = 0; i < limits_; ++i) slacks_[i] = program.limits.offsets[part.limits[i]];
        for (int i = 0; i < size_; ++i) {
            hessian_.at(i, i) *= 1 + 1e-12;
            slacks_[limits_ + i] = -program.lowest[part.unknowns[i]];
            slacks_[limits_ + size_ + i] = program.highest[part.unknowns[i]];
        }
    }

    std::vector<double> solve() {
        if (nothing_binds()) return move_;
        std::vector<double> x(size_);
        start();
        for (int number = 0; number < MOST_STEPS; ++number) {
            double gap = mean_product(0);
            if (!(gap >= GAP || unbalance() >= RESIDUAL)) break;
            factorise();
            double length = aim(0, 0), centring = mean_product(length) / gap;
            length = aim(centring * centring * centring * gap, length);
            advance(length);
            for (int i = 0; i < size_; ++i) x[i] += length * move_[i], residual_[i] *= 1 - length;
        }
        return x;
    }

private:
    std::vector<int> firsts() const {
        std::vector<int> firsts(size_);
        std::iota(firsts.begin(), firsts.end(), 0);
        for (int row : part_.squares) program_.squares.widen(firsts, row);
        for (int row : part_.limits) program_.limits.widen(firsts, row);
        return firsts;
    }

    // Adds what the constraints' forces do to the unknowns.
    void pull(std::vector<double>& sum, const std::vector<double>& forces, double scale) const {
        for (int i = 0; i < limits_; ++i) program_.limits.add_to(sum, part_.limits[i], scale * forces[i]);
        for (int i = 0; i < size_; ++i) sum[i] += scale * (forces[limits_ + i] - forces[limits_ + size_ + i]);
    }

    // The move under some forces, and how it changes each constraint.
    void respond(const std::vector<double>& forces) {
        for (int i = 0; i < size_; ++i) move_[i] = -residual_[i];
        pull(move_, forces, 1);
        factor_.solve(move_);
        for (int i = 0; i < limits_; ++i) changes_[i] = program_.limits.times(part_.limits[i], move_);
        for (int i = 0; i < size_; ++i) changes_[limits_ + i] = move_[i], changes_[limits_ + size_ + i] = -move_[i];
    }

    // The Hessian holds the constraints as springs, whose stiffnesses are brought up to date.
    void factorise() {
        const auto& [room, shortfall, force, reserve] = now_;
        for (int i = 0; i < count_; ++i) {
            double stiffness = force[i] * reserve[i] / (room[i] * reserve[i] + shortfall[i] * force[i]);
            changes_[i] = stiffness - std::exchange(stiffness_[i], stiffness);
        }
        for (int i = 0; i < limits_; ++i) program_.limits.add_outer(hessian_, part_.limits[i], changes_[i]);
        for (int i = 0; i < size_; ++i) hessian_.at(i, i) += changes_[limits_ + i] + changes_[limits_ + size_ + i];
        factor_.factorise(hessian_);
    }

    // Where all limits are met as it is, one factorisation tells whether they can be ignored.
    bool nothing_binds() {
        if (std::any_of(slacks_.begin(), slacks_.begin() + limits_, [](double slack) { return slack < 0; }))
            return false;
        if (unbalance() != 0) {
            factor_.factorise(hessian_);
            respond(offsets_);
        }
        for (int i = 0; i < count_; ++i)
            if (slacks_[i] + changes_[i] < 0) return false;
        return true;
    }

    // From too low a product, steps stay short for as long as some force has far to rise.
    void start() {
        double product = START;
        for (int i = 0; i < limits_; ++i)
            product = std::max(product, -OF_THE_WORST * slacks_[i] * program_.limits.weights[part_.limits[i]]);
        for (int i = 0; i < count_; ++i) {
            double strength = i < limits_ ? program_.limits.weights[part_.limits[i]] : HARD;
            double least = product / strength, half = slacks_[i] / 2;
            now_.room[i] = least + half + std::sqrt(half * half + least * least);
            now_.shortfall[i] = now_.room[i] - slacks_[i];
            now_.force[i] = product / now_.room[i];
            now_.reserve[i] = strength - now_.force[i];
        }
        pull(residual_, now_.force, -1);
    }

    // Newton's step towards equal products, allowing for a share of the last step's second order. Gives its length.
    double aim(double product, double share) {
        const auto& [room, shortfall, force, reserve] = now_;
        for (int i = 0; i < count_; ++i) {
            step_.room[i] = (product - share * step_.room[i] * step_.force[i]) / force[i] - room[i];
            step_.shortfall[i] = (product + share * step_.shortfall[i] * step_.force[i]) / reserve[i] - shortfall[i];
            offsets_[i] = stiffness_[i] * (step_.room[i] - step_.shortfall[i]);
        }
        respond(offsets_);
        double length = 1 / TO_THE_EDGE;
        auto stay_positive = [&](double value, double change) {
            if (value + length * change < 0) [[unlikely]]
                length = -value / change;
        };
        for (int i = 0; i < count_; ++i) {
            double more = step_.force[i] = offsets_[i] - stiffness_[i] * changes_[i];
            stay_positive(room[i], step_.room[i] -= room[i] * more / force[i]);
            stay_positive(shortfall[i], step_.shortfall[i] += shortfall[i] * more / reserve[i]);
            stay_positive(force[i], more);
            stay_positive(reserve[i], -more);
        }
        return TO_THE_EDGE * length;
    }

    void advance(double length) {
        for (int i = 0; i < count_; ++i) {
            now_.room[i] += length * step_.room[i];
            now_.shortfall[i] += length * step_.shortfall[i];
            now_.force[i] += length * step_.force[i];
            now_.reserve[i] -= length * step_.force[i];
        }
    }

    // Of room and force, and of shortfall and reserve, after so much of the step. It is 0 at the optimum.
    double mean_product(double length) const {
        double sum = 0;
        for (int i = 0; i < count_; ++i) {
            double more = length * step_.force[i];
            sum += (now_.room[i] + length * step_.room[i]) * (now_.force[i] + more) +
                   (now_.shortfall[i] + length * step_.shortfall[i]) * (now_.reserve[i] - more);
        }
        return sum / (2 * count_);
    }

    double unbalance() const {
        double most = 0;
        for (double each : residual_) {
            if (std::isnan(each)) return each;  // it must reach the result, not pass for a solved program
            most = std::max(most, std::abs(each));
        }
        return most;
    }

    const Program& program_;
    const Part& part_;
    int size_, limits_, count_;  // unknowns; limits; and constraints, which are the limits and then both bounds
    Skyline hessian_, factor_;
    std::vector<double> residual_, move_;                         // for each unknown
    std::vector<double> slacks_, stiffness_, offsets_, changes_;  // for each constraint
    Constraints now_, step_;
};

}  // namespace interior

inline std::vector<double> solve(Program program) {
    std::vector<Part> parts = independent_parts(program);
    std::vector<int> places(program.size());
    for (const Part& part : parts)
        for (int place = 0; int unknown : part.unknowns) places[unknown] = place++;
    for (Rows* rows : {&program.squares, &program.limits})
        for (int& index : rows->indices) index = places[index];

    std::vector<double> x(program.size());
    for (const Part& part : parts) {
        std::vector<double> own = interior::Solver(program, part).solve();
        for (int unknown : part.unknowns) x[unknown] = own[places[unknown]];
    }
    return x;
}
