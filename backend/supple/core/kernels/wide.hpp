// Runs a hot loop in 256-bit registers where the processor has them. Its arithmetic, and so its result, is the same,
// unless it asks for fused multiply-adds.
//
//     in_wide_registers([&]() INLINED { ... });  // what it calls must be inlined too
#pragma once

#define INLINED __attribute__((always_inline))

#ifdef __x86_64__
#include <cpuid.h>

#include <atomic>

inline bool has_avx2_and_fma() {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_AVX) || !(c & bit_FMA) || !(c & bit_OSXSAVE)) return false;
    asm volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    bool is_saved = (a & 6) == 6;  // by the system
    return is_saved && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}

[[gnu::target("avx2,fma")]] void with_avx(auto work) { work(); }

void in_wide_registers(auto work) {
    static std::atomic<int> known = -1;  // asking is slow in a virtual machine
    if (known < 0) known = has_avx2_and_fma();
    known ? with_avx(work) : work();
}
#else
void in_wide_registers(auto work) { work(); }
#endif
