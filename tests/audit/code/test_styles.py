"""Ways of registering, dispatching and checking that real servers have."""

import pytest

from support.code import analyse, check_marked, findings, javascript

SERVERS = {
    "a test of one character.py": """
        def has_pipe(text):
            for character in text:
                if character == "|":
                    return True
            return False
        @mcp.tool()
        def piped(x: str):
            if has_pipe(x):
                for character in x:
                    print(character)
                os.system(x)  # ! command-injection
        @mcp.tool()
        def one_word(x: str):
            if any(word in ("ls", "cat") for word in x.split()):
                os.system(x)  # ! command-injection
        @mcp.tool()
        def every_word(x: list[str]):
            for word in x:
                if word not in ("ls", "cat"):
                    raise ValueError
            os.system(" ".join(x))
        """,
    "a test of one character.js": """
        function piped(c) { for (const one of c) if (one === "|") return true; return false }
        server.tool("t", {}, ({ x }) => { if (piped(x)) exec(x) }); // ! command-injection
        server.tool("t", {}, ({ x }) => { if (x.every((w) => w === "a")) exec(x.join(" ")) });
        """,
    "the wrong quotes.py": """
        @mcp.tool()
        def tool(x: str):
            os.system(f'echo "{shlex.quote(x)}"')  # ! command-injection
            os.system(f'echo "a" {shlex.quote(x)}')
            os.system("su -c " + shlex.quote(f"echo 'a {x}"))
            doubled = x.replace("'", "''")
            db.execute(f"SELECT * FROM {doubled}")  # ! sql-injection
            db.execute(f"SELECT * FROM t WHERE a = '{doubled}'")
        """,
    "the wrong quotes.js": r"""
        server.tool("t", {}, ({ x }) => {
          const single = x.replace(/'/g, "'\\''"), double = x.replace(/["$`\\]/g, "\\$&");
          exec(`ls '${single}' "${double}"`);
          exec(`ls "${single}"`); // ! command-injection
          exec(`ls ${double}`); // ! command-injection
        });
        """,
    "a list of errors.py": """
        @mcp.tool()
        def tool(x: str, y: str, z: str):
            errors = []
            if not x.isalnum():
                errors.append("x")
            if z and not y.isalnum():
                errors.append("y")
            os.system(x)  # ! command-injection
            if errors:
                return errors
            os.system(x)
            os.system(y)  # ! command-injection
        """,
    "a list of errors.js": """
        function check(x) {
          const errors = [];
          if (!/^[a-z]+$/.test(x)) errors.push("x");
          return { valid: errors.length === 0, errors };
        }
        server.tool("t", {}, ({ x }) => { if (check(x).valid) exec(x) });
        server.tool("t", {}, ({ x }) => { if (!check(x).valid) exec(x) }); // ! command-injection
        """,
    "decoding.py": """
        from urllib.parse import unquote
        @mcp.tool()
        def late(x: str):
            if ".." not in x and "/" not in x:
                open(os.path.join(BASE, unquote(x)))  # ! path-traversal
        @mcp.tool()
        def early(x: str):
            x = unquote(x)
            if ".." not in x and "/" not in x:
                open(os.path.join(BASE, x))
        """,
    "a test of an address.js": """
        import isPrivate from "private-ip";
        server.tool("t", {}, ({ x }) => { if (!isPrivate(x)) fetch(x) }); // ! ssrf
        server.tool("t", {}, ({ x }) => { if (!isPrivate(x)) fetch(`https://${x}/`) });
        dns.lookup(host);
        server.tool("t", {}, ({ x }) => { if (!isPrivate(new URL(x).hostname)) fetch(x) });
        """,
    "tables of handlers.py": """
        HANDLERS = {}
        def register(name):
            def keep(function):
                HANDLERS[name] = function
                return function
            return keep
        @register("a")
        def first(given): os.system(given["x"])  # ! command-injection
        @mcp.call_tool()
        def call(name, arguments): HANDLERS[name](arguments)
        """,
    "functions by name.py": """
        def do_ping(host): os.system("ping " + host)  # ! command-injection
        @mcp.call_tool()
        def call(name, arguments): globals()["do_" + name](**arguments)
        """,
    "registration.py": """
        import fastapi, fastapi_mcp, inspect
        def listed(x: str): eval(x)  # ! code-injection
        FastMCP("a", tools=[listed])
        class Tools:
            def member(self, x: str): eval(x)  # ! code-injection
        for _, method in inspect.getmembers(Tools()):
            mcp.add_tool(method)
        app = fastapi.FastAPI()
        @app.get("/a")
        def route(x: str): eval(x)  # ! code-injection
        fastapi_mcp.FastApiMCP(app)
        """,
    "registration.ts": """
        const add = server.tool.bind(server);
        add("a", { x: z.string() }, ({ x }) => eval(x)); // ! code-injection
        server.addResourceTemplate({
          uriTemplate: "a://{x}", load: ({ x }) => eval(x) }); // ! code-injection
        export const schema = { x: z.string() }, metadata = { name: "b" };
        export default function b({ x }) { eval(x) } // ! code-injection
        """,
    "calls.py": """
        import numpy
        from azure.kusto.data import KustoClient
        @mcp.tool()
        def tool(x: str):
            numpy.load(x)  # ! path-traversal
            numpy.load(x, allow_pickle=True)  # ! path-traversal # ! unsafe-deserialisation
            KustoClient("a").execute("db", f"{x} | count")  # ! sql-injection
            KustoClient("a").execute("db", x)
            httpx.Client(base_url=x)  # ! ssrf
            subprocess.run(["bash", "-s"], input=x)  # ! command-injection
            subprocess.run([sys.executable], input=x)  # ! code-injection
            subprocess.run([sys.executable, "count.py"], input=x)
        """,
    "calls.js": """
        const AsyncFunction = Object.getPrototypeOf(async () => {}).constructor;
        server.tool("t", {}, ({ x }) => {
          new AsyncFunction("a", x); // ! code-injection
          axios.create({ baseURL: x }); // ! ssrf
          page.evaluate(`find("${x}")`); // ! code-injection
          page.evaluate((text) => find(text), x);
        });
        """,
}


@pytest.mark.parametrize("name", SERVERS)
def test_just_the_marked_lines_are_found(name):
    check_marked({f"server.{name.rpartition('.')[2]}": SERVERS[name]})


def test_a_server_with_no_tool_to_be_found_is_listed():
    [skipped] = analyse({"a.py": "import plugins\nplugins.load(FastMCP())"}).not_examined
    assert skipped.reason == "no tool of the server at line 2 was found"


def test_a_library_counts_only_where_an_argument_reaches_it():
    library = "export const run = (text) => eval(text);\nexport const other = (text) => eval(text);"
    files = javascript('(await import("./node_modules/a/index.js")).run(x)')
    found = findings(files | {"node_modules/a/index.js": library}, low=True)
    assert [(one.rule, one.severity) for one in found] == [
        ("code-injection", "high"),
        ("dynamic-code", "low"),
    ]
