"""The sources, sinks and guards, as data.

A name is spelt as in `imports.dotted`, with "()" for the result of a call, and `{a,b}` for either.
"*.name" is a method of anything that the audited code does not define.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from goosepen.tools.audit.code.taint import facts as fx
from goosepen.tools.audit.findings import Reach


def _expand(pattern: str) -> Iterator[str]:
    if match := re.search(r"\{([^{}]*)\}", pattern):
        for option in match[1].split(","):
            yield from _expand(pattern[: match.start()] + option + pattern[match.end() :])
    else:
        yield pattern


def names(patterns: str) -> frozenset[str]:
    return frozenset(name for pattern in patterns.split() for name in _expand(pattern))


# Sources

# Decorators and methods that register a handler, and what its arguments are then called.
REGISTERING = {
    **dict.fromkeys(names("tool {add,register,call}_tool {add,register,define}Tool"), "tool"),
    **dict.fromkeys(names("from_function registerToolTask registerAppTool"), "tool"),
    **dict.fromkeys(names("prompt {add,get}_prompt {add,register}Prompt"), "prompt"),
    **dict.fromkeys(names("resource read_resource add_resource_fn registerResource"), "resource"),
}
SERVERS = names("FastMCP MCPServer McpServer")
ROUTE_SERVERS = names("FastApiMCP from_fastapi")  # they make a tool of each HTTP route
ROUTES = names("get post put patch delete api_route")
# Their handlers take a name and a dict of arguments.
DISPATCHING = names("call_tool get_prompt")
OWN_DECORATOR = re.compile(r"(?!list)(?:\w+_)?tool|tool_(?:handler|def\w*)")
# The requests that carry arguments, by a word in the name of their schema, class or keyword.
REQUESTS = {"calltool": "tool", "getprompt": "prompt", "readresource": "resource"}
RPC_METHODS = {"tools/call": "tool", "prompts/get": "prompt", "resources/read": "resource"}
REQUEST_KEYS = names("on_{call_tool,get_prompt,read_resource} request_handlers")
# An object or class with one of each of these defines a tool.
HANDLER_KEYS = names("handler handle execute run logic callback cb invoke fn func call load")
SCHEMA_KEYS = names(
    "inputSchema input_schema schema parameters params {params,args,zod}Schema args"
)
TOOL_METHODS = names("execute run _run _arun run_tool handle handler apply call invoke")
HANDLING = re.compile(r"(?i)tool|handle|exec|^(?:run|call|invoke|apply|process)$")
# The SDK's own handlers, in a bundle, only pass the arguments on to the registered ones.
SDK_FIELDS = names("_registered{Tools,Prompts,Resources}")
CONTEXTS = re.compile(r"\w*Context|Depends|Current\w+")
TLS_SWITCHES = names(
    "verify verify_{ssl,certs,mode} ssl ssl_verify check_hostname cert_reqs rejectUnauthorized"
    " strictSSL NODE_TLS_REJECT_UNAUTHORIZED PYTHONHTTPSVERIFY ignoreHTTPSErrors"
    " ignore_https_errors tlsAllowInvalidCertificates"
)
WATCHED = (
    HANDLER_KEYS | REQUEST_KEYS | TLS_SWITCHES | names("properties CallToolRequest inputSchema")
)


# Sinks


class Sink(NamedTuple):
    """`places` are positions and keywords; "this" is the receiver."""

    kind: str
    places: tuple[int | str, ...]


_VERBS = "{get,post,put,patch,delete,head,options}"
_CLIENTS = (
    "{requests,requests.Session(),requests.session(),httpx,httpx.Client(),httpx.AsyncClient(),"
    "aiohttp,aiohttp.ClientSession(),urllib3,urllib3.PoolManager(),curl_cffi.requests,"
    "curl_cffi.requests.Session(),curl_cffi.requests.AsyncSession(),cloudscraper.create_scraper()}"
)
_FILE = "file path filename filepath file_path fp name filepath_or_buffer path_or_buf io"
_SINKS = [
    # A command line for a shell.
    (
        "shell",
        "0 cmd command",
        """os.{system,popen} subprocess.get{,status}output asyncio.create_subprocess_shell
        asyncio.subprocess.create_subprocess_shell child_process.exec{,Sync} shelljs.exec
        child-process-promise.exec sudo-prompt.exec invoke.run fabric.Connection().{run,sudo}
        *.{execSync,exec_command,execCommand} ssh2.Client().exec""",
    ),
    # A list of words, or a command line if `shell` is on.
    (
        "argv",
        "0 args cmd command",
        """subprocess.{run,Popen,call,check_call,check_output} anyio.{run,open}_process
        trio.run_process pty.spawn Bun.spawn{,Sync}""",
    ),
    ("words", "0 command", "pexpect.{spawn,run} execa.execaCommand{,Sync} execa.command{,Sync}"),
    # A program, then its arguments.
    (
        "program",
        "0",
        """child_process.{spawn,execFile}{,Sync} child_process.fork cross-spawn{,.spawn,.sync}
        execa{,.execa,.execaSync,.sync} node-pty.spawn nano-spawn tinyexec.{x,exec} Deno.Command
        spawn-rx.spawnPromise *.{spawnSync,execFileSync,execFile} os.{execv,execvp,execve}
        os.{execl,execlp,posix_spawn,posix_spawnp} asyncio{,.subprocess}.create_subprocess_exec""",
    ),
    (
        "git",
        "0 1 rev url",
        """git.Repo().{iter_commits,blame} git.Repo.clone_from git.Repo().remote().{fetch,pull,push}
        simple-git{,.simpleGit}().{raw,clone,checkout,diff,show,fetch,pull,push,merge,rebase}
        simple-git{,.simpleGit}().{log,reset,branch,tag,listRemote,revparse,diffSummary}""",
    ),
    (
        "code",
        "0 source code expr",
        """eval exec vm.{runInContext,runInNewContext,runInThisContext,Script,compileFunction}
        vm2.{VM,NodeVM}().run runpy.run_{path,module} importlib.import_module __import__ import
        require pandas.eval numexpr.evaluate sympy.{sympify,parse_expr} jinja2.Template
        sympy.parsing.sympy_parser.parse_expr jinja2.Environment().from_string ejs.render
        flask.render_template_string pug.{render,compile} run-applescript.runAppleScript""",
    ),
    ("code", "0 1 2 3", "Function AsyncFunction"),
    (
        "bytes",
        "0 data file stream f",
        """{pickle,_pickle,cPickle,dill,cloudpickle,marshal}.load{,s} pickle.Unpickler shelve.open
        jsonpickle.decode joblib.load pandas.read_pickle yaml.{unsafe_load,load}{,_all} torch.load
        node-serialize.unserialize serialize-to-js.deserialize funcster.deepDeserialize
        numpy.load""",
    ),
    ("open", f"0 {_FILE}", "open {io,codecs,aiofiles,gzip,bz2,os,tarfile}.open anyio.open_file"),
    ("open", "0", "fs.open{,Sync} zipfile.ZipFile"),
    ("open", "this", "*.open"),
    ("read", "this", "*.{read_text,read_bytes}"),
    ("write", "this", "*.{write_text,write_bytes,unlink,rmdir,touch,chmod,symlink_to,rename}"),
    ("list", "this", "*.{iterdir,glob,rglob}"),
    ("folder", "this", "*.mkdir"),
    (
        "read",
        f"0 {_FILE} src",
        """fs.{readFile,readJson,readJSON,copyFile,cp,copy}{,Sync} fs.createReadStream Bun.file
        Deno.read{,Text}File *.{readFileSync,createReadStream} shutil.copy{,2,file,tree}
        pandas.read_{csv,excel,json,parquet,table,feather} polars.{read,scan}_{csv,parquet}
        openpyxl.load_workbook docx.Document pptx.Presentation PIL.Image.open cv2.imread
        {fitz,pymupdf,pdfplumber}.open {pypdf,PyPDF2}.PdfReader numpy.load xlsx.readFile sharp
        *.{add_picture,upload_file,uploadFile} markitdown.MarkItDown().convert{,_local}
        pandas.ExcelFile xlrd.open_workbook nbformat.read lxml.etree.parse pypandoc.convert_file
        xml.etree.ElementTree.parse {librosa,torchaudio}.load soundfile.read""",
    ),
    ("write", "path", "*.{screenshot,pdf}"),
    ("read", "0 files", "*.{set_files,setFiles,set_input_files,setInputFiles}"),
    (
        "write",
        f"0 {_FILE} src",
        """fs.{writeFile,appendFile,outputFile,writeJson,unlink,rm,rmdir,remove,truncate}{,Sync}
        fs.{rename,move,chmod,chown,emptyDir}{,Sync} fs.createWriteStream Bun.write rimraf{,.rimraf}
        Deno.{writeFile,writeTextFile,remove} *.{writeFileSync,appendFileSync,createWriteStream}
        os.{remove,unlink,rmdir,rename,replace,chmod,chown,truncate} shutil.{rmtree,move}
        aiofiles.os.remove git.Repo.init sqlite3.connect cv2.imwrite numpy.save
        shutil.make_archive pandas.ExcelWriter xlsxwriter.Workbook
        *.{save,savefig,to_csv,to_excel,to_parquet,extractall,toFile,saveAs}""",
    ),
    (
        "write",
        "1 dst to_path filename",
        """fs.{rename,move,copyFile,cp,copy,symlink,link}{,Sync} os.{rename,replace,symlink,link}
        shutil.{copy,copy2,copyfile,copytree,move,unpack_archive} urllib.request.urlretrieve
        git.Repo.clone_from xlsx.writeFile""",
    ),
    ("read", "0 items", "git.Repo().index.add"),  # unlike git itself, it takes any path
    ("list", f"0 {_FILE}", "os.{listdir,scandir,walk} glob.{glob,iglob} fs.readdir{,Sync}"),
    ("folder", f"0 {_FILE}", "os.{mkdir,makedirs} fs.{mkdir,ensureDir,mkdirp}{,Sync}"),
    (
        "url",
        "0 url uri",
        f"""{_CLIENTS}.{_VERBS} aiohttp.ClientSession().ws_connect websockets.connect
        {{axios,axios.create(),got,got.got,ky,superagent,needle,request}}{{,.{_VERBS},.request}}
        fetch {{node-fetch,cross-fetch,isomorphic-fetch}}{{,.fetch}} undici.{{fetch,request,stream}}
        ofetch.ofetch {{http,https}}.{{get,request}} WebSocket ws{{,.WebSocket}} jsdom.JSDOM.fromURL
        trafilatura.fetch_url newspaper.Article""",
    ),
    ("url", "1 url", f"{_CLIENTS}.{{request,stream}}"),
    ("url", "0", "httpx.{,Async}Client().send"),
    ("url", "base_url", "httpx.{,Async}Client aiohttp.ClientSession"),
    ("url", "baseURL prefixUrl", "axios.create {got,ky}.extend ky.create"),
    # These open file: URLs too.
    (
        "any url",
        "0 url uri",
        """urllib.request.{urlopen,urlretrieve} urllib.request.build_opener().open feedparser.parse
        *.{goto,convert_uri,convert_url,arun} selenium.webdriver.{Chrome,Firefox}().get""",
    ),
    (
        "sql",
        "0 sql query operation statement text",
        """*.{execute,executemany,executescript,exec_driver_sql,execute_query,query,query_df,raw}
        *.{prepare,exec,run,all,get,each,fetch,fetchrow,fetchval,fetch_all,fetch_one,command,sql}
        *.{unsafe,$queryRawUnsafe,$executeRawUnsafe,any,none,one,many} pandas.read_sql{,_query}""",
    ),
    ("sql", "1 query", "azure.kusto.data{,.aio}.KustoClient().execute{,_query,_mgmt}"),
]


def _sinks() -> dict[str, list[Sink]]:
    found: dict[str, list[Sink]] = {}
    for kind, places, patterns in _SINKS:
        sink = Sink(kind, tuple(int(one) if one.isdigit() else one for one in places.split()))
        for name in names(patterns):
            found.setdefault(name, []).append(sink)
    return found


SINKS = _sinks()
GIT_COMMAND = re.compile(r"git\.(?:Repo[\w.]*\(\)\.git|(?:cmd\.)?Git\(\))\.(\w+)")
# What an HTTP client of unknown make is called.
CLIENT = re.compile(r"_*(?:(?:http|async|api)_?)?(?:client|session|http|axios\w*)", re.IGNORECASE)
PAGE = re.compile(r"(?i)(?:page|frame|driver)$")
PAGE_METHODS = names("evaluate{,Handle,_handle} execute{_script,Script}")
DATA_FRAME = re.compile(r"^(?:\w+_)?df |pandas\.\w+\(\)")
CLIENT_METHODS = names(_VERBS)
DATABASE = re.compile(
    r"cur(?:sor)?$|conn|^_?db$|database|pool|sql|duckdb|psycopg|asyncpg|^pg\b|clickhouse|knex",
    re.IGNORECASE,
)
STATEMENT = re.compile(
    r"^(?:[\s(.]|--[^\n]*\n)*(?i:select|insert|update|delete\s+from|create|drop|alter|truncate|pragma|describe|desc"
    r"|show|use|explain|with|grant|call|set|copy|attach|analyze|merge|match)\s(?!-[a-z])"
    r"|\b(?:WHERE|FROM|ORDER BY|LIMIT|VALUES)\s|(?is:\bselect\s.*\sfrom\s)"
)
# Programs that run the word after one of their options.
INTERPRETERS = {
    **dict.fromkeys(names("sh bash zsh dash ksh fish cmd powershell pwsh su"), "shell"),
    **dict.fromkeys(names("python python3 node ruby perl php osascript Rscript lua bun"), "code"),
}
OWN_PROGRAMS = {"sys.executable": "python", "process.execPath": "node"}
REMOTE_SHELLS = names("ssh adb")  # they give a command line to a shell elsewhere
SCRIPT_OPTIONS = names("-c -lc -ic /c /C -e -r -Command -command --eval")
# Programs with an option that runs a command or writes a file.
POWERFUL = names("git hg svn ssh scp rsync tar zip find curl wget sed awk rg fd make yt-dlp nmap")
# Options that take no value, so that the next word is read as an option again.
SWITCH = re.compile(
    r"--(?:no-[\w-]+|with-[\w-]+|[\w-]+-only|[\w-]+=.*|all|force|quiet|silent|verbose|json|hard|soft"
    r"|mixed|stat|cached|staged|oneline|porcelain|recursive|global|dry-run|yes|rm|detach|tags|prune"
    r"|patch|verify|short|bare|delete|list|graph|location|ignore-case|hidden)|-(?:[0-9]+|[qvy]|[lr][a-z]+)"
)
END_OF_OPTIONS = names("-- --end-of-options")
BARE_GETS = names("{requests,httpx,axios,got,ky,http,https}.get fetch node-fetch undici.fetch")
WITH_RIGHTS = names("headers auth cookies method")


# Powers

# The names of an argument, and of a tool, that say that it is meant to reach anything of a kind.
_FILES = (
    r"path|file|dir|folder|workbook|document",
    r"file|\bdir|folder|path|parse|convert|analy[sz]e|transcribe|lint|^(?:read|write|ls)$",
)
_PURPOSES: dict[Reach, tuple[str, str]] = {
    "command": (
        r"\b(?:command|cmd|script|program|executable|shell|arg|argument|argv|flag|option)s?\b",
        r"\b(?:shell|terminal|bash|command)\b|^(?:run|exec|execute)$",
    ),
    "code": (r"\b(?:code|script|source|snippet|python|javascript|js)\b", r"\b(?:repl|code)\b"),
    "page": ("", ""),
    "sql": ("", ""),
    "host": (
        r"^(?:ur[li]|link)s?$",
        r"fetch|brows|navigat|crawl|scrap|download|\b(?:urls?|http|request|web\w*|visit)\b",
    ),
    "read": _FILES,
    "write": _FILES,
}
PURPOSES = {reach: tuple(map(re.compile, pair)) for reach, pair in _PURPOSES.items()}
FOLDER = re.compile(r"\b(?:dir|directory|folder|cwd|repo|root)\b")  # for a tool to work in
SQL_TEXT = re.compile(
    r"(?i)(?:sql|query|queries|statements?|where|clause)$"
)  # an argument that is SQL
URL_PATH = re.compile(r"(?i)(?:^|\.)(?:path|endpoint|route|ur[li])$")  # one that is a URL's path


# Guards

# What a function makes of its argument: (the view of it, what it is then harmless as).
_CONVERSIONS: list[tuple[fx.View | None, int, str]] = [
    (
        None,
        0,
        """str String os.fspath os.path.{expanduser,expandvars,normcase} Object.freeze dict list set
        tuple sorted reversed frozenset iter copy.{copy,deepcopy} structuredClone Array.from
        Promise.{resolve,all,race,any} asyncio.{wait_for,run,create_task,shield} textwrap.dedent
        contextlib.closing sqlalchemy{,.sql}.text urllib.request.Request Request untildify""",
    ),
    ("path", 0, "os.path.dirname path.dirname"),
    ("resolved", 0, "os.path.{realpath,abspath,normpath} path.normalize fs.realpath{,Sync}"),
    ("url", 0, "urllib.parse.url{parse,split} {url.,}URL url.parse {httpx,yarl}.URL"),
    ("url", 0, "pydantic.{AnyUrl,HttpUrl,AnyHttpUrl}"),
    ("host", 0, "ipaddress.{ip_address,IPv4Address,IPv6Address} ipaddr.js.{parse,process}"),
    ("common", 0, "os.path.commonpath"),
    ("pieces", 0, "shlex.split shell-quote.parse string-argv{,.parseArgsStringToArgv}"),
    ("changed", fx.ALL, "int float Number parse{Int,Float} Number.parse{Int,Float} BigInt"),
    ("changed", fx.SHELL_BARE, "{shlex,pipes}.quote shlex.join shell-quote.quote shell-escape"),
    ("changed", fx.CODE | fx.OPTION, "repr json.dumps JSON.stringify"),
    (
        "changed",
        fx.PATH,
        """os.path.basename path.basename werkzeug.utils.secure_filename sanitize-filename
        pathvalidate.sanitize_filename filenamify""",
    ),
    (
        "changed",
        fx.PATH | fx.HOST | fx.SCHEME | fx.SHELL,
        "urllib.parse.{quote_plus,urlencode} encodeURIComponent URLSearchParams",
    ),
    ("changed", fx.HOST | fx.SCHEME | fx.SHELL | fx.SQL, "urllib.parse.quote"),
    (
        "changed",
        fx.SQL,
        """{psycopg,psycopg2}.sql.{Identifier,Literal} {mysql,mysql2,sqlstring}.escape{,Id}
        pg.escape{Identifier,Literal} pg-format{,.ident,.literal}
        clickhouse_connect.driver.binding.{quote_identifier,format_query_value}""",
    ),
    ("changed", fx.ALL & ~fx.BYTES, "base64.{,urlsafe_}b64encode btoa slugify{,.slugify}"),
]
CONVERSIONS = {name: (view, safe) for view, safe, some in _CONVERSIONS for name in names(some)}
DECODERS = names("urllib.parse.unquote{,_plus} decodeURI{,Component} querystring.unescape")
SQL_QUOTING = names("escape escapeId escapeIdentifier escapeLiteral escape_string quote_identifier")
# They raise an error unless their argument is harmless.
PARSERS = names(
    "int float uuid.UUID {datetime.datetime,datetime.date}.{fromisoformat,strptime} decimal.Decimal"
)
# They are true only of a harmless value.
PREDICATES = names("Number.is{Integer,Finite,SafeInteger} uuid.validate semver.valid")
HARMLESS_IF = names("isdigit isdecimal isnumeric isalnum isalpha isidentifier")
HARMLESS_TYPES = names("int float bool number boolean integer bigint UUID datetime date")
CONTAINING = names("is-path-inside path-is-inside")
LOOKUPS = names(
    "socket.{getaddrinfo,gethostbyname,gethostbyname_ex} *.getaddrinfo"
    " {dns,dns.promises,dns/promises}.{lookup,resolve,resolve4,resolve6}"
)
RESOLVING = names("getaddrinfo gethostbyname{,_ex} lookup dnsLookup resolve4")  # by the last name
PRIVATE = re.compile(r"169\.254|192\.168|^\^?\(?(?:\?:)?10\.|^(?:private|linkLocal|unicast)$")
PRIVATE_OCTETS = (169, 192)
PRIVATE_TESTS = names("is_private is_global is_link_local")
PRIVATE_LIBRARIES = names("private-ip is-private-ip ip.is{Private,Public} net.BlockList().check")
LOOPBACK = re.compile(r"localhost|127\.0\.0\.1")
# Their results tell nothing of their arguments' text.
OPAQUE = re.compile(
    r"(?:len|bool|type|range|print|hash|id|hasattr|callable|round|abs|sum|Boolean|isNaN|Symbol)$"
    r"|(?:hashlib|hmac|crypto|uuid|Math|math|time|datetime|Date|logging|random|tempfile|fs|net)\b"
    r"|os\.(?!path\.split)|mimetypes\.|shutil\.|Array\.isArray|Object\.(?:has|is|getP)"
)
# An argument that is given to one of these is not lost from sight.
HARMLESS = re.compile(
    r"(?:len|type|range|print|hasattr|round|abs|sum|min|max|isNaN|[\w.]*(?:Error|Exception))$"
    r"|(?:hashlib|uuid|Math|math|time|datetime|Date|logging|console|mcp\.types)\b|Array\.isArray"
)
EXITS = names("sys.exit exit quit os._exit process.exit")


# The languages' own

ENVIRONMENTS = names("os.environ process.env Bun.env")
GETENV = names("os.getenv os.environ.get Deno.env.get")
PATH_JOINS = names(
    "os.path.join path.{join,resolve} pathlib.{Path,PurePath,PurePosixPath,PosixPath} anyio.Path"
)
SAME_TEXT = names(
    """{,l,r}strip trim{,Start,End} lower upper casefold to{Lower,Upper}Case toString encode decode
    normalize expanduser absolute as_posix valueOf copy model_dump dict geturl
    removesuffix with_suffix unicode_string"""
)
SAME_FIELD = names("href parent data value root")
VISITING = names("forEach map flatMap filter find findLast findIndex some every")
ADDING = names("push append add extend insert unshift set update setdefault")
LOGGERS = re.compile(r"_*(?:console|logging|\w*logger\d*|log)", re.IGNORECASE)
LEVELS = names("log debug info notice warn warning error exception critical trace fatal")
# Too common for an unknown object's method to be guessed by its name.
COMMON = (
    VISITING
    | ADDING
    | names(
        """get has delete keys values items entries pop join split replace test match parse format
        write read send emit on once end close then catch call apply bind next toString includes
        slice concat indexOf startsWith constructor __init__ validate encode decode error"""
    )
)

_BUNDLED = {
    **{name: name for name in ("axios", "execa", "got", "undici")},
    **{name.replace("-", "_"): name for name in ("cross-spawn", "node-fetch", "private-ip")},
    "fs_extra": "fs",
    "shell_quote": "shell-quote",
    "simple_git": "simple-git",
    "zod": "zod",
}
_BUNDLED_NAME = re.compile(r"import_([a-z_]+?)\d*|([a-z_]+)_default\d*|(execa|fetch)\d*")


def bundled(variable: str) -> str:
    """The library that a bundler's variable stands for, if it is one of those known here."""
    if not (match := _BUNDLED_NAME.fullmatch(variable)) or variable == "fetch":
        return ""
    return match[3] or _BUNDLED.get(match[1] or match[2], "")
