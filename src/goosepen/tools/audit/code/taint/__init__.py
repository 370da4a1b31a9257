"""Follows each tool's arguments through the code, by running it on abstract values.

catalogue                   the sources, sinks and guards, as data
facts, values               where a value came from and what is known of it; what it can be
index                       where each name is given a value
entries                     finds the tools, resources and prompts, and starts each
machine, members, calls     statements and expressions; fields and variables; the code's functions
callers                     what a function is given by code that no tool reaches
operators                   what operators, slices and fields make of a value
library, containers         the functions and methods that the code does not define
guards, patterns, schemas   what a test, a regular expression or a schema proves
complaints                  what an empty list of errors proves
sinks                       decides whether what arrives at a call is harmless there
naming, ledger              which tool is running; its powers, and which of them are faults
"""
