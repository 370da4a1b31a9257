"""Checkpoints: what a project held before, during and after each session.

A checkpoint is a tree of hashes, as a git commit is, so an unchanged folder costs nothing and two
checkpoints are quick to compare. The project itself is only read, and stays live.

messages      what the planner and the helper share
trees         entries, their stored form, and the differences between two trees
store         one project's contents, each kept once under its hash
scanner       makes a checkpoint, reading only what has changed since the last
cache         what the scanner remembers between runs
rebuildable   the folders that a package manager or a compiler can make again
sessions      the list of each session's checkpoints
authors       which changes were made from outside the pen
taking        takes a checkpoint, and ends the sessions that were killed
steps         hears when an agent's tool calls begin and end
recorder      the helper process that does all this for one session
widening      adds a path that is granted while the session runs
changes       a session's changes, by step and by path
overview      the same, sorted into files, rebuildable folders and repositories
history       what happened to branches and commits
repository    a git folder, as a checkpoint holds it
summary       what the user is told when a session ends
undone        what each undo changed
pruning       the bounds on one store's size and age
stores        every project's store, and the bound on them all

Most of these are on the path of a plain run, and so import next to nothing.
"""
