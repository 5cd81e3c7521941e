"""The ids that the gateway makes for responses and their items.

A response is `resp_segue<response id>`. An item is `<prefix>_segue<response id><position>`.
"""

from segue.core.json import Json
from segue.gateway.formats.response_writer import RESPONSE_ID_LENGTH

GATEWAY_MARK = "_segue"
"""Marks an id that the gateway made, and that no provider knows."""
RESPONSE_ID_PREFIX = f"resp{GATEWAY_MARK}"


def make_item_id(prefix: str, response_id: str, position: int) -> str:
    """Make the id of an output item. `prefix` is OpenAI's for that type of item, such as `msg`."""
    return f"{prefix}{GATEWAY_MARK}{response_id}{position}"


def find_referenced_response(item: Json) -> str:
    """Return the id of the stored response that an item refers to. Give an empty string for any other item."""
    if item.get("type") != "item_reference":
        return ""
    item_id: str = item.get("id", "")
    _, _, after_mark = item_id.partition(GATEWAY_MARK)
    return after_mark[:RESPONSE_ID_LENGTH]
