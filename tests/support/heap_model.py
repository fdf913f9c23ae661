"""A heap for capture_script to churn, and what a log says was in it."""

import random


class Heap:
    """Random allocations, and the pages of segments that come and go in parts."""

    def __init__(self, seed):
        self.random, self.blocks, self.pages = random.Random(seed), {}, set()

    def churn(self, count):
        for _ in range(count):
            block = self.random.choice("ab"), 16 * self.random.randint(1, 12)
            if self.blocks.pop(block, None):
                yield f"free {block[0]} {block[1]}"
            else:
                self.blocks[block] = self.random.randint(1, 16)
                yield f"alloc {block[0]} {block[1]} {self.blocks[block]}"
            first = self.random.randint(1, 3)
            pages = set(range(first, first + self.random.randint(1, 2)))
            if pages <= self.pages or not pages & self.pages:
                yield f"{'unmap' if pages <= self.pages else 'map'} c {4096 * first} {4096 * len(pages)}"
                self.pages ^= pages

    def state(self):
        return dict(self.blocks), set(self.pages)


def replay(table, sess=None):
    """What one session had in memory at each mark of any session."""
    blocks, pages, states = {}, set(), {}
    for row in table:
        if not row["address"]:
            states[row["event"]] = dict(blocks), set(pages)
        elif sess in (None, row["sess"]):
            address = int(row["address"], 0)
            covered = set(range(address // 4096, (address + int(row["size"] or 0)) // 4096))
            if row["event"] == "alloc":
                assert (row["name"], address) not in blocks
                blocks[row["name"], address] = int(row["size"])
            elif row["event"] == "dealloc":
                del blocks[row["name"], address]
            else:
                assert pages & covered == (covered if row["event"] == "segment_free" else set())
                pages ^= covered
    return {mark: state for mark, state in states.items() if mark.startswith("in")}
