"""The `spanward` command. `replaying` and `demo` are where the roles meet."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before NumPy loads: our matrices are small, and threads contend
