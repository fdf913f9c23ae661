"""A model of PyTorch's CUDA caching allocator, which gives snapshots as `torch.cuda.memory._snapshot()` does."""

import bisect
import collections
import random
from dataclasses import dataclass

MIB = 1 << 20
LIVE, PENDING, FREE = "active_allocated", "active_pending_free", "inactive"
SITE_PACKAGES = "/opt/env/lib/python3.12/site-packages"


def round_up(size, unit):
    return -(-size // unit) * unit


def frame(name, filename="??", line=0):
    return {"name": name, "filename": filename, "line": line}


@dataclass(eq=False)
class Block:
    address: int
    size: int
    segment: "Segment"
    state: str = FREE
    requested: int = 0
    frames: tuple = ()
    before: "Block | None" = None
    after: "Block | None" = None


@dataclass(eq=False)
class Segment:
    address: int
    size: int
    stream: int
    pool: str
    first: Block | None = None

    def blocks(self):
        block = self.first
        while block:
            yield block
            block = block.after


class Allocator:
    """One device, with plain segments. `history` keeps the last `ring` entries, while `recording` is set."""

    def __init__(self, device=0, capacity=1 << 36, ring=None, time_us=1_750_000_000_000_000):
        self.device, self.capacity, self.time_us = device, capacity, time_us
        self.history = collections.deque(maxlen=ring)
        self.recording = True
        self.segments, self.blocks = {}, {}  # By address; the latter only while live or pending.
        self.cached = collections.defaultdict(list)  # By pool and stream: (size, address, block), in order.

    @property
    def reserved(self):
        return sum(segment.size for segment in self.segments.values())

    def record(self, action, size, stream, frames, **fields):
        self.time_us += 3
        if self.recording:
            entry = {"action": action, **fields, "size": size, "stream": stream, "time_us": self.time_us}
            self.history.append({**entry, "frames": list(frames)})

    def _cache(self, block):
        bisect.insort(self.cached[block.segment.pool, block.segment.stream], (block.size, block.address, block))

    def _uncache(self, block):
        cached = self.cached[block.segment.pool, block.segment.stream]
        del cached[bisect.bisect_left(cached, (block.size, block.address))]

    def _grow(self, size, pool, stream, frames):
        size = 2 * MIB if pool == "small" else 20 * MIB if size < 10 * MIB else round_up(size, 2 * MIB)
        if self.reserved + size > self.capacity:
            self.empty_cache()
        if self.reserved + size > self.capacity:
            return None
        address = 0x7F0000000000  # The driver hands out the first gap, so segments touch and addresses come back.
        for start, other in sorted(self.segments.items()):
            if start >= address + size:
                break
            address = start + other.size
        segment = self.segments[address] = Segment(address, size, stream, pool)
        segment.first = Block(address, size, segment)
        self.record("segment_alloc", size, stream, frames, addr=address)
        return segment.first

    def malloc(self, requested, stream=0, frames=()):
        """The block's address, or None when the device is out of memory."""
        size = round_up(requested, 512)
        pool = "small" if size <= MIB else "large"
        cached = self.cached[pool, stream]
        best = bisect.bisect_left(cached, (size,))
        block = cached.pop(best)[2] if best < len(cached) else self._grow(size, pool, stream, frames)
        if not block:
            self.record("oom", size, stream, frames, device_free=self.capacity - self.reserved)
            return None
        if block.size - size > (0 if pool == "small" else MIB):
            rest = Block(block.address + size, block.size - size, block.segment, before=block, after=block.after)
            if rest.after:
                rest.after.before = rest
            block.size, block.after = size, rest
            self._cache(rest)
        block.state, block.requested, block.frames = LIVE, requested, frames
        self.blocks[block.address] = block
        self.record("alloc", requested, stream, frames, addr=block.address)
        return block.address

    def free(self, address, frames=(), pending=False):
        """A `pending` block waits for another stream, until `complete`."""
        block = self.blocks[address]
        block.state = PENDING
        self.record("free_requested", block.requested, block.segment.stream, frames, addr=address)
        if not pending:
            self.complete(address, frames)

    def complete(self, address, frames=()):
        block = self.blocks.pop(address)
        self.record("free_completed", block.requested, block.segment.stream, frames, addr=address)
        block.state, block.frames = FREE, ()
        if block.before and block.before.state == FREE:
            block = block.before
            self._uncache(block)
            self._join(block)
        if block.after and block.after.state == FREE:
            self._uncache(block.after)
            self._join(block)
        self._cache(block)

    @staticmethod
    def _join(block):
        block.size += block.after.size
        block.after = block.after.after
        if block.after:
            block.after.before = block

    def empty_cache(self):
        for segment in list(self.segments.values()):
            if segment.first.state == FREE and not segment.first.after:
                self._uncache(segment.first)
                del self.segments[segment.address]
                self.record("segment_free", segment.size, segment.stream, (), addr=segment.address)

    def describe(self, segment):
        blocks = list(segment.blocks())
        return {
            "device": self.device,
            "address": segment.address,
            "total_size": segment.size,
            "allocated_size": sum(block.size for block in blocks if block.state == LIVE),
            "active_size": sum(block.size for block in blocks if block.state != FREE),
            "requested_size": sum(block.requested for block in blocks if block.state != FREE),
            "stream": segment.stream,
            "segment_type": segment.pool,
            "segment_pool_id": (0, 0),
            "is_expandable": False,
            "frames": [],
            "blocks": [
                {
                    "address": block.address,
                    "size": block.size,
                    "requested_size": block.requested,
                    "state": block.state,
                    "frames": list(block.frames),
                }
                for block in blocks
            ],
        }


def snapshot(*allocators, annotations=(), conf=""):
    traces = [[] for _ in range(1 + max(allocator.device for allocator in allocators))]
    for allocator in allocators:
        traces[allocator.device] = list(allocator.history)
    return {
        "segments": [each.describe(segment) for each in allocators for _, segment in sorted(each.segments.items())],
        "device_traces": traces,
        "allocator_settings": {"PYTORCH_CUDA_ALLOC_CONF": conf, "garbage_collection_threshold": 0.0},
        "external_annotations": list(annotations),
    }


def make_stacks(count, depth, seed=0):
    """Stacks of about `depth` frames, most of them C++ and shared with other stacks, as in a real snapshot."""
    rng = random.Random(seed)
    native = [frame(f"at::native::helper_{n}(at::Tensor const&, c10::ArrayRef<long>)") for n in range(600)]
    call = frame("_call_impl", f"{SITE_PACKAGES}/torch/nn/modules/module.py", 1790)
    main = frame("<module>", "/home/user/train.py", 90)
    return [
        (
            *rng.sample(native, rng.randint(depth // 2, depth * 3 // 2)),
            frame("at::_ops::addmm::call(at::Tensor const&)"),
            frame("forward", "/home/user/model.py", 10 + n),
            call,
            main,
        )
        for n in range(count)
    ]


def churn(allocator, actions, seed=0, stacks=((),), most_live=40):
    """Random work on two streams: requests of every size, frees that wait, and emptying the cache."""
    rng = random.Random(seed)
    live, pending = (
        [address for address, block in allocator.blocks.items() if block.state == state] for state in (LIVE, PENDING)
    )
    for _ in range(actions):
        chance, frames = rng.random(), rng.choice(stacks)
        if chance < 0.01:
            allocator.empty_cache()
        elif chance < 0.06 and pending:
            allocator.complete(pending.pop(rng.randrange(len(pending))), frames)
        elif rng.randrange(most_live) < len(live):
            address, waits = live.pop(rng.randrange(len(live))), rng.random() < 0.1
            allocator.free(address, frames, waits)
            pending += [address] * waits
        else:
            size = rng.randint(1, rng.choice([4096, MIB, 4 * MIB, 40 * MIB]))
            address = allocator.malloc(size, rng.choice([0, 0, 0, 0x55D0C0FFEE00]), frames)
            live += [address] if address else []
    return allocator
