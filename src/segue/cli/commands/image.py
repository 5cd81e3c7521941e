"""`segue image`: generates images from a prompt, and saves them as files."""

import argparse
import mimetypes
import os
from pathlib import Path

from segue.cli.client_setup import open_client
from segue.cli.terminal.quantities import format_cost
from segue.cli.terminal.standard_streams import print_error, print_notice
from segue.cli.terminal.text import sanitize
from segue.core.errors import InputError
from segue.core.messages import Image
from segue.core.replies import Reply

_DEFAULT_NAME = "image"
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="+", metavar="PROMPT", help="what to draw")
    parser.add_argument("-m", "--model", help="provider/model, or a route (default: the image purpose)")
    parser.add_argument("-n", type=int, default=1, help="how many pictures")
    parser.add_argument("--size", metavar="WxH", help="in pixels, such as 1536x1024")
    parser.add_argument(
        "-o", "--output", type=Path, default=_DEFAULT_NAME, metavar="PATH", help="a file's name, or a folder"
    )


def run(args: argparse.Namespace) -> int:
    """Generate the images, and print where each one is. Fail if fewer came than were asked for."""
    # The folder is checked first, before anything is paid for.
    path = _choose_output_path(args.output)
    with open_client(args) as client:
        reply = client.image(" ".join(args.prompt), model=args.model, n=args.n, size=args.size)
    for image in reply.images:
        if image.url:
            print(sanitize(image.url))
        else:
            saved_path = _save_image(image, path)
            print(sanitize(str(saved_path)))
    _print_summary(reply)
    return 1 if len(reply.images) < args.n else 0


def _choose_output_path(output: Path) -> Path:
    """Turn the value of `-o` into the path of a file, and check that its folder can be written to."""
    path = output / _DEFAULT_NAME if output.is_dir() else output
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write to {path.parent}. Give a folder that exists with -o.")
    return path


def _save_image(image: Image, path: Path) -> Path:
    """Save an image under the first free name, as in `cat.png` and `cat-2.png`. No file is ever overwritten.

    The suffix is that of the format which the provider sent, even if the path has another.
    """
    suffix = _guess_suffix(image.media_type)
    stem = path.stem if path.suffix.lower() in _IMAGE_SUFFIXES else path.name
    candidate = path.with_name(f"{stem}{suffix}")
    number = 1
    while True:
        try:
            with candidate.open("xb") as file:
                file.write(image.data)
            return candidate
        except FileExistsError:
            number += 1
            candidate = path.with_name(f"{stem}-{number}{suffix}")


def _guess_suffix(media_type: str) -> str:
    if suffix := mimetypes.guess_extension(media_type):
        return suffix
    # Older versions of Python do not know WebP.
    return ".webp" if media_type == "image/webp" else ""


def _print_summary(reply: Reply) -> None:
    """Print on stderr what the model said, what was changed, and the cost."""
    if reply.text:
        print_notice(reply.text)
    for change in reply.changes:
        print_notice(f"Note: {change}")
    print_notice(f"{reply.model}, {format_cost(reply.cost)}")
    if reply.stop == "content_filter":
        print_error(f"{reply.model} refused the prompt ({reply.raw_stop}).")
