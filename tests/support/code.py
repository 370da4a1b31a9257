"""Small servers for the analysis of code. They are read, never run."""

import re
import textwrap
import time

from goosepen.tools.audit import code

PYTHON = """\
import asyncio, functools, importlib, ipaddress, json, os, pickle, re, shlex, shutil, socket
import sqlite3, subprocess, sys, urllib.request
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, Optional
from urllib.parse import quote, urljoin, urlparse
import git, httpx, requests, yaml
from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel, Field, field_validator
mcp = FastMCP("test")
BASE = os.path.realpath(sys.argv[1])
db = sqlite3.connect("test.db")
"""
JAVASCRIPT = """\
import { exec, execSync, execFile, spawn } from "node:child_process";
import fs from "fs/promises";
import path from "path";
import vm from "vm";
import dns from "dns/promises";
import { promisify } from "util";
import axios from "axios";
import pg from "pg";
import { z } from "zod";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
const server = new McpServer({ name: "test" });
const BASE = path.resolve(process.argv[2]);
const db = new pg.Pool();
"""
_EXPECTED = re.compile(r"(?:#|//) ! ([\w-]+)")


def analyse(files, seconds=60):
    sources = {
        path: text.encode() if isinstance(text, str) else text for path, text in files.items()
    }
    return code.analyse(sources, time.monotonic() + seconds)


def findings(files, low=False):
    analysis = analyse(files)
    assert not analysis.not_examined
    return [one for one in analysis.findings if low or one.severity in ("high", "medium")]


def python(body):
    """A server with one tool, whose argument is `x`."""
    head = PYTHON + "@mcp.tool()\nasync def tool(x: str):\n"
    return {"server.py": head + textwrap.indent(body, "    ")}


def javascript(body, schema="z.string()"):
    tool = f'server.tool("t", {{ x: {schema} }}, async ({{ x }}) => {{\n{body}\n}});'
    return {"server.js": JAVASCRIPT + tool}


def check_marked(files):
    """The findings are just those that the lines name, as in `os.system(x)  # ! RULE`."""
    files = {path: textwrap.dedent(text) for path, text in files.items()}
    heads = {"server.py": PYTHON, "server.js": JAVASCRIPT, "server.ts": JAVASCRIPT}
    files = {path: heads.get(path, "") + text for path, text in files.items()}
    expected = {
        (path, number, rule)
        for path, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        for rule in _EXPECTED.findall(line)
    }
    found = {(one.place.path, one.place.line, one.rule) for one in findings(files)}
    assert expected

    def shown(places):
        return sorted(f"{rule}: {files[p].splitlines()[n - 1].strip()}" for p, n, rule in places)

    assert found == expected, f"missed {shown(expected - found)}, extra {shown(found - expected)}"
