"""Layouts and kernels that one machine cannot have all at once, as ordinary folders."""

import pytest

from goosepen.backends.linux.cgroups import controllers
from goosepen.backends.linux.cgroups.hierarchy import Position, Unavailable, is_above_unit, locate


def mount(point, kind="cgroup2", options="rw", top="/"):
    point.mkdir(parents=True, exist_ok=True)
    escaped = str(point).replace(" ", "\\040")
    return f"30 20 0:26 {top} {escaped} rw,nosuid shared:4 - {kind} {kind} {options}\n"


def test_pure_v2(tmp_path):
    (tmp_path / "a.slice/b:c.scope").mkdir(parents=True)
    found = locate("memory", "0::/a.slice/b:c.scope", mount(tmp_path))
    assert found == Position(2, str(tmp_path), f"{tmp_path}/a.slice/b:c.scope")


def test_each_controller_of_a_hybrid_is_found_in_its_own_tree(tmp_path):
    memberships = "3:cpuset:/\n2:cpu,cpuacct:/\n0::/"
    mounts = (
        mount(tmp_path / "cpu,cpuacct", "cgroup", "rw,cpu,cpuacct")
        + mount(tmp_path / "cpuset", "cgroup", "rw,cpuset")
        + mount(tmp_path / "the unified")
    )
    assert locate("cpu", memberships, mounts).folder == f"{tmp_path}/cpu,cpuacct"
    assert locate("pids", memberships, mounts).folder == f"{tmp_path}/the unified"


def test_a_container_that_has_only_its_own_subtree_mounted(tmp_path):
    mounts = mount(tmp_path, "cgroup", "rw,pids", top="/docker/abc")
    assert locate("pids", "4:pids:/docker/abc", mounts).folder == str(tmp_path)


@pytest.mark.parametrize(
    ("membership", "top"), [("0::/..", "/"), ("0::/", "/.."), ("0::/gone", "/"), ("0::/ab", "/a")]
)
def test_another_cgroup_is_never_taken_for_the_callers(tmp_path, membership, top):
    with pytest.raises(Unavailable, match="not mounted"):
        locate("pids", membership, mount(tmp_path, top=top))


@pytest.mark.parametrize(
    ("path", "above"),
    [("/", True), ("/a.slice", True), ("/a.slice/b.service", False), ("/batch/job", False)],
)
def test_a_v1_controller_that_systemd_has_yet_to_use_for_the_unit(path, above):
    assert is_above_unit("cpu", f"2:cpu:{path}\n1:name=systemd:/a.slice/b.service") == above
    assert not is_above_unit("cpu", f"2:cpu:{path}")


def test_a_missing_controller_is_named(tmp_path):
    with pytest.raises(Unavailable, match="no memory controller"):
        locate("memory", "4:pids:/", mount(tmp_path, "cgroup", "rw,pids"))


@pytest.mark.parametrize(("version", "file"), [(1, "memory.limit_in_bytes"), (2, "memory.max")])
def test_swap_that_is_not_counted_is_refused(tmp_path, monkeypatch, version, file):
    (tmp_path / file).touch()
    (tmp_path / "memory.oom_control").touch()
    monkeypatch.setattr(controllers, "_swapping", lambda: False)
    controllers.apply("memory", 1 << 20, str(tmp_path), version)
    monkeypatch.setattr(controllers, "_swapping", lambda: True)
    with pytest.raises(Unavailable, match="swapaccount=1"):
        controllers.apply("memory", 1 << 20, str(tmp_path), version)


@pytest.mark.parametrize("version", [1, 2])
def test_a_kernel_without_cpu_quotas_is_refused(tmp_path, version):
    with pytest.raises(Unavailable, match="CONFIG_CFS_BANDWIDTH"):
        controllers.apply("cpus", 1, str(tmp_path), version)
