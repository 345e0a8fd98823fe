"""The least that Python can do to run programs that call tools: floor.py TOOL..."""

import itertools
import json
import os
import sys
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from functools import cache

ids = itertools.count()
waiting = {}
partial = bytearray()


def send(message):
    os.write(1, json.dumps(message).encode() + b"\n")


@cache
def event_loop():
    # Imported late, so that an idle process does not hold it in memory.
    import asyncio

    return asyncio.new_event_loop()


def read_replies():
    partial.extend(os.read(0, 65536))
    *lines, partial[:] = partial.split(b"\n")
    for line in lines:
        reply = json.loads(line)
        waiting.pop(reply["id"]).set_result(reply["value"])


class Tool:
    def __init__(self, name):
        self.name = name

    def __call__(self, **arguments):
        send({"id": 0, "tool": self.name, "input": arguments})
        return json.loads(stdin.readline())["value"]

    async def aio(self, **arguments):
        call = next(ids)
        waiting[call] = event_loop().create_future()
        send({"id": call, "tool": self.name, "input": arguments})
        return await waiting[call]


def run(program):
    scope = {name: Tool(name) for name in sys.argv[1:]}
    coroutine = eval(compile(program["body"], "program", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT), scope)
    if coroutine:
        event_loop().add_reader(0, read_replies)
        event_loop().run_until_complete(coroutine)
        event_loop().remove_reader(0)
    return eval(program["answer"], scope)


# The default buffer would take hundreds of reads for a large result.
with open(0, "rb", buffering=1 << 18) as stdin:
    for request in stdin:
        send({"answer": run(json.loads(request))})
