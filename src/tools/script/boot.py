"""Builds the module `layby_tools` and runs a script. Standard input is a socket to the service."""

from __future__ import annotations

import datetime
import json
import linecache
import os
import random
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable
from typing import Any

SCRIPT = "<script>"
TICK = 0.001


class ToolError(Exception):
    """A call that failed, was denied or expired. `status` says which, and `text` why."""

    def __init__(self, status: str, text: str) -> None:
        super().__init__(f"{status}: {text}")
        self.status = status
        self.text = text


class Service:
    def __init__(self) -> None:
        self.incoming = os.fdopen(os.dup(0), "rb")
        self.outgoing = os.fdopen(os.dup(0), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.lock = threading.Lock()
        self.calls = 0
        self.losses: set[str] = set()

    def check_read(self, text: str, is_paging: bool) -> None:
        """A script would take a part of a file for the whole, and write it back."""
        last = text.rpartition("\n")[2]
        if last.startswith("[cut: read on with offset ") and not is_paging:
            raise ToolError("error", "the file is too long for one read; page it from offset=1")
        self.losses.update(mark for mark in ("[redacted]", "\ufffd") if mark in text)

    def check_write(self, content: str) -> None:
        for mark in sorted(self.losses):
            if mark in content:
                problem = f"{mark} stands for text that file_read could not give; use file_edit"
                raise ToolError("error", f"nothing was written: {problem}")

    def receive(self) -> Any:
        line = self.incoming.readline()
        if not line:
            os._exit(1)
        return json.loads(line)

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        wish = {"tool": tool, "arguments": arguments}
        line = json.dumps(wish, allow_nan=False, ensure_ascii=False, default=os.fspath)
        with self.lock:
            self.outgoing.write(line.encode() + b"\n")
            self.outgoing.flush()
            result = self.receive()
            self.calls += 1
        if result["status"] != "ok":
            raise ToolError(result["status"], result["text"])
        return str(result["text"])


def function(service: Service, tool: dict[str, Any]) -> Callable[..., str]:
    def call(*first: Any, **arguments: Any) -> str:
        if len(first) > len(tool["required"]):
            raise TypeError(f"{tool['name']}() takes its other arguments by keyword")
        arguments = {**dict(zip(tool["required"], first)), **arguments}
        if tool["name"] == "file_write":
            service.check_write(str(arguments.get("content")))
        text = service.call(tool["name"], arguments)
        if tool["name"] == "file_read":
            service.check_read(text, is_paging="offset" in arguments)
        return text

    call.__name__ = call.__qualname__ = tool["name"]
    call.__doc__ = tool["description"]
    return call


def replace(module: object, **parts: object) -> None:
    for name, part in parts.items():
        setattr(module, name, part)


def fix_clock(began: float, is_replaying: Callable[[], bool]) -> None:
    """Time moves a tick at each reading and by each sleep, so it reads the same in every run."""
    passed = 0.0
    sleep_for_real = time.sleep

    def elapsed() -> float:
        nonlocal passed
        passed += TICK
        return passed

    def now() -> float:
        return began + elapsed()

    def sleep(seconds: float) -> None:
        nonlocal passed
        passed += seconds
        if not is_replaying():
            sleep_for_real(seconds)

    def in_nanoseconds(clock: Callable[[], float]) -> Callable[[], int]:
        return lambda: int(clock() * 1e9)

    def of_now(convert: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda moment=None: convert(now() if moment is None else moment)

    real = datetime.datetime

    class Kind(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

    class Moment(datetime.datetime, metaclass=Kind):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Moment:
            return cls.fromtimestamp(now(), tz)

        @classmethod
        def utcnow(cls) -> Moment:
            return cls.now(datetime.timezone.utc).replace(tzinfo=None)

    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time"):
        clock = now if name == "time" else elapsed
        replace(time, **{name: clock, f"{name}_ns": in_nanoseconds(clock)})
    strftime = time.strftime
    replace(time, sleep=sleep, ctime=of_now(time.ctime))
    replace(time, gmtime=of_now(time.gmtime), localtime=of_now(time.localtime))
    replace(time, strftime=lambda form, moment=None: strftime(form, moment or time.localtime()))
    Moment.__name__ = Moment.__qualname__ = "datetime"
    Moment.__module__ = "datetime"
    replace(datetime, datetime=Moment)


def fix_chance(seed: str) -> None:
    source = random.Random(seed)
    reseed = random.Random.seed

    def seed_or_draw(self: random.Random, a: Any = None, version: int = 2) -> None:
        reseed(self, source.getrandbits(256) if a is None else a, version)

    random.seed(source.getrandbits(256))
    replace(random.Random, seed=seed_or_draw)
    replace(os, urandom=source.randbytes)
    own = vars(random)["_inst"]
    replace(random, _urandom=source.randbytes, seed=own.seed)


def main() -> None:
    service = Service()
    start = service.receive()
    module = types.ModuleType("layby_tools")
    replace(module, **{tool["name"]: function(service, tool) for tool in start["tools"]})
    replace(module, ToolError=ToolError)
    fix_clock(start["began"], lambda: service.calls < start["replayed"])
    fix_chance(start["seed"])

    code = start["code"]
    linecache.cache[SCRIPT] = (len(code), None, code.splitlines(keepends=True), SCRIPT)
    script = types.ModuleType("__main__")
    sys.modules.update(layby_tools=module, layby_boot=sys.modules["__main__"], __main__=script)
    try:
        exec(compile(code, SCRIPT, "exec", dont_inherit=True), vars(script))  # noqa: S102
    except Exception as error:  # noqa: BLE001
        told = traceback.TracebackException.from_exception(error)
        told.stack[:] = [frame for frame in told.stack if frame.filename != "<string>"]
        sys.exit("".join(told.format()).rstrip())


main()
