"""Each kind of sink: with a tool's argument, and with a constant in its place."""

import pytest

from support.code import findings, javascript, python

COMMAND, OPTION, CODE = "command-injection", "argument-injection", "code-injection"
BYTES, PATH, SSRF, SQL = "unsafe-deserialisation", "path-traversal", "ssrf", "sql-injection"

FAULTY = [
    (python, COMMAND, 'os.system("ls " + x)'),
    (python, COMMAND, 'os.popen("ls %s" % x)'),
    (python, COMMAND, 'subprocess.run("ls {name}".format(name=x), shell=True)'),
    (python, COMMAND, 'subprocess.run(" ".join(["ls", x]), **{"shell": True})'),
    (python, COMMAND, 'subprocess.run(["bash", "-c", f"ls {x}"])'),
    (python, COMMAND, "subprocess.Popen(shlex.split(x))"),
    (python, COMMAND, 'await asyncio.create_subprocess_shell(f"ls {x}")'),
    (python, COMMAND, 'await asyncio.to_thread(subprocess.run, f"ls {x}", shell=True)'),
    (python, COMMAND, 'os.system("ls NAME".replace("NAME", x))'),
    (python, COMMAND, 'subprocess.run(f"ls {x}", shell=os.name == "nt")'),
    (python, COMMAND, 'subprocess.run(["ssh", "host", f"ls {x}"])'),
    (python, SQL, 'db.execute(f"-- all\\nselect a from {x}")'),
    (python, CODE, "df.query(x)"),
    (javascript, PATH, "page.screenshot({ path: x })"),
    (python, OPTION, 'subprocess.run(["git", "diff", "--stat", x])'),
    (python, OPTION, 'subprocess.run(["git", "log"] + x.split())'),
    (python, OPTION, 'await asyncio.create_subprocess_exec("rg", *[x])'),
    (python, OPTION, "git.Repo(BASE).git.log(x)"),
    (python, OPTION, 'os.system(f"git log {shlex.quote(x)}")'),
    (python, CODE, "eval(x)"),
    (python, CODE, 'exec(compile(x, "f", "exec"), {"__builtins__": {}})'),
    (python, CODE, 'subprocess.run([sys.executable, "-c", x])'),
    (python, CODE, "subprocess.run(['osascript', '-e', f'say \"{x}\"'])"),
    (python, CODE, "importlib.import_module(x)"),
    (python, BYTES, "pickle.loads(bytes.fromhex(x))"),
    (python, BYTES, "yaml.load(x, Loader=yaml.Loader)"),
    (python, PATH, "open(os.path.join(BASE, x)).read()"),
    (python, PATH, '(Path(BASE) / f"{x}.md").write_text("")'),
    (python, PATH, "Path(x).expanduser().resolve().read_bytes()"),
    (python, PATH, 'shutil.copy("a", dst=x)'),
    (python, SSRF, "requests.get(x)"),
    (python, SSRF, 'httpx.request("GET", f"https://{x}/status")'),
    (python, SSRF, 'requests.get(urljoin("https://a.test/", x))'),
    (python, SSRF, "async with httpx.AsyncClient() as c:\n    await c.post(url=x)"),
    (python, SSRF, "urllib.request.urlopen(urllib.request.Request(x))"),
    (python, SQL, "db.cursor().execute(f\"select * from t where a = '{x}'\")"),
    (python, SQL, 'q = "SELECT a FROM t"\nif x:\n    q += " ORDER BY " + x\ndb.execute(q)'),
    (javascript, COMMAND, "exec(`ls ${x}`)"),
    (javascript, COMMAND, 'await promisify(exec)("ls " + x)'),
    (javascript, COMMAND, 'spawn("ls", ["--", x], { shell: true })'),
    (javascript, COMMAND, 'spawn("sh", ["-c", x])'),
    (javascript, COMMAND, 'const [p, ...rest] = x.split(" "); spawn(p, ["--", ...rest])'),
    (javascript, COMMAND, 'require("child_process").execSync(["ls", x].join(" "))'),
    (javascript, COMMAND, "new Promise((done) => setTimeout(() => exec(`ls ${x}`, done)))"),
    (javascript, OPTION, 'const a = ["log"]; if (x) a.push(x); execFile("git", a)'),
    (javascript, CODE, 'new Function("a", `return ${x}`)'),
    (javascript, CODE, "vm.runInNewContext(x)"),
    (javascript, BYTES, 'require("node-serialize").unserialize(x)'),
    (javascript, PATH, "fs.readFile(path.join(BASE, x))"),
    (javascript, PATH, 'fs.rename("a", `${BASE}/${x}`)'),
    (javascript, SSRF, "fetch(new URL(x).toString())"),
    (javascript, SSRF, 'axios({ method: "get", url: x })'),
    (javascript, SSRF, "(await browser.newPage()).goto(x)"),
    (javascript, SQL, "db.query(`DELETE FROM t WHERE id = ${x}`)"),
]
HARMLESS = [
    (python, 'subprocess.run(["git", "commit", "-m", x])'),
    (python, 'subprocess.run(["git", "add", "--", x])'),
    (python, 'subprocess.run(["git", "log", f"--author={x}"], shell=False)'),
    (python, 'subprocess.run("cat", input=x, shell=True)'),
    (python, 'os.system({"a": "ls", "b": "pwd"}[x])'),
    (python, 'os.system(f"sleep {len(x)}")'),
    (python, "yaml.load(x, Loader=yaml.SafeLoader)"),
    (python, 'open("notes", "w").write(x)'),
    (python, 'requests.get(f"https://a.test/items/{x}", params={"q": x})'),
    (python, 'requests.get(requests.get("https://a.test", json=x).json()["next"])'),
    (python, 'db.execute("SELECT a FROM t WHERE b = ?", (x,))'),
    (python, 'o = {"a": x, "b": "ls"}\nos.system(o["b"])'),
    (python, 'x = "ls"\nos.system(x)'),
    (python, "def open(name): pass\nopen(x)"),
    (javascript, "/a/.exec(x)"),
    (javascript, 'const a = ["add"]; if (x) a.push("--", x); spawn("git", a)'),
    (javascript, "fetch(`${process.env.API}/items/${x}`)"),
    (javascript, 'const u = new URL("https://a.test"); u.searchParams.set("q", x); fetch(u)'),
    (javascript, "fetch(new URL(`/items/${x}`, BASE))"),
    (javascript, "db.query`SELECT a FROM t WHERE b = ${x}`"),
    (javascript, '{ const x = "ls"; exec(x) }'),
]


@pytest.mark.parametrize(("server", "rule", "body"), FAULTY)
def test_an_argument_is_a_finding_and_a_constant_is_none(server, rule, body):
    assert [one.rule for one in findings(server(body))] == [rule]
    assert not findings(server(f'x = "fixed";\n{body}'))


@pytest.mark.parametrize(("server", "body"), HARMLESS)
def test_harmless_uses(server, body):
    assert not findings(server(body))


@pytest.mark.parametrize(
    ("body", "severity", "cwe", "right"),
    [
        ("os.system(x)", "high", 78, "spawn"),
        ('subprocess.run(["git", x])', "high", 88, "spawn"),
        ('subprocess.run(["ls", x])', "medium", 88, "spawn"),
        ("eval(x)", "high", 94, "code"),
        ("open(x)", "medium", 22, "read"),
        ('open(x, "w")', "medium", 22, "write"),
        ("os.listdir(x)", "low", 22, "read"),
        ("requests.get(x)", "medium", 918, "network"),
        ("urllib.request.urlopen(x)", "high", 918, "network"),
        ('db.execute("select a from " + x)', "high", 89, "none"),
    ],
)
def test_severity_and_right(body, severity, cwe, right):
    [found] = findings(python(body), low=True)
    assert (found.severity, found.cwe, found.right) == (severity, cwe, right)
