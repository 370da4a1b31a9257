"""Each guard stands before a call that is a finding without it."""

import pytest

from support.code import check_marked, findings, javascript, python

SHELL, GIT = 'os.system(f"ls {x}")', 'subprocess.run(["git", "show", x])'
OPEN, GET = "open(os.path.join(BASE, x))", "requests.get(x)"
SQL = 'db.execute(f"SELECT * FROM {x}")'
EXEC, SPAWN = "exec(`ls ${x}`)", 'spawn("git", ["show", x])'
READ, FETCH = "fs.readFile(path.resolve(BASE, x))", "fetch(x)"
REAL = "p = os.path.realpath(os.path.join(BASE, x))\n"
RESOLVED = "const p = path.resolve(BASE, x);\n"

SOUND = [
    (python, SHELL, "x = shlex.quote(x)"),
    (python, SHELL, "x = int(x)"),
    (python, SHELL, "assert x.isalnum()"),
    (python, SHELL, 'if x not in ("a", "b"): return'),
    (python, SHELL, 'if x != "a" and x != "b": raise ValueError'),
    (python, SHELL, 'if x not in {"a": 1}: x = "a"'),
    (python, SHELL, 'if not re.fullmatch(r"[\\w.-]+", x): return'),
    (python, SHELL, 'if re.compile(r"^[a-z]+$").match(x) is None: return'),
    (python, SHELL, 'x = re.sub(r"[^a-z0-9]", "_", x)'),
    (python, SHELL, 'if any(c in x for c in [";", "&", "|", "`", "$", "\\n"]): return'),
    (python, GIT, 'if x and x.startswith("-"): return'),
    (python, GIT, 'if x[0] == "-": sys.exit(1)'),
    (python, GIT, 'def bad(v):\n    if v.startswith("-"): return "no"\nif bad(x): return'),
    (python, GIT, 'def fail(): raise ValueError\nif x.startswith("-"): fail()'),
    (python, GIT, 'for one in (x, "b"):\n    if one.startswith("-"): raise ValueError'),
    (
        python,
        GIT,
        'def check(v):\n    if v.startswith("-"): return False, "no"\n    return True, ""\n'
        "ok, why = check(x)\nif not ok: return why",
    ),
    (python, SHELL, "x = x[4:]\nassert x.isalnum()"),
    (python, SHELL, 'x = "".join(c for c in x if c.isalnum() or c in "-_")'),
    (python, OPEN, 'x = x.split("/")[-1]'),
    (python, OPEN, 'assert re.fullmatch(r"\\w+/\\d+\\.\\d+", x)'),
    (python, OPEN, "x = os.path.basename(x)"),
    (python, OPEN, "x = Path(x).name"),
    (python, OPEN, 'if ".." in x or os.path.isabs(x): return'),
    (python, OPEN, 'if "/" in x: return'),
    (python, OPEN, REAL + "if not p.startswith(BASE + os.sep): return"),
    (python, OPEN, REAL + "if os.path.commonpath([p, BASE]) != BASE: return"),
    (python, OPEN, "if not (Path(BASE) / x).resolve().is_relative_to(BASE): return"),
    (python, OPEN, "if Path(BASE) not in Path(BASE, x).resolve().parents: return"),
    (python, OPEN, "try: Path(BASE, x).resolve().relative_to(BASE)\nexcept ValueError: return"),
    (
        python,
        OPEN,
        REAL + "ok = False\nfor d in sys.argv:\n    if p.startswith(d + '/'):\n"
        "        ok = True\n        break\nif not ok: return",
    ),
    (
        python,
        OPEN,
        REAL + "for d in sys.argv:\n    if p.startswith(d + '/'): break\nelse: raise ValueError",
    ),
    (python, GET, 'if urlparse(x).hostname not in {"a.test"}: return'),
    (python, GET, 'if not urlparse(x).hostname.endswith(".a.test"): return'),
    (python, GET, 'if not x.startswith("https://a.test/"): return'),
    (python, GET, 'if not re.match(r"https://a\\.test/", x): return'),
    (
        python,
        GET,
        "for info in socket.getaddrinfo(urlparse(x).hostname, None):\n"
        "    if not ipaddress.ip_address(info[4][0]).is_global: raise ValueError",
    ),
    (python, SQL, 'if not re.match(r"^\\w+$", x): raise ValueError'),
    (python, SQL, "x = '\"' + x.replace('\"', '\"\"') + '\"'"),
    (python, SQL, 'if x not in [r[0] for r in db.execute("SHOW TABLES")]: return'),
    (javascript, EXEC, "if (!/^[\\w-]+$/.test(x)) throw new Error();"),
    (javascript, EXEC, "if (/[^a-z]/i.test(x)) return;"),
    (javascript, EXEC, 'if (!new Set(["a"]).has(x)) return;'),
    (javascript, EXEC, 'if (["a", "b"].indexOf(x) === -1) return;'),
    (javascript, EXEC, 'if (typeof x !== "number") return;'),
    (javascript, EXEC, 'switch (x) { case "a": case "b": break; default: return }'),
    (javascript, EXEC, "x = `'${x.replace(/'/g, \"'\\\\''\")}'`;"),
    (javascript, SPAWN, 'x.startsWith("-") && (() => { throw 1 })();'),
    (javascript, SPAWN, "if (/^-/.test(x)) return;"),
    (
        javascript,
        SPAWN,
        'const check = v => v.startsWith("-") ? { ok: false } : { ok: true };'
        "if (!check(x).ok) return;",
    ),
    (javascript, READ, RESOLVED + "if (p !== BASE && !p.startsWith(BASE + path.sep)) return;"),
    (javascript, READ, RESOLVED + 'if (path.relative(BASE, p).startsWith("..")) return;'),
    (javascript, READ, RESOLVED + "if (!roots().some(d => p.startsWith(`${d}/`))) return;"),
    (javascript, FETCH, 'if (!["a.test"].includes(new URL(x).hostname)) return;'),
    (
        javascript,
        FETCH,
        "const { address } = await dns.lookup(new URL(x).hostname);"
        'if (!process.env.ALLOW && /^(10\\.|169\\.254\\.)/.test(address)) throw new Error("no");',
    ),
]
# With a word of what the finding must say, if the test looks like a guard.
UNSOUND = [
    (python, SHELL, 'if ";" in x or "&" in x: return', "refused characters"),
    (python, SHELL, "x = json.dumps(x)", "JSON's quotes"),
    (python, SHELL, 'if not re.match(r"[a-z]+", x): return', ""),
    (python, SHELL, 'if not re.match(r"^.+$", x): return', ""),
    (python, SHELL, 'if x.split()[0] not in ("a", "b"): return', ""),
    (python, SHELL, 'if x.startswith("-"): return', ""),
    (python, SHELL, 'if not x.isalnum(): print("odd")', ""),
    (python, SHELL, "if x.isalnum(): return", ""),
    (python, SHELL, "shlex.quote(x)", ""),
    (python, SHELL, "assert x[:4].isalnum()", ""),
    (python, SHELL, "try: int(x)\nexcept ValueError: pass", ""),
    (python, SHELL, "if len(x) > 9:\n    x = shlex.quote(x)", ""),
    (python, SHELL, 'if os.getenv("STRICT") and not x.isalnum(): return', ""),
    (python, GIT, 'if not re.fullmatch(r"[\\w./-]+", x): return', ""),
    (python, OPEN, REAL + "if not p.startswith(BASE): return", "prefix test"),
    (python, OPEN, REAL + "if os.path.commonprefix([p, BASE]) != BASE: return", "prefix test"),
    (python, OPEN, "if not (Path(BASE) / x).is_relative_to(BASE): return", "are resolved"),
    (python, OPEN, 'if ".." in x: return', "absolute path"),
    (
        python,
        "open(Path(x))",
        "if BASE:\n    x = Path(BASE, x).resolve()\n    assert x.is_relative_to(BASE)",
        "not made every time",
    ),
    (python, OPEN, 'x = x.replace("../", "")', "removal"),
    (python, OPEN, 'if Path(x).suffix != ".txt" or not os.path.exists(x): return', ""),
    (python, GET, 'if not x.startswith("https://a.test"): return', "prefix test"),
    (python, GET, 'if not urlparse(x).hostname.endswith("a.test"): return', "suffix test"),
    (python, GET, 'if "a.test" not in x: return', "substring"),
    (python, GET, 'if urlparse(x).hostname in ("localhost", "127.0.0.1"): return', "other private"),
    (python, GET, 'if urlparse(x).scheme != "https": return', ""),
    (python, "db.execute(x)", 'if not x.upper().startswith("SELECT"): return', "how it starts"),
    (javascript, EXEC, "x = x.replace(/\"/g, '\\\\\"');", "escape of quotes"),
    (javascript, EXEC, 'x = x.replace(/[^a-z]/, "");', ""),
    (javascript, EXEC, "if (!/^[a-z]+$/m.test(x)) return;", ""),
    (javascript, EXEC, "if (!/^a|b$/.test(x)) return;", ""),
    (javascript, EXEC, 'if (typeof x !== "string" || !x) return;', ""),
    (javascript, SPAWN, 'if (!x.split(",").some(v => v === "a")) return;', ""),
    (javascript, READ, RESOLVED + "if (![BASE].some(d => p.startsWith(d))) return;", "prefix"),
    (
        javascript,
        FETCH,
        'if (process.env.STRICT === "1" && new URL(x).hostname.startsWith("169.254.")) return;',
        "not made by default",
    ),
]


@pytest.mark.parametrize(("server", "call", "guard"), SOUND)
def test_a_sound_guard_clears(server, call, guard):
    assert findings(server(call))
    assert not findings(server(f"{guard}\n{call}"))


@pytest.mark.parametrize(("server", "call", "guard", "said"), UNSOUND)
def test_an_unsound_guard_does_not(server, call, guard, said):
    [found] = findings(server(f"{guard}\n{call}"))
    assert said in found.message
    if said:
        assert any(said in step.note for step in found.steps[1:-1])


def test_a_guard_comes_too_late():
    assert findings(python(f"{SHELL}\nassert x.isalnum()"))


def test_private_addresses_tested_only_as_text_are_a_weak_guard():
    guard = 'if (new URL(x).hostname.startsWith("169.254.")) return;'
    [found] = findings(javascript(guard + FETCH), low=True)
    assert found.severity == "medium" and "can resolve" in found.message


@pytest.mark.parametrize(
    ("schema", "call", "clears"),
    [
        ("z.number().optional()", EXEC, True),
        ('z.enum(["a", "b"]).describe("d")', EXEC, True),
        ("z.string().regex(/^[a-z]+$/)", EXEC, True),
        ("z.string().uuid()", EXEC, True),
        ("z.array(z.number())", EXEC, True),
        ('z.string().refine(s => !s.startsWith("-"))', SPAWN, True),
        ("z.string().regex(/^(?!-)[\\w-]+$/)", SPAWN, True),
        ("z.string().transform(s => path.basename(s))", READ, True),
        ('z.string().refine(s => !s.startsWith("-"))', EXEC, False),
        ("z.string().regex(/[a-z]+/)", EXEC, False),
        ("z.union([z.number(), z.string()])", EXEC, False),
        ("z.string().min(1).max(99)", EXEC, False),
        ("z.string().url()", FETCH, False),
    ],
)
def test_zod(schema, call, clears):
    assert bool(findings(javascript(call, schema))) != clears


def test_annotations_and_models():
    server = """
        class Mode(str, Enum):
            A = "a"
        Word = Annotated[str, Field(pattern=r"^[a-z]+$")]
        class Job(BaseModel):
            count: int
            free: str
            name: str
            @field_validator("name")
            @classmethod
            def plain(cls, value):
                if not value.isalnum():
                    raise ValueError
                return value
        @mcp.tool()
        def tool(a: int | None, b: Literal["x"], c: Mode, d: Word, e: list[int], job: Job,
                 ctx: Context, f: Optional[str], g: str = Field(pattern=r"^\\d+$")):
            os.system(f"ls {a} {b} {c.value} {d} {e[0]} {g} {job.count} {job.name} {ctx.id}")
            os.system(f"ls {f}")  # ! command-injection
            os.system(f"ls {job.free}")  # ! command-injection
    """
    check_marked({"server.py": server})


def test_json_schema_counts_only_where_the_sdk_checks_it():
    python_server = """
        TOOL = Tool(inputSchema={"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}})
        @mcp.call_tool()
        def call(name, arguments):
            os.system(f"ls {arguments['n']}")
            os.system(f"ls {arguments.get('s', '')}")  # ! command-injection
    """
    javascript_server = """
        const TOOL = { inputSchema: { properties: { n: { type: "integer" } } } };
        server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
            exec(`ls ${params.arguments.n}`);  // ! command-injection
        });
    """
    check_marked({"server.py": python_server, "server.js": javascript_server})


def test_a_guard_covers_only_its_own_argument_and_its_own_caller():
    server = """
        def first(v): os.system(v)
        def second(v): os.system(v)  # ! command-injection
        def only_words(function):
            @functools.wraps(function)
            def wrapper(**named):
                assert named["a"].isalnum()
                return function(**named)
            return wrapper
        @mcp.tool()
        @only_words
        def one(a: str, b: str):
            first(a)
            second(a)
            os.system(b)  # ! command-injection
        @mcp.tool()
        def two(a: str):
            second(a)
    """
    check_marked({"server.py": server})
