"""Long conversations that are generated from a seed, with facts planted in them and a question for each fact."""

import random
from typing import NamedTuple

from segue import Message, ToolCall, ToolResult

QUESTION = "What did Nadia say about the marathon?"
"""A question whose words occur all over an English `chat`."""

_FACTS_PER_CONVERSATION = 40
_MAX_SENTENCES_PER_MESSAGE = 3
_FUNCTIONS_PER_FILE = (5, 30)
_SIX_DIGITS = (10**5, 10**6)
_FIVE_DIGITS = (10**4, 10**5)


class Question(NamedTuple):
    """A question about a planted fact."""

    text: str
    evidence: str
    """The fact. It must be in view word for word."""
    exact: bool
    """Whether the question names its subject in the words of the fact."""


class Conversation(NamedTuple):
    """A history, and the questions about the facts in it."""

    messages: list[Message]
    questions: list[Question]


class _Language(NamedTuple):
    """The words and the templates of a chat in one language."""

    names: list[str]
    things: list[str]
    small_talk: list[str]
    replies: list[str]
    questions: list[Question]


_ENGLISH = _Language(
    names="Nadia Tomas Priya Kenji Olga Farid Imani Lucas Greta Mateo Aisha Bjorn Chloe Dmitri Elif Hugo".split(),
    things=(
        "garden bicycle kitchen novel concert office puppy holiday laptop recipe museum marathon loan course"
    ).split(),
    small_talk=[
        "I was thinking about the {thing} again, and {name} says it will take longer than we hoped.",
        "Did I tell you that {name} asked about the {thing}? I never know what to answer.",
        "The {thing} took most of my week, so I have not had time to call {name} back.",
        "It is funny how the {thing} and the {other} keep getting in each other's way.",
        "Someone at work wanted the number of the {thing} people, and I could not find the code either.",
        "{name} moved the appointment about the {thing} twice, which was tiring but fine in the end.",
    ],
    replies=[
        "That sounds like a lot. Perhaps start with the {thing} and leave the {other} for later.",
        "I see why {name} would care. A short list for the {thing} may help you both.",
        "It is normal for a {thing} to take time. What matters most to you about it?",
    ],
    questions=[
        Question(
            "What's the booking reference for {name}'s {thing}?",
            "By the way, the booking reference for {name}'s {thing} is {code}.",
            exact=True,
        ),
        Question(
            "How much did {name} pay for the {thing}?",
            "{name} paid {code} euros for the {thing} last spring.",
            exact=True,
        ),
        Question(
            "Where does {name} like buying things such as {thing}s?",
            "{name} finally bought a {thing} from a shop called {code}.",
            exact=False,
        ),
    ],
)
_CHINESE = _Language(
    names="王芳 李强 张敏 刘洋 陈静 杨帆 赵磊 黄婷 周杰 吴桐 徐亮 孙悦 马超 朱琳 胡军 郭涛".split(),
    things="花园 自行车 厨房 小说 音乐会 办公室 小狗 假期 电脑 菜谱 博物馆 马拉松 贷款 课程".split(),
    small_talk=[
        "我又在想{thing}的事情，{name}说这比我们预计的要花更长时间。",
        "{name}昨天问起了{thing}，我实在不知道该怎么回答。",
        "这个星期大部分时间都花在{thing}上，还没来得及给{name}回电话。",
        "同事想要{thing}那边的号码，可是我连编号都没有找到。",
    ],
    replies=[
        "听起来事情不少。也许可以先处理{thing}，把{other}留到以后。",
        "我明白{name}为什么在意，给{thing}列个清单可能会有帮助。",
    ],
    questions=[
        Question("{name}的{thing}预订编号是多少？", "顺便说一下，{name}的{thing}预订编号是{code}。", exact=True),
        Question("{name}为{thing}付了多少钱？", "去年春天{name}为{thing}付了{code}元。", exact=True),
        Question("{name}的{thing}是从哪里购买的？", "{name}终于在一家叫{code}的商店买到了{thing}。", exact=False),
    ],
)
_CODE_WORDS = "user order cache token retry queue parser socket report invoice batch session config schema".split()


def chat(seed: int, turns: int, chinese: bool = False) -> Conversation:
    """Generate small talk that keeps using the names and subjects of the facts, so no word of a question is rare."""
    rng = random.Random(seed)
    language = _CHINESE if chinese else _ENGLISH

    def write_sentence(templates: list[str]) -> str:
        template = rng.choice(templates)
        name = rng.choice(language.names)
        return template.format(name=name, thing=rng.choice(language.things), other=rng.choice(language.things))

    subjects = [(name, thing) for name in language.names for thing in language.things]
    subject_by_turn = _assign_subjects(rng, subjects, turns)
    conversation = Conversation([], [])
    for turn in range(turns):
        sentences = [write_sentence(language.small_talk) for _ in range(rng.randint(1, _MAX_SENTENCES_PER_MESSAGE))]
        if turn in subject_by_turn:
            question = _write_chat_question(rng, language, *subject_by_turn[turn])
            sentences.insert(rng.randrange(len(sentences) + 1), question.evidence)
            conversation.questions.append(question)
        conversation.messages.append(Message.of("user", " ".join(sentences)))
        conversation.messages.append(Message.of("assistant", write_sentence(language.replies)))
    return conversation


def coding(seed: int, turns: int) -> Conversation:
    """Generate an agent's work on source files. The facts lie inside long tool output."""
    rng = random.Random(seed)

    def make_name() -> str:
        return "_".join(rng.sample(_CODE_WORDS, 2))

    def write_function() -> str:
        return f"def {make_name()}({make_name()}, timeout=None):\n    return {make_name()}.get('{make_name()}')"

    subjects = [(first, second) for first in _CODE_WORDS for second in _CODE_WORDS if first != second]
    subject_by_turn = _assign_subjects(rng, subjects, turns)
    conversation = Conversation([], [])
    for turn in range(turns):
        path = f"src/{rng.choice(_CODE_WORDS)}/{make_name()}.py"
        lines = [write_function() for _ in range(rng.randint(*_FUNCTIONS_PER_FILE))]
        if turn in subject_by_turn:
            question = _write_code_question(rng, *subject_by_turn[turn])
            lines.insert(rng.randrange(len(lines)), question.evidence)
            conversation.questions.append(question)
        messages = [
            Message.of("user", f"Have a look at {path} and tidy up {make_name()}."),
            Message.of("assistant", ToolCall(f"call_{turn}", "read_file", {"path": path})),
            Message.of("tool", ToolResult(f"call_{turn}", "\n".join(lines))),
            Message.of("assistant", f"I have tidied {path}; {make_name()} now calls {make_name()}."),
        ]
        conversation.messages.extend(messages)
    return conversation


def _assign_subjects(rng: random.Random, subjects: list[tuple[str, str]], turns: int) -> dict[int, tuple[str, str]]:
    """Choose the turns that get a fact, and a different subject for each."""
    count = min(_FACTS_PER_CONVERSATION, turns)
    chosen_subjects = rng.sample(subjects, count)
    chosen_turns = rng.sample(range(turns), count)
    return dict(zip(chosen_turns, chosen_subjects, strict=True))


def _write_chat_question(rng: random.Random, language: _Language, name: str, thing: str) -> Question:
    template = rng.choice(language.questions)
    words = {"name": name, "thing": thing, "code": rng.randrange(*_SIX_DIGITS)}
    return Question(template.text.format(**words), template.evidence.format(**words), template.exact)


def _write_code_question(rng: random.Random, first: str, second: str) -> Question:
    value = rng.randrange(*_FIVE_DIGITS)
    constant = f"MAX_{first.upper()}_{second.upper()}"
    test = f"test_{first}_{second}"
    variable = f"default{first.title()}{second.title()}Limit"
    questions = [
        Question(f"What is {constant} set to?", f"{constant} = {value}", exact=True),
        Question(f"Which errno did {test} give?", f"FAILED {test} - errno {value}", exact=True),
        Question(f"What is the default limit for {first} {second}s?", f"{variable} = {value}", exact=False),
    ]
    return rng.choice(questions)
