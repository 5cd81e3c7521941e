"""`segue image`: pictures from a prompt, saved as files."""

import argparse
import itertools
import mimetypes
import os
from pathlib import Path

from segue.cli import terminal
from segue.cli.opening import open_client
from segue.core.errors import InputError
from segue.core.messages import Image


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("prompt", nargs="+", metavar="PROMPT", help="what to draw")
    parser.add_argument("-m", "--model", help="provider/model, or a route (default: the image purpose)")
    parser.add_argument("-n", type=int, default=1, help="how many pictures")
    parser.add_argument("--size", metavar="WxH", help="in pixels, such as 1536x1024")
    parser.add_argument("-o", "--output", type=Path, default="image", metavar="PATH", help="a file's name, or a folder")


def run(args: argparse.Namespace) -> int:
    """Draw, and print where each picture is. No file is ever overwritten."""
    path = args.output / "image" if args.output.is_dir() else args.output
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):  # Before anything is paid for.
        raise InputError(f"Cannot write to {path.parent}. Give a folder that exists with -o.")
    with open_client(args) as client:
        reply = client.image(" ".join(args.prompt), model=args.model, n=args.n, size=args.size)
    for picture in reply.images:
        print(terminal.plain(picture.url or str(_save(picture, path))))
    for said in filter(None, [reply.text, *(f"Note: {change}" for change in reply.changes)]):
        terminal.notice(said)
    terminal.notice(f"{reply.model}, {terminal.dollars(reply.cost)}")
    if reply.stop == "content_filter":
        terminal.failure(f"{reply.model} refused the prompt ({reply.raw_stop}).")
    return int(len(reply.images) < args.n)


def _save(picture: Image, path: Path) -> Path:
    """Write to the first free name, with the suffix of the format that came."""
    suffix = mimetypes.guess_extension(picture.media_type) or (".webp" if picture.media_type == "image/webp" else "")
    stem = path.stem if path.suffix.lower() in (".png", ".jpg", ".jpeg", ".webp", ".gif", ".svg") else path.name
    for number in itertools.count(1):
        file = path.with_name(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}")
        try:
            with file.open("xb") as output:
                output.write(picture.data)
            break
        except FileExistsError:
            continue
    return file
