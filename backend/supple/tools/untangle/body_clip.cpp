#include "core/kernels/kernel.hpp"

// The bones of some frames, each under the correction of the joint that carries it.
void correct(Array<const Mat4d, 2> transforms, Array<const Index> frames, Array<const Index> carriers,
             Array<const Mat4d, 2> corrections, Array<Mat4d, 2> corrected) {
    for (Index row = 0; row < frames.size(); ++row)
        for (Index bone = 0; bone < carriers.size(); ++bone)
            corrected[row][bone] = corrections[row][carriers[bone]] * transforms[frames[row]][bone];
}
SUPPLE_KERNEL(correct)
