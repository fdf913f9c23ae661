"""What the fuzzers have found, each cut down to its cause."""

from support import log_reference as ref
from support.generators import EPOCH, put
from support.logs import RECORDS
from support.tool import run


def test_import_keeps_a_tensor_whose_op_is_lost():
    events = [ref.Event(ref.INPUT, EPOCH, values=(4096, 1, None, None))]
    put("log.bin", ref.write([ref.names_block(RECORDS), ref.events_block(events)]))
    run("import", "log.bin", "-o", "copy.bin")
    assert (
        b",input," in run("events", "log.bin").stdout
        and run("events", "copy.bin").stdout == run("events", "log.bin").stdout
    )
