"""The `supple` command, which runs the same jobs as the operators."""

import os

# Our numpy and scipy work is on small matrices, and their idle threads would spin on the cores that torch needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
