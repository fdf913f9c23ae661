"""Perfetto files, decoded by Perfetto's own message definitions, against the Chrome export."""

import json
from collections import Counter, defaultdict

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from support.kineto_oracle import spans_of
from support.tool import run


def assert_all_known(message):
    assert not len(UnknownFieldSet(message))
    for field, value in message.ListFields():
        for inner in [] if not field.message_type else value if field.is_repeated else [value]:
            assert_all_known(inner)


def decode(data):
    """The slices, as (name, category, start, end), and the counts of instants, counter values and flows."""
    tracks, names, categories, stacks, latest = set(), {}, {}, defaultdict(list), defaultdict(int)
    slices, counts, flows = [], Counter(), Counter()
    for number, packet in enumerate(Trace.FromString(data).packet):
        if number < 2000 or packet.HasField("interned_data"):
            assert_all_known(packet)
        names |= {entry.iid: entry.name for entry in packet.interned_data.event_names}
        categories |= {entry.iid: entry.name for entry in packet.interned_data.event_categories}
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.uuid not in tracks
            tracks.add(packet.track_descriptor.uuid)
        if not packet.HasField("track_event"):
            continue
        event, track = packet.track_event, packet.track_event.track_uuid
        assert track in tracks and packet.timestamp >= latest[track]
        latest[track] = packet.timestamp
        counts[event.type] += 1
        flows.update(event.flow_ids)
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stacks[track].append((names[event.name_iid], categories[event.category_iids[0]], packet.timestamp))
        elif event.type == TrackEvent.TYPE_SLICE_END:
            slices.append((*stacks[track].pop(), packet.timestamp))
    assert not any(stacks.values()) and set(flows.values()) <= {2}
    return slices, {"i": counts[TrackEvent.TYPE_INSTANT], "C": counts[TrackEvent.TYPE_COUNTER], "s": len(flows)}


def test_the_slices_are_those_of_the_chrome_export(source):
    slices, counts = decode(run("export", source, "--as", "perfetto").stdout)
    chrome = json.loads(run("export", source, "--as", "chrome").stdout, parse_float=str)
    spans = spans_of(chrome)
    origin = spans[0].start - min(start for _, _, start, _ in slices)
    assert Counter(slices) == Counter(
        (s.name.replace("ProfilerStep#", "step "), s.category, s.start - origin, s.end - origin) for s in spans
    )
    assert counts == {phase: sum(event["ph"] == phase for event in chrome["traceEvents"]) for phase in counts}
