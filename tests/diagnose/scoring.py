"""Holding tracetool's answers against a job's truth."""

import re
from dataclasses import dataclass

FOUND_SHARE = 39 / 40
CAUSE_TOLERANCE = 0.05
# A cause with less of the steps' time is not compared.
CAUSE_FLOOR = 0.05
SHIFT_TOLERANCE = 5


@dataclass
class Score:
    healthy: bool
    # The planted fault comes first, with its place; or the run is healthy and has no finding.
    right: bool
    # For each compared cause, tracetool's time over the job's, less one.
    errors: dict
    # None for a run with no shift.
    shift_placed: bool | None

    def wrong_causes(self):
        return {cause: error for cause, error in self.errors.items() if abs(error) > CAUSE_TOLERANCE}


def has_word(text, word):
    return re.search(rf"\b{re.escape(word)}\b", text) is not None


def names_the_place(case, truth, evidence):
    if case.names:
        return any(has_word(evidence, name) for name in case.names)
    if not case.plant.named:
        return True
    planted = truth["planted"]
    first, last = planted["lines"]
    lines = re.findall(rf"\b{re.escape(planted['file'])}:(\d+)", evidence)
    return has_word(evidence, planted["function"]) or any(first <= int(line) <= last for line in lines)


def places_the_shift(shift, tips):
    for tip in tips:
        if tip["tip"] == "slowdown" and (step := re.search(r"\bstep (\d+)", tip["evidence"])):
            return abs(int(step[1]) - shift) <= SHIFT_TOLERANCE
    return False


def cause_errors(case, truth, breakdown):
    seconds = {}
    for row in breakdown:
        if case.ranks == 1 or row["sess"] == "rank0":
            # A timer around the backward pass has the recomputation too.
            cause = "backward" if row["cause"] == "recompute" else row["cause"]
            seconds[cause] = seconds.get(cause, 0) + int(row["time_ns"]) / 1e9
    floor = CAUSE_FLOOR * truth["steps_seconds"]
    return {cause: seconds.get(cause, 0) / true - 1 for cause, true in truth["causes"].items() if true >= floor}


def score(case, truth, tips, breakdown):
    if not case.tips:
        right = not tips
    else:
        right = bool(tips) and tips[0]["tip"] in case.tips and names_the_place(case, truth, tips[0]["evidence"])
    placed = None if truth["shift"] is None else places_the_shift(truth["shift"], tips)
    return Score(not case.tips, right, cause_errors(case, truth, breakdown), placed)


def targets(scores):
    """For each target: its words, how many met it, of how many, and the share that must."""
    faulty = [score.right for score in scores if not score.healthy]
    healthy = [score.right for score in scores if score.healthy]
    causes = [cause not in score.wrong_causes() for score in scores for cause in score.errors]
    shifts = [score.shift_placed for score in scores if score.shift_placed is not None]
    return [
        ("faults that are the first finding, with their place", sum(faulty), len(faulty), FOUND_SHARE),
        ("healthy runs with no finding", sum(healthy), len(healthy), 1),
        (f"causes within {CAUSE_TOLERANCE:.0%} of the job's timers", sum(causes), len(causes), 1),
        (f"shifts placed within {SHIFT_TOLERANCE} steps", sum(shifts), len(shifts), 1),
    ]
