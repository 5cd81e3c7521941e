"""Long conversations, made from a seed, with facts planted in them and a question for each fact."""

import random
from typing import NamedTuple

from segue import Message, ToolCall, ToolResult


class Question(NamedTuple):
    text: str
    evidence: str
    """What must be in view, word for word."""
    exact: bool
    """The question names its subject as the fact does. Otherwise it is worded differently."""


Conversation = tuple[list[Message], list[Question]]

_NAMES = "Nadia Tomas Priya Kenji Olga Farid Imani Lucas Greta Mateo Aisha Bjorn Chloe Dmitri Elif Hugo".split()
_THINGS = "garden bicycle kitchen novel concert office puppy holiday laptop recipe museum marathon loan course".split()
_SMALL_TALK = [
    "I was thinking about the {thing} again, and {name} says it will take longer than we hoped.",
    "Did I tell you that {name} asked about the {thing}? I never know what to answer.",
    "The {thing} took most of my week, so I have not had time to call {name} back.",
    "It is funny how the {thing} and the {other} keep getting in each other's way.",
    "Someone at work wanted the number of the {thing} people, and I could not find the code either.",
    "{name} moved the appointment about the {thing} twice, which was tiring but fine in the end.",
]
_REPLIES = [
    "That sounds like a lot. Perhaps start with the {thing} and leave the {other} for later.",
    "I see why {name} would care. A short list for the {thing} may help you both.",
    "It is normal for a {thing} to take time. What matters most to you about it?",
]
_FACTS = [
    (
        "By the way, the booking reference for {name}'s {thing} is {code}.",
        "What's the booking reference for {name}'s {thing}?",
        True,
    ),
    ("{name} paid {code} euros for the {thing} last spring.", "How much did {name} pay for the {thing}?", True),
    (
        "{name} finally bought a {thing} from a shop called {code}.",
        "Where does {name} like buying things such as {thing}s?",
        False,
    ),
]
_NAMES_ZH = "王芳 李强 张敏 刘洋 陈静 杨帆 赵磊 黄婷 周杰 吴桐 徐亮 孙悦 马超 朱琳 胡军 郭涛".split()
_THINGS_ZH = "花园 自行车 厨房 小说 音乐会 办公室 小狗 假期 电脑 菜谱 博物馆 马拉松 贷款 课程".split()
_SMALL_TALK_ZH = [
    "我又在想{thing}的事情，{name}说这比我们预计的要花更长时间。",
    "{name}昨天问起了{thing}，我实在不知道该怎么回答。",
    "这个星期大部分时间都花在{thing}上，还没来得及给{name}回电话。",
    "同事想要{thing}那边的号码，可是我连编号都没有找到。",
]
_REPLIES_ZH = [
    "听起来事情不少。也许可以先处理{thing}，把{other}留到以后。",
    "我明白{name}为什么在意，给{thing}列个清单可能会有帮助。",
]
_FACTS_ZH = [
    ("顺便说一下，{name}的{thing}预订编号是{code}。", "{name}的{thing}预订编号是多少？", True),
    ("去年春天{name}为{thing}付了{code}元。", "{name}为{thing}付了多少钱？", True),
    ("{name}终于在一家叫{code}的商店买到了{thing}。", "{name}的{thing}是从哪里购买的？", False),
]


def chat(seed: int, turns: int, chinese: bool = False) -> Conversation:
    """Small talk that keeps using the names and subjects of the facts, so that no word of a question is rare."""
    rng = random.Random(seed)
    english = (_NAMES, _THINGS, _SMALL_TALK, _REPLIES, _FACTS)
    names, things, small_talk, replies, facts = (
        (_NAMES_ZH, _THINGS_ZH, _SMALL_TALK_ZH, _REPLIES_ZH, _FACTS_ZH) if chinese else english
    )

    def line(templates: list[str]) -> str:
        return rng.choice(templates).format(name=rng.choice(names), thing=rng.choice(things), other=rng.choice(things))

    subjects = rng.sample([(name, thing) for name in names for thing in things], 40)
    planted = dict(zip(rng.sample(range(turns), 40), subjects, strict=True))
    messages, questions = [], []
    for turn in range(turns):
        said = [line(small_talk) for _ in range(rng.randint(1, 3))]
        if turn in planted:
            fact, question, exact = rng.choice(facts)
            words = {"name": planted[turn][0], "thing": planted[turn][1], "code": str(rng.randrange(10**5, 10**6))}
            said.insert(rng.randrange(len(said) + 1), fact.format(**words))
            questions.append(Question(question.format(**words), fact.format(**words), exact))
        messages += [Message.of("user", " ".join(said)), Message.of("assistant", line(replies))]
    return messages, questions


_PARTS = "user order cache token retry queue parser socket report invoice batch session config schema".split()


def coding(seed: int, turns: int) -> Conversation:
    """An agent reads files and runs tests. The facts lie inside long tool output."""
    rng = random.Random(seed)

    def name() -> str:
        return "_".join(rng.sample(_PARTS, 2))

    subjects = rng.sample([(a, b) for a in _PARTS for b in _PARTS if a != b], min(40, turns))
    planted = dict(zip(rng.sample(range(turns), len(subjects)), subjects, strict=True))
    messages, questions = [], []
    for turn in range(turns):
        path = f"src/{rng.choice(_PARTS)}/{name()}.py"
        lines = [
            f"def {name()}({name()}, timeout=None):\n    return {name()}.get('{name()}')"
            for _ in range(rng.randint(5, 30))
        ]
        if turn in planted:
            (a, b), value = planted[turn], rng.randrange(10**4, 10**5)
            fact, question, exact = rng.choice(
                [
                    (f"MAX_{a.upper()}_{b.upper()} = {value}", f"What is MAX_{a.upper()}_{b.upper()} set to?", True),
                    (f"FAILED test_{a}_{b} - errno {value}", f"Which errno did test_{a}_{b} give?", True),
                    (
                        f"default{a.title()}{b.title()}Limit = {value}",
                        f"What is the default limit for {a} {b}s?",
                        False,
                    ),
                ]
            )
            lines.insert(rng.randrange(len(lines)), fact)
            questions.append(Question(question, fact, exact))
        messages += [
            Message.of("user", f"Have a look at {path} and tidy up {name()}."),
            Message.of("assistant", ToolCall(f"call_{turn}", "read_file", {"path": path})),
            Message.of("tool", ToolResult(f"call_{turn}", "\n".join(lines))),
            Message.of("assistant", f"I have tidied {path}; {name()} now calls {name()}."),
        ]
    return messages, questions
