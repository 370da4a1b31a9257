"""Prints what the official client gets from each server in the JSON of its argument."""

import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters


async def answers(command, mode, calls):
    server = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        results = [await client.list_tools()]
        results += [await client.call_tool(name, arguments) for name, arguments in calls]
        return [client.protocol_version, *(each.model_dump(mode="json") for each in results)]


print(json.dumps([anyio.run(answers, *each) for each in json.loads(sys.argv[1])]))
