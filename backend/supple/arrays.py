"""Names for the arrays that cross module boundaries. Shapes and units stand beside each use."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The element type is left open, because the stubs of numpy 1 and 2 infer it differently, and often wrongly.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[Any]


def smoothstep(low: float, high: float, values: Floats) -> Floats:
    """0 below `low`, 1 above `high`, and a smooth ramp between."""
    t = np.clip((values - low) / (high - low), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)
