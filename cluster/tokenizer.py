"""Text to tokens and back, once for all engines: BOS, chat templates, end tokens and the final cut."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from transformers import AutoTokenizer, GenerationConfig

from ..schemas.errors import InputError
from ..schemas.generation import Prompt
from . import stopping

_CONTEXT = 4  # tokens decoded before new ones, without which SentencePiece drops a leading space
_TAIL = 12  # tokens that hold any stop string
_MARK = "Zq9"


class Tokenizer:
    def __init__(self, folder: str, config: Any) -> None:
        self._inner = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if not self._ids("def"):
            raise ValueError("it has no tokenizer files; save the tokenizer in the same folder")
        # Of generation_config.json, only the end tokens count.
        declared = [self._inner.eos_token_id, getattr(config, "eos_token_id", None)]
        with suppress(OSError, ValueError):
            declared.append(GenerationConfig.from_pretrained(folder).eos_token_id)
        self._declared_ends = {
            token
            for ids in declared
            for token in (ids if isinstance(ids, list) else [ids])
            if token is not None
        }
        added = self._inner.added_tokens_decoder.items()
        special = {token for token, entry in added if entry.special and "think>" not in entry.content}
        self._special = frozenset((special | set(self._inner.all_special_ids)) - {self._inner.unk_token_id})
        self.encode = lru_cache(maxsize=4096)(self._encode)

    @property
    def is_chat(self) -> bool:
        """Some base models carry a template too, but it ends a turn with a token that they never learned."""
        return bool(self._inner.chat_template) and self._turn_end <= self._declared_ends

    def end_tokens(self, prompt: Prompt) -> frozenset[int]:
        """For a base model, any special token ends the file that it is writing."""
        return frozenset(self._declared_ends | (self._turn_end if prompt.turns else self._special))

    def has_ended(self, prompt: Prompt, tokens: list[int]) -> bool:
        if not stopping.hints(prompt) or not stopping.may_end(prompt, self._decode(tokens[-_TAIL:])):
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

    def _encode(self, prompt: Prompt) -> tuple[int, ...]:
        if prompt.turns:  # the template alone decides on BOS
            return tuple(self._ids(self._render(prompt.turns, add_generation_prompt=True)))
        tokens = self._inner.encode(_shown(prompt))
        if len(tokens) > 1 and tokens[-1] == self._inner.eos_token_id:
            tokens.pop()  # the tokenizer was saved from training with add_eos_token
        return tuple(tokens)

    def _continuation(self, prompt: Prompt, tokens: Sequence[int]) -> str:
        context = self.encode(prompt)[-_CONTEXT:]
        before, whole = self._decode(context), self._decode([*context, *tokens])
        text = _beyond(before, whole)
        # A template that opens the reasoning itself leaves the reply without that tag.
        return "<think>" + text if prompt.turns and before.rstrip().endswith("<think>") else text

    @cached_property
    def _turn_end(self) -> set[int]:
        """The special token with which the template ends the assistant's turn, if it has one."""
        after = self._render(("Hello", _MARK)).rpartition(_MARK)[2].strip()
        return set(self._ids(after)[:1]) & self._special

    def _render(self, turns: tuple[str, ...], **options: bool) -> str:
        if not self._inner.chat_template:
            raise InputError("--chat needs a chat template, and this model has none")
        messages = [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]
        return str(self._inner.apply_chat_template(messages, tokenize=False, **options))

    def _ids(self, text: str) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=False))

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(self._inner.decode(list(tokens), clean_up_tokenization_spaces=False))


def _beyond(start: str, text: str) -> str:
    """Return the text without as much of `start` as it begins with."""
    return text[len(os.path.commonprefix([start, text])) :]  # noqa: RUF071 - these are not paths


def _shown(prompt: Prompt) -> str:
    """Tokenizers join a newline to the next indentation, so a lone one tells a model that none follows."""
    return prompt.text.rstrip("\r\n")
