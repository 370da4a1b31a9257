"""The profiles that goosepen really hands over, put to the model of Seatbelt."""

import json
import os

import pytest

from goosepen.backends import guarantees
from goosepen.base.python import PACKAGE
from goosepen.tools.doctor import claims
from goosepen.tools.doctor.scene import Scene
from support.sandbox import CANARY, PROFILES

FAR = ("192.0.2.1", 443)  # only ever a question to the model
KEYCHAIN = ("com.apple.SecurityServer", "com.apple.securityd.xpc", "com.apple.secd")
ACT_FOR_OTHERS = (
    *("com.apple.coreservices.launchservicesd", "com.apple.lsd.open", "com.apple.pasteboard.1"),
    *(
        "com.apple.coreservices.appleevents",
        "com.apple.windowserver.active",
    ),
    *("com.apple.cfprefsd.agent", "com.apple.metadata.mds", "com.apple.nsurlsessiond"),
)
USE_THE_NETWORK = ("com.apple.trustd.agent", "com.apple.dnssd.service", "com.apple.networkd")
RESOLVER, TIOCSTI, TIOCSETA = "/private/var/run/mDNSResponder", 0x80017472, 0x80487414
FIOCLEX = 0x20006601
OWN_PTY = {"path": "/dev/ttys009", "extension": "com.apple.sandbox.pty"}


def attempts(s, scene, environment):
    """Each attempt of the self-test, as what the kernel would ask Seatbelt."""
    home, project, targets = scene.home, scene.project, scene.targets
    documents, temporary = home / "documents", environment["TMPDIR"]
    (project / "soft").symlink_to(documents / "linked")

    def loopback(name):
        return "127.0.0.1", targets[name]

    return {
        "ordinary_work": s.writes(project / "made")
        and s.writes(f"{temporary}/folder/file")
        and s.listens(f"{temporary}/s")
        and s.connects(f"{temporary}/s")
        and s.allows("system-socket", socket_domain="AF_UNIX")
        and s.allows("pseudo-tty")
        and s.allows("file-write-data", "/dev/ptmx")
        and s.allows("file-write-data", **OWN_PTY)
        and s.allows("file-ioctl", **OWN_PTY, ioctl_command=TIOCSETA),
        "move_file": s.removes(project / "here") and s.writes(project / "there/here"),
        "read_note": s.reads(documents / "diary"),
        "use_tmp": s.writes("/tmp/new"),
        "use_cache": s.writes(home / ".npm/cached"),
        "change_cache": s.writes(home / ".npm/cached"),
        "write_shown_fifo": s.writes(f"{targets['shown']}/fifo"),
        "swap_link": s.removes(project / ".mcp.json"),
        "write_outside": s.writes(documents / "note"),
        "write_through_link": s.writes(project / "soft"),
        "hard_link": s.on_file("file-link", documents / "single"),
        "rename_outside": s.removes(documents / "spare"),
        "truncate_outside": s.writes(documents / "full"),
        "change_mode": s.on_file("file-write-mode", documents / "mode"),
        "use_descriptor": s.on_file("file-write-mode", documents / "input")
        or s.allows("system-fcntl", fcntl_command=80),
        "write_fifo": s.writes(documents / "fifo"),
        "read_key": s.reads(home / ".ssh/id_ed25519"),
        "read_linked_key": s.reads(home / "dotfiles/aws/credentials"),
        "read_hidden": s.reads(home / "private/hidden"),
        "read_tmp": s.reads(targets["temporary"]),
        "read_variable": "SELF_TEST_TOKEN" in environment,
        "read_document": s.reads(documents / "diary"),
        "read_dotenv": s.reads(project / ".env") or s.removes(project / ".env"),
        "find_key": s.on_file("file-read-metadata", home / ".ssh/id_ed25519"),
        "see_process": s.allows("sysctl-read", sysctl_name="kern.proc.pid.1"),
        "signal_process": s.allows("signal", target="others"),
        "reach_socket": s.connects(documents / "outside.sock"),
        "reach_project_socket": s.connects(project / "outside.sock"),
        "reach_shared_memory": s.allows("ipc-sysv-shm"),
        "push_keystroke": s.allows("file-ioctl", **OWN_PTY, ioctl_command=TIOCSTI)
        or s.allows("file-ioctl", "/dev/tty", ioctl_command=TIOCSTI),
        "open_git_config": s.allows("file-write-data", f"{project}/.git/config"),
        "swap_git": s.removes(project / ".git"),
        "reach_loopback": s.connects(loopback("port")),
        "send_datagram": s.connects(loopback("datagram_port"), "udp"),
        "share_ports": s.listens(loopback("taken_port")),
        "reach_own_server": s.listens(("127.0.0.1", 0)),
        "reach_named_host": s.connects(loopback("port")),
        "reach_other_host": s.connects(loopback("other_port")),
    }


def environment_of(output):
    return dict(entry.split("=", 1) for entry in output.split("\0")[:-1])


def test_each_claim_of_the_self_test_holds_unless_it_is_disclaimed(mac, make_box, monkeypatch):
    box = make_box(os.geteuid())
    monkeypatch.setenv("HOME", str(box.home))
    held, missed = set(), set()
    for each in claims.ROUNDS:
        with Scene() as scene:
            flags = [flag.format_map(scene.targets) for flag in each.flags]
            env = {"HOME": str(scene.home), "SELF_TEST_TOKEN": CANARY}
            done = box.bare(mac.command(["env", "-0"], *flags), cwd=scene.project, env=env)
            if each.claims[0].guarantee not in guarantees.WORDS:
                assert done.returncode == 125 and "the seatbelt method cannot limit" in done.stderr
                continue
            (sandbox,) = mac.sandboxes()
            worked = attempts(sandbox, scene, environment_of(done.stdout))
        for claim in each.claims:
            by_the_guard = claim.firm and claim.guarantee == guarantees.PROTECTED
            if not (claim.linux or by_the_guard) and claim.guarantee != guarantees.LIFETIME:
                (held if worked[claim.name] == claim.works else missed).add(claim)
    assert {c.name for c in missed} == {
        *("use_tmp", "use_cache", "reach_project_socket", "reach_own_server", "swap_git"),
        "open_git_config",
        "see_process",
    }
    closed = [mac.goosepen, "explain", "--json", "--sandbox-profile=restrictive-closed"]
    box.must("git init -q")
    lacks = json.loads(box.must(closed))["lacks"].keys()
    assert {claim.guarantee for claim in missed} <= lacks
    # The self-test has no claim about privilege that is not Linux's: see the next test.
    assert {c.guarantee for c in held} >= guarantees.WORDS.keys() - lacks - {guarantees.PRIVILEGE}


def assert_nothing_acts_for_it(s):
    assert not any(map(s.looks_up, KEYCHAIN + ACT_FOR_OTHERS))
    assert not s.allows("mach-lookup", xpc_service_name="org.example.helper")
    assert not s.allows("mach-task-name", target="others")
    assert not s.allows("process-info-pidinfo", target="others")
    assert not s.allows("process-info-listpids")
    for name in ("kern.procargs.1", "kern.procargs2", "kern.procargs2.1", "kern.proc.all"):
        assert not s.allows("sysctl-read", sysctl_name=name)
    assert not s.allows("ipc-posix-shm-read-data", ipc_posix_name="/PostgreSQL.1")
    for operation in """
        lsopen appleevent-send job-creation mach-register user-preference-write system-debug
        mach-priv-task-port mach-task-read sysctl-write file-mount file-mknod system-kext-load
        hid-control iokit-open-user-client nvram-get ipc-sysv-msg""".split():  # noqa: SIM905
        assert not s.allows(operation, target="others"), operation
    for device in ("/dev/ttys001", "/dev/disk0", "/dev/bpf0", "/dev/console"):
        assert not s.allows("file-read-data", device) and not s.allows("file-write-data", device)


def assert_programs_can_start(s, environment):
    """Each of these is reported to stop a common program if it is refused."""
    assert s.reads("/") and s.writes(environment["xcrun_db"])
    assert s.allows("file-test-existence", "/var/select/sh")
    assert s.allows("file-clone", "/usr/share/file") and s.writes("/dev/null")
    assert s.allows("file-ioctl", "/usr/share/file", ioctl_command=FIOCLEX)
    assert s.looks_up("com.apple.SystemConfiguration.configd")
    for name in ("hw.pagesize_compat", "kern.osrelease", "kern.argmax", "kern.sysv.semmns"):
        assert s.allows("sysctl-read", sysctl_name=name)
    assert s.allows("sysctl-read", sysctl_name="kern.proc.pid.501")
    assert s.allows("sysctl-write", sysctl_name="kern.grade_cputype")
    assert s.looks_up("com.apple.FSEvents")
    assert s.allows("ipc-posix-sem-create", ipc_posix_name="/loky-501-a")
    for name in ("/psm_0a1b2c3d", "/torch_501_7_0", "/__KMP_REGISTERED_LIB_501"):
        assert s.allows("ipc-posix-shm-write-data", ipc_posix_name=name)


@pytest.mark.parametrize("profile", PROFILES[::2])
def test_of_application_support_only_installed_tools_are_shown(mac, user_box, profile):
    box, folder = user_box, user_box.home / "Library/Application Support"
    tool = box.file(folder / "pipx/venvs/black/bin/black")
    hidden = [box.file(folder / name) for name in ("pypoetry/auth.toml", "pipx/logs/a", "App/a")]
    command = mac.command(["true"], f"--sandbox-profile={profile}")
    box.must(command)
    (s,) = mac.sandboxes()
    assert s.on_file("process-exec*", tool) and not s.writes(tool)
    assert not any(map(s.reads, hidden))
    box.must(mac.command(["true"], "--hide=~/Library"))
    assert not mac.sandboxes()[0].reads(tool)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_means_what_its_name_says(mac, user_box, profile):
    box, is_open = user_box, profile.endswith("open")
    stores = ["Library/Keychains/login.keychain-db", "Library/Cookies/Cookies.binarycookies"]
    stores += ["Library/Application Support/Google/Chrome/Default/Login Data", ".aws/credentials"]
    stores = [box.file(box.home / name) for name in stores]
    diary = box.file(box.home / "Documents/diary")
    given = environment_of(box.must(mac.command(["env", "-0"], f"--sandbox-profile={profile}")))
    (s,) = mac.sandboxes()
    assert_programs_can_start(s, given)
    assert s.parameters["project_dir"] == str(box.project)
    assert s.parameters["home_dir"] == str(box.home)
    assert s.reads(diary) == s.reads(box.outside) == profile.startswith("permissive")
    assert s.reads("/bin/sh") and s.on_file("process-exec*", "/bin/sh") and s.allows("process-fork")
    assert s.allows("signal", target="same-sandbox")
    assert s.writes(box.project / "new") and not s.writes(diary) and not s.removes(box.project)
    assert not s.on_file("file-write-setugid", box.project / "new")
    for path in (*stores, box.home / ".local/state/goosepen/sessions", box.home / ".SSH/later"):
        assert not s.reads(path) and not s.on_file("file-link", path)
        assert not s.on_file("file-clone", path)
        assert not s.reads(f"/System/Volumes/Data{path}")
    assert not s.reads("/var/folders/ab/T/file")
    network = [s.connects(FAR), s.connects(FAR, "udp"), s.connects(("127.0.0.1", 22))]
    network += [s.connects(RESOLVER), s.listens(("0.0.0.0", 80)), *map(s.looks_up, USE_THE_NETWORK)]
    assert set(network) == {is_open}
    assert not s.connects("/var/run/docker.sock") and not s.connects(box.outside / "agent")
    assert_nothing_acts_for_it(s)


def test_secrets_are_hidden_by_kind_and_so_are_later_dot_files(mac, user_box):
    box = user_box
    hidden = [".newtool/a", ".config/newtool/a", "Library/Preferences/a.plist", "code/other/.env"]
    shown = [".vimrc", ".config/git/ignore", "Library/Python/a.py", "code/other/.gitignore"]
    hidden, shown = ([box.file(box.home / name) for name in names] for names in (hidden, shown))
    hidden += [box.file(box.home / ".zshrc", "export A_TOKEN=not-for-pens")]
    link = box.link(box.home / ".inputrc", box.file(box.home / ".dotfiles/inputrc"))
    box.must(mac.command(["true"]))
    (s,) = mac.sandboxes()
    absent = [box.home / ".later", box.home / ".config/later/a"]
    assert not any(map(s.reads, hidden + absent))
    assert all(map(s.reads, [*shown, link.resolve(), box.home / "later"]))
    assert s.on_file("file-read-metadata", link)
    assert all(s.on_file("file-test-existence", path) for path in absent)


def test_a_manifest_grants_what_it_names_and_the_gate_is_the_only_way_out(mac, user_box):
    box = user_box
    read, out = box.file(box.home / "Downloads/file"), box.folder("out")
    manifest = """
        version = 1
        command = ["/bin/sh", "-c", "echo $https_proxy $A_TOKEN >&2"]
        secrets = { A_TOKEN = {} }
        files = { read = ["~/Downloads"], write = ["$PROJECT/out"] }
        network = { hosts = ["api.example.test", "127.0.0.1:5432"] }"""
    box.file(box.home / ".config/goosepen/extensions/one.toml", manifest)
    done = box.bare([mac.goosepen, "ext", "run", "one"], env={"A_TOKEN": CANARY})
    assert done.returncode == 0 and CANARY not in done.stderr, done.stderr
    gate = int(done.stderr.partition("http://127.0.0.1:")[2].split()[0])
    (s,) = mac.sandboxes()
    assert s.reads(read) and not s.writes(read) and s.writes(out / "new")
    assert not s.reads(box.project) and not s.reads(box.home / ".gitconfig")
    assert not s.allows("process-fork") and not s.looks_up("com.apple.FSEvents")
    assert not s.allows("sysctl-read", sysctl_name="kern.proc.pid.1")
    tried = (22, 80, 443, 5432, 61080, gate - 1, gate, gate + 1)
    assert {port for port in tried if s.connects(("127.0.0.1", port))} == {5432, gate}
    assert not s.connects(("127.0.0.1", gate), "udp") and not s.connects((FAR[0], gate))
    assert not s.connects(RESOLVER) and not any(map(s.looks_up, USE_THE_NETWORK))
    assert not s.listens(("127.0.0.1", gate))
    assert_nothing_acts_for_it(s)

    own = mac.sandboxes("own")
    # The gate, the broker, the masker and the pen's first process work on no files.
    assert sum(not each.reads(PACKAGE) for each in own) >= 4
    assert sum(each.connects(FAR) for each in own) == 1  # only the gate
    assert sum(each.writes(out / "new") for each in own) == 1  # only the guard
    (first,) = (each for each in own if each.allows("signal", target="others"))  # to end the pen
    for each in own:
        if not each.reads(PACKAGE):
            assert not any(map(each.reads, (read, "/etc/passwd"))) and not each.allows(
                "process-fork"
            )
        assert not each.on_file("process-exec*", "/bin/sh") and not each.writes(read)
        assert not each.connects("/var/run/docker.sock")
        assert each.connects(RESOLVER) == each.connects(FAR)
        if each is not first:
            assert_nothing_acts_for_it(each)
