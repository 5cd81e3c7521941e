"""Draws the command's output and reads its input. Nothing here knows a subcommand or the client.

Answers, stored text and providers' errors are untrusted. Pass them through `text.sanitize` before they are printed.
Results go to stdout, and everything else goes to stderr through `standard_streams`.

`rich` and `prompt_toolkit` are slow to import, so this file imports nothing. A subcommand takes only the modules that
it needs.
"""
