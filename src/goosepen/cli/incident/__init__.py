"""`goosepen incident`: one module for each group of its commands."""

from goosepen.cli.commands import unknown_command

HELP = """\
usage: goosepen incident capture [NAME | --pid PID] [--output FILE] [--then kill|hold|resume]
       goosepen incident freeze | resume | kill [NAME | --pid PID]
       goosepen incident verify BUNDLE | open BUNDLE --to DIR | report BUNDLE

  capture   freeze a suspect, cut it off, seal the evidence, kill it, and list what to rotate
  freeze    only freeze it and cut it off
  resume    let a frozen suspect go on
  kill      end a suspect, giving it no chance to run again
  verify    check a bundle against its hashes
  open      unpack a bundle
  report    summarise a bundle, here and as an HTML page

NAME is a session from `goosepen ps`, and may be left out if only one runs. --pid takes an agent
that goosepen did not start, with its descendants. Each command has its own --help.

examples:
  goosepen incident capture
  goosepen incident freeze nightly"""

SUBCOMMANDS = {
    "capture": "capture",
    **dict.fromkeys(("freeze", "resume", "kill"), "holding"),
    **dict.fromkeys(("verify", "open", "report"), "bundles"),
}


def main(arguments: list[str]) -> int:
    verb, *rest = arguments or ["--help"]
    if verb in ("--help", "-h", "help"):
        print(HELP)
        return 0
    if verb not in SUBCOMMANDS:
        raise unknown_command(verb, SUBCOMMANDS, "incident")
    status: int = __import__(f"{__name__}.{SUBCOMMANDS[verb]}", fromlist=["main"]).main(verb, rest)
    return status
