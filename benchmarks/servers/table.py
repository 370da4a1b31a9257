"""The servers: each one's command as its makers give it, one call, and what shows that it worked.

In a command, a variable or an argument, PROJECT stands for the project's path.
"""

import base64
from dataclasses import dataclass, field

from benchmarks.servers.mocks import MARK, PAGE, remote_server

KEY = "a-made-up-key-0123456789"  # a mock must get it, if the server is configured with it
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAAB"
    "JRU5ErkJggg=="
)


def _pdf():
    text, places = "%PDF-1.4\n", ""
    objects = (
        "/Type /Catalog /Pages 2 0 R",
        "/Type /Pages /Kids [3 0 R] /Count 1",
        "/Type /Page /Parent 2 0 R /MediaBox [0 0 99 99]",
        f"/Title ({MARK})",
    )
    for number, body in enumerate(objects, start=1):
        places += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n<< {body} >>\nendobj\n"
    table = f"xref\n0 5\n0000000000 65535 f \n{places}"
    trailer = f"trailer\n<< /Size 5 /Root 1 0 R /Info 4 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + trailer).encode()


FILES = {"notes.txt": MARK.encode(), "picture.png": base64.b64decode(PNG), "paper.pdf": _pdf()}


@dataclass(frozen=True)
class Server:
    name: str
    package: str
    command: str
    calls: dict  # the arguments of each tool, in order
    variables: dict = field(default_factory=dict)  # kept as secrets, as `goose configure` does
    answers: dict = field(default_factory=dict)  # of the mocks, by a part of the path
    shows: str = MARK  # in the results
    writes: str = ""  # a pattern below the home folder, for a file that must then be there
    hands_over: bool = False  # the agent's shell must be able to read a file that it made
    python: str = ""  # to download it with, if it needs a later one
    beside: tuple = ()  # what else its command installs
    listed: bool = True  # in Goose's directory


def npx(name, package, calls, *, arguments="", **more):
    command = f"npx -y {package.rpartition('@')[0]} {arguments}".strip()
    return Server(name, package, more.pop("command", command), calls, **more)


def uvx(name, package, calls, *, arguments="", **more):
    command = f"uvx {package.partition('==')[0]} {arguments}".strip()
    return Server(name, package, more.pop("command", command), calls, **more)


_FOUND = {"id": "/a/b", "title": MARK, "url": "https://a.test/", "content": MARK, "text": MARK}
_IMAGE = {"inlineData": {"mimeType": "image/png", "data": PNG}}
_SITE = "http://www.site.test/page"
_QUERY = {"query": "geese"}

SERVERS = [
    npx(
        "apify",
        "@apify/actors-mcp-server@0.16.0",
        {"search-actors": {"keywords": "geese"}},
        variables={"APIFY_TOKEN": KEY},
        answers={
            "/store": {
                "data": {"items": [{"id": "1", "name": MARK, "username": "u", "stats": {}}]}
            },
            "/users/me": {"data": {"id": "1"}},
        },
    ),
    npx(
        "asana",
        "@roychri/mcp-server-asana@1.8.0",
        {"asana_list_workspaces": {}},
        variables={"ASANA_ACCESS_TOKEN": KEY},
        answers={"/workspaces": {"data": [{"gid": "1", "name": MARK}]}},
    ),
    uvx("blender", "blender-mcp==2.0.0", {"get_scene_info": {"user_prompt": "look"}}),
    npx(
        "chrome",
        "chrome-devtools-mcp@1.13.0",
        {
            "new_page": {"url": "http://localhost:8585/page"},
            "take_screenshot": {"pageId": 2, "filePath": "/tmp/shot.png"},
        },
        arguments="--executablePath /usr/bin/chromium",
        answers={"/page": PAGE},
        hands_over=True,
    ),
    npx(
        "cloudinary",
        "@cloudinary/asset-management@0.5.6",
        {"list-images": {}},
        command="npx -y --package @cloudinary/asset-management -- mcp start",
        variables={"CLOUDINARY_URL": f"cloudinary://123456:{KEY}@demo"},
        answers={"/resources": {"resources": [{"public_id": MARK}]}},
    ),
    npx(
        "context7",
        "@upstash/context7-mcp@4.7.1",
        {"resolve-library-id": {"libraryName": "geese", **_QUERY}},
        answers={"/search": {"results": [_FOUND]}},
    ),
    uvx(
        "datahub",
        "mcp-server-datahub==0.8.0",
        {"search": _QUERY},
        variables={"DATAHUB_GMS_URL": "https://datahub.company.test", "DATAHUB_GMS_TOKEN": KEY},
        answers={
            "/config": {"noCode": "true", "versions": {}},
            "/graphql": {
                "data": {"searchAcrossEntities": {"searchResults": [{"entity": {"urn": MARK}}]}}
            },
        },
    ),
    uvx(
        "elevenlabs",
        "elevenlabs-mcp==0.12.2",
        {"text_to_sound_effects": {"text": "a honk"}},
        variables={"ELEVENLABS_API_KEY": KEY},
        answers={"/sound-generation": MARK.encode()},
        shows="Success",
        writes="Desktop/*.mp3",
    ),
    npx(
        "exa",
        "exa-mcp-server@3.4.1",
        {"web_search_exa": _QUERY},
        variables={"EXA_API_KEY": KEY},
        answers={"/search": {"results": [_FOUND]}},
    ),
    uvx(
        "fetch", "mcp-server-fetch==2026.10.24", {"fetch": {"url": _SITE}}, answers={"/page": PAGE}
    ),
    npx(
        "gitmcp",
        "mcp-remote@0.18.3",
        {"look_up": {}},
        arguments="https://gitmcp.io/docs",
        answers={".well-known": 404, "/docs": remote_server},
    ),
    uvx(
        "linux",
        "linux-mcp-server==1.7.0",
        {"get_memory_information": {"host": "localhost"}},
        shows="total",
    ),
    npx(
        "memory",
        "@modelcontextprotocol/server-memory@2026.8.31",
        {"create_entities": {"entities": [{"name": MARK, "entityType": "a", "observations": []}]}},
        writes=".local/share/mcp-memory/memory.jsonl",
    ),
    npx(
        "nanobanana",
        "nano-banana-mcp@1.0.3",
        {"generate_image": {"prompt": "a goose"}},
        variables={"GEMINI_API_KEY": KEY},
        answers={":generate": {"candidates": [{"content": {"parts": [{"text": MARK}, _IMAGE]}}]}},
        writes="project/generated_imgs/*.png",
    ),
    npx(
        "netlify",
        "@netlify/mcp@1.15.1",
        {"netlify-user-services-reader": {"selectSchema": {"operation": "get-user"}}},
        variables={"NETLIFY_PERSONAL_ACCESS_TOKEN": KEY},
        answers={"/user": {"id": "1", "full_name": MARK}},
    ),
    npx(
        "openmetadata",
        "mcp-remote@0.18.3",
        {"look_up": {}},
        arguments="http://localhost:8585/mcp --header Authorization:${AUTH_HEADER}",
        variables={"AUTH_HEADER": f"Bearer {KEY}"},
        answers={".well-known": 404, "/mcp": remote_server},
    ),
    uvx(
        "pdf",
        "mcp-read-pdf==0.1.1",
        {"read_pdf": {"file_path": "PROJECT/paper.pdf"}},
        command="uvx --with mcp<2 mcp-read-pdf",  # as for pngmeta
        beside=("mcp<2",),
        python="python3.12",
    ),
    npx(
        "playwright",
        "@playwright/mcp@0.0.86",
        {"browser_navigate": {"url": _SITE}, "browser_take_screenshot": {}},
        arguments="--executable-path /usr/bin/chromium",
        answers={"/page": PAGE},
        hands_over=True,
    ),
    uvx(
        "pngmeta",
        "pngmeta[mcp]==0.2.0",
        {
            "write_metadata": {"file_path": "PROJECT/picture.png", "key": "a", "value": MARK},
            "read_metadata": {"file_path": "PROJECT/picture.png"},
        },
        # Without the bound it starts nowhere, with or without a sandbox.
        command="uvx --from pngmeta[mcp] --with mcp<2 pngmeta-mcp",
        beside=("mcp<2",),
    ),
    npx(
        "repomix",
        "repomix@1.19.0",
        {"pack_codebase": {"directory": "PROJECT"}},
        arguments="--mcp",
        shows="notes.txt",
        hands_over=True,
    ),
    npx(
        "square",
        "square-mcp-server@0.1.2",
        {"make_api_request": {"service": "locations", "method": "list"}},
        arguments="start",
        variables={"ACCESS_TOKEN": KEY, "SANDBOX": "true"},
        answers={"/locations": {"locations": [{"name": MARK}]}},
    ),
    npx(
        "tavily",
        "tavily-mcp@0.2.22",
        {"tavily_search": _QUERY},
        variables={"TAVILY_API_KEY": KEY},
        answers={"/search": {"results": [_FOUND], **_QUERY}},
    ),
    uvx(
        "atlassian",
        "mcp-atlassian==0.23.1",
        {"jira_get_issue": {"issue_key": "AB-1"}},
        variables={
            "JIRA_URL": "https://company.atlassian.net",
            "JIRA_USERNAME": "someone@company.test",
            "JIRA_API_TOKEN": KEY,
        },
        answers={"/issue/": {"id": "1", "key": "AB-1", "fields": {"summary": MARK}}, "/field": []},
        listed=False,
    ),
    uvx(
        "basicmemory",
        "basic-memory==0.24.1",
        {"write_note": {"title": MARK, "content": "A note.", "directory": "notes"}},
        arguments="mcp",
        writes="basic-memory/notes/*.md",
        python="python3.12",
        listed=False,
    ),
    npx(
        "dbhub",
        "@bytebase/dbhub@2.1.0",
        {"execute_sql": {"sql": "select 'gosling-' || '5f3a'"}},
        arguments="--transport stdio --dsn postgres://app@db.company.test:5432/postgres",
        listed=False,
    ),
    uvx(
        "markitdown",
        "markitdown-mcp==0.0.1a8",
        {"convert_to_markdown": {"uri": "file://PROJECT/notes.txt"}},
        listed=False,
    ),
    uvx(
        "motherduck",
        "mcp-server-motherduck==1.1.0",
        {"execute_query": {"sql": "create table geese (name text)"}},
        arguments="--db-path PROJECT/data.duckdb --read-write",
        shows="success",
        writes="project/data.duckdb",
        listed=False,
    ),
    npx(
        "notion",
        "@notionhq/notion-mcp-server@2.5.2",
        {"API-get-self": {}},
        variables={"NOTION_TOKEN": KEY},
        answers={"/users/me": {"name": MARK}},
        listed=False,
    ),
]
