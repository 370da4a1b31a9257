"""Putting a call to the person, where no pen can answer or imitate the question.

The session's own terminal will not do, since it is joined to the agent's.

questions   in the journal's process: the calls that wait, and their time limit
prompt      a process for one question, which finds the person
desk        `goosepen ask`, on a socket in goosepen's hidden folder
dialogs     else a dialog on the desktop
"""
