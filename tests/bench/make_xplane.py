"""usage: make_xplane.py STEPS

Prints an XPlane of JAX on a GPU, with the stats that real ones have: 500 kernels a step, their launches and scopes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.xplanes import Plane, event, space

OPS = 500


def planes(steps):
    main, launches, stream = [], [], []
    for step in range(steps):
        main.append(event("train", 20 * OPS * step, 20 * OPS - 1, step_num=step, _r=1))
        for op in range(OPS):
            n, name = step * OPS + op + 1, f"loop_fusion.{op}"
            stats = {"correlation_id": n, "tf_op": "XlaModule:", "name": f"jit(step)/layer_{op // 10}/mul"}
            stats |= {"hlo_op": name, "hlo_module": "jit_step", "program_id": 7}
            details = f"regs:32 static_shared:0 dynamic_shared:0 grid:{op + 1},1,1 block:256,1,1 occ_pct:100"
            main.append(event(name, 20 * n - 19, 6))
            launches.append(event("cuLaunchKernel", 20 * n - 18, 4, device_id=0, **stats))
            stream.append(
                event(name.replace(".", "_"), 20 * n - 12, 3 + n * 7919 % 9000 / 1000, kernel_details=details, **stats)
            )
    device = Plane("/device:GPU:0", {"Stream #7(Compute)": stream}, stats={"device_vendor": "Nvidia"})
    return device, Plane("/host:CPU", {"python": main, "Host Threads/1": launches})


if __name__ == "__main__":
    sys.stdout.buffer.write(space(*planes(int(sys.argv[1]))))
