"""Arguments, standard streams and the environment reach the command as with no sandbox."""

import socket

import pytest

from support.sandbox import GOOSEPEN, python

SCRIPTS = {
    "pipe": "seq 100000 | {} cat | cksum",
    "early reader": "{} yes | head -1",
    "file in": "seq 5 > ~/in; {} tail -1 < ~/in",
    "shared offset": "seq 5 > ~/in; {{ read a; {} head -1; cat; }} < ~/in",
    "dev stdin": "seq 2 > ~/in; {} cat /dev/stdin < ~/in",
    "here document": "{} cat <<E\nhere\nE",
    "file out": "{} seq 200000 > ~/out; cksum < ~/out",
    "append": "echo a > ~/out; {} echo b >> ~/out; cat ~/out",
    "ordered": "{} sh -c 'for i in $(seq 99); do echo o; echo e >&2; done' > ~/o 2>&1; cat ~/o",
    "dev out": "{} sh -c 'echo a > /dev/stdout; echo b > /dev/stderr' > ~/o 2>/dev/null; cat ~/o",
    "fifo": "rm -f ~/f; mkfifo ~/f; echo a > ~/f & {} cat < ~/f",
    "closed": "{} true <&- >&- 2>&-; echo $?",
    "closed out": "{} sh -c 'echo lost' >&- 2>/dev/null; echo $?",
    "closed in": "{} cat <&- 2>/dev/null; echo $?",
    "shared fifo": "rm -f ~/f; mkfifo ~/f; seq 3000 > ~/f &"
    " {{ {0} head -c 5000; {0} true; echo; cat; }} < ~/f",
    "shared deleted file": "seq 5 > ~/in; {{ rm ~/in; {} head -c 2; echo; cat; }} < ~/in",
    "substitution": "{} diff <(echo a) <(echo b)",
    "umask": "umask 027; {} sh -c 'umask; ulimit -n'",
    "descriptors": "{} ls /proc/self/fd",
    "environment": "env -i HOME=$HOME PATH=$PATH PWD=$PWD A='b c' {} env | sort"
    " | grep -vE '^(CHROME_CONFIG_HOME|SCREENDIR)=/tmp/'",
    "no interpreter line": "echo 'echo ran' > s; chmod +x s; {} ./s",
    "subfolder": "git init -q; mkdir -p a/b; cd a/b; {} pwd",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_same_as_unconfined(user_box, name):
    confined, control = (
        user_box.bare(["bash", "-c", SCRIPTS[name].format(prefix)])
        for prefix in ("goosepen run --", "")
    )
    assert control.stdout
    assert (confined.stdout, confined.stderr) == (control.stdout, control.stderr)
    assert confined.returncode == control.returncode


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_what_the_command_leaves_in_a_socket_stays_there(user_box, method):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            client.sendall(b"first second")
        with server.accept()[0] as source:
            done = user_box.pen("head -c 6", f"--sandbox={method}", stdin=source)
            assert (done.stdout, source.recv(99)) == ("first ", b"second")


def test_arguments_arrive_untouched(user_box):
    arguments = ["", " a b ", "--", "--sandbox", "-h", "$HOME", "*", "é\n", "\udcff"]
    show = "import sys; print(ascii(sys.argv[1:]))"
    for start in (["--"], []):
        done = user_box.bare([GOOSEPEN, "run", *start, *python(show, *arguments)])
        assert done.stdout == ascii(arguments) + "\n"


def test_output_that_cannot_be_written_is_a_failure(user_box):
    done = user_box.bare("ulimit -f 8; goosepen run -- head -c 20000 /dev/zero > ~/out")
    assert done.returncode == 125
    assert "cannot write the command's output" in done.stderr


def test_commands_that_cannot_start(user_box):
    box = user_box
    box.file("plain", "")
    box.file("script", "#!/no/such/interpreter\n", 0o755)
    hidden = box.file(box.home / ".ssh/tool", "#!/bin/sh\n", 0o755)
    for name, status, words in [
        ("no-such-\x1b[2J", 127, "no-such-\\x1b[2J: command not found"),
        ("./plain", 126, "Permission denied"),
        ("/", 126, "Permission denied"),
        ("./script", 127, "its interpreter is missing"),
        (hidden, 127, "out of the pen's sight (credential store: SSH and GPG keys)\n"),
    ]:
        done = box.pen([name])
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr
