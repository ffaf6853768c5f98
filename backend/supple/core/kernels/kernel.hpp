// Makes a C++ function callable from Python, with its types read from its declaration:
//
//     std::vector<Index> above(Array<const Vec3f> points, float height) { ... }
//     SUPPLE_KERNEL(above)
//
// A parameter is a number, a Vec3, a Matrix, an Array, or a plain struct of those, for which Python gives a NamedTuple
// or a dataclass with its fields in the same order. The result is nothing, a number, a std::vector, or a std::tuple of
// those. Each .cpp file is a library of its own, so what they share lives in headers. Of the standard library, only
// what lies wholly in headers is there: vector, array, span, cmath, and algorithms (give std::sort a lambda).
#pragma once

#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

#include "core/kernels/arrays.hpp"
#include "core/kernels/memory.hpp"
#include "core/kernels/vectors.hpp"

namespace calling {

// Mirrored in __init__.py. Each value crosses as a slot: a number, or an address and a shape.
enum Role { NUMBER, INPUT, IN_PLACE, RETURNED_NUMBER, RETURNED_ARRAY };
constexpr int MOST_AXES = 4;
struct Slot {
    Index value, shape[MOST_AXES];
};
struct Description {
    Index role, kind, bytes, rank, rows, columns;
};

template <class T>
struct Element {
    using Number = T;
    static constexpr int rows = 0, columns = 0;
};
template <class T>
struct Element<Vec3<T>> : Element<T> {
    static constexpr int rows = 3;
};
template <class T, int Rows, int Columns>
struct Element<Matrix<T, Rows, Columns>> : Element<T> {
    static constexpr int rows = Rows, columns = Columns;
};

template <class T>
Description description(Role role, int rank) {
    using Number = typename Element<T>::Number;
    static_assert(std::is_arithmetic_v<Number>, "An array holds numbers, Vec3s or Matrices");
    char whole = std::is_same_v<Number, bool> ? 'b' : std::is_signed_v<Number> ? 'i' : 'u';
    char kind = std::is_floating_point_v<Number> ? 'f' : whole;
    return {role, kind, sizeof(Number), rank, Element<T>::rows, Element<T>::columns};
}

// Lists a function's parameters and results.
struct Describer {
    std::vector<Description> list;

    template <class T, int Rank>
    void take(Array<T, Rank>&) {
        static_assert(Rank <= MOST_AXES);
        list.push_back(description<std::remove_const_t<T>>(std::is_const_v<T> ? INPUT : IN_PLACE, Rank));
    }
    template <class T>
    void take(T&) { list.push_back(description<T>(std::is_arithmetic_v<T> ? NUMBER : INPUT, 0)); }
    template <class T>
    void give(const std::vector<T>&) { list.push_back(description<T>(RETURNED_ARRAY, 1)); }
    template <class T>
    void give(const T&) { list.push_back(description<T>(RETURNED_NUMBER, 0)); }
};

// Reads its arguments from slots, and writes its results to those that follow.
struct Caller {
    Slot* slot;

    template <class T, int Rank>
    void take(Array<T, Rank>& array) {
        array.data = reinterpret_cast<T*>(slot->value);
        std::copy_n(slot++->shape, Rank, array.shape);
    }
    template <class T>
    void take(T& value) {
        Index bits = slot++->value;
        if constexpr (std::is_floating_point_v<T>) value = T(__builtin_bit_cast(double, bits));
        else if constexpr (std::is_integral_v<T>) value = T(bits);
        else value = *reinterpret_cast<const T*>(bits);
    }
    template <class T>
    void give(const std::vector<T>& values) {
        T* copy = static_cast<T*>(operator new(values.size() * sizeof(T)));
        std::copy(values.begin(), values.end(), copy);
        *slot++ = {reinterpret_cast<Index>(copy), {Index(values.size())}};
    }
    template <class T>
    void give(const T& value) {
        if constexpr (std::is_floating_point_v<T>) slot++->value = __builtin_bit_cast(Index, double(value));
        else slot++->value = value;
    }
};

template <class T>
constexpr bool is_array = false;
template <class T, int Rank>
constexpr bool is_array<Array<T, Rank>> = true;

template <class T, class Side>
T argument(Side& side);

// Turns into whatever type the field that it initialises has.
template <class Side>
struct Field {
    Side& side;
    template <class T>
    operator T() const { return argument<T>(side); }
};

// A struct has as many fields as it can be initialised with.
template <class T, class Side, class... Fields>
T fields(Side& side, Fields... so_far) {
    if constexpr (requires { T{so_far..., Field<Side>{side}}; }) return fields<T>(side, so_far..., Field<Side>{side});
    else return T{so_far...};
}

template <class T, class Side>
T argument(Side& side) {
    if constexpr (std::is_arithmetic_v<T> || is_array<T> || Element<T>::rows > 0) {
        T value{};
        side.take(value);
        return value;
    } else {
        return fields<T>(side);
    }
}

template <class Side, class Result>
void give_all(Side& side, const Result& result) {
    if constexpr (requires { std::tuple_size<Result>::value; })
        std::apply([&](const auto&... each) { (side.give(each), ...); }, result);
    else side.give(result);
}

template <class Result, class... Parameters>
void describe(Result (*)(Parameters...), Slot* slots) {
    Describer describer;
    (argument<std::decay_t<Parameters>>(describer), ...);
    if constexpr (!std::is_void_v<Result>) give_all(describer, Result{});
    Caller{slots}.give(describer.list);
}

template <class Result, class... Parameters>
void call(Result (*function)(Parameters...), Slot* slots) {
    Caller caller{slots};
    std::tuple<std::decay_t<Parameters>...> arguments{argument<std::decay_t<Parameters>>(caller)...};
    if constexpr (std::is_void_v<Result>) std::apply(function, arguments);
    else give_all(caller, std::apply(function, arguments));
}

}  // namespace calling

#ifdef _WIN32
#define SUPPLE_EXPORT extern "C" __declspec(dllexport)
#else
#define SUPPLE_EXPORT extern "C" __attribute__((visibility("default")))
#endif

SUPPLE_EXPORT void supple_release(void* address) { operator delete(address); }

// Each returns 0 if it ran out of memory.
#define SUPPLE_ENTRY(verb, name)                                                              \
    SUPPLE_EXPORT int verb##_##name(calling::Slot* slots) {                                   \
        return memory::attempt(+[](calling::Slot* own) { calling::verb(name, own); }, slots); \
    }
#define SUPPLE_KERNEL(name) SUPPLE_ENTRY(describe, name) SUPPLE_ENTRY(call, name)
