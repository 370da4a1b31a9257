"""OAuth sign-ins through the real Goose, against the official SDK's authorization server."""

import json
import socket

from support.model import call
from support.oauth import ADVICE, SIGNED_IN, age, journal, login
from support.sandbox import CANARY


def far(sdk, **more):
    entry = {"enabled": True, "type": "streamable_http", "name": "far", "uri": sdk.url} | more
    return f"extensions: {json.dumps({'far': entry})}"


def test_goose_with_a_client_of_its_config(goose, sdk):
    box = goose.box
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    client = {"client_id": "mine", "client_secret": CANARY, "scope": "read write offline_access"}
    client |= {"token_endpoint_auth_method": "client_secret_basic"}
    client |= {"redirect_uris": [f"http://127.0.0.1:{port}/oauth_callback"]}
    sdk.set(registers=False, client=client)
    goose.configure(far(sdk, client_id="mine", client_secret_key="PIN", scopes=["read", "write"]))
    with open(goose.config / "secrets.yaml", "a") as file:
        file.write(f"PIN: {CANARY}\n")
    goose.run([], "--sandbox")
    assert ADVICE in goose.done.stderr and "not checked" not in goose.done.stderr
    assert "goosepen ext login far" in goose.model.heard

    done = login(box, env={"GOOSE_OAUTH_CALLBACK_PORT": port})
    assert done.returncode == 0, done.stderr
    steps = [call(f"far__{tool}") for tool in ("whoami", "expire", "whoami", "banish", "whoami")]
    age(box, 3590)
    first, _, second, _, last = goose.run(steps, "--sandbox")
    assert first == second == f"read write offline_access: {'*' * 64}"
    assert ADVICE in last and ADVICE in goose.done.stderr
    assert sdk.seen == ["code", "refresh", "refresh"]
    seen = goose.model.heard + goose.done.stderr + journal(box)
    assert not sdk.tokens_in(seen) and CANARY not in seen


def test_one_that_only_a_flag_names_is_signed_in_to_by_the_command_that_is_shown(goose, sdk):
    flags = ("--sandbox", "--with-streamable-http-extension", sdk.url)
    goose.run([], *flags)
    name = goose.done.stderr.split("`goosepen ext login ")[1].split("`")[0]
    assert login(goose.box, name=name).returncode == 0
    for words in (["list"], ["show", name]):
        assert "sign-in: signed in" in goose.box.goosepen("ext", *words).stdout
    assert goose.run([call(f"{name}__whoami")], *flags) == [SIGNED_IN]
