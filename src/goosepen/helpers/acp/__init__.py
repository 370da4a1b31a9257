"""Between an editor and a penned agent that speaks ACP on stdio.

The protocol lets an agent have the editor read and write files and run commands, with the
editor's rights. That would be a way out of the pen, so a process with no rights of its own
stands between the two and takes those requests out.
"""
