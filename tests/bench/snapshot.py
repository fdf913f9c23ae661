"""A large memory snapshot, beside Python's unpickling of it. bench.py calls it, and it runs itself to make the file."""

import pickle
import random
import subprocess
import sys
from pathlib import Path

from harness import HERE, Job, ours, race, report

PICKLE_LOAD = (
    "import pickle, sys, time; file = open(sys.argv[1], 'rb'); start = time.perf_counter(); data = pickle.load(file); "
    "open('seconds', 'w').write(str(time.perf_counter() - start))"
)
STEP_ACTIONS, STEPS = 12_000, 30


def write_snapshot(path):
    """Like a training run's: steps that repeat, 250 stacks of some 40 frames, and about 175 bytes an entry."""
    sys.path.append(str(HERE.parent))
    from support import allocator_model as model

    allocator = model.churn(model.Allocator(), 5000, stacks=model.make_stacks(50, 36), most_live=2000)
    kept = set(allocator.blocks)
    allocator.history.clear()
    stacks = model.make_stacks(250, 36)
    for _ in range(STEPS):
        step = random.Random(1)
        live = []
        for _ in range(STEP_ACTIONS):
            if step.randrange(1000) < len(live):
                allocator.free(live.pop(step.randrange(len(live))), step.choice(stacks))
            else:
                live.append(allocator.malloc(step.randint(1, 8 << step.choice([10, 17, 20])), 0, step.choice(stacks)))
        for address in set(allocator.blocks) - kept:
            allocator.free(address, stacks[0])
    data = model.snapshot(allocator)
    earlier = None
    for entry in data["device_traces"][0]:
        frames = entry.pop("frames")
        # PyTorch makes this string anew for each entry, and gives a free's two entries one list.
        entry.update(compile_context=b"N/A".decode(), user_metadata="")
        entry["frames"] = earlier = earlier if entry["action"] == "free_completed" else frames
    with open(path, "wb") as out:
        pickle.dump(data, out, protocol=4)


def bench_snapshot():
    print("A memory snapshot, against Python's pickle.load")
    path = Path("snapshot.pickle")
    subprocess.run([sys.executable, __file__, path], check=True)
    us, them = race(
        ours("memory", "--stats", path, rounds=7),
        Job("pickle.load", [sys.executable, "-c", PICKLE_LOAD, path], 3),
    )
    speed, memory = them.seconds / us.seconds, them.megabytes / us.megabytes
    figure = f"{speed:.1f} times as fast, in 1/{memory:.1f} of the memory"
    report(f"{path.stat().st_size / 1e6:.0f} MB: {us}; {them}", figure, "3 times", speed >= 3)
    path.unlink()


if __name__ == "__main__":
    write_snapshot(sys.argv[1])
