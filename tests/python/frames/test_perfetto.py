"""Perfetto's own message definitions decode our export, and encode what we read."""

import json
import random
from collections import Counter, defaultdict

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from support import perfetto_traces
from support.generators import put, training_trace
from support.kineto_oracle import spans_of
from support.round_trips import cells
from support.tool import run

OUR_FIELD = 29812


def assert_all_known(message):
    ours = {OUR_FIELD} if message.DESCRIPTOR.name == "TracePacket" else set()
    assert {field.field_number for field in UnknownFieldSet(message)} <= ours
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


def test_the_traces_that_other_tests_write_are_valid():
    for data in perfetto_traces.seeds(training_trace(1, roots=3)).values():
        assert_all_known(trace := Trace.FromString(data))
        assert trace.packet


def write_slices(trace, rng, sequence):
    """Random nested slices, with interned names and times as deltas. Returns them as (name, start, end)."""
    first = trace.packet.add(trusted_packet_sequence_id=sequence, sequence_flags=1)
    first.trace_packet_defaults.timestamp_clock_id = 64
    first.trace_packet_defaults.track_event_defaults.track_uuid = sequence
    now, stack, names, slices = 10**9, [], {}, []
    first.clock_snapshot.clocks.add(clock_id=6, timestamp=now)
    first.clock_snapshot.clocks.add(clock_id=64, timestamp=5, is_incremental=True, unit_multiplier_ns=sequence)
    track = trace.packet.add().track_descriptor
    track.uuid, track.thread.pid, track.thread.tid = sequence, 7 + sequence % 2, sequence
    while stack or len(slices) < 500:
        packet = trace.packet.add(trusted_packet_sequence_id=sequence, sequence_flags=2, timestamp=rng.randrange(1, 99))
        now += packet.timestamp * sequence
        if stack and rng.random() < 0.55:
            packet.track_event.type = TrackEvent.TYPE_SLICE_END
            slices.append((*stack.pop(), now))
            continue
        if (name := f"op{rng.randrange(20)}") not in names:
            names[name] = packet.interned_data.event_names.add(iid=len(names) + 1, name=name).iid
        packet.track_event.type, packet.track_event.name_iid = TrackEvent.TYPE_SLICE_BEGIN, names[name]
        stack.append((name, now))
    return slices


def test_what_perfettos_definitions_encode_is_read(tmp_path):
    trace, rng = Trace(), random.Random(1)
    slices = [one for sequence in (2, 3, 4) for one in write_slices(trace, rng, sequence)]
    path = put(tmp_path / "trace", trace.SerializeToString())
    assert Counter(cells("pivot", path, "kernel,cpu_start,cpu_end")) == Counter(slices)
