"""The two processes that keep the user's rights while a session runs. Read them in this order.

session    the monitor, from a plan to an exit status
planner    getting that plan from a process that can only read
checks     what must be true of a plan, and of each change to it
pens       the life of one pen, under any method
requests   all that an agent can ask for, and the pens that it gets
grants     more rights, which only the person can give
peers      talking to the other processes
jobs       signals, and job control
terminal   the pen's own terminal, joined to the user's
watchdog   the parent of every helper and pen, which ends them if the monitor dies
helpers    each helper, and how it comes to be confined

Neither process reads a file that a pen wrote, or works out a policy.
"""
