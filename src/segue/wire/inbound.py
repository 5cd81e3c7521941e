"""The formats that the gateway takes."""

from segue.wire.answering import Inbound
from segue.wire.anthropic_messages import accept as messages
from segue.wire.anthropic_messages.answer import MessagesAnswer
from segue.wire.gemini import accept as gemini
from segue.wire.gemini.answer import GeminiAnswer
from segue.wire.openai_chat import accept as chat
from segue.wire.openai_chat.answer import ChatAnswer
from segue.wire.openai_responses import accept as responses
from segue.wire.openai_responses.answer import ResponsesAnswer

CHAT = Inbound(chat.accept, ChatAnswer)
RESPONSES = Inbound(responses.accept, ResponsesAnswer)
MESSAGES = Inbound(messages.accept, MessagesAnswer, flags="anthropic-beta")
GEMINI = Inbound(gemini.accept, GeminiAnswer)
