"""Generated SQLite exports of Nsight Systems."""

import random
import sqlite3
from contextlib import closing

BASE = 1_779_630_014_975_716_426
SECRET = "hunter2-not-for-logs"
ON_DEVICE = "start, end, deviceId, streamId, correlationId, globalPid"
SCHEMA = f"""
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
    CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs);
    CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
    CREATE TABLE META_DATA_CAPTURE (name, value);
    CREATE TABLE ThreadNames (nameId, globalTid);
    CREATE TABLE NVTX_EVENTS (start, end, eventType, text, textId, globalTid);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL ({ON_DEVICE}, demangledName);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY ({ON_DEVICE}, bytes, copyKind, srcKind, dstKind);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET ({ON_DEVICE}, bytes, memKind);
    CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE ({ON_DEVICE}, graphId);
    INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES ({BASE});
    INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('TOKEN', '{SECRET}');
    INSERT INTO META_DATA_CAPTURE VALUES ('COMMAND', 'train --token {SECRET}');
    INSERT INTO StringIds VALUES (1, 'TOKEN={SECRET}'), (2, 'cudaLaunchKernel_v7000'), (3, 'gemm<float, 2>'),
        (4, 'relu'), (5, 'batch'), (6, 'python');
    INSERT INTO ThreadNames VALUES (1, 99);
"""


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


def export(content, script=""):
    with closing(sqlite3.connect("run.sqlite")) as db:
        db.executescript("PRAGMA synchronous = OFF;" + SCHEMA)
        for table, row in content:
            name = table if table in ("NVTX_EVENTS", "ThreadNames") else f"CUPTI_ACTIVITY_KIND_{table}"
            db.execute(f"INSERT INTO {name} VALUES ({','.join('?' * len(row))})", row)
        db.executescript(script)
    return "run.sqlite"


def nvtx(text, start, end, kind=59, pid=10):
    return "NVTX_EVENTS", (start, end, kind, text, None if text else 5, global_id(pid, 7))


def two_processes(batches=4, ops=20):
    """Both use the same correlation ids at about the same times, and the rows are in no order."""
    rng, content = random.Random(1), []
    for device, pid in enumerate((10, 11)):
        content.append(("ThreadNames", (6, global_id(pid, 7))))
        for n in range(batches * ops):
            start = 1000 * n - 5000 + rng.randrange(100)
            if n % ops == 0:
                content.append(nvtx(None, start - 1, start + 1000 * ops - 200, pid=pid))
            content.append(nvtx(f"aten::op{n % 3}, op_id = {n + 1}", start, start + 500, pid=pid))
            content.append(("RUNTIME", (start + 10, start + 90, global_id(pid, 7), n, 2)))
            begin = start + 3000 + rng.randrange(100)
            work = (begin, begin + rng.randrange(1, 800), device, 7, n, global_id(pid))
            content.append(("KERNEL", (*work, 3 + n % 2)))
    rng.shuffle(content)
    return [nvtx("first", -6000, -5900), *content]  # Processes are listed as they appear.
