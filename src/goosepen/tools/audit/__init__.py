"""Static analysis of an extension, a program or a config. Nothing here runs what it reads.

With the user's rights:

    targets       from a word on the command line to files
    machine       every extension and config on this machine
    examining     starting the pen, and receiving its results
    following     the files that a project's hooks and hints lead to
    wire          the results as they leave the pen
    redaction     secrets out of them
    advisories    what OSV knows
    baseline      findings that the user has accepted
    sections      all that is known of one target
    report        the sections together, and the status
    formats/      text, JSON, SARIF and a page

In a pen that reads the target, and has no network and no secrets:

    inside/       listing, unpacking, and keeping one file's crash from the rest
    code/         following data from arguments to dangerous calls
    checks/       everything that follows no data
    permissions/  the rights that the code uses
"""
