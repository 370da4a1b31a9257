"""The checks that follow no data. Each family is a `findings.Check` named `check`:

    native          programs and libraries, and the modes and capabilities of any file
    text            secrets, paths, payloads and hidden text, in files of every language
    installing      what runs when a package is installed, or when Python starts
    loaded          what agents, editors and git would run or load, and shell scripts
    browser         manifests of browser extensions and of their native hosts
    configs         MCP clients' configs
    dependencies    lists them, for OSV

`process.examine` reads a live process, and so cannot run in a pen.
"""
