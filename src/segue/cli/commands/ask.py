"""`segue ask`: asks one question, and prints only the answer on stdout."""

import argparse
import sys

from segue.cli.call_options import add_call_options, add_output_limit, read_call_options
from segue.cli.client_setup import open_client
from segue.cli.model_choice import choose_default_model, preload_model
from segue.cli.reply_json import reply_to_json
from segue.cli.terminal.piped_input import read_piped_text
from segue.cli.terminal.standard_streams import print_notice
from segue.cli.terminal.stream_output import show_stream
from segue.cli.terminal.text import sanitize
from segue.core.errors import InputError
from segue.core.json import dumps
from segue.core.messages import Part, attach

_STDIN_WORD = "-"
"""As a word of the prompt, this makes the command wait for the text on stdin."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the question; piped text is put before it")
    add_call_options(parser)
    parser.add_argument("-f", "--file", action="append", default=[], help="attach a file; may be repeated")
    parser.add_argument("--json", action="store_true", help="print the reply with its model, usage and cost")


def run(args: argparse.Namespace) -> None:
    """Send the question, and print the answer as text or as JSON."""
    options = read_call_options(args)
    attachments: list[Part] = [attach(path) for path in args.file]
    with open_client(args) as client:
        question = _build_question(args.prompt, attachments)
        model = args.model or choose_default_model(client)
        options["model"] = model
        if sys.stdout.isatty():
            # The progress bar of a download needs the screen before the answer takes it.
            preload_model(client, model)
        stream = client.stream(question, **add_output_limit(model, options))
        reply = show_stream(stream, show_answer=not args.json)
    for change in reply.changes:
        print_notice(f"Note: {change}")
    if args.json:
        document = dumps(reply_to_json(reply)).decode()
        print(sanitize(document) if sys.stdout.isatty() else document)


def _build_question(words: list[str], attachments: list[Part]) -> list[str | Part]:
    """Put together the attachments, the text on stdin and the prompt, in that order.

    Raises:
        InputError: All three are empty.
    """
    prompt = " ".join(word for word in words if word != _STDIN_WORD)
    has_other_input = bool(prompt or attachments)
    piped_text = read_piped_text(required=_STDIN_WORD in words or not has_other_input)
    paragraphs = [text for text in (piped_text.rstrip("\n"), prompt) if text.strip()]

    question: list[str | Part] = list(attachments)
    if paragraphs:
        question.append("\n\n".join(paragraphs))
    if not question:
        raise InputError('There is nothing to ask. Give a prompt, as in: segue ask "Why is the sky blue?"')
    return question
