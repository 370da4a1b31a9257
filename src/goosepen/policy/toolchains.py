"""What programs need to find in order to run: system folders, toolchains and their caches."""

from __future__ import annotations

import os

from goosepen.base.files import read_bounded
from goosepen.base.paths import follow, parent
from goosepen.policy import protected
from goosepen.policy.folders import Folders, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix", "/gnu", "/snap", "/var/lib/dpkg", "/var/cache/fontconfig", "/home/linuxbrew"),
)
# The rest of /run is sockets and secrets.
IN_RUN = ("/run/current-system", "/run/opengl-driver", "/run/wrappers")

_IN_HOME = """
    .rustup .pyenv .nvm .volta .fnm .bun .deno .asdf .rbenv .rvm .nodenv .goenv .sdkman .jdks
    .ghcup .opam .dotnet .pixi .rye .juliaup .nix-profile .linuxbrew .local/bin .local/lib
    sdk miniconda3 miniforge3 anaconda3 micromamba .conda/envs .virtualenvs .tool-versions
    .cargo/bin .cargo/env go/bin .python-version .nvmrc .terminfo .inputrc .editorconfig"""
_IN_DATA = "pnpm pipx mise fnm virtualenvs gem"
_IN_CONFIG = "git nvm mise go/env"
_RUNTIMES_IN_HOME = """
    .pyenv/versions .nvm/versions .asdf/installs .rye/py miniconda3 miniforge3 anaconda3"""
_RUNTIMES_IN_DATA = "uv/python mise/installs"
_NAMED_BY = """
    RUSTUP_HOME PYENV_ROOT NVM_DIR VOLTA_HOME ASDF_DATA_DIR SDKMAN_DIR JAVA_HOME GOROOT
    DOTNET_ROOT CONDA_PREFIX VIRTUAL_ENV UV_PYTHON_INSTALL_DIR"""
_CERTIFICATES = """
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT
    GIT_SSL_CAINFO"""

# A cache holds only what its tool can fetch or build again, so most are a part of the tool's
# folder. These are made in the pen if the user has none.
_LOCKS_OF_CARGO = (".package-cache", ".package-cache-mutate")  # files
_CACHES_OF_CARGO = ("registry", "git", *_LOCKS_OF_CARGO)
_CACHES_IN_HOME = ".npm .m2/repository .m2/wrapper .gradle .yarn/berry go/pkg"
# uvx takes a lock in uv/tools. To install a tool there still fails, at ~/.local/bin.
_CACHES_IN_DATA = "uv/python uv/tools pnpm/store pnpm/.tools"
# Gradle keeps too many caches at the top of its folder to name. These are the user's own there.
_SETTINGS_OF_GRADLE = ("init.d", "init.gradle", "init.gradle.kts")
# Their tools fall back to the XDG cache, or are rarer.
_CACHES_IF_PRESENT = """
    .ccache .node-gyp .bun/install/cache .nuget/packages .ivy2/cache .pnpm-store
    .pub-cache/hosted .pub-cache/hosted-hashes .pub-cache/git .pub-cache/_temp
    .local/state/mise/tracked-configs"""
_CACHES_IN_XDG = "pip uv go-build yarn pnpm node node-gyp deno ccache sccache pypoetry pre-commit"
_CACHES_NAMED_BY = """
    PIP_CACHE_DIR UV_CACHE_DIR npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER
    GOCACHE GOMODCACHE GRADLE_USER_HOME CCACHE_DIR"""

# Conda's. Node does not start if it finds the first and cannot read it.
TLS_OF_PREFIX = ("ssl/openssl.cnf", "ssl/cacert.pem", "ssl/cert.pem")
_PARTS_OF_PREFIX = ("lib", "lib64", "libexec", "include", *TLS_OF_PREFIX)


def of_user(folders: Folders, environment: Mapping[str, str]) -> Iterator[str]:
    """Toolchains below the home folder, and the user's settings for git."""
    yield from (f"{folders.home}/{name}" for name in _IN_HOME.split())
    yield from (f"{folders.data}/{name}" for name in _IN_DATA.split())
    yield from (f"{folders.config}/{name}" for name in _IN_CONFIG.split())
    files, settings = protected.git_settings(protected.user_git_files(folders), folders.home)
    yield from files
    for setting in settings:
        if setting.value and setting.key in ("excludesfile", "attributesfile", "hookspath"):
            yield protected.git_path(setting.value, folders.home, folders.home)


def of_environment(environment: Mapping[str, str]) -> Iterator[str]:
    return _named_by(_NAMED_BY + _CERTIFICATES, environment)


def certificates(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that name the user's own authorities."""
    return {name: path for name in _CERTIFICATES.split() if (path := absolute(environment, name))}


def runtimes(folders: Folders) -> list[str]:
    """Where version managers keep interpreters, which any pen may read."""
    found = [f"{home}/{name}" for home in folders.homes for name in _RUNTIMES_IN_HOME.split()]
    return found + [f"{folders.data}/{name}" for name in _RUNTIMES_IN_DATA.split()]


def name_server_settings() -> str:
    """The folder that really holds resolv.conf, which is replaced when the network changes."""
    return parent(follow("/etc/resolv.conf")[0])


def search_path(environment: Mapping[str, str]) -> list[str]:
    folders = environment.get("PATH", os.defpath).split(":")
    return [folder.rstrip("/") for folder in dict.fromkeys(folders) if folder.startswith("/")]


def installed_with(programs: str) -> Iterator[str]:
    """What the programs in a `bin` folder load: their libraries, or their virtual environment."""
    if not programs.endswith("/bin"):
        return
    prefix = parent(programs)
    try:
        settings = os.fsdecode(read_bounded(f"{prefix}/pyvenv.cfg", 8192))
    except OSError:
        yield from (f"{prefix}/{part}" for part in _PARTS_OF_PREFIX)
        return
    yield prefix
    for line in settings.splitlines():
        key, _, base = (part.strip() for part in line.partition("="))
        if key == "home" and base.startswith("/") and base.endswith("/bin") and "\0" not in base:
            yield from (base, f"{parent(base)}/lib", f"{parent(base)}/include")


def find_program(name: str, environment: Mapping[str, str], folder: str) -> str | None:
    """The file that a shell would run for `name`."""
    places = [""] if "/" in name else environment.get("PATH", os.defpath).split(":")
    for place in places:
        path = os.path.join(folder, place, name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    return None


def caches(folders: Folders, environment: Mapping[str, str]) -> Iterator[str]:
    """Caches that the pen gets whether the user has them or not."""
    yield from (f"{folders.home}/{name}" for name in _CACHES_IN_HOME.split())
    yield from (f"{folders.data}/{name}" for name in _CACHES_IN_DATA.split())
    yield from _named_by(_CACHES_NAMED_BY, environment)
    cargo = absolute(environment, "CARGO_HOME") or f"{folders.home}/.cargo"
    yield from (f"{cargo}/{name}" for name in _CACHES_OF_CARGO)
    if go := absolute(environment, "GOPATH"):
        yield f"{go.partition(':')[0]}/pkg"


def is_lock(cache: str) -> bool:
    """Whether a cache is a single file, by which its tool keeps two runs apart."""
    return os.path.basename(cache) in _LOCKS_OF_CARGO


def settings_in_caches(folders: Folders, environment: Mapping[str, str]) -> Iterator[str]:
    gradle = absolute(environment, "GRADLE_USER_HOME") or f"{folders.home}/.gradle"
    return (f"{gradle}/{name}" for name in _SETTINGS_OF_GRADLE)


def caches_if_present(folders: Folders) -> Iterator[str]:
    yield from (f"{folders.home}/{name}" for name in _CACHES_IF_PRESENT.split())
    yield from (f"{folders.cache}/{name}" for name in _CACHES_IN_XDG.split())


def _named_by(variables: str, environment: Mapping[str, str]) -> Iterator[str]:
    return (path for name in variables.split() if (path := absolute(environment, name)))
