"""One way to ask the person, about hosts, paths, tool calls and held files.

In the journal's process:

    askers      for each pen: what it has been allowed, what to ask, and what to tell its model
    failures    the paths that an error message shows to have been refused
    lacks       what else a failed tool call shows that its extension lacks
    requested   the rights that a model asks for
    waiting     the session's questions, one at a time

In a prompt, which is a process with the user's rights for one question:

    prompt      finds the person, and carries out a yes
    screen      on the session's own terminal
    desk        else at `goosepen ask`, through a socket in goosepen's hidden folder
    dialogs     else on the desktop
    granting    brings rights to a running session, for `goosepen allow` too
"""
