"""The backends: each way to confine a process tree under a policy.

interface     all that the rest of goosepen knows of one
choice        which of them this machine has, and which makes a pen
init          a pen's first process, under every method
command       the process that becomes the command
family        children and orphans
confinement   what goosepen's own helpers give up
guarantees    what a pen can promise; each method says which of these it lacks
flat          a policy for a method that cannot mount
"""
