"""The dot-files and application data that a pen may see, beside what `toolchains` lists.

A name that ends in `*` stands for all that begin so. To be listed, a tool must keep its logins
somewhere else, or in text that `blanking` understands.
"""

from __future__ import annotations

import os

from goosepen.base.paths import entries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# Below the home folder, where a shell reads them at its start.
SHELL = """
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .zshenv
    .zprofile .zshrc .zlogin .zlogout .kshrc .mkshrc .shrc .cshrc .tcshrc .login .p10k.zsh .fzf.bash
    .fzf.zsh .aliases .functions .zimrc .zpreztorc .bashrc.d .zshrc.d .zsh .zfunc
    .oh-my-zsh/custom"""
SHELL_IN_CONFIG = "fish zsh bash shell"

# Each of their files is examined.
SETTINGS = """
    .gitconfig* .gitignore* .gitattributes* .gitmessage* .git-templates .git-template .githooks
    .git-hooks .tigrc .hgrc .hgignore* .jjconfig.toml .ignore .fdignore .rgignore .ripgreprc .ackrc
    .ctags .ctags.d .dircolors .dir_colors .inputrc .editrc .editorconfig .hushlogin .zcompdump*
    .vimrc .gvimrc .exrc .vim .ideavimrc .nanorc .emacs .emacs.d .doom.d .spacemacs .tmux.conf
    .screenrc .selected_editor .lesskey .gdbinit .lldbinit .pdbrc .sqliterc .psqlrc .curlrc .wgetrc
    .pylintrc .flake8 .pycodestyle .isort.cfg .mypy.ini .ruff.toml .style.yapf .pydistutils.cfg
    .pythonrc* .condarc .mambarc .eslintrc* .prettierrc* .prettierignore .stylelintrc* .jshintrc
    .markdownlint* .mdlrc .yamllint* .shellcheckrc .hadolint.yaml .golangci* .clang-format
    .clang-tidy .clangd .rustfmt.toml .clippy.toml .rubocop.yml .rspec .gemrc .irbrc .pryrc .railsrc
    .perltidyrc .perlcriticrc .proverc .luacheckrc .stylua.toml .swiftlint.yml .swiftformat
    .scalafmt.conf .sqlfluff .tflint.hcl .vale.ini .codespellrc .aspell* .latexmkrc .chktexrc .lintr
    .Rprofile .R .ghci .haskeline .hlint.yaml .ocamlinit .iex.exs .credo.exs .bazelrc .bazeliskrc
    .mavenrc .sbtopts .jvmopts .czrc .asdfrc .default-* .mise.toml .node-version .ruby-version
    .java-version .go-version .terraform-version .tool-versions .python-version .nvmrc .fonts.conf
    .conda/environments.txt .testcontainers.properties .cmake .m2/toolchains.xml .sbt/1.0
    .julia/config .nvm/versions/node/*/etc .virtualenvs/*/bin/postactivate
    .conda/envs/*/conda-meta/state .virtualenvs/*/pip.conf .pyenv/versions/*/pip.conf"""
SETTINGS_IN_CONFIG = """
    git jj hg tig delta gitui lazygit husky nvim vim helix kak micro nano emacs doom tmux zellij
    starship.toml direnv bat fd ripgrep lsd eza fzf readline ctags gdb lldb fontconfig user-dirs.*
    ruff black flake8 pycodestyle pylintrc mypy yapf pypoetry/config.toml pdm hatch pixi conda
    matplotlib uv yamllint shellcheckrc hadolint.yaml clangd rustfmt rubocop rspec irb stylua
    luacheck vale sqlfluff pgcli/config ccache sccache nextest.toml bacon just go/env golangci-lint
    mise rtx asdf aquaproj-aqua nix/nix.conf nixpkgs cabal luarocks clojure clj-kondo swiftpm
    latexmk pandoc biome dprint yarn/global"""

# Programs and their libraries. Only the settings at the top of each are examined.
PROGRAMS = """
    .bin .local/libexec .local/include .local/opt .cargo/.crates* .cargo/env* .local/pipx
    .local/lib64 .local/go .go .gvm .g .plenv .jenv .jabba .phpenv .phpbrew .luaenv .luarocks .tfenv
    .tofuenv .tenv .nodebrew .n .nvs .rubies .gem .cpanm .perlbrew .kerl .kiex .mix .hex .cabal
    .stack .elan .elm .julia .nimble .choosenim .zvm .vmodules .dub .roswell .racket .swiftly
    .swiftpm .konan .sbt .lein/self-installs .gitlibs .jbang .groovy .pub-cache .fvm .flutter
    .dart-tool .proto .vfox .version-fox .pkgx .foundry/bin .foundry/versions .svm .solc-select
    .platformio .espressif .arduino15/packages .emsdk .wasmtime .wasmer/bin .conan2/p .vcpkg .xmake
    .composer/vendor .config/composer/vendor .yarn .npm-global .npm-packages .node_modules .node-gyp
    .corepack .electron-gyp .poetry .conda/pkgs .mamba .miniconda* .anaconda3 .miniforge*
    .micromamba .venv* .pipx .texlive* .TinyTeX .nix-defexpr .nix-channels .guix-profile
    .config/guix/current .local/state/nix .local/state/fnm_multishells
    .local/state/mise/trusted-configs .terraform.d/plugins
    .terraform.d/plugin-cache .tflint.d .pulumi/plugins .vscode/extensions .vscode-server/bin
    .vscode-server/cli .vscode-server/extensions .oh-my-zsh .oh-my-bash .bash_it .zprezto .zinit
    .zplug .zim .antigen .antidote .fzf .tmux/plugins .fonts .agents .config/agents"""
PROGRAMS_IN_DATA = """
    uv pnpm pypoetry pdm hatch rtx asdf aquaproj-aqua proto mamba coursier swiftly racket R renv nvm
    bob nvim direnv zinit zap omf oh-my-zsh sheldon bash-completion zsh fish man info doc locale
    terminfo fonts pkgconfig aclocal cmake pandoc jupyter/kernels virtualenv
    JetBrains/Toolbox/apps"""

# What tools download or compile; the rest of the cache folder holds mail, pages and tokens. Each is
# an overlay that slows every start, so those that a pen soon fills by itself are left out.
IN_CACHE = """
    pip pip-tools pipenv pipx uv pypoetry pdm hatch virtualenv rattler conda pre-commit prek
    pyright-python yarn pnpm node node-gyp deno .bun electron* ms-playwright* puppeteer Cypress
    selenium prisma esbuild biome dprint go-build ccache sccache zig bazel bazelisk vcpkg cabal
    ghcup stack rebar3 dune opam coursier composer gem crystal nim mix R org.swift.swiftpm mise nix
    antidote gitstatus huggingface/hub huggingface/datasets torch whisper tiktoken"""

IN_LIBRARY = """
    Developer Android Java Python R Haskell TinyTeX texlive pnpm Frameworks Fonts org.swift.swiftpm
    Preferences/.GlobalPreferences* Preferences/com.apple.dt.*"""
# The rest of that folder is a credential store.
IN_APPLICATION_SUPPORT = """
    pipx uv/python uv/tools pypoetry/venv pypoetry/python pdm/venv pdm/python hatch/env
    hatch/pythons virtualenv fnm Coursier/bin"""

# Where people keep source, which is searched like the rest of the home folder.
SOURCE = ".local/src"

SHELL_NAMED_BY = "ZDOTDIR BASH_ENV ENV ZSH_CUSTOM"
SETTINGS_NAMED_BY = """
    GIT_CONFIG_GLOBAL GIT_TEMPLATE_DIR INPUTRC RIPGREP_CONFIG_PATH BAT_CONFIG_PATH STARSHIP_CONFIG
    PYTHONSTARTUP PYLINTRC CONDARC WGETRC MISE_CONFIG_DIR MISE_GLOBAL_CONFIG_FILE GOENV"""
# Lists of folders from which programs load code.
LIBRARIES_NAMED_BY = """
    LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH PYTHONPATH NODE_PATH
    PERL5LIB GEM_PATH GEM_HOME CLASSPATH R_LIBS_USER FPATH MANPATH TERMINFO"""

# In the folder of a program that is not listed, these hold its code.
CODE_FOLDERS = """
    bin sbin shims lib lib64 libs libexec include share src std man completions versions installs
    toolchains runtimes sdk sdks envs pkg pkgs packages plugins modules node_modules vendor dist"""


class Finder:
    """Looks for the names of a list, and reads each folder once."""

    def __init__(self) -> None:
        self._listed: dict[str, dict[str, os.DirEntry[str]]] = {}

    def present(self, folder: str, names: str) -> Iterator[str]:
        """Those of the `names` below `folder` that exist."""
        there = self.entries(folder)
        joined = "/" + "/".join(there)  # one search of this spares most patterns a loop
        for name in names.split() if there else ():
            first, slash, rest = name.partition("/")
            if first[-1] == "*" and f"/{first[:-1]}" in joined:
                found = [each for each in there if each.startswith(first[:-1])]
            elif first in there:
                found = [first]
            else:
                continue
            for path in (f"{folder}/{each}" for each in found):
                yield from self.present(path, rest) if slash else (path,)

    def entries(self, folder: str) -> dict[str, os.DirEntry[str]]:
        if folder not in self._listed:
            self._listed[folder] = {entry.name: entry for entry in entries(folder)}
        return self._listed[folder]
