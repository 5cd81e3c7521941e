"""The subcommands of `segue`.

Each name in `COMMANDS` is a module or a package in this folder, with two functions:

- `add_arguments(parser)` adds the subcommand's arguments to an `argparse` parser.
- `run(args)` does the work. It returns the exit status, or None for success.
"""

COMMANDS = {
    "ask": "Ask one question and print the answer.",
    "chat": "Hold a conversation that can move between models.",
    "image": "Draw pictures and save them.",
    "models": "List and search the catalogue.",
    "sessions": "List, show, export, import and delete saved chats.",
    "batch": "Answer each line of a JSON Lines file.",
    "usage": "Show where the money and the time went.",
    "logs": "Show and follow the latest calls.",
    "memory": "List, add, search and delete a user's long-term memories.",
    "serve": "Run the gateway.",
    "keys": "Create, list and revoke the gateway's keys.",
    "doctor": "Check the config and each provider that is set up.",
}
"""The name of each subcommand, with its line in `segue --help`."""
