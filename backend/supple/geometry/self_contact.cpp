#include "geometry/self_contact.hpp"

#include "core/kernels/kernel.hpp"

auto find_contacts(ContactProbes rest, Array<const Vec3f> points, Array<const Vec3f> normals, float depth, float gap) {
    ContactSearch search(rest, depth, gap);
    const SelfContacts& found = search.find(points, normals, [](int) { return true; }, [](int, int) { return true; });
    return std::tuple(found.probes, found.starts, found.others, found.shares, found.normals, found.trust);
}
SUPPLE_KERNEL(find_contacts)

auto pair_limits(ContactProbes rest, float depth, float gap) {
    ContactSearch search(rest, depth, gap);
    return std::tuple(search.pairing().reach, search.pairing().beside, search.pairing().opposed);
}
SUPPLE_KERNEL(pair_limits)
