"""A session of any agent but Goose. All that is known of one is in its profile.

profiles    finding and reading a profile; `shipped` has those that come with goosepen
settings    the user's settings for the agent, and the copies that its pen gets
providers   its keys and sign-ins, and the hosts that they are for
servers     its MCP servers, led to pens of their own
project     what a project would have it run, which waits for approval
saved       what it saves in a project by itself, which the guard would hold
confine     from those to the plan
"""
