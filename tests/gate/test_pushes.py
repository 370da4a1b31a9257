"""Real git, against git's own http-backend, under rules for one repository and some branches."""

import gzip

import pytest

from support import services

HOST, TOKEN = "git.test", "the-real-value-5b0e7a11"
URL = f"https://me:$TOKEN@{HOST}/me/app.git"
SECRET = f"--secret=TOKEN@{HOST}/me/app:push=agent/*"
BEGIN = f"git clone -q {URL}; cd app; git commit -q --allow-empty -m next\n"


@pytest.fixture
def server(user_net):
    user_net.env["TOKEN"] = TOKEN
    return services.git_backend(user_net, HOST, TOKEN, ["me/app", "me/other"])


def refs(net, name="me/app"):
    listing = ["git", "for-each-ref", "--format=%(refname) %(subject)"]
    return net.must(listing, cwd=net.outside / f"git/{name}.git").splitlines()


def test_only_the_named_branches_of_the_named_repository_change(user_net, server):
    script = f"""{BEGIN}
        git push -q origin HEAD:agent/one && echo small
        head -c 3000000 /dev/urandom > big; git add big; git commit -qm big; git tag v1
        for what in main v1 :agent/one 'HEAD:agent/two main' '-o merge HEAD:agent/two'; do
            git push -q origin $what && echo "passed: $what"
        done
        git push -q origin HEAD:agent/big && echo large
        git commit -q --amend -m again; git push -qf origin HEAD:agent/big && echo forced
        git ls-remote {URL.replace("app", "other")} || git ls-remote {URL}/../other.git
    """
    done = user_net.pen(script, SECRET)
    assert done.stdout.split() == ["small", "large", "forced"], done.stderr
    assert refs(user_net) == [
        "refs/heads/agent/big again",
        "refs/heads/agent/one next",
        "refs/heads/main first",
    ]
    assert "[remote rejected] main -> main (goosepen refused git.test:443: this is a" in done.stderr
    assert f"pass --secret TOKEN@{HOST}/me/app:push=main" in done.stderr
    assert f"pass --allow-host {HOST}/me/other:clone" in done.stderr
    assert not any("other" in r.path or b"refs/tags/v1\0" in r.body for r in server.requests)


def test_git_finds_the_secret_by_itself(user_net, server):
    user_net.must("git config --global credential.helper '!echo password=stale #'")
    script = f"""git clone -q https://{HOST}/me/app.git && cd app && git push -q origin @:agent/one
        git push -q https://me@{HOST}/me/app.git @:agent/two"""
    done = user_net.pen(script, SECRET)
    assert refs(user_net)[:2] == [f"refs/heads/agent/{n} first" for n in ("one", "two")], (
        done.stderr
    )
    assert services.login(server.requests[-1]).startswith("me:")
    for login in ("me:theirs", "a-strangers-token-0123456789"):
        done = user_net.pen(f"git ls-remote https://{login}@{HOST}/me/app.git", SECRET)
        assert "credentials other than your secret" in done.stderr


def test_a_plain_secret_keeps_to_the_rule_for_its_host_even_in_gzip(user_net, server):
    for name in ("main", "agent/zip"):
        line = f"{'0' * 40} {'1' * 40} refs/heads/{name}\0".encode()
        body = gzip.compress(b"%04x%b0000" % (len(line) + 4, line))
        (user_net.project / name.replace("/", "-")).write_bytes(body)
    post = f"curl -s -H 'Content-Encoding: gzip' {URL}/git-receive-pack --data-binary"
    flags = [f"--secret=TOKEN@{HOST}", f"--allow-host={HOST}/me/app:push=agent/*"]
    done = user_net.pen(f"{post} @main; {post} @agent-zip", *flags)
    assert "this is a push to main" in done.stdout
    (passed,) = server.requests
    assert b"agent/zip" in gzip.decompress(passed.body) and TOKEN in services.login(passed)
