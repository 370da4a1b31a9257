"""What a pen sees of the home folder. Secrets are found by kind, in three steps.

    dotfiles    Dot-files and application data are hidden, but for what is harmless: the entries
                that `harmless` lists, and the programs and start-up files that they lead to.
    search      What is shown is searched. A file that is a secret is hidden, and a file of settings
                that holds one is replaced by a copy without it.
    index       Spares the search each folder and file that is unchanged since the last run,
                which `stamps` tells.

Only a changed folder or file is examined, so only then are these imported:

    kinds       which files are secrets, by name and content
    blanking    where the secrets are in a file of settings
    scripts     which files a shell script reads or runs

Nothing here writes, but for `index.save`, which is called once the policy is made.
"""
