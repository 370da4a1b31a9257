import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goosepen.base.errors import Refused
from goosepen.cli.flags import SWITCHES, VALUE_FLAGS
from goosepen.plan.goose.arguments import split
from goosepen.plan.goose.options import ALIASES, CHANGES_GOOSE, GROUPS, VALUE_OPTIONS
from support.goose import real_goose


@pytest.mark.parametrize(
    ("line", "ours", "theirs"),
    [
        ("--sandbox run -t hi", "--sandbox", "run -t hi"),
        ("run --sandbox=linux -t hi --memory 1G", "--sandbox=linux --memory 1G", "run -t hi"),
        ("--hide run session", "--hide run", "session"),
        ("run --sandbox docker", "--sandbox", "run docker"),
        ("run -t --sandbox", "", "run -t --sandbox"),
        ("run --text --sandbox-profil", "", "run --text --sandbox-profil"),
        ("run --text=--sandbox", "", "run --text=--sandbox"),
        ("run --text= --sandbox", "--sandbox", "run --text="),
        ("run -qt --sandbox", "", "run -qt --sandbox"),
        ("run -tq --sandbox", "--sandbox", "run -tq"),
        ("run -tt --sandbox", "--sandbox", "run -tt"),
        ("run -t -t --sandbox", "--sandbox", "run -t -t"),
        ("run -s --sandbox", "--sandbox", "run -s"),
        ("review -s --sandbox", "", "review -s --sandbox"),
        ("s -r --sandbox", "--sandbox", "s -r"),
        ("s remove -r --sandbox", "", "s remove -r --sandbox"),
        ("session -n remove -r --sandbox", "--sandbox", "session -n remove -r"),
        ("term run -- --sandbox --hide x", "", "term run -- --sandbox --hide x"),
        ("serve --allowed-origin x --sandbox", "--sandbox", "serve --allowed-origin x"),
        ("future --unknown --sandbox", "--sandbox", "future --unknown"),
    ],
)
def test_each_word_goes_to_its_owner(line, ours, theirs):
    result = split(line.split(), VALUE_FLAGS, SWITCHES)
    assert (list(result.policy), list(result.goose)) == (ours.split(), theirs.split())


def test_an_option_that_goose_has_for_a_subcommand_stays_its_own():
    flags = VALUE_FLAGS | {"--port"}
    assert split(["serve", "--port", "1"], flags, SWITCHES).policy == ()
    assert split(["run", "--port", "1"], flags, SWITCHES).policy == ("--port", "1")


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("--sandbox-profil=x", "--sandbox-profile"),
        ("--sandbox_profile", "--sandbox-profile"),
        ("--sandboxed", "--sandbox"),
        ("--SANDBOX", "--sandbox"),
        ("-sandbox", "--sandbox"),  # `goose review` would take it as `-s andbox`
        ("\u2014sandbox", "--sandbox"),
        (" --sandbox", "--sandbox"),
        ("--allow-reads", "--allow-read"),
        ("-timeout", "--timeout"),
    ],
)
def test_a_near_miss_is_refused(word, meant):
    with pytest.raises(Refused, match=f"did you mean {meant}[?]"):
        split(["review", word], VALUE_FLAGS, SWITCHES)


TEXT = st.one_of(st.text(), st.sampled_from(["--sandbox", "-t", "run", *sorted(VALUE_FLAGS)]))
VALUE = TEXT.filter(lambda word: word != "--")
OURS = st.one_of(
    st.sampled_from([("--sandbox",), ("--sandbox=linux",), ("--hide=a=b",)]),
    st.tuples(st.sampled_from(sorted(VALUE_FLAGS)), VALUE),
)


@given(st.data(), st.sampled_from(sorted(VALUE_OPTIONS)), st.none() | st.lists(TEXT))
def test_flags_come_out_wherever_they_were_put_in(data, subcommand, tail):
    option = st.tuples(st.sampled_from(sorted(VALUE_OPTIONS[subcommand])), VALUE)
    theirs = [(word,) for word in subcommand.split()]
    theirs += data.draw(st.lists(option | st.just(("--debug",)), max_size=4))
    words, ours = [], []
    for group in [*theirs, () if tail is None else ("--", *tail)]:
        flags = [word for flag in data.draw(st.lists(OURS, max_size=2)) for word in flag]
        words += [*flags, *group]
        ours += flags
    line = split(words, VALUE_FLAGS, SWITCHES)
    assert list(line.policy) == ours
    assert list(line.goose) == [w for g in theirs for w in g] + (
        [] if tail is None else ["--", *tail]
    )
    assert line.subcommand == subcommand


@given(st.lists(TEXT))
def test_no_word_is_lost_or_invented(words):
    try:
        line = split(words, VALUE_FLAGS, SWITCHES)
    except Refused:
        return
    assert sorted(line.policy + line.goose) == sorted(words)


def test_the_tables_match_the_real_goose(user_box):
    takes_value, every_option, groups, aliases, seen = {}, set(), set(), {}, set()
    pending = [""]
    while pending:
        seen.add(subcommand := pending.pop())
        text = user_box.must([real_goose(), "help", *subcommand.split()])
        for short, long, value in re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", text, re.M):
            every_option.add(long)
            if value:
                takes_value.setdefault(subcommand, set()).update({short, long} - {""})
        listing = text.partition("Commands:\n")[2].partition("\n\n")[0]
        for name, alias in re.findall(r"^  (?!help)(\S+).*?(?:\[alias: (\w+)\])?$", listing, re.M):
            groups.add(subcommand)
            pending.append(f"{subcommand} {name}".strip())
            aliases |= {alias: name} if alias else {}
    assert takes_value == VALUE_OPTIONS
    assert (groups - {""}, aliases) == (set(GROUPS), ALIASES)
    assert seen >= CHANGES_GOOSE.keys()
    for option in every_option:
        assert split([option], VALUE_FLAGS, SWITCHES).goose == (option,)
