# shellcheck shell=bash
# What the tests need besides goosepen, and where it is kept. Source it after environment.sh.

source "$checkout/scripts/lib/node.sh"
source "$checkout/scripts/lib/servers.sh"

tools=$(realpath -m "${GOOSEPEN_TEST_TOOLS:-$(cache_folder goosepen-test)}")

UNPRIVILEGED=54321 # as in tests/support/sandbox.py

# The tests look only here, so a program below someone's home folder does not count.
SYSTEM_PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
# PROGRAM:DEBIAN PACKAGE
PROGRAMS=(
    cargo:cargo cc:build-essential curl:curl gdb:gdb git:git ip:iproute2 make:make node:nodejs
    npm:npm setsid:util-linux ssh:openssh-client sshd:openssh-server strace:strace tmux:tmux
    dbus-daemon:dbus-daemon gnome-keyring-daemon:gnome-keyring age:age zstd:zstd chromium:chromium
    less:less pg_createcluster:postgresql gpg:gpg gpg-agent:gpg-agent
    bwrap:bubblewrap zsh:zsh fish:fish ps:procps podman:podman runc:runc newuidmap:uidmap dockerd:docker.io
    ping:iputils-ping rsync:rsync fakeroot:fakeroot javac:default-jdk-headless
    rsyslogd:rsyslog
)

missing_packages() {
    local PATH=$SYSTEM_PATH entry
    for entry in "${PROGRAMS[@]}"; do
        command -v "${entry%:*}" >/dev/null || echo "${entry#*:}"
    done
    [[ $(ldconfig -p 2>/dev/null) == *libseccomp.so.2* ]] || echo libseccomp2
    compgen -G '/usr/lib/*/rsyslog/omrelp.so' >/dev/null || echo rsyslog-relp
}

# Makes $tools/venv, and holds it until this script ends: another checkout would install over it.
claim_test_environment() {
    case $tools/ in /tmp/* | /var/tmp/*)
        say "A pen does not see $tools. Name another folder in \$GOOSEPEN_TEST_TOOLS."
        return 1
        ;;
    esac
    umask 022
    mkdir -p "$tools/scratch"
    exec 9>"$tools/lock"
    flock --nonblock 9 || { say "Waiting for another run that uses $tools" && flock 9; }
    if [ "$(id -u)" = 0 ]; then
        make_environment "$tools/venv" $UNPRIVILEGED
    else
        make_environment "$tools/venv"
    fi
}

# _npm_tool FOLDER PACKAGE VERSION
_npm_tool() {
    grep -qsF "\"version\": \"$3\"" "$tools/$1/node_modules/$2/package.json" && return
    say "Installing $2 $3 in $tools/$1"
    npm_install "$tools/$1" "$2@$3"
}

install_goose() {
    local machine=x64
    [ "$(uname -m)" != aarch64 ] || machine=arm64
    _npm_tool goose @aaif/goose-binary-linux-$machine 1.52.0
}

# Claude Code and OpenCode are programs of their own, with a package for each machine.
install_agents() {
    local machine=x64 wanted
    [ "$(uname -m)" != aarch64 ] || machine=arm64
    wanted="@anthropic-ai/claude-code-linux-$machine@2.1.358 opencode-linux-$machine@1.19.5"
    wanted+=" @openai/codex@0.177.4 @google/gemini-cli@0.72.0"
    [ "$(cat "$tools/agents/installed" 2>/dev/null)" != "$wanted" ] || return 0
    say "Installing $wanted in $tools/agents"
    # shellcheck disable=SC2086
    npm_install "$tools/agents" $wanted && echo "$wanted" >"$tools/agents/installed"
}

install_pnpm() { _npm_tool pnpm pnpm 10.34.10; }

# For the schema in it.
install_sarif() { _npm_tool sarif @microsoft/jest-sarif 1.0.0-beta.0; }

# Installs them all at once, and prints a line for each that is still wanted.
install_test_tools() (
    npm="which this script installs with npm"
    install_goose || echo "Goose, $npm" &
    install_agents || echo "Claude Code, Codex, Gemini CLI and OpenCode, $npm" &
    install_pnpm || echo "pnpm, $npm" &
    install_sarif || echo "the SARIF schema, $npm" &
    install_node_servers || echo "the reference Node servers, $npm" &
    install_conformance || echo "MCP's conformance suite, $npm" &
    install_node22 "$tools" || echo "Node 22 or later in /usr/bin, or micromamba to get it with" &
    install_python_servers >&2 || echo "the reference Python servers, which it installs with pip" &
    wait
)
