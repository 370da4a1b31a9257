"""ELF files come from gcc. The Mach-O and PE files are the least that their formats allow."""

import json
import os
import random
import shutil
import struct
import subprocess
from dataclasses import replace

import pytest

from goosepen.base.errors import Refused
from goosepen.tools.audit.checks import native, process
from goosepen.tools.audit.findings import NotExamined, Use
from support.audited import facts, file_at, results, rules, written
from support.sandbox import need

BUSY = """
int execv(), socket(), ptrace();
int seccomp_load(void) { return 0; }
int landlock_restrict_self(void) { return 0; }
int main(int n, char **words) { char b[64]; return execv(b, words) + socket() + ptrace(); }
"""
IDLE = "int main(void) { return 0; }"
HARDENED = ["-fPIE", "-pie", "-fstack-protector-all", "-Wl,-z,relro,-z,now,-z,noexecstack"]
NET_ADMIN = struct.pack("<5I", 0x02000001, 1 << 12, 0, 0, 0)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    need(shutil.which("gcc"), "gcc")
    folder = tmp_path_factory.mktemp("native")

    def build(name, source, *flags):
        if not (folder / name).exists():
            command = ["gcc", "-w", "-std=gnu17", "-xc", "-", "-o", folder / name, *flags]
            subprocess.run(command, input=source, text=True, check=True)
        return folder / name

    return build


def audit(path, **changes):
    return results(native.check, [file_at(path, **changes)])


def macho(cpu=0x0100000C, flags=0x200085, rpath=b"@loader_path/lib", symbol=b"_posix_spawn"):
    def named(kind, before, name):
        name += bytes(8 - (len(before) + len(name) + 12) % 8)
        size = 12 + len(before) + len(name)
        return struct.pack("<3I", kind, size, 12 + len(before)) + before + name

    commands = [
        struct.pack("<2I16s4Q4I", 0x19, 72, b"__TEXT", 1 << 32, 4096, 0, 4096, 5, 5, 0, 0),
        struct.pack("<2I16s4Q4I", 0x19, 72, b"__LINKEDIT", 2 << 32, 4096, 4096, 64, 1, 1, 0, 0),
        struct.pack("<6I", 2, 24, 4096, 1, 4112, 48),
        named(0xC, bytes(12), b"/usr/lib/libSystem.B.dylib"),
        named(0x8000001C, b"", rpath),
    ]
    body = b"".join(commands)
    head = struct.pack("<8I", 0xFEEDFACF, cpu, 0, 2, len(commands), len(body), flags, 0)
    table = struct.pack("<IBBHQ", 1, 1, 0, 0x100, 0) + (b"\0" + symbol).ljust(48, b"\0")
    return (head + body).ljust(4096, b"\0") + table


def fat(*slices):
    head = struct.pack(">2I", 0xCAFEBABE, len(slices))
    for at, each in enumerate(slices):
        head += struct.pack(">5I", *struct.unpack_from("<I", each, 4), 0, 8192 * (at + 1), 4160, 12)
    return b"".join(each.ljust(8192, b"\0") for each in (head, *slices))


def pe(defences, function=b"CreateProcessW"):
    imports = struct.pack("<5I", 0x1040, 0, 0, 0x1060, 0x1040).ljust(0x40, b"\0")
    imports += struct.pack("<4Q", 0x1080, 0, 0, 0) + b"KERNEL32.dll".ljust(0x22, b"\0") + function
    optional = struct.pack("<H2B5IQ2I", 0x20B, 0, 0, 0, 0, 0, 0, 0, 1 << 32, 0x1000, 0x200)
    optional += struct.pack("<6H4I2H", 6, 0, 0, 0, 6, 0, 0, 0x2000, 0x200, 0, 3, defences)
    optional += struct.pack("<4Q2I4I", 0, 0, 0, 0, 0, 16, 0, 0, 0x1000, 40).ljust(168, b"\0")
    head = b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0"
    head += struct.pack("<2H3I2H", 0x8664, 1, 0, 0, 0, len(optional), 0x22) + optional
    head += struct.pack("<8s6I2HI", b".idata", 512, 0x1000, 512, 512, 0, 0, 0, 0, 0x40000040)
    return head.ljust(512, b"\0") + imports.ljust(512, b"\0")


def test_a_hardened_program_has_facts_and_no_faults(build):
    found = audit(build("busy", BUSY, *HARDENED, "-Wl,-rpath,$ORIGIN/../lib"))
    said = facts(found)
    for name in ("non-executable stack", "position independent", "RELRO", "stack canary"):
        assert said[name] == "yes"
    assert (said["exec"], said["sockets"]) == ("yes: execv", "yes: socket")
    assert said["seccomp"] == "yes: seccomp_load"
    assert said["Landlock"] == "yes: landlock_restrict_self"
    assert (said["setuid"], said["capabilities"], said["static"]) == ("no", "none", "no")
    assert rules(found) == [("process-access", "low")]
    assert {each.kind for each in found if isinstance(each, Use)} == {"program", "host"}


def test_no_list_of_elf_symbols_is_used_that_lief_copies_at_each_step(build, monkeypatch):
    import lief

    for name in ("symbols", "imported_symbols", "exported_symbols"):
        monkeypatch.setattr(lief.ELF.Binary, name, None)
    assert facts(audit(build("busy", BUSY, *HARDENED)))["exec"] == "yes: execv"


def test_missing_defences_and_unsafe_library_paths(build):
    paths = "-Wl,-rpath,lib:/usr/../tmp/x:/usr/lib:/home/ann/build"
    flags = ("-no-pie", "-fno-stack-protector", "-Wl,-z,execstack,-z,norelro", paths)
    path = build("weak", IDLE, *flags)
    found = audit(path)
    said = facts(found)
    for name in ("non-executable stack", "position independent", "RELRO", "stack canary"):
        assert said[name] == "no"
    assert (said["exec"], said["seccomp"]) == ("not imported", "no sign")
    assert rules(found) == [
        ("no-sandbox", "info"),
        ("unsafe-library-path", "low"),
        *[("unsafe-library-path", "medium")] * 2,
        ("weak-hardening", "medium"),
    ]
    assert rules(audit(path, mode=0o104755)).count(("unsafe-library-path", "high")) == 3


def test_what_cannot_be_told_is_unknown(build):
    alone = facts(audit(build("static", "void _start(void) {}", "-static", "-nostdlib", "-s")))
    for name in ("exec", "sockets", "ptrace", "seccomp", "Landlock"):
        assert alone[name] == "unknown: static and stripped"
    stripped = facts(audit(build("stripped.so", "int f() { return execv(); }", "-shared", "-s")))
    assert (stripped["exec"], stripped["seccomp"]) == ("yes: execv", "unknown: stripped")
    assert stripped["format"].startswith("ELF library")
    raw = facts(audit(build("raw", "int main() { return syscall(); }")))
    assert raw["exec"] == raw["Landlock"] == "unknown: it could get there through syscall"


def test_privileges_of_any_file(tmp_path):
    (file,) = written(tmp_path, {"helper": "#!/bin/sh\n"})

    def of(**changes):
        return results(native.check, [replace(file, **changes)])

    assert rules(of(mode=0o106755)) == [("setgid", "medium"), ("setuid", "high")]
    assert of(mode=0o102644) == of(mode=0o100755) == []
    (finding,) = of(capabilities=NET_ADMIN)
    assert finding.severity == "high" and "CAP_NET_ADMIN" in finding.message
    (finding,) = of(capabilities=struct.pack("<6I", 0x03000001, 1 << 10, 0, 0, 1 << 7, 1000))
    assert finding.severity == "medium" and "CAP_NET_BIND_SERVICE, CAP_BPF" in finding.message
    assert [type(each) for each in of(capabilities=b"\0\0\0\x09")] == [NotExamined]


def test_macho_alone_and_fat(tmp_path):
    weak = macho(0x01000007, 0x20085, b"lib", b"_connect$NOCANCEL")
    thin, both = written(tmp_path, {"thin": macho(), "fat": fat(macho(), weak)})
    found = results(native.check, [thin])
    assert facts(found)["exec"] == "yes: posix_spawn" and rules(found) == []
    found = results(native.check, [both])
    arm, intel = facts(found, "fat (arm64)"), facts(found, "fat (x86_64)")
    assert (arm["position independent"], intel["position independent"]) == ("yes", "no")
    assert (arm["sockets"], intel["sockets"]) == ("not imported", "yes: connect")
    assert rules(found) == [("unsafe-library-path", "medium"), ("weak-hardening", "medium")]


def test_pe(tmp_path):
    good, weak = written(tmp_path, {"a.exe": pe(0x4140), "b.exe": pe(0, b"ReadProcessMemory")})
    found = results(native.check, [good])
    assert facts(found)["exec"] == "yes: CreateProcessW" and rules(found) == []
    assert facts(found)["control flow guard"] == "yes"
    found = results(native.check, [weak])
    assert rules(found) == [("process-access", "low"), ("weak-hardening", "medium")]


def test_broken_files_are_never_clean_and_look_alikes_are_left_alone(build, tmp_path):
    wholes = [build("raw", "int main() { return syscall(); }").read_bytes(), pe(0), fat(macho())]
    for whole in wholes:
        for size in (100, len(whole) // 2 + 30):
            found = results(native.check, written(tmp_path, {"cut": whole[:size]}))
            assert any(isinstance(each, NotExamined) for each in found), (whole[:4], size)
    chance = random.Random(1)
    for whole in wholes * 10:
        changed = bytearray(whole)
        changed[chance.randrange(8, 60)] ^= 1 << chance.randrange(8)
        assert results(native.check, written(tmp_path, {"changed": bytes(changed)}))
    others = {"A.class": b"\xca\xfe\xba\xbe\0\0\0\x41", "MZ.txt": "MZ" * 40, "empty": ""}
    assert results(native.check, written(tmp_path, others)) == []


def test_the_command_sees_modes_and_capabilities(build, box):
    path = box.file("server/busy", build("busy", BUSY, *HARDENED).read_bytes(), 0o4755)
    expected = {"setuid", "process-access"}
    if os.geteuid() == 0:
        os.setxattr(path, "security.capability", NET_ADMIN)
        expected.add("file-capabilities")
    path.chmod(0o4755)
    done = box.goosepen("audit", path, "--json")
    assert done.returncode == 1, done.stderr
    assert {each["rule"] for each in json.loads(done.stdout)["targets"][0]["findings"]} == expected


def test_a_live_process_in_a_pen_and_out_of_one(user_box):
    script = "echo ready; exec cat"
    bare = user_box.start(script, stdin=subprocess.PIPE)
    penned = user_box.start_pen(script, stdin=subprocess.PIPE)
    assert bare.stdout.readline() == penned.stdout.readline() == "ready\n"
    pid = penned.pid
    while children := open(f"/proc/{pid}/task/{pid}/children").read().split():  # noqa: SIM115
        pid = int(children[-1])
    inside, outside = facts(process.examine(pid)), facts(process.examine(bare.pid))
    assert (inside["seccomp mode"], inside["no_new_privs"]) == ("filter", "yes")
    assert inside["effective capabilities"] == outside["effective capabilities"] == "none"
    assert inside["mnt namespace"].startswith("its own") and rules(process.examine(pid)) == []
    assert outside["mnt namespace"].startswith("the same as yours")
    if os.geteuid() == 0:
        assert ("process-capabilities", "high") in rules(process.examine(os.getpid()))
    with pytest.raises(Refused, match="no such process"):
        process.examine(1 << 23)
