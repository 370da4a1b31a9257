"""The cases that run only with `scripts/test --all`, so that the usual run stays short.

Most repeat a case that always runs, for another user, tool or engine. The rest install real
packages at length. A case that is asked for by name, or with -k, always runs.
"""

import re

import pytest

# Being root changes what the kernel allows, so these run each test as root too, once a method.
_ROOT_MATTERS = (
    *("pen/", "methods/", "monitor/", "incident/", "stress/", "extensions/test_pen.py"),
    *("agents/goose/test_real_goose.py", "supply/test_confinement.py::test_an_install_script"),
)
_LONG = (
    # Another case of the same test stays.
    r"supply/.*\[pip\]",
    r"methods/test_(kills|wrecks)\.py.*docker",
    r"methods/test_(behaviour|storage)\.py.*(docker|podman)",
    r"test_a_closed_stream_fails_only_what_prints\[every",
    r"test_each_verdict_is_what_a_pen_finds_and_its_flag_works\[restrictive",
    r"test_a_plugin_runs_only_as_approved_and_never_in_gooses_pen.*landlock",
    r"test_a_command_is_a_plain_file_in_the_folder\[(printf|rm)",
    r"test_a_killed_install_is_not_used_and_is_swept\[the caller",
    r"test_the_manual_says_what_an_older_kernel_loses\[[246]",
    r"test_a_real_agent_runs_what_a_project_brings_only_once_approved",
    # Real servers and installs.
    r"extensions/test_inferred\.py::test_(git|fetch|filesystem)$",
    r"test_filesystem_is_installed_and_serves_the_project",
    r"test_git_is_installed_and_commits_in_the_project_only",
    r"test_a_reference_server_runs_where_it_cannot_make_a_process",
    r"test_a_package_is_pinned_upgraded_and_removed",
    r"test_each_project_gets_the_dependencies_of_its_own_lock",
    r"test_npm_ranges_tags_and_programs",
    r"test_an_upgrade_shows_what_changes_and_keeps_to_the_configs_range",
    r"test_what_cannot_be_installed_says_why",
    r"test_a_sweep_spares_an_install_in_progress",
    r"test_a_new_request_for_what_is_there_shares_it",
    r"test_an_install_whose_interpreter_has_gone_is_made_again",
    r"test_a_python_with_no_pip_installed_needs_only_uv_or_ensurepip",
    r"test_an_npm_install_is_made_again_at_the_versions_of_a_lock",
    r"test_npx_from_a_repository",
    r"broker/sessions/test_parity\.py::test_goose$",
    r"test_servers_on_the_official_sdks_in_both_eras",
    r"test_what_passes_directly_passes_through_the_broker_and_the_relay",
    # These pages' commands are still parsed, and their links checked, in every run.
    r"test_walkthroughs\.py::test_page\[(audit|extensions|goose|installs|lock|teams)\]",
)


def _long_ones(items):
    as_root = set()
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        values = item.callspec.params if hasattr(item, "callspec") else {}
        if values.get("uid") == "root":
            test = (name.partition("[")[0], "landlock" in name)
            if test in as_root or not name.startswith(_ROOT_MATTERS):
                yield item
                continue
            as_root.add(test)
        if any(re.search(pattern, name) for pattern in _LONG):
            yield item


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the cases in support/long.py")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.option.all or config.option.keyword or any("::" in each for each in config.args):
        return
    left_out = dict.fromkeys(_long_ones(items))
    config.hook.pytest_deselected(items=[*left_out])
    items[:] = [item for item in items if item not in left_out]
