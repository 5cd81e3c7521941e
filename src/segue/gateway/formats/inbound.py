"""The formats that the gateway takes."""

from segue.gateway.formats.anthropic_messages import parse_request as messages
from segue.gateway.formats.anthropic_messages.write_response import MessagesAnswer
from segue.gateway.formats.gemini import parse_request as gemini
from segue.gateway.formats.gemini.write_response import GeminiAnswer
from segue.gateway.formats.openai_chat import parse_request as chat
from segue.gateway.formats.openai_chat.write_response import ChatAnswer
from segue.gateway.formats.openai_responses import parse_request as responses
from segue.gateway.formats.openai_responses.write_response import ResponsesAnswer
from segue.gateway.formats.writing import InboundFormat

CHAT = InboundFormat(chat.accept, ChatAnswer)
RESPONSES = InboundFormat(responses.accept, ResponsesAnswer)
MESSAGES = InboundFormat(messages.accept, MessagesAnswer, flags="anthropic-beta")
GEMINI = InboundFormat(gemini.accept, GeminiAnswer)
