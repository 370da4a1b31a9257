"""The ways to register a handler, and the ways from it to a call."""

import pytest

from support.code import check_marked, findings

SERVERS = {
    "python's registrations": {
        "server.py": """
            @mcp.resource("notes://{name}")
            def a(name): open(f"notes/{name}")  # ! path-traversal
            @mcp.prompt
            def b(topic): os.system(topic)  # ! command-injection
            def c(v): os.system(v)  # ! command-injection
            def d(v): os.system(v)  # ! command-injection
            def e(v): os.system(v)  # ! command-injection
            def never(v): os.system(v)
            mcp.add_tool(c)
            mcp.tool(name="d")(d)
            for function in [e]:
                mcp.tool()(function)
            @mcp.read_resource()
            def f(uri): open(uri.path)  # ! path-traversal
            async def g(ctx, params): eval(params.arguments["v"])  # ! code-injection
            Server("s", on_call_tool=g)
            class Tools:
                def __init__(self): mcp.tool(self.h)
                def h(self, v): os.system(v)  # ! command-injection
            class Lister(BaseTool):
                def run(self, v): os.system(v)  # ! command-injection
        """
    },
    "python's dispatch": {
        "server.py": """
            class Handler:
                def run_tool(self, args): raise NotImplementedError
            class One(Handler):
                def run_tool(self, args): os.system(args["a"])  # ! command-injection
            class Api:
                def tool_a(self, v): os.system(v)  # ! command-injection
                def other(self, v): os.system(v)
            def by_table(v, w="ls"): os.system(v)  # ! command-injection
            TABLE, HANDLERS = {"t": by_table}, {}
            def add(handler: Handler): HANDLERS[handler.name] = handler
            add(One())
            @mcp.call_tool()
            async def call(name, arguments):
                HANDLERS.get(name).run_tool(arguments)
                TABLE[name](**arguments)
                getattr(Api(), f"tool_{name}")(arguments["v"])
                match name:
                    case "a": eval(arguments["a"])  # ! code-injection
        """
    },
    "python's classes and files": {
        "server.py": """
            from pkg import Store, jobs
            from pkg.jobs import *
            store = Store()
            @mcp.tool()
            async def tool(x: str, ctx: Context):
                store.load(x)
                jobs.Job(x, "ls").start()
                starred(x)
                ctx.request_context.lifespan_context.store.drop_table(x)
                await asyncio.get_running_loop().run_in_executor(None, jobs.later, x)
                for line in jobs.lines(x):
                    os.system(line)  # ! command-injection
        """,
        "pkg/__init__.py": "from .store import Store",
        "pkg/store.py": """
            import httpx
            class Base:
                def __init__(self): self.http = httpx.Client()
                def load(self, v): self.send(v)
            class Store(Base):
                def send(self, v): self.http.get(v)  # ! ssrf
                def load(self, v): super().load(v)
                def drop_table(self, v): self.c.execute(f"DROP TABLE {v}")  # ! sql-injection
        """,
        "pkg/jobs.py": """
            from dataclasses import dataclass
            from os import system as run
            @dataclass
            class Job:
                theirs: str
                ours: str
                @property
                def line(self): return "ls " + self.theirs
                def start(self):
                    run(self.ours)
                    run(self.line)  # ! command-injection
            def starred(v): run(v)  # ! command-injection
            def later(v): run(v)  # ! command-injection
            def lines(v): yield from [v]
        """,
    },
    "state, switches and loops": {
        "server.py": """
            kept = None
            def run(words, shell=False):
                if shell:
                    os.system(" ".join(words))
            @mcp.tool()
            def use():
                os.system(kept)  # ! command-injection
            @mcp.tool()
            def keep(x: str):
                global kept
                kept = x
                run(["ls", x])
                first = True
                for _ in range(2):
                    if not first:
                        eval(x)  # ! code-injection
                    first = False
                try:
                    return work()
                except OSError:
                    open(x)  # ! path-traversal
        """
    },
    "javascript's registrations": {
        "server.ts": """
            server.registerTool("a", { inputSchema: { v: z.string(), n: z.number() } }, (a) => {
                exec(`ls ${a.n}`);
                exec(a.v as string);  // ! command-injection
            });
            server.resource("b", template, (uri, { id }) => fs.readFile(id));  // ! path-traversal
            server.prompt("c", { v: z.string() }, ({ v }) => eval(v));  // ! code-injection
            server.addTool({
                name: "d", description: "", parameters: z.object({ v: z.string() }),
                execute: async (args) => exec(args.v),  // ! command-injection
            });
            function register(name, handler) { server.tool(name, {}, (a) => handler(a)); }
            register("e", (a) => exec(a.v));  // ! command-injection
            register("f", withAuth((a) => exec(a.v)));  // ! command-injection
            const all = { g: (a) => exec(a.v) };  // ! command-injection
            Object.entries(all).forEach(([name, handler]) => server.tool(name, handler));
            class H extends MCPTool {
                async execute(input) { exec(input.v); }  // ! command-injection
            }
            server.setRequestHandler(ListToolsRequestSchema, (r) => exec(r.params.arguments.v));
            function rpc(message) {
                if (message.method === "tools/call")
                    exec(message.params.arguments.v);  // ! command-injection
            }
        """
    },
    "typescript's classes and files": {
        "server.ts": """
            import { Git, helpers } from "./lib/index.js";
            import fallback from "./lib/git";
            const Args = z.object({ ref: z.string(), depth: z.number() });
            class App {
                private handlers = new Map();
                constructor(private git: Git) {
                    this.handlers.set("x", this.other.bind(this));
                    server.setRequestHandler(CallToolRequestSchema, (r) => this.call(r));
                }
                other(a) { eval(a.v); }  // ! code-injection
                async call(request) {
                    const { name, arguments: args = {} } = request.params;
                    const parsed = Args.safeParse(args);
                    if (!parsed.success) throw new Error();
                    exec(`ls ${parsed.data.depth}`);
                    await this.git.show({ ...parsed.data });
                    this.handlers.get(name)?.(args);
                    helpers.read(args.names);
                    Promise.resolve(args.v).then(fallback);
                }
            }
            new App(new Git());
        """,
        "lib/index.ts": 'export * from "./git.js"; export * as helpers from "./helpers.js";',
        "lib/git.ts": """
            import * as cp from "child_process";
            export class Git {
                show({ ref }) { return this.#run("show", ref); }
                #run(...words) { cp.spawn("git", words); }  // ! argument-injection
            }
            export default function (v) { cp.exec(v); }  // ! command-injection
        """,
        "lib/helpers.ts": """
            import { readFileSync } from "fs";
            export const read = (names) => names.map((n) => readFileSync(n));  // ! path-traversal
        """,
    },
    "compiled": {
        "index.js": """
            const run_1 = require("./run"), other = require("./other");
            server.tool("t", {}, (a) => __awaiter(void 0, void 0, void 0, function* () {
                yield (0, run_1.run)(a.v);
                new other().go(a.v);
            }));
        """,
        "run.js": """
            exports.run = void 0;
            const cp = __importDefault(require("child_process"));
            const run = (v) => cp.default.exec(v);  // ! command-injection
            exports.run = run;
        """,
        "other.js": """
            module.exports = class { go(v) { eval(v); } };  // ! code-injection
        """,
    },
    "bundled and minified": {
        "index.js": """
            var e={};__export(e,{string:()=>q,object:()=>q,enum:()=>q,number:()=>q});var q;
            import{exec as a}from"child_process";import{promisify as b}from"util";var c=b(a),d;
            var import_cross_spawn2=__toESM(require_cross_spawn(),1);
            var init=__esm(()=>{d=class{async f(t,n){await c(`ls ${n}`);
            await c(`ls ${t}`),  // ! command-injection
            (0,import_cross_spawn2.default)("git",[t])}}});  // ! argument-injection
            function g(t,n){t.tool("t",{v:e.string(),n:e.number()},r=>n.f(r.v,r.n))}g(s,new d);
        """
    },
}


@pytest.mark.parametrize("name", SERVERS)
def test_servers(name):
    check_marked(SERVERS[name])


def test_the_steps_go_from_the_source_to_the_sink():
    files = {
        "a.py": 'import b\n@mcp.tool()\ndef t(é, name):\n    line = "ls " + name\n    b.go(line)',
        "b.py": "import os\ndef go(line):\n    os.system(line)",
    }
    [found] = findings(files)
    assert [(s.place.path, s.place.line, s.place.column, s.note) for s in found.steps] == [
        ("a.py", 3, 10, "the tool argument `name`"),
        ("a.py", 4, 12, "is put into a longer text"),
        ("a.py", 5, 5, "goes into `go`"),
        ("b.py", 3, 5, "reaches a shell command"),
    ]
    assert found.place == found.steps[-1].place and found.place.snippet == "os.system(line)"


def test_one_call_is_one_finding_that_names_each_argument():
    [found] = findings({"a.py": "import os\n@mcp.tool()\ndef t(a, b): os.system(a + b)"})
    assert found.message == "The argument `a` of the tool `t` reaches a shell command (also `b`)."


def test_a_handler_in_a_test_is_a_low_finding():
    files = {"tests/test_a.py": "@mcp.tool()\ndef t(a): eval(a)"}
    assert [found.severity for found in findings(files, low=True)] == ["low"]
