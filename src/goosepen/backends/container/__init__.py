"""The `podman` and `docker` methods.

The engine makes the namespaces, mounts and limits. The container's first process is goosepen's
own: it checks the engine's work, adds Landlock and seccomp, and starts the command.

method     what the planner sees
engine     finding the engine, and what it is told
view       the policy, with the image's folders in place of this machine's
layout     the mounts for that policy, and the scratch files behind them
runtime    this Python, made to run in any image
pen        outside: the launcher, which starts the container and removes it
handover   what the launcher gives the first process
inside     the first process
checks     whether the engine did as it was told
"""

OWN = "/.goosepen"  # in the pen: what the first process needs
ACCOUNTS = "/etc/passwd"
PYTHON = f"{OWN}/python"  # starts goosepen's own Python, which has only the standard library
# The engine alone gets NAME from a variable FOR_ENGINE + NAME. Its images are in the real home.
FOR_ENGINE = "GOOSEPEN_ENGINE_"
_NAMES = (
    *("HOME", "USER", "LOGNAME", "DBUS_SESSION_BUS_ADDRESS", "STORAGE_DRIVER", "STORAGE_OPTS"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS"),
    *("DOCKER_TLS_VERIFY", "DOCKER_API_VERSION", "CONTAINER_HOST", "CONTAINER_CONNECTION"),
    *("CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE", "CONTAINERS_STORAGE_CONF"),
    *("CONTAINERS_REGISTRIES_CONF", "CONTAINERS_HELPER_BINARY_DIR"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"),
)


def for_engine(environment: dict[str, str]) -> dict[str, str]:
    """What lets an engine find its images from a goosepen that is given another home."""
    return {FOR_ENGINE + k: v for k, v in engines_own(environment).items()}


def engines_own(environment: dict[str, str]) -> dict[str, str]:
    """No other variable reaches an engine, whose settings may copy them into a container."""
    return {name: environment[name] for name in _NAMES if name in environment}
