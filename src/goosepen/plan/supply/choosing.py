"""Which exact versions a request stands for today. None of a package's code is run."""

from goosepen.base.errors import Refused
from goosepen.plan.supply import git, npm, pens, pypi
from goosepen.plan.supply.installer import Installer
from goosepen.plan.supply.order import Order
from goosepen.plan.supply.wanted import NPM, Wanted, is_version

LOOKUP_SECONDS = 180


def installers(order: Order) -> list[Installer]:
    """One for each interpreter that may be tried, the best first."""
    return [npm.installer(order)] if order.wanted.ecosystem == NPM else pypi.installers(order)


def exact(order: Order, installer: Installer) -> Wanted:
    packages = order.wanted.packages
    versions = {each: git.commit_of(order, each) for each in packages if each.is_repository}
    if listed := [each for each in packages if not each.is_repository]:
        job = installer.job.doing("look-up", LOOKUP_SECONDS, packages=[*map(vars, listed)])
        said = pens.run(order, job).checked()
        if len(said) != len(listed) or not all(map(is_version, said)):
            raise Refused("the registry gave no usable version")
        versions |= zip(listed, said, strict=True)
    chosen = (each.replace(version=versions[each], range="") for each in packages)
    return order.wanted.replace(packages=tuple(chosen))
