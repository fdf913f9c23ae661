"""usage: make_rocprofv3.py json|rocpd STEPS

Prints a run of 500 kernels a step, with their HIP and HSA calls."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.rocprofv3 import as_database, as_json, json_process, training

if __name__ == "__main__":
    records = training(int(sys.argv[2]), 500)
    made = as_json(json_process(records)).encode() if sys.argv[1] == "json" else as_database({40: records})
    sys.stdout.buffer.write(made)
