import pytest

from goosepen.tools.audit.checks import browser, configs
from goosepen.tools.audit.findings import NotExamined
from support.audited import results, rules, written

TOKEN = "q8Zr3LmV0tKd7YwB2nXc5HsJ"
UNPINNED, PLAIN = [("unpinned-version", "medium")], [("plain-text-token", "high")]
APPROVED = [("auto-approval", "medium")]


def command(line, **more):
    program, *arguments = line.split()
    return {"command": program, "args": arguments, **more}


@pytest.fixture
def audit(tmp_path):
    return lambda name, content, check=configs.check: results(
        check, written(tmp_path, {name: content})
    )


def test_each_server(audit):
    cases = [
        (command("npx -y some-server"), UNPINNED),
        (command("cmd /c npx.cmd some-server@^1.2.0"), UNPINNED),
        (command("pnpm dlx some-server@latest"), UNPINNED),
        (command("uvx --from git+https://host.example/a.git a"), UNPINNED),
        (command("docker run -i --rm -e A registry.example:5000/a"), UNPINNED),
        (command("docker run -i -v /a:/b a@sha256:00"), []),
        (command("npx -y @some/server@1.2.3"), []),
        (command("uvx some-server==1.2"), []),
        (command("npx some-server", disabled=True), []),
        (command("goosepen ext run a --secret A@host.example"), []),
        (command("node a.js", env={"API_KEY": TOKEN}), PLAIN),
        (command(f"node a.js --token {TOKEN}"), PLAIN),
        (command(f"node a.js --api-key={TOKEN}"), PLAIN),
        (command(f"node a.js postgres://app:{TOKEN}@db.example/a"), PLAIN),
        ({"url": "https://a.example/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}, PLAIN),
        ({"url": f"https://a.example/mcp?apiKey={TOKEN}"}, PLAIN),
        ({"url": "https://a.example/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}}, []),
        (command("node a.js", env={"API_KEY": "<your key>", "USE_AUTH": "true"}), []),
        (command("node a.js", env={"TOKEN_FILE": "/a/b", "AUTH_TYPE": "password"}), []),
        ({"url": "http://a.example/mcp"}, [("plain-http", "medium")]),
        ({"url": "http://127.0.0.1:8000/mcp"}, []),
        (command("node a.js", trust=True), APPROVED),
        (command("node a.js", alwaysAllow=["write_file"]), APPROVED),
        (command("node a.js", autoApprove=[]), []),
    ]
    for entry, expected in cases:
        found = audit(".mcp.json", {"mcpServers": {"a": entry}})
        assert rules(found) == expected and len(found) == len(expected), entry
        assert TOKEN[:6] not in repr(found)


def test_each_client_and_the_line_of_a_finding(audit):
    goose = (
        f"GOOSE_MODE: auto\r\nextensions:\r\n  a:\r\n    cmd: a\r\n    envs: {{KEY: {TOKEN}}}\r\n"
    )
    found = audit("config.yaml", goose)
    assert {(f.rule, f.place.line) for f in found} == {("auto-approval", 1), (PLAIN[0][0], 5)}
    codex = 'approval_policy = "never"\n[mcp_servers.a]\ncommand = "uvx"\nargs = ["a"]'
    assert rules(audit("config.toml", codex)) == APPROVED + UNPINNED
    assert (
        rules(audit("settings.json", '\ufeff// a\n{"chat.tools.autoApprove": true,}')) == APPROVED
    )
    claude = {"permissions": {"allow": ["mcp__a", "mcp__b__read", "Bash(ls)"]}}
    assert rules(audit(".claude/settings.json", claude)) == APPROVED
    assert audit("mkdocs.yml", "extensions:\n- toc\n") == []
    for broken in ('{"mcpServers": {', {"mcpServers": {"a": 1}}):
        assert [type(each) for each in audit(".mcp.json", broken)] == [NotExamined]


def test_browser_extensions(audit):
    def of(**manifest):
        return rules(audit("manifest.json", {"manifest_version": 3, **manifest}, browser.check))

    assert of(permissions=["activeTab", "storage"], host_permissions=["https://*.a.com/*"]) == []
    assert of(permissions=["tabs"]) == [("browser-permission", "medium")]
    assert of(permissions=["nativeMessaging"]) == [("browser-permission", "high")]
    assert of(optional_permissions=["nativeMessaging"]) == [("browser-permission", "medium")]
    assert of(permissions=[{"fileSystem": ["write"]}]) == [("browser-permission", "medium")]
    assert of(host_permissions=["file:///*"]) == [("browser-file-access", "high")]
    everywhere = [("browser-all-sites", "high")]
    assert of(host_permissions=["http://*/*", "https://*/*"]) == everywhere
    assert of(content_scripts=[{"matches": ["<all_urls>"]}, 3]) == everywhere
    assert of(externally_connectable={"ids": ["*"]}) == [("browser-open-messages", "medium")]
    assert of(manifest_version="0.3", permissions=["tabs"]) == []


def test_native_messaging_hosts(audit):
    def of(path, origin):
        manifest = {"type": "stdio", "path": path, "allowed_origins": [origin]}
        return [rule for rule, _ in rules(audit("com.a.json", manifest, browser.check))]

    assert of("/usr/bin/a", "chrome-extension://abc/") == ["native-host"]
    assert of("/tmp/a", "chrome-extension://*/")[1:] == ["native-host-open", "native-host-path"]
