"""Follows each tool's arguments through the code, by running it on abstract values.

catalogue                   the sources, sinks and guards, as data
values, scopes, index       what a value can be; where each name is given one
entries                     finds the tools, resources and prompts, and starts each
machine, members, calls     statements and expressions; fields and variables; the code's functions
operators                   what operators, slices and fields make of a value
library, containers         the functions and methods that the code does not define
guards, patterns, schemas   what a test, a regular expression or a schema proves
complaints                  what an empty list of errors proves
sinks                       decides whether what arrives at a call is harmless there
naming, ledger              which tool is running; its powers, and which of them are faults
"""
