"""Runs the programs that the host sends, in one global scope."""

import _signal  # pyright: ignore[reportMissingImports]
import _thread
import builtins
import os
import sys
from time import monotonic

from . import calls, functions, libraries, modules
from .program import LAST, RETURN, Return, compile_program
from .quiet import was_quiet
from .wire import RUN_VARIABLE, Connection, encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Coroutine
    from typing import Any

KEPT_SOURCES = 200
MAX_REPR = 1_000_000
signals: "Any" = _signal


def _thread_count() -> int:
    return _thread._count()  # pyright: ignore[reportPrivateUsage]


def _program_threads() -> "list[Any]":
    """Those that Python would wait for at its exit. A pool's idle workers are not work."""
    threading = sys.modules.get("threading")
    threads: list[Any] = threading.enumerate() if threading else []
    return [
        each for each in threads[1:] if not each.daemon and not each.name.startswith(("ThreadPoolExecutor", "asyncio"))
    ]


def _join_new_threads(earlier: "list[Any]", grace: float) -> None:
    """A server's thread never ends, so this waits only so long, and then says that work goes on."""
    until = monotonic() + grace
    started = [
        each
        for each in _program_threads()
        if each not in earlier and type(each).__module__ != "concurrent.futures.process"
    ]
    for thread in started:
        thread.join(max(0, until - monotonic()))
    if any(thread.is_alive() for thread in started):
        print("[agent-spaces] Threads go on in the background. To see their output, join them.", file=sys.stderr)


class Kernel:
    def __init__(self) -> None:
        # A real __main__, so that pickle and multiprocessing find what a program defines.
        main = sys.modules["__main__"] = type(sys)("__main__")
        self.scope: dict[str, Any] = main.__dict__
        self.sources: dict[str, str] = {}
        self.runs = 0
        self.loop: "AbstractEventLoop | None" = None
        self.running = False
        self.interrupted = False
        self.has_entered = False
        self.is_cell = False
        builtins.__dict__[RETURN] = Return

    def interrupt(self, *_: object) -> None:
        if self.running:
            self.interrupted = True
            raise KeyboardInterrupt

    def run_async(self, program: "Coroutine[object, object, object]") -> None:
        finish_calls = modules.import_own("async_calls").finish_calls
        import asyncio

        async def to_the_end() -> None:
            try:
                await program
            finally:
                if not self.interrupted:
                    await finish_calls()

        # One loop for all runs, since what a program keeps may be bound to it.
        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        try:
            self.loop.run_until_complete(to_the_end())
        finally:
            if self.interrupted and (tasks := asyncio.all_tasks(self.loop)):
                for task in tasks:
                    task.cancel()
                self.loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))

    def evaluate(self, source: str, filename: str) -> "dict[str, object]":
        scope, fallback = self.scope, builtins.__dict__
        # An earlier run's `result` stays readable, but only this run's own assignment makes it a global.
        if "result" in scope:
            fallback["result"] = scope.pop("result")
        self.running = True
        try:
            if coroutine := eval(compile_program(source, filename), scope):
                self.run_async(coroutine)
            returned = scope.pop(LAST, None)
            if type(returned).__name__ == "coroutine":  # A forgotten `await` on the last line.
                self.run_async(self.keep_as_last(returned))
                returned = scope.pop(LAST, None)
        except Return as signal:
            returned = signal.args[0] if signal.args else None
        finally:
            self.running = False
        if "result" in scope and not self.is_cell:
            return {"result": scope["result"]}
        return {} if returned is None else {"result": returned}

    def show(self, result: object) -> None:
        """Drawing can take long, so it can be interrupted as the program can."""
        self.running = True
        try:
            if not self.interrupted:
                libraries.show_at_end(result)
                if self.is_cell and result is not None and not isinstance(result, str):
                    modules.import_own("send_output").send({"text/plain": repr(result)[:MAX_REPR]}, is_result=True)
        except BaseException as error:  # Nothing here may cost the variables.
            if not self.interrupted:
                print(f"[agent-spaces] The result was not displayed. {error!r}", file=sys.stderr)
        finally:
            self.running = False
            libraries.close_figures()

    async def keep_as_last(self, coroutine: "Any") -> None:
        self.scope[LAST] = await coroutine

    def execute(self, source: str, grace: float, cwd: "str | None") -> "dict[str, object]":
        self.runs += 1
        filename = f"<code {self.runs}>"
        self.sources[filename] = source
        self.sources.pop(f"<code {self.runs - KEPT_SOURCES}>", None)
        self.interrupted = False
        threads = _thread_count()
        earlier = _program_threads() if threads else []
        signals.signal(signals.SIGINT, self.interrupt)
        libraries.notice_installed()
        modules.drop_stale()
        outcome: dict[str, object]
        try:
            # Only once, since a program's own change of folder lasts as its variables do.
            if cwd and not self.has_entered:
                os.makedirs(cwd, exist_ok=True)
                os.chdir(cwd)
                self.has_entered = True
            outcome = self.evaluate(source, filename)
            if _thread_count() > threads:
                _join_new_threads(earlier, grace)
        except SystemExit as request:
            code = request.code or 0
            if not isinstance(code, int):
                print(code, file=sys.stderr)
            outcome = {"exitCode": code & 0xFF if isinstance(code, int) else 1}
            if "result" in self.scope:
                outcome["result"] = self.scope["result"]
        except BaseException as error:
            outcome = {"error": self.describe(error, filename)}
        self.show(outcome.get("result"))
        if self.interrupted and _thread_count() > threads:
            outcome["unsettled"] = True
        return outcome

    def describe(self, error: BaseException, filename: str) -> object:
        try:
            return modules.import_own("describe_error").describe_error(error, filename, self.sources)
        except Exception:  # The program has used up the descriptors, or replaced a module that this needs.
            return {"name": type(error).__name__, "message": str(error)}

    def serve(self, process: int) -> None:
        """Returns after the run that the host marked as the last."""
        pid = os.getpid()
        # The host may interrupt a run that it has not sent yet, and takes a kernel that has connected to survive that.
        signals.signal(signals.SIGINT, self.interrupt)
        host = Connection(role="service", process=process)
        while True:
            request, program = host.read()
            if setup := program.get("setup"):
                os.environ.update(setup["env"])
                if "tools" in setup:
                    functions.define(setup["tools"])
            before = _swap_environment(program["env"]) if "env" in program else None
            calls.Current.run = os.environ[RUN_VARIABLE] = request["run"]
            self.is_cell = program.get("cell", False)
            outcome = self.execute(program["code"], program.get("grace", 0) / 1000, program.get("cwd"))
            if before:
                _swap_environment(before)
            _flush([sys.stdout, sys.stderr])
            if os.getpid() != pid:  # A child of the program's own fork has run to the end.
                os._exit(1 if "error" in outcome else int(str(outcome.get("exitCode", 0))))
            reply = _reply(request["id"], {**outcome, "quiet": was_quiet()})
            if request.get("last"):
                # Python would flush the files that were left open at its exit, which a fork skips.
                _flush([value for value in self.scope.values() if type(value).__module__ == "_io"])
                host.socket.sendall(reply)
                return
            host.socket.sendall(reply)


def _swap_environment(env: "dict[str, str | None]") -> "dict[str, str | None]":
    """Sets or removes the variables, and gives what they were."""
    before = {name: os.environ.pop(name, None) for name in env}
    os.environ.update({name: value for name, value in env.items() if value is not None})
    return before


def _reply(number: int, outcome: "dict[str, object]") -> bytes:
    head: dict[str, object] = {"type": "reply", "id": number}
    try:
        return encode_frame(head, outcome)
    except Exception as error:
        return encode_frame(
            head, {"error": {"name": "ResultError", "message": f"The result cannot be returned. {error}"}}
        )


def _flush(streams: "list[Any]") -> None:
    for stream in streams:
        try:  # noqa: SIM105 (contextlib is slow to import)
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # The program closed or replaced it.


def _serve_fresh(process: int) -> None:
    """Serves each run from a new fork of this process, made ahead of need."""
    signals.signal(signals.SIGINT, signals.SIG_IGN)
    while True:
        finished, report = os.pipe()
        child = os.fork()
        if child == 0:
            Kernel().serve(process)
            os.write(report, b".")
            os._exit(0)
        os.close(report)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.set_blocking(finished, False)
        with open(finished, "rb", buffering=0) as reported:
            if not reported.read(1):
                # The program ended its fork. The host learns of it as from any kernel: by the exit.
                os._exit(code if code >= 0 else 128 - code)


def main() -> None:
    process, fresh = int(os.read(0, 16)), "fresh" in sys.argv
    sys.argv[:] = [""]
    os.chdir("/workspace")
    modules.watch_imports()
    libraries.prepare()
    if fresh:
        _serve_fresh(process)
    Kernel().serve(process)
