"""Keeps a write in the project from changing a file outside it through a hard link.

uv, pnpm and a local `git clone` give one file a name in the project and another in a cache or a
second repository. No mount, Landlock rule or Seatbelt rule can tell a write by one name from a
write by the other. So before a pen starts, each such file is replaced in the project by a copy.

search      which files have a name outside the writable folders
separation  replacing those, with nothing lost if it is cut short or someone saves meanwhile
copying     the calls that make an exact copy, and swap it in
"""
