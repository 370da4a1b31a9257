"""From settings, manifests and an agent's config to plans. This code runs in the planner.

pens         a policy and a command, as the plan of one pen and of its session
managed      the administrator's policy, applied to each pen
programs     what common programs need in order to work in a pen
gate/        what a pen's gate is told, and what leads programs to it
siblings     an agent's shims, and its shell's pen; `inside` has their scripts
sessions     what the session of any agent has
goose/       a session of Goose
agents/      a session of any other agent, from its profile
clients/     other programs' settings and MCP servers
extensions/  an extension's pen
supply/      installing and reading packages, in pens
secrets/     the secrets that manifests name

The commands that store manifests, secrets and installs call the same code with the user's rights.
"""
