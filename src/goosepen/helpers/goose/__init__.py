"""The folders that a sandboxed Goose finds in place of its own.

entry      the process that makes them, and clears them away
config     the config folder, which lasts one session
changes    which of the changes there the user may keep
tokens     taking back the sign-ins that Goose renewed there
history    the project's sessions and /tmp, which last
memory     keeping Goose's global memory
brought    what a project would have Goose run, as plain data
plugins    the copies of a project's approved plugins
delegating whether the model may hand a task to a project's recipe
hooks      the plugin by which Goose tells of each step
refusals   what the model is told when one of Goose's own file tools is refused
document   reading Goose's YAML and JSON
"""
