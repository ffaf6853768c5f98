// A kernel's memory. No C++ runtime is linked, so that a library needs nothing from the system or from Blender.
//
// Without one there are no exceptions. A failed allocation jumps out of the kernel instead, past its destructors, and
// all the blocks that it held are freed here. So a destructor may do nothing but free memory.
#pragma once

#define __USE_MINGW_SETJMP_NON_SEH  // Windows would walk the stack, though there is nothing to unwind
#include <setjmp.h>

#include <cstdlib>
#include <new>

#ifdef __APPLE__  // the plain ones ask the system for its signal mask, on every call
#define setjmp _setjmp
#define longjmp _longjmp
#endif

namespace memory {

// It lies before each allocation, and links those of one call into a ring.
struct alignas(16) Block {
    Block *before, *after;

    void unlink() { before->after = after, after->before = before; }
};

struct Attempt {
    Block ring;
    jmp_buf way_out;
};
static thread_local Attempt* current;

// False if it ran out of memory.
template <class Argument>
bool attempt(void (*work)(Argument), Argument argument) {
    auto volatile out_of_line = work;  // inlined beside setjmp, it would be optimised less
    Attempt own;
    own.ring = {&own.ring, &own.ring}, current = &own;
    if (setjmp(own.way_out)) return false;
    out_of_line(argument);
    own.ring.unlink();  // the results outlive it
    return true;
}

[[noreturn, gnu::cold]] inline void give_up() {
    for (Block* block = current->ring.after; block != &current->ring;) {
        Block* next = block->after;
        std::free(block), block = next;
    }
    longjmp(current->way_out, 1);
}

}  // namespace memory

// The compiler takes it that these touch nothing of their caller's, so their insides must stay out of its sight.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
    auto block = static_cast<memory::Block*>(std::malloc(sizeof(memory::Block) + bytes));
    if (!block) memory::give_up();
    memory::Block& ring = memory::current->ring;
    *block = {&ring, ring.after};
    ring.after->before = block, ring.after = block;
    return block + 1;
}

[[gnu::noinline]] void operator delete(void* address) noexcept {
    if (!address) return;
    auto block = static_cast<memory::Block*>(address) - 1;
    block->unlink(), std::free(block);
}

void operator delete(void* address, std::size_t) noexcept { operator delete(address); }
