"""Showing what a session changed, and taking it back.

opening        finds a session, and confines this process to its files
report         a session's changes as data, in the order in which to read them
patches        the lines that differ, with secrets masked
text, page     that report for a terminal, and as HTML
data           the same as JSON, and back
plans          what the user wants taken back
undoing        what to restore and what to leave; nothing is changed
repositories   keeps a repository sound when the user has worked in it since
watching       keeps away a pen's version of a file that would run by itself
restoring      carries that out, through no link
"""
