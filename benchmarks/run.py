"""python benchmarks/run.py NAME [--full]: one JSON object on standard output, and all else on standard error.

Each case has `name`, `ours`, `peer`, `peer_name`, `ratio` (above 1, ours is better) and `target` for that ratio.
"""

import contextlib
import importlib
import json
import os
import sys
from pathlib import Path

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
        print(f"Give NAME= one of: {', '.join(NAMES)}", file=sys.stderr)
        sys.exit(2)
    # One thread for everyone, and the BLAS kernels that suit this processor.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for its servers
    with contextlib.redirect_stdout(sys.stderr):
        result = importlib.import_module(f"bench_{sys.argv[1]}").measure(full="--full" in sys.argv)
    print(json.dumps(result, indent=1))
