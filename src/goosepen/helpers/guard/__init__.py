"""The guard sees to it that nothing new that a pen wrote is run outside by itself.

It looks at the watched files whenever one may have changed, and asks two things of each change.
Who made it? If no pen that can write there ran meanwhile, the user did, and it is left alone. What
can it run? If nothing, or only what the user already had, it stands. Anything else is held.

It runs outside the pen, confined to the pen's writable folders and to goosepen's state for
projects. `interface` has all that goes in and comes out.

entry       its process, which also prepares the pen's files
checking    the guard itself
interface   what the guard is given, and what it asks for
scanner     looking at the watched paths
changes     what has been accepted, and what waits to be judged
witness     who may have made a change
judge       whether a change may stand, by `formats` and `git`
history     the versions in the user's commits, by `ledger`, `refs` and `objects`
holding     holding a change, in `store`
tracking    keeping git from taking a hold for an edit
copies      the pens' own copy of git's config and hooks, by `own_git`
lending     held git settings and hooks, where there is no such copy
review      showing and applying what is held, for `goosepen approve`
steps       keeping the commands of a rebase to the pens
git_folders new tips, links that git would write through, and the next two
indexes     an index that would lead git out of the work tree
other_trees the state of work trees outside the project, where a pen can delete it
search      repositories that are new or renamed
outside     what it must be able to read beyond the writable folders
covers      protected and hidden paths, whose mounts can fall off
"""
