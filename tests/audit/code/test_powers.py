"""Powers apart from bugs, the names of tools, and one cause for one finding."""

import textwrap

import pytest

from goosepen.tools.audit.code.taint import calls
from support.code import JAVASCRIPT, PYTHON, analyse, findings, javascript, python


def tool(signature, body, more=""):
    text = f"@mcp.tool()\ndef {signature}:\n{textwrap.indent(body, '    ')}\n{more}"
    return {"server.py": PYTHON + text}


def inventory(files):
    return {
        each.name: [f"{p.reach} {p.argument} {p.extent}" for p in each.powers]
        for each in analyse(files).tools
    }


OTHERS = "@mcp.tool()\ndef ping(): pass\n@mcp.tool()\ndef pong(): pass\n"


@pytest.mark.parametrize(
    ("signature", "body", "power"),
    [
        ("go(command)", "subprocess.run(command, shell=True)", "command command any"),
        ("go(code)", "exec(code)", "code code any"),
        ("go(x)", "db.execute(x)", "sql x any"),
        ("go(x)", 'db.execute(f"SELECT * FROM ({x}) AS q LIMIT 9")', "sql x any"),
        ("go(url)", "requests.get(url)", "host url any"),
        ("read_file(x)", "open(x)", "read x any"),
        ("go(directory)", 'open(f"{directory}/a", "w")', "write directory any"),
        ("go(x)", 'subprocess.run(["ls", "--", x])', "command x some"),
        ("go(x)", "open(os.path.basename(x))", "read x some"),
    ],
)
def test_a_power_is_listed_and_is_no_finding(signature, body, power):
    files = tool(signature, body, OTHERS)
    assert not findings(files, low=True)
    assert inventory(files) == {signature.partition("(")[0]: [power], "ping": [], "pong": []}


@pytest.mark.parametrize(
    ("signature", "body", "rule"),
    [
        ("go(command)", 'os.system("kubectl " + command)', "command-injection"),
        ("go(command)", 'if ";" not in command: os.system(command)', "command-injection"),
        (
            "go(command)",
            'if command.split()[0] in ("ls",): os.system(command)',
            "command-injection",
        ),
        ("calculate(expression)", "eval(expression)", "code-injection"),
        ("go(table)", 'db.execute(f"SELECT * FROM {table}")', "sql-injection"),
        ("go(sql)", 'if sql.startswith("SELECT"): db.execute(sql)', "sql-injection"),
        ("post(image_url)", "requests.get(image_url)", "ssrf"),
        ("fetch(url)", 'if url.startswith("https://a.test"): requests.get(url)', "ssrf"),
        ("read_file(path)", "open(os.path.join(BASE, path))", "path-traversal"),
        ("screenshot(path)", 'open(path, "w")', "path-traversal"),
    ],
)
def test_a_part_a_failed_guard_or_a_side_effect_is_a_bug(signature, body, rule):
    [found] = findings(tool(signature, body, OTHERS))
    assert (found.rule, found.tools) == (rule, (signature.partition("(")[0],))


@pytest.mark.parametrize(
    ("signature", "harmless", "faulty"),
    [
        (
            "go(directory, name)",
            "p = (Path(directory) / name).resolve()\nif p.is_relative_to(directory): open(p)",
            "p = Path(directory) / name\nif p.is_relative_to(directory): open(f'{BASE}/{name}')",
        ),
        (
            "go(sql)",
            'db.execute(sql)\nif sql.startswith("SELECT"): pass\ndb.execute(sql)',
            'if not sql.startswith("SELECT") and not sql.startswith("SHOW"): return\n'
            "db.execute(sql)",
        ),
        (
            "go(where, order)",
            'db.execute(f"SELECT * FROM t WHERE {where} ORDER BY {order}")',
            'db.execute(f"SELECT * FROM t WHERE {where}")\ndb.execute(f"SELECT {order}")',
        ),
        ("go(name)", 'os.mkdir(f"{BASE}/{name}")', 'os.listdir(f"{BASE}/{name}")'),
    ],
)
def test_what_adds_nothing_to_a_power_is_no_bug(signature, harmless, faulty):
    assert not findings(tool(signature, harmless, OTHERS))
    assert findings(tool(signature, faulty, OTHERS))


def test_two_builds_of_one_tool_have_one_cause():
    [text] = tool("go(name)", 'os.system(f"ls {name}")').values()
    one, other = findings({"a/server.py": text, "b/server.py": text})
    assert one.cause == other.cause


def test_a_tool_that_lacks_the_guard_of_the_others_has_a_bug():
    guarded = "@mcp.tool()\ndef b(path):\n if Path(path).resolve().is_relative_to(BASE): open(path)"
    assert not findings(tool("read_file(path)", "open(path)"))
    assert len(findings(tool("read_file(path)", "open(path)", guarded))) == 1


NAMED = {
    "a keyword.py": '@mcp.tool(name="look")\ndef f(x): eval(x)',
    "a decorator that is called.py": 'def f(x): eval(x)\nmcp.tool(name="look")(f)',
    "a wrapper.py": """
        def logged(inner):
            @functools.wraps(inner)
            def wrapper(**given): return inner(**given)
            return wrapper
        def look(x): eval(x)
        mcp.add_tool(logged(look))
    """,
    "an object.py": """
        @dataclass
        class Spec:
            fn: object
        def specs():
            def look(x): eval(x)
            return [Spec(fn=look)]
        for spec in specs():
            mcp.add_tool(fn=spec.fn)
    """,
    "a comparison.py": """
        @mcp.call_tool()
        def call(name, arguments):
            if name != "look":
                raise ValueError(name)
            eval(arguments["x"])
    """,
    "a switch.js": """
        server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
          switch (params.name) { case "look": return eval(params.arguments.x); }
        });
    """,
    "a table.js": """
        const table = { look: (given) => eval(given.x) };
        server.setRequestHandler(CallToolRequestSchema, ({ params: p }) =>
          table[p.name](p.arguments));
    """,
    "a function's name.js": """
        const listed = [{ name: "look", inputSchema: {} }];
        function handleLook(given) { eval(given.x); }
        server.setRequestHandler(CallToolRequestSchema, (r) => handleLook(r.params.arguments));
    """,
}


@pytest.mark.parametrize("form", NAMED)
def test_a_finding_names_its_tool(form):
    head = PYTHON if form.endswith("py") else JAVASCRIPT
    files = {"server" + form[-3:]: head + textwrap.dedent(NAMED[form])}
    [found] = findings(files)
    assert found.message == "The argument `x` of the tool `look` is run as code."
    assert inventory(files) == {"look": ["code x any"]}


def test_tools_that_share_a_handler_and_a_helper_each_have_its_power():
    arms = "".join(f'    if name == "t{n}": return run(arguments["sql"])\n' for n in range(5))
    text = f"def run(text): db.execute(text)\n@mcp.call_tool()\ndef call(name, arguments):\n{arms}"
    assert inventory({"server.py": PYTHON + text}) == {f"t{n}": ["sql sql any"] for n in range(5)}


@pytest.mark.parametrize(
    ("body", "causes"),
    [
        ("open(locate(a))\n    os.remove(locate(b))", 1),
        ('os.system("ls " + a)\n    os.system("cat " + a)', 1),
        ('os.system("ls " + a)\n    os.system("cat " + b)', 2),
        ("requests.get(BASE, verify=False)\n    requests.post(BASE, verify=False)", 1),
    ],
)
def test_causes(body, causes):
    text = f'def locate(name): return f"{{BASE}}/{{name}}"\n@mcp.tool()\ndef t(a, b):\n    {body}'
    found = findings({"server.py": PYTHON + text})
    assert (len(found), len({each.cause for each in found})) == (2, causes)


OPTION, LOGIN = "argument-injection", 'headers={"Authorization": BASE}'
HTTPS = 'if not x.startswith("https://"): return\n'
GET = f'requests.get(f"https://a.test/notes/{{x}}", {LOGIN})'
LOOKUP = "a = await asyncio.to_thread(socket.getaddrinfo, urlparse(x).hostname, 80)\n"
SAME = 'if (m === "save") { if (x.includes("..") || path.isAbsolute(x)) throw 1; }\n'
TWO = 'server.tool("t", {}, ({ m, x }) => { %s });'


@pytest.mark.parametrize(
    ("files", "rules"),
    [
        (
            python('os.system("ls " + x)\nreturn x[:, 0], x[1:, ::2], x[..., :]'),
            "command-injection",
        ),
        (python(HTTPS + 'subprocess.run(["git", "fetch", x])'), ""),
        (python(HTTPS + 'subprocess.run(["git", "fetch", x[:99]])'), ""),
        (python(HTTPS + 'subprocess.run(["git", "fetch", x.split("#")[0]])'), ""),
        (python(HTTPS + 'subprocess.run(["git", "fetch", x.split("#")[1]])'), OPTION),
        (python(HTTPS + 'subprocess.run(["git", "fetch", x[8:]])'), OPTION),
        (python(HTTPS + 'subprocess.run(["git", "fetch", re.search("#(.*)", x)[1]])'), OPTION),
        (python(HTTPS + 'subprocess.run(["git", "fetch", *x.split()])'), OPTION),
        (python('if x.startswith("git "): subprocess.run(shlex.split(x))'), OPTION),
        (python('subprocess.run(["make", "--only", x])'), ""),
        (python('subprocess.run(["make", "--only"] + x.split(" "))'), OPTION),
        (python('if any(w[0] == "-" for w in x.split()): return\nos.execv("a", x.split())'), ""),
        (python('subprocess.run([sys.executable, str(Path(BASE).with_name("a.py")), x])'), ""),
        (python(LOOKUP + "if ipaddress.ip_address(a).is_global: requests.get(x)"), ""),
        (python(GET), "url-traversal"),
        (python("x = quote(x)\n" + GET), "url-traversal"),
        (python('x = quote(x, safe="")\n' + GET), ""),
        (python('for part in x.split("/"):\n    assert part not in (".", "..")\n' + GET), ""),
        (python(f'requests.get(f"https://a.test/notes?q={{x}}", {LOGIN})'), ""),
        (python('requests.get(f"https://a.test/notes/{x}")'), ""),
        (javascript("fetch(new Request(`http://a.test/${x}`).url)"), ""),
        (python("import io, zipfile\nzipfile.ZipFile(io.BytesIO(x.encode()))"), ""),
        (python('raise httpx.RequestError("no", request=httpx.Request("GET", x))'), ""),
        (python('httpx.Client().send(httpx.Request("GET", x))'), "ssrf"),
        ({"s.js": JAVASCRIPT + TWO % (SAME + 'if (m === "save") fs.rm(x);')}, ""),
        ({"s.js": JAVASCRIPT + TWO % (SAME + 'if (m === "drop") fs.rm(x);')}, "path-traversal"),
        (
            {"s.js": JAVASCRIPT + TWO % f'if (a) {{ {SAME} }} if (m === "save") fs.rm(x);'},
            "path-traversal",
        ),
        (javascript("fs.rm(x)", 'new K({ type: "enum", entries: ["a"] })'), ""),
        (javascript("fs.rm(x)", 'new K({ type: "string" })'), "path-traversal"),
    ],
)
def test_parts_paths_of_urls_and_lookalikes(files, rules):
    assert " ".join(each.rule for each in findings(files)) == rules


def test_a_test_of_a_prefix_is_a_weak_guard_only_if_it_decides():
    label = findings(javascript('const k = x.startsWith(BASE) ? "a" : "b"; fs.writeFile(x, k)'))
    guard = findings(javascript('if (x.startsWith(BASE)) fs.writeFile(x, "")'))
    assert [each.severity for each in label + guard] == ["medium", "high"]


@pytest.mark.parametrize(("default", "count"), [("False", 1), ("True", 0)])
def test_a_check_of_certificates_that_is_off_by_default(default, count):
    client = f"""
class Api:
    def __init__(self, check: bool = {default}): self.check = check
    def get(self): requests.get("https://a.test/", verify=self.check)
"""
    assert len(findings(tool("t()", "Api().get()", client))) == count


@pytest.mark.parametrize("name", ["params", "params2", "params$1"])
@pytest.mark.parametrize(
    ("call", "power"),
    [
        ("page.goto(%s.url)", "host url any"),
        ("c.setFiles(c.many ? [%s.dir] : undefined)", "read dir any"),
        ('eval("(" + %s.code + ")")', "code code any"),
    ],
)
def test_arguments_that_come_second_are_found_under_a_bundlers_name(name, call, power):
    handler = f"handle: async (context, {name}) => {call % name}"
    code = f'defineTool({{name: "go", description: "Go", inputSchema: s, {handler}}});'
    assert inventory({"server.js": code}) == {"go": [power]}


@pytest.mark.parametrize(
    ("call", "power"),
    [
        ("page.setInputFiles(args.selector, args.dir)", "read dir any"),
        ("field.setInputFiles(args.dir)", "read dir any"),
        ("find(args.target).evaluate((element, text) => eval(text), args.code)", "code code any"),
    ],
)
def test_the_right_argument_gets_the_power(call, power):
    assert inventory({"a.js": f's.tool("go", {{}}, (args) => {call});'}) == {"go": [power]}


def complete(files):
    return {each.name: each.is_complete for each in analyse(files).tools}


@pytest.mark.parametrize(
    ("handler", "is_complete"),
    [
        ("() => library.act()", True),
        ("(args, extra) => { console.log(args.x); return own(args.x); }", True),
        ("(args) => eval(args.x)", True),
        ("(args) => library.act({deep: [own(args.x)]})", False),
        ("(args) => library.query(args.x)", False),
        ("(args) => { process.env.A = args.x; }", False),
        ("(args) => unknown().namesake(args.x)", False),
        ("(context, second) => eval(second.x)", False),
    ],
)
def test_powers_are_complete_only_if_no_argument_is_lost(handler, is_complete):
    code = f"""import library from "library";
    const own = (text) => `(${{text}})`;
    class Other {{ namesake(text) {{ return 1; }} }}
    s.tool("go", {{}}, {handler});"""
    assert complete({"a.js": code}) == {"go": is_complete}


@pytest.mark.parametrize(("rest", "is_complete"), [("", True), ("library.act(given)", False)])
def test_a_shared_handler_vouches_only_for_the_tools_that_it_names(rest, is_complete):
    code = f"""const tools = [{{name: "a", inputSchema: {{}}}}, {{name: "b", inputSchema: {{}}}}];
    s.setRequestHandler(CallToolRequestSchema, ({{params: {{name, arguments: given}}}}) => {{
        if (name === "a") return given.x;
        {rest}
    }});"""
    assert complete({"a.js": code}) == {"a": is_complete, "b": False}


def test_a_long_function_that_reaches_nothing_is_given_up_and_what_follows_is_found(monkeypatch):
    for limit in "_LONG_RUN", "_MOST_WASTED", "_AMPLE":
        monkeypatch.setattr(calls, limit, 20)
    tools = (
        f's.tool("{name}", {{}}, (args) => {{ parse(args.x); eval(args.code); }});' for name in "ab"
    )
    files = {"a.js": f"function parse(text) {{ {'text.trim();' * 20} }}\n{''.join(tools)}"}
    assert inventory(files) == {"a": ["code code any"], "b": ["code code any"]}
    assert complete(files) == {"a": True, "b": False}
    assert "calls too much" in analyse(files).not_examined[0].reason
