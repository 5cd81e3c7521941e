"""The tables that the subcommands print, with one module for each."""
