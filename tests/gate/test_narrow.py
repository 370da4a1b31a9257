"""Narrow rules and other people's credentials, with real programs and a real gate."""

import socket
import subprocess

import pytest

from goosepen.helpers.gate import keystore, pem
from goosepen.plan.gate.authorities import VARIABLES
from support import services
from support.hosts import Handler
from support.sandbox import GOOSEPEN
from support.terminal import Terminal
from support.tmux import READY

KEY, THEIRS = "real-value-5f0c2a91d7", "sk-" + "x7" * 16


def sent(server):
    return [f"{request.method} {request.path}" for request in server.requests]


def test_each_request_of_a_connection_is_checked_and_nothing_passes_unread(user_net):
    class Redirecting(Handler):
        def respond(self, request):
            self.reply("", 302 if request.path == "/v1/go" else 200, {"Location": "/admin"})

    site = user_net.serve("a.test", 8443, Redirecting, tls=True)
    script = """
        curl -sL https://a.test:8443/v1/go
        curl -s --path-as-is https://a.test:8443/v1/../admin; curl -s -d x https://a.test:8443/v1
    """
    done = user_net.pen(script, "--allow-host=a.test:8443/v1:read")
    assert sent(site) == ["GET /v1/go"] and "in several ways" in done.stdout
    assert (
        "granted only as a.test:8443/v1:read; to allow it, pass --allow-host a.test:8443/v1:POST"
        in done.stderr
    )


@pytest.mark.parametrize("file", ["config.toml", "extensions/own.toml"])
def test_settings_and_manifests_take_narrow_rules(user_net, file):
    site = user_net.serve("a.test", 443, tls=True)
    curl = 'curl -s -o /dev/null -H "X-Api-Key: $KEY" https://a.test'
    script = f"{curl}/v1/a; {curl}/v1/a -d x; {curl}/v2; curl -s -o /dev/null https://a.test/v2"
    text = '[network]\nhosts = ["a.test:read"]\n[secrets]\nKEY = { hosts = ["a.test/v1:read"] }\n'
    command = ["run", "--", "sh", "-c", script]
    if file != "config.toml":
        server = user_net.file(user_net.home / "servers/own.sh", script)
        text = f'command = ["sh", "{server}"]\n{text}[process]\nspawn = true\n'
        command = ["ext", "run", "own"]
    user_net.file(user_net.home / ".config/goosepen" / file, text)
    with user_net.start(
        [GOOSEPEN, *command], env={"KEY": KEY}, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as process:
        process.wait(60)
    assert sent(site) == ["GET /v1/a", "GET /v2"]
    assert [request.headers["X-Api-Key"] for request in site.requests] == [KEY, None]


def test_another_protocol_does_not_get_past_a_narrow_rule(user_net, pen):
    heard = []
    user_net.serve("a.test", 8000, lambda connection, *_: heard.append(connection.recv(99)))
    inside = pen("--allow-host=a.test:8000:read")
    for opening in (b"SSH-2.0-x\r\n", b"\0PUT / HTTP/1.1\r\n\r\n"):
        with inside.tunnel("a.test:8000") as tunnel:
            tunnel.sendall(opening)
            try:
                tunnel.shutdown(socket.SHUT_WR)
                assert b"goosepen refused" in tunnel.recv(999)
            except OSError:  # a reset, before the shutdown or after it
                assert opening.startswith(b"SSH")
    assert "cannot read SSH" in inside.end() and not any(heard)


def test_someone_elses_key_is_refused_until_a_rule_takes_any_login(user_net):
    site = user_net.serve("a.test", 443, tls=True)
    user_net.file("theirs", THEIRS)
    script = (
        'for k in $KEY $GIVEN $(cat theirs); do curl -s -H "X-Api-Key: $k" https://a.test; done'
    )
    flags, env = ["--secret=KEY@a.test", "--allow-env=GIVEN"], {"KEY": KEY, "GIVEN": "own9" * 8}
    done = user_net.pen(script, *flags, env=env)
    assert [request.headers["X-Api-Key"] for request in site.requests] == [KEY, env["GIVEN"]]
    assert (
        "other than your secret KEY; to allow it, pass --allow-host a.test:any-login" in done.stderr
    )
    user_net.pen(script, *flags, "--allow-host=a.test:any-login", env=env)
    assert site.requests[-1].headers["X-Api-Key"] == THEIRS


def test_a_refused_push_is_a_question_and_the_secret_goes_with_a_yes(user_net):
    services.git_backend(user_net, "git.test", KEY, ["app"])
    user_net.env["KEY"] = KEY
    script = """git clone -q https://me:$KEY@git.test/app; cd app
        for b in yes no; do git push -q origin HEAD:$b; echo "$b: $?"; done"""
    command = [
        GOOSEPEN,
        "run",
        "--ask",
        "--secret=KEY@git.test/app:clone",
        "--",
        "sh",
        "-c",
        script,
    ]
    with Terminal(user_net, command) as terminal:
        for branch, key, status in (("yes", "s", 0), ("no", "n", 1)):
            question = terminal.expect(READY)
            assert f"git.test/app:push={branch}" in question and "your secret KEY" in question
            terminal.type(f"{key}\r")
            terminal.expect(f"{branch}: {status}")


def test_allow_says_when_a_running_gate_cannot_check_a_rule(user_net, pen):
    site = user_net.serve("a.test", 443, tls=True)
    inside = pen("--allow-host=a.test:read")
    assert user_net.goosepen("allow", "--allow-host=a.test/x:PUT").returncode == 0
    done = user_net.goosepen("allow", "--allow-host=b.test:read")
    assert done.returncode == 1 and "cannot check requests there" in done.stderr
    answers = [inside.ask(b"PUT https://a.test/%b HTTP/1.0\r\n\r\n" % p) for p in (b"x", b"y")]
    assert sent(site) == ["PUT /x"] and b" 403 " in answers[1]
    inside.end()


def test_a_gate_that_began_with_no_rule_ends_tls_and_trusts_what_java_does(user_net):
    net, site = user_net, user_net.serve("a.test", 443, tls=True)
    store = net.file(net.home / "jdk/lib/security/cacerts")
    store.write_bytes(keystore.of(pem.in_files([net.env["SSL_CERT_FILE"]])))
    env = {"JAVA_HOME": str(net.home / "jdk")} | dict.fromkeys(VARIABLES, "")
    flags = ("--ask", "--sandbox-profile=restrictive-closed")
    script = "echo up; read x; curl -s https://a.test/x"
    inside = net.start_pen(script, *flags, env=env, stdin=subprocess.PIPE)
    assert inside.stdout.readline() == "up\n"
    assert net.goosepen("allow", "--allow-host=a.test/x:read").returncode == 0
    said = inside.communicate("\n", timeout=60)
    assert sent(site) == ["GET /x"], said


def test_explain_judges_a_url_and_a_rule_without_effect_is_named(user_box):
    def explained(url):
        return user_box.goosepen("explain", "--allow-host=a.test/v1:read", url).stdout

    assert "for some requests only, by a.test/v1:read" in explained("https://a.test/v1/x")
    assert "--allow-host a.test/v2:GET" in explained("https://a.test/v2")
    done = user_box.pen("true", "--allow-host=a.test:read", "--allow-host=*")
    assert "a.test:read limits nothing, since *" in done.stderr


def test_maven_installs_through_its_preset_and_npm_cannot_publish(user_net):
    net, site = user_net, services.registry(user_net, "a.test")
    net.need("mvn"), net.need("npm")
    mirror = "<mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://a.test/m2</url></mirror>"
    net.file(net.home / ".m2/settings.xml", f"<settings><mirrors>{mirror}</mirrors></settings>")
    parent = "<groupId>test</groupId><artifactId>greet</artifactId><version>1.0</version>"
    pom = f"<modelVersion>4.0.0</modelVersion><parent>{parent}</parent><artifactId>a</artifactId>"
    net.file("pom.xml", f"<project>{pom}</project>")
    net.file("package.json", '{"name": "app", "version": "1.0.0"}')
    script = "mvn -q validate && npm publish --//a.test/:_authToken=x"
    env = {"npm_config_registry": "https://a.test/"}
    done = net.pen(script, "--allow-host=@npm", "--allow-host=@maven", env=env)
    assert "GET /m2/test/greet/1.0/greet-1.0.pom" in sent(site) and "PUT /app" not in sent(site)
    assert "to allow it, pass --allow-host @npm:publish - PUT" in done.stderr
