"""Write a synthetic training trace laid out as PyTorch's profiler does: all the ops, then the launches and kernels.

usage: make_trace.py STEPS. The same argument always gives the same bytes.
"""

import random
import sys

LAYERS = 400
CHAINS = [
    ["aten::linear", "aten::addmm"],
    ["aten::conv2d", "aten::convolution", "aten::_convolution", "aten::cudnn_convolution"],
    ["aten::relu_", "aten::clamp_min_"],
    ["aten::to", "aten::_to_copy", "aten::copy_"],
    ["aten::add_"],
]


def span(category, name, where, start, end, args):
    length = end - start
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {where[0]}, "tid": {where[1]},\n'
        f'    "ts": {start // 1000}.{start % 1000:03}, "dur": {length // 1000}.{length % 1000:03},\n'
        f'    "args": {{\n      {args}\n    }}\n  }},\n'
    )


def flow(phase, number, where, time):
    return (
        f'  {{\n    "ph": "{phase}", "id": {number}, "pid": {where[0]}, "tid": {where[1]}, '
        f'"ts": {time // 1000}.{time % 1000:03},\n    "cat": "ac2g", "name": "ac2g"\n  }},\n'
    )


def events(steps):
    """Yields (is of the device's part of the file, text)."""
    rng = random.Random(1)
    layers = [(rng.choice(CHAINS), 64 << rng.randrange(5), rng.randint(2000, 30000)) for _ in range(LAYERS)]
    host, stream = (4711, 4711), (0, 7)
    now, device_free, number = 6520618854008410, 0, 0
    for step in range(steps):
        step_start = now
        for chain, width, cost in layers:
            starts = [now := now + int(rng.lognormvariate(7, 0.3)) for _ in range(len(chain) + 1)]
            ends = [now := now + int(rng.lognormvariate(7, 0.3)) for _ in range(len(chain) + 1)]
            for name, start, end in zip(chain, starts, reversed(ends), strict=False):
                number += 1
                args = (
                    f'"External id": {number},"Record function id": 0, "Concrete Inputs": ["", ""], '
                    f'"Input type": ["float", "float"], "Input Strides": [[{width}, 1], [1]], '
                    f'"Input Dims": [[32, {width}], [{width}]], "Ev Idx": {number - 1}'
                )
                yield False, span("cpu_op", name, host, start, end, args)
            begin = max(device_free, ends[0]) // 32 * 32 + 1024
            device_free = begin + int(cost * rng.uniform(0.3, 0.32)) // 32 * 32
            link = f'"External id": {number}, "correlation": {7 * number}'
            kernel = f"void at::native::vectorized_kernel<4, {chain[-1][6:]}_functor<float>>(int, float*)"
            args = f'{link}, "device": 0, "context": 1, "stream": 7, "grid": [{width}, 1, 1], "block": [128, 1, 1]'
            yield True, span("kernel", kernel, stream, begin, device_free, args) + flow("f", 7 * number, stream, begin)
            yield True, span("cuda_runtime", "cudaLaunchKernel", host, starts[-1], ends[0], f'{link}, "cbid": 211')
            yield True, flow("s", 7 * number, host, starts[-1])
        now += 5000
        yield False, span("user_annotation", f"ProfilerStep#{step}", host, step_start, now, '"External id": 0')


def main():
    write = sys.stdout.write
    write('{\n  "schemaVersion": 1,\n  "baseTimeNanoseconds": 1790857026000000000,\n  "traceEvents": [\n')
    for part in False, True:
        sys.stdout.writelines(text for on_device, text in events(int(sys.argv[1])) if on_device == part)
    write(
        '  {\n    "ph": "i", "s": "g", "name": "Record Window End", "pid": "", "tid": "",\n'
        '    "ts": 6530618854008\n  }\n]}\n'
    )


if __name__ == "__main__":
    main()
