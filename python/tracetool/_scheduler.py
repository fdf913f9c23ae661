"""The other half of `tracetool COMMAND --scheduler ADDRESS`; cli/cluster.c gives it its arguments."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from ._cluster import File, among, each_result, find_files, source_of_file
from ._embedded import Call, Source, TraceError, TraceWarning, share


def _say(message: str) -> None:
    plain = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"tracetool: {plain}", file=sys.stderr)


def _with_progress(results: Iterator[Any], count: int) -> Iterator[Any]:
    try:
        for done, result in enumerate(results):
            if sys.stderr.isatty():
                print(f"\r{100 * done // count:3} % files", end="", file=sys.stderr, flush=True)
            yield result
    finally:
        if sys.stderr.isatty():
            print("\r           \r", end="", file=sys.stderr, flush=True)


def _save(words: list[str], path: str, in_folder: bool, part: str) -> tuple[Sequence[str] | None, str]:
    """The notes if it was read, and what went wrong."""
    source = source_of_file(words, path, in_folder)
    if not isinstance(source, Source):
        return None, source
    os.makedirs(os.path.dirname(part), exist_ok=True)
    source.save_part(words, part)
    return source.notes(), source.damage()


def _partitioned(client: Any, files: list[File], words: list[str], folder: str) -> str:
    if os.path.exists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise ValueError(f"{folder} is there already, and its old parts would mix with the new; remove it")
    digits = len(str(len(files)))
    results = each_result(
        client, files, _save, words, lambda i: f"{os.path.abspath(folder)}/part-{i:0{digits}}.parquet"
    )
    said = list(_with_progress(results, len(files)))
    traces = [file for file, (notes, _) in zip(files, said, strict=True) if notes is not None]
    passed = [file for file, (notes, failure) in zip(files, said, strict=True) if notes is None and not failure]
    failures = [failure for _, failure in said if failure]
    failures += [f"{file.path}: it is empty, or no trace" for file in among(traces, passed) if not file.in_folder]
    for note in list(dict.fromkeys([*failures, *(note for notes, _ in said for note in notes or ())]))[:40]:
        _say(note)
    if not traces:
        return "no input can be read as a trace"
    return f"the output lacks some or all of {len(failures)} of the inputs" if failures else ""


def _merged(client: Any, files: list[File], words: list[str], paths: list[str]) -> str:
    source = Source(paths, 0, 0, _with_progress(each_result(client, files, share, words), len(files)))
    call = Call([source], words, True)
    for note in *source.notes(), *call.notes():
        _say(note)
    return source.damage()


def _run(address: str, folder: str, paths: list[str], words: list[str]) -> str:
    try:
        from distributed import Client
    except ImportError:
        return f"--scheduler needs Dask: run '{sys.executable} -m pip install distributed', or set TRACETOOL_PYTHON"
    with Client(address) as client:
        files = find_files(client, paths)
        return _partitioned(client, files, words, folder) if folder else _merged(client, files, words, paths)


def main() -> int:
    address, folder, count, *rest = sys.argv[1:]
    warnings.simplefilter("ignore", TraceWarning)
    try:
        failure = _run(address, folder, list(map(os.path.abspath, rest[: int(count)])), rest[int(count) :])
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        return 130
    except ValueError as error:
        _say(str(error))
        return 2
    except (TraceError, OSError) as error:
        failure = str(error)
    except Exception as error:  # Dask's own, as when a file has killed several workers.
        failure = f"Dask: {error!r}"
    if failure:
        _say(failure)
    return int(bool(failure))
