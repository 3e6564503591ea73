"""Text to tokens and back, once for all engines: BOS, chat templates, end tokens and the final cut."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from transformers import AutoTokenizer, GenerationConfig

from ...schemas.conversations import Turns
from ...schemas.errors import InputError
from ...schemas.generation import Prompt, Span
from ...schemas.rows import as_list
from . import stopping

_CONTEXT = 4  # tokens decoded before new ones, without which SentencePiece drops a leading space
_TAIL = 12  # tokens that hold any stop string
_JOIN = 96  # characters of a context that decide how a continuation is tokenized
_PLAINLY = {"add_special_tokens": False, "verbose": False}
_MARK = "Zq9"


class Tokenizer:
    def __init__(self, folder: str, config: Any, trust_remote_code: bool = False) -> None:
        self._inner = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        if not self._ids("def"):
            raise ValueError("it has no tokenizer files; save the tokenizer in the same folder")
        # Of generation_config.json, only the end tokens count.
        declared = [self._inner.eos_token_id, getattr(config, "eos_token_id", None)]
        with suppress(OSError, ValueError):
            declared.append(GenerationConfig.from_pretrained(folder).eos_token_id)
        self._declared_ends = {token for ids in declared for token in as_list(ids) if token is not None}
        added = self._inner.added_tokens_decoder.items()
        special = {token for token, entry in added if entry.special and "think>" not in entry.content}
        self._special = frozenset((special | set(self._inner.all_special_ids)) - {self._inner.unk_token_id})
        starts = [self._inner.bos_token_id, self._inner.eos_token_id, *sorted(self._declared_ends)]
        self._start: int | None = next((token for token in starts if token is not None), None)
        usual = self._inner.encode("def")  # what follows the text, such as an end token, is never wanted
        self._usual_lead: list[int] = usual[: usual.index(self._ids("def")[0])]
        self.encode = lru_cache(maxsize=4096)(self._encode)

    @property
    def is_chat(self) -> bool:
        """Some base models carry a template too, but it ends a turn with a token that they never learned."""
        return bool(self._inner.chat_template) and self._turn_end <= self._declared_ends

    def end_tokens(self, prompt: Prompt) -> frozenset[int]:
        """For a base model, any special token ends the file that it is writing."""
        return frozenset(self._declared_ends | (self._turn_end if prompt.turns else self._special))

    def has_ended(self, prompt: Prompt, tokens: list[int]) -> bool:
        if not stopping.hints(prompt) or not stopping.may_end(prompt, self.decode(tokens[-_TAIL:])):
            return False
        return stopping.end(prompt, _shown(prompt), self._continuation(prompt, tokens)) is not None

    def answer(self, prompt: Prompt, tokens: list[int]) -> tuple[str, bool]:
        """Return the text that follows the prompt as the user wrote it, and whether it came to its end."""
        ends = self.end_tokens(prompt)
        length = next((at for at, token in enumerate(tokens) if token in ends), None)
        text = self._continuation(prompt, [token for token in tokens[:length] if token not in self._special])
        cut = stopping.end(prompt, _shown(prompt), text)
        if cut is not None:
            text = text[: cut + 1] if text[cut] == "\n" else text[:cut]
        return _beyond(prompt.text[len(_shown(prompt)) :], text), cut is not None or length is not None

    def spans(self, prompt: Prompt, continuations: Sequence[str]) -> list[Span]:
        """Each is the whole text's own tokens. All are scored from where the first leaves the prompt's."""
        text = self._text(prompt)
        # White space belongs to the token after it. A template's own is as the model learned it.
        context = text if prompt.turns else text.rstrip()
        gap, lead = text[len(context) :], self._lead(prompt, context)
        own, wholes = self._joined(context, [gap + continuation for continuation in continuations])
        start = len(own)
        for whole in wholes:
            start = min(start, len(whole) - 1)
            while whole[:start] != own[:start]:
                start -= 1
        if not (lead or start):  # a first token can only be scored after a start token
            lead = self.start()
        return [Span((*lead, *whole), len(lead) + start) for whole in wholes]

    def document(self, text: str, bos: bool) -> tuple[list[int], int]:
        """Return the tokens, and how many bytes the first one holds, which nothing predicts."""
        tokens = self._ids(text)
        if bos and tokens[:1] != self.start():
            return self.start() + tokens, 0
        return tokens, len(os.path.commonprefix([text, self.decode(tokens[:1])]).encode())  # noqa: RUF071

    def lesson(self, given: str | Turns) -> tuple[list[int], list[bool]]:
        """Return the tokens to train on, and which are predicted: all of a text, or the replies."""
        if isinstance(given, str):
            tokens, _ = self.document(given, bos=True)
            return tokens, [at > 0 for at in range(len(tokens))]
        marked = [(role, _MARK * 2 if role == "assistant" else text) for role, text in given]
        if self.is_chat:
            lead, replies = [], [text.strip() for role, text in given if role == "assistant"]
            messages = [{"role": role, "content": text} for role, text in marked]
            frame = str(self._inner.apply_chat_template(messages, tokenize=False))
        else:
            lead, replies = self.start(), [text for role, text in given if role == "assistant"]
            end = self._inner.eos_token or "\n\n"
            frame = "".join(
                f"{role.title()}:\n{text}" + (end if role == "assistant" else "\n\n") for role, text in marked
            )
        whole, *afters = frame.split(_MARK * 2)
        is_reply = bytearray(len(whole))
        for reply, after in zip(replies, afters, strict=True):
            whole += reply + after
            is_reply += b"\1" * (len(reply) + 1)  # with the token that ends it
            is_reply = is_reply[: len(whole)].ljust(len(whole), b"\0")
        found = self._inner(whole, **_PLAINLY, return_offsets_mapping=True)
        predicted = [any(is_reply[start : max(end, start + 1)]) for start, end in found["offset_mapping"]]
        return lead + found["input_ids"], [False] * len(lead) + predicted

    def start(self) -> list[int]:
        """A model with no start token saw its documents begin after an end token."""
        if self._start is None:
            raise InputError("The model has neither a start token nor an end token. Pass --no-bos.")
        return [self._start]

    def _encode(self, prompt: Prompt) -> tuple[int, ...]:
        text = self._text(prompt) if prompt.turns else _shown(prompt)
        return (*self._lead(prompt, text), *self._ids(text))

    def _text(self, prompt: Prompt) -> str:
        if prompt.turns:
            return self._render(prompt.turns, prompt.system, add_generation_prompt=True)
        return prompt.text

    def _lead(self, prompt: Prompt, text: str) -> list[int]:
        """What comes before the text's own tokens. A template alone decides on BOS."""
        if prompt.turns or prompt.bos is False:
            return []
        lead = self.start() if prompt.bos else self._usual_lead
        return [] if lead and text.startswith(self.decode(lead)) else lead

    def _joined(self, context: str, continuations: list[str]) -> tuple[list[int], list[list[int]]]:
        """Return the context's tokens, alone and with each continuation.

        Tokenizing only the end of a long context again is enough if nothing merges at the join.
        """
        tail = context[-_JOIN:]
        texts = [context, tail, *(tail + continuation for continuation in continuations)]
        own, before, *afters = self._inner(texts, **_PLAINLY, return_attention_mask=False)["input_ids"]
        is_alike = before[-_CONTEXT:] == own[-_CONTEXT:]
        return own, [
            own + after[len(before) :]
            if is_alike and after[: len(before)] == before
            else self._ids(context + continuation)
            for after, continuation in zip(afters, continuations, strict=True)
        ]

    def _continuation(self, prompt: Prompt, tokens: Sequence[int]) -> str:
        context = self.encode(prompt)[-_CONTEXT:]
        before, whole = self.decode(context), self.decode([*context, *tokens])
        text = _beyond(before, whole)
        # A template that opens the reasoning itself leaves the reply without that tag.
        return "<think>" + text if prompt.turns and before.rstrip().endswith("<think>") else text

    @cached_property
    def _turn_end(self) -> set[int]:
        """The special token with which the template ends the assistant's turn, if it has one."""
        after = self._render(("Hello", _MARK)).rpartition(_MARK)[2].strip()
        return set(self._ids(after)[:1]) & self._special

    def _render(self, turns: tuple[str, ...], system: str = "", **options: bool) -> str:
        if not self._inner.chat_template:
            raise InputError("--chat needs a chat template, and this model has none")
        messages = [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]
        messages[:0] = [{"role": "system", "content": system}] if system else []
        return str(self._inner.apply_chat_template(messages, tokenize=False, **options))

    def _ids(self, text: str) -> list[int]:
        return list(self._inner.encode(text, **_PLAINLY))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._inner.decode(list(tokens), clean_up_tokenization_spaces=False))


def _beyond(start: str, text: str) -> str:
    """Return the text without as much of `start` as it begins with."""
    return text[len(os.path.commonprefix([start, text])) :]  # noqa: RUF071 - these are not paths


def _shown(prompt: Prompt) -> str:
    """Tokenizers join a newline to the next indentation, so a lone one tells a model that none follows."""
    return prompt.text.rstrip("\r\n")
