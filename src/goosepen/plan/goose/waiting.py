"""What a project brings for this run, and the person has yet to be asked about."""

from goosepen.helpers.goose.brought import Item
from goosepen.plan.goose import needs, plugins, recipes, trust
from goosepen.plan.goose.arguments import CommandLine
from goosepen.plan.goose.places import Places
from goosepen.policy import approvals
from goosepen.policy.model import Policy


def find(line: CommandLine, places: Places, policy: Policy) -> list[Item]:
    """A no to a plugin is remembered. A recipe is asked about whenever it is named."""
    if not line.uses_model or line.only_shows_recipe:
        return []
    settings = needs.read_settings(places, policy.given, policy, [])[2]
    items = [
        item
        for item in plugins.wanted(policy.folder, places, settings)
        if not approvals.is_declined(policy.folders, item.path, item.content)
    ]
    libraries = recipes.libraries(places, policy.given)
    named = line.given("--recipe", "--sub-recipe")
    items += filter(None, (recipes.in_project(name, libraries, policy) for name in named))
    return [item for item in items if not (item.problem or trust.may_load(item, policy.folders))]
