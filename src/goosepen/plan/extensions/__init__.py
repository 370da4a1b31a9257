"""Extensions: which manifest applies to one, the pen that it gets, and running it there.

configured    an extension as a client's own config has it
shelf         the user's manifests on disk, and their approval
team          those that a project carries; sharing, what makes one portable
model         an extension as it is about to start
launch        which command runs, under which manifest
wrapped       a client's command that is itself `goosepen ext run`
commands      which word of a command is its program, and which its script
checkouts     `uv run`, for a server whose code is in a folder of the user's
places        paths in a manifest, and which links can be believed
code          the files that are the extension's own code
imports       the neighbours that a lone script loads
variables     its environment and secrets
browsing      the browsers that it may start
confinement   all of that as a policy
remote        the same for the relay of one that is at a URL
logins        its OAuth sign-in
native        which browser extension may start a native messaging host
brokering     what its broker and masker are told
pin_wording   its pins, in words
running       from a name to the plan of its pen
advice        what it lacked, and the key that grants it
catalogue     the manifests that come with goosepen
drafting      a new manifest, from a command or package and flags; remote_drafting, from a URL
mentions      the hosts and paths that its own settings name
newcomers     those that the person has not been asked about
wording       a manifest in plain words
inventory     every extension, its version and its state
footprint     where its files are, under names that are the same on every machine
measuring     their hashes now
locks         refusing to start what has changed since it was locked
census        all of them beside the locks; `census.snapshot` is that as evidence
"""

from goosepen.plan.extensions.configured import Configured

__all__ = ["Configured"]
