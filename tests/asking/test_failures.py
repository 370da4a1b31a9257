"""Refused paths are found in the messages of real programs, and nowhere else."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.helpers.asking import failures, screen
from goosepen.policy.model import Options
from goosepen.policy.resolve import resolve
from goosepen.policy.sources import gather
from support.sandbox import GOOSEPEN
from support.terminal import Terminal

WRITERS = [
    'echo a >"$1/f"',
    'bash -c \'cd "$1"; touch "$1/f"\' - "$1"',
    'mkdir -p "$1/a/b"',
    'cp /etc/passwd "$1/f"',
    "python3 -c \"import sys; open(sys.argv[1] + '/f', 'w')\" \"$1\"",
    "node -e \"fs.writeFileSync(process.argv[1] + '/f', '')\" \"$1\"",
]


@pytest.mark.parametrize("method", ["linux", "landlock"])
def test_the_summary_lists_refused_writes_and_its_flags_work(user_box, method):
    box, flags = user_box, [f"--sandbox={method}"]
    folders = [box.folder(box.home / f"out {number}") for number in range(len(WRITERS))]
    for writers in (slice(0, 3), slice(3, None)):
        pairs = list(zip(WRITERS[writers], folders[writers], strict=True))
        script = "".join(f"set -- '{folder}'; {writer}\n" for writer, folder in pairs)
        said = box.pen(script, *flags).stderr
        for _, folder in pairs:
            assert f"to allow it, pass --allow-write '{folder}'" in said
        done = box.pen(script, *flags, *(f"--allow-write={folder}" for _, folder in pairs))
        assert done.returncode == 0 and "refused" not in done.stderr


def test_so_it_does_on_a_terminal_but_not_for_the_programs_own_failure(user_box):
    own = user_box.file("locked", mode=0o400)
    script = f"echo a >{own}; echo a >/etc/passwd; echo a >{user_box.outside}/f"
    with Terminal(user_box, [GOOSEPEN, "run", "sh", "-c", script]) as terminal:
        assert terminal.expect(f"--allow-write {user_box.outside}").count("refused to") == 1


def test_a_path_that_was_wrapped_onto_the_next_line_is_found(user_box):
    policy = resolve(gather(Options("test"), user_box.env, str(user_box.project)), ())
    path = f"{user_box.outside}/notes"
    (denial,) = failures.refused(f"OSError: [Errno 30] Read-only file system: \n'{path}'\n", policy)
    assert denial.subject == path


@pytest.mark.parametrize("start", ["/var/tmp/goosepen-", "{home}/.local/state/goosepen/pens/"])
def test_a_failure_in_the_pens_own_scratch_folder_is_no_refusal(user_box, start):
    options, start = Options("test", method="landlock"), start.format(home=user_box.home)
    policy = resolve(gather(options, user_box.env, str(user_box.project)), ())
    text = f"touch: cannot touch '{start}1-a/tmp/f': Permission denied"
    assert failures.refused(text, policy)
    assert not failures.refused(text, policy, scratch=start)


def test_any_text_is_judged_without_a_fault(user_box):
    policy = resolve(gather(Options("test"), user_box.env, str(user_box.project)), ())
    parts = [
        "/",
        "~/",
        "..",
        ".ssh",
        "'",
        ": ",
        " ",
        "\0",
        "\n",
        "x" * 300,
        "EROFS",
        "ENOENT",
        "cd ",
    ]

    @given(st.lists(st.sampled_from(parts), max_size=12).map("".join))
    def judged(text):
        for denial in failures.refused(text, policy, text):
            assert denial.subject.startswith("/")
            assert not (denial.grant and ".ssh" in denial.grant.value.split("/"))

    judged()


@given(st.text(), st.integers(19, 100))
def test_a_question_stays_text_and_fits(text, columns):
    first, *rest = screen.wrapped(text, columns)
    assert all(row.isprintable() and len(row) <= columns for row in (first, *rest))
    assert all(row.startswith("    ") for row in rest)


@given(st.binary(max_size=40).filter(lambda data: not {*data} & {7, 27}), st.integers(0, 50))
def test_no_part_of_a_terminals_report_is_a_key(text, cut):
    data = b"a\x1b]" + text + b"\x1b\\\x1b[?1;2cb"
    first, unread = screen.without_sequences(data[:cut])
    assert first + screen.without_sequences(unread + data[cut:])[0] == b"ab"


def test_a_narrow_menu_keeps_each_key_with_its_words():
    choices = {"o": "once", "s": "this session", "a": "always, in this project", "n": "no"}
    assert screen.menu(choices, 33) == [
        *("[o] once   [s] this session", "[a] always, in this project", "[n] no")
    ]


def restrictive(box):
    env = box.env | {"SEATBELT_PROFILE": "restrictive-closed"}
    return resolve(gather(Options("test"), env, str(box.project)), ())


def test_a_pattern_that_matches_nothing_in_a_hidden_folder_names_the_folder(make_box):
    user_box = make_box(os.geteuid())  # since this process judges it
    notes = user_box.file(user_box.home / "notes/a.md").parent
    error = f"cat: '{notes}/*.md': No such file or directory"
    (denial,) = failures.refused(error, restrictive(user_box))
    assert str(denial.grant) == f"--allow-read {notes}"
    assert failures.refused(error.replace("notes", "absent"), restrictive(user_box)) == []


def test_a_tool_that_reads_a_missing_file_asks_to_write_nothing(user_box):
    policy = restrictive(user_box)
    error = f"ENOENT: no such file or directory, open '{user_box.outside}/absent'"
    assert [each.what for each in failures.refused(error, policy)] == ["write"]
    assert failures.refused(error, policy, reads=True) == []
