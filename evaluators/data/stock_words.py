"""The words that exam questions and their choices use whatever their subject."""

import re

from . import letters

_ENGLISH = """
a about above according accurate all among an and answer answers appropriate are as author b based be below
best both by c can cannot choice choices choose concerning conclusion conclusions correct correctly d
describe described describes description does e either example examples except false following follows for
from given i idea ii iii implied in incorrect inferred information is it iv least likely listed main most
must neither no none nor not of on one ones only option options or paragraph passage question regarding
right select sentence sentences statement statements supported text that the these this to true valid what
which would wrong yes
"""
_CHINESE = """
下列 以下 下面 下述 如下 以上 上述 关于 有关 对于 根据 其中 各项 各句 选项 一项 一个 一句 哪些 哪个 哪项
哪种 什么 说法 叙述 表述 描述 论述 陈述 观点 判断 理解 分析 结论 答案 正确 错误 准确 恰当 合适 符合 属于
包括 可以 能够 本文 文章 原文 文中 材料 内容 主要 全部 选择 请 的 是 有 为 中 不 最 都 均 对 错 哪
和 与 项
"""
_STOCK = re.compile(rf"\b(?:{'|'.join(_ENGLISH.split())})\b|{'|'.join(_CHINESE.split())}|[①-⑳]")


def informative_length(text: str) -> int:
    """Return how many bytes of letters and digits the text has besides stock words."""
    return len(letters.bare(_STOCK.sub(" ", text.lower())))
