"""What an image's imports let it do, and whether it shows any use of a sandbox."""

from collections.abc import Iterator

from goosepen.tools.audit.checks.native.image import ELF, MACHO, UNKNOWN, Image

EXEC, SOCKETS, PTRACE = "exec", "sockets", "ptrace"
NO_SIGN = "no sign"

_CALLS = {
    EXEC: """
        execl execle execlp execv execve execveat execvp execvpe fexecve posix_spawn posix_spawnp
        system popen CreateProcessA CreateProcessW CreateProcessAsUserA CreateProcessAsUserW
        CreateProcessWithLogonW ShellExecuteA ShellExecuteW ShellExecuteExA ShellExecuteExW WinExec
        _popen _wpopen _wsystem _spawnv _wspawnv _execv _wexecv""",
    SOCKETS: """
        socket connect connectx bind listen accept accept4 getaddrinfo gethostbyname
        curl_easy_perform curl_multi_perform nw_connection_create
        ws2_32.dll wsock32.dll WinHttpOpen InternetOpenA InternetOpenW URLDownloadToFileA
        URLDownloadToFileW""",
    PTRACE: """
        ptrace process_vm_readv process_vm_writev task_for_pid mach_vm_read mach_vm_write
        DebugActiveProcess ReadProcessMemory WriteProcessMemory CreateRemoteThread""",
    "changing user": """
        setuid seteuid setreuid setresuid setgid setegid setresgid capset cap_set_proc
        AdjustTokenPrivileges ImpersonateLoggedOnUser""",
    "loading libraries": "dlopen dlmopen LoadLibraryA LoadLibraryW LoadLibraryExA LoadLibraryExW",
}
# Through these a file can reach any call without importing it.
_INDIRECT = ("syscall", "dlsym", "dlvsym", "GetProcAddress")
# A sandbox by format, and part of the name of each function or library that sets it up.
_SANDBOXES = {
    ELF: {"seccomp": "seccomp", "Landlock": "landlock"},
    MACHO: {"Seatbelt": "sandbox_init"},
}
_SHOWN = 4


def abilities(image: Image) -> Iterator[tuple[str, str]]:
    names = image.imports | image.symbols if image.static else image.imports
    for ability, calls in _CALLS.items():
        if found := sorted(names.intersection(calls.split())):
            yield ability, f"yes: {', '.join(found[:_SHOWN])}"
        else:
            yield ability, _doubt(image, _INDIRECT) or "not imported"


def sandboxes(image: Image) -> Iterator[tuple[str, str]]:
    names = (*image.imports, *image.symbols, *image.libraries)
    for sandbox, part in _SANDBOXES.get(image.format, {}).items():
        signs = sorted(name for name in names if part in name.lower())
        calls = (*_INDIRECT, "prctl") if sandbox == "seccomp" else _INDIRECT
        if signs:
            yield sandbox, f"yes: {', '.join(sorted(signs, key=len)[:_SHOWN])}"
        elif image.stripped and not image.static:
            yield sandbox, f"{UNKNOWN}: stripped"
        else:
            yield sandbox, _doubt(image, calls) or NO_SIGN


def _doubt(image: Image, indirect: tuple[str, ...]) -> str:
    if image.static:
        return f"{UNKNOWN}: static" + (" and stripped" if image.stripped else "")
    if image.blind:
        return f"{UNKNOWN}: {image.blind}"
    found = [name for name in indirect if name in image.imports]
    return f"{UNKNOWN}: it could get there through {found[0]}" if found else ""
