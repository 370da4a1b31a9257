"""What would run, when and with what rights, and what to do about it, in words for a newcomer."""

from dataclasses import dataclass

from goosepen.tools.audit.findings import Start, Trigger
from goosepen.tools.audit.report import where
from goosepen.tools.audit.sections import Section


@dataclass(frozen=True)
class Group:
    when: str
    rights: str
    starts: list[Start]


_ALL, _WITH_KEYS = "all your rights", "all your rights and your provider's key"
_GROUPS: dict[Trigger, tuple[str, str]] = {
    "goose": ("When Goose starts, with no question", _WITH_KEYS),
    "editor": ("When an editor or shell that trusts the folder opens it", _ALL),
    "agent": ("When another agent that trusts the folder starts", _ALL),
    "repository": ("When you, an editor or an agent use git here", _ALL),
    "plugin": ("Once you install it as a plugin or config", _WITH_KEYS),
    "recipe": ("When you run the recipe", _WITH_KEYS),
    "install": ("When you install it", _ALL),
    "git": ("When you use git, once its hooks are installed", _ALL),
    "task": ("When you start the task", _ALL),
    "skill": ("When the model uses the skill", "the rights of the agent's shell"),
    "hints": ("Read by the model as instructions", "no rights, but they steer the model"),
}
_SANDBOX = "Start Goose with `goosepen goose --sandbox`"


def groups(section: Section) -> list[Group]:
    """Those that start most easily come first."""
    found = (
        Group(*words, [start for start in section.starts if start.trigger == trigger])
        for trigger, words in _GROUPS.items()
    )
    return [group for group in found if group.starts]


def is_opened(section: Section) -> bool:
    """A server's checkout is something to open and work in, too."""
    triggers = {start.trigger for start in section.starts}
    return section.target.kind == "folder" and bool(triggers - {"install"})


def advice(section: Section) -> list[str]:
    triggers = {start.trigger for start in section.starts}
    if not (triggers or section.is_project):
        return []
    steps = []
    grave = [j.finding for j in section.counted if j.finding.severity in ("high", "medium")]
    if grave:
        more = f" and {len(grave) - 1} more" if grave[1:] else ""
        steps.append(f"Before you use it, read {where(grave[0].place)}{more}.")
    if section.target.is_users:
        return [*steps, f"{_SANDBOX}, and record these files with `goosepen lock`."]
    if triggers & {"goose", "recipe"}:
        steps.append(f"{_SANDBOX}. Plugins' and recipes' programs then need your approval.")
    elif section.is_project or is_opened(section):
        steps.append(f"{_SANDBOX}, which confines what the model runs.")
    if triggers & {"editor", "agent"}:
        steps.append(
            "Do not trust the folder in an editor or another agent until you have read it."
        )
    if "repository" in triggers:
        steps.append(
            "If you did not set up its git hooks and settings, read them before you use git."
        )
    if (section.is_project or is_opened(section)) and triggers & {"install", "task", "git"}:
        steps.append("Run its installs, tasks and hooks in a pen: `goosepen run -- COMMAND`.")
    return steps
