"""Text to tokens and back, once for all engines: BOS, chat templates, end tokens and the final cut."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import cycle
from typing import Any

from transformers import AutoTokenizer, GenerationConfig

from ...schemas.conversations import Turns
from ...schemas.errors import InputError
from ...schemas.generation import Prompt, Span
from ...schemas.rows import as_list
from . import stopping

_CONTEXT_TOKENS = 4  # decoded before new tokens, or SentencePiece would drop a leading space
_TAIL_TOKENS = 12  # enough to hold any stop string
_BOUNDARY_CHARACTERS = 96  # at the end of a context, enough to decide how a continuation is tokenized
_CACHED_PROMPTS = 4096
_NO_SPECIAL_TOKENS = {"add_special_tokens": False, "verbose": False}
_PLACEHOLDER = "Zq9Zq9"  # stands in for a reply, to find where a chat template puts it


class Tokenizer:
    def __init__(self, folder: str, config: Any, trust_remote_code: bool = False) -> None:
        self._inner = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        if not self._ids("def"):
            raise ValueError("it has no tokenizer files; save the tokenizer in the same folder")
        self._eos_tokens = self._find_eos_tokens(folder, config)
        self._special_tokens = self._find_special_tokens()
        candidates = [self._inner.bos_token_id, self._inner.eos_token_id, *sorted(self._eos_tokens)]
        self._start_token: int | None = next((token for token in candidates if token is not None), None)
        # What the tokenizer puts before a text by default. What it puts after one is never wanted.
        with_special = self._inner.encode("def")
        self._default_prefix: list[int] = with_special[: with_special.index(self._ids("def")[0])]
        self.encode = lru_cache(maxsize=_CACHED_PROMPTS)(self._encode)

    @property
    def is_chat(self) -> bool:
        """Whether it has a chat template that ends a turn with one of the model's end tokens.

        Some base models carry a template too, but it ends a turn with a token that they never learned.
        """
        return bool(self._inner.chat_template) and self._turn_end_tokens <= self._eos_tokens

    def end_tokens(self, prompt: Prompt) -> frozenset[int]:
        """Return the tokens that end a sample. After plain text, every special token does."""
        if prompt.turns:
            return frozenset(self._eos_tokens | self._turn_end_tokens)
        return frozenset(self._eos_tokens | self._special_tokens)

    def has_ended(self, prompt: Prompt, tokens: list[int]) -> bool:
        """Whether the new tokens hold a stop string, or the end of the prompt's function."""
        if not stopping.hints(prompt) or not stopping.may_end(prompt, self.decode(tokens[-_TAIL_TOKENS:])):
            return False
        return stopping.end(prompt, _shown_text(prompt), self._decode_after(prompt, tokens)) is not None

    def answer(self, prompt: Prompt, tokens: list[int]) -> tuple[str, bool]:
        """Return the text that follows the prompt as the user wrote it, and whether it came to its end."""
        end_tokens = self.end_tokens(prompt)
        end_index = next((index for index, token in enumerate(tokens) if token in end_tokens), None)
        text_tokens = [token for token in tokens[:end_index] if token not in self._special_tokens]
        text = self._decode_after(prompt, text_tokens)

        shown = _shown_text(prompt)
        stop_index = stopping.end(prompt, shown, text)
        if stop_index is not None:
            if text[stop_index] == "\n":  # the last line keeps its newline
                stop_index += 1
            text = text[:stop_index]
        hidden_newlines = prompt.text[len(shown) :]  # the model has written these again
        has_ended = stop_index is not None or end_index is not None
        return _remove_common_prefix(hidden_newlines, text), has_ended

    def spans(self, prompt: Prompt, continuations: Sequence[str]) -> list[Span]:
        """Return a span per continuation, with the tokens of prompt and continuation as one text.

        A token can cross the boundary, so all spans are scored from the first position at which any of them
        differs from the prompt's tokens.
        """
        text = self._render_chat_prompt(prompt) if prompt.turns else prompt.text
        # Trailing white space belongs to the next token, except in a template, where the model learned it.
        context = text if prompt.turns else text.rstrip()
        white_space = text[len(context) :]
        context_tokens, full_texts = self._encode_continuations(
            context, [white_space + continuation for continuation in continuations]
        )
        start = len(context_tokens)
        for tokens in full_texts:
            start = min(start, len(tokens) - 1)
            while tokens[:start] != context_tokens[:start]:
                start -= 1
        prefix = self._prefix_tokens(prompt, context)
        if not prefix and start == 0:  # a first token can only be scored after a start token
            prefix = self.start()
        return [Span((*prefix, *tokens), len(prefix) + start) for tokens in full_texts]

    def document(self, text: str, bos: bool) -> tuple[list[int], int]:
        """Return the tokens, and how many bytes of the text are in the first one, which nothing predicts."""
        tokens = self._ids(text)
        if bos and tokens[:1] != self.start():
            return self.start() + tokens, 0
        return tokens, len(_common_prefix(text, self.decode(tokens[:1])).encode())

    def encode_for_training(self, example: str | Turns) -> tuple[list[int], list[bool]]:
        """Return the tokens to train on, and which are in the loss: all of a text, or a chat's replies."""
        if isinstance(example, str):
            tokens, _ = self.document(example, bos=True)
            return tokens, [index > 0 for index in range(len(tokens))]

        text, is_reply = self._render_conversation(example)
        encoding = self._inner(text, **_NO_SPECIAL_TOKENS, return_offsets_mapping=True)
        in_loss = [any(is_reply[start : max(end, start + 1)]) for start, end in encoding["offset_mapping"]]
        prefix = [] if self.is_chat else self.start()
        return prefix + encoding["input_ids"], [False] * len(prefix) + in_loss

    def start(self) -> list[int]:
        """Return the token that starts a document: BOS or, for a model without one, its end token."""
        if self._start_token is None:
            raise InputError("The model has neither a start token nor an end token. Pass --no-bos.")
        return [self._start_token]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._inner.decode(list(tokens), clean_up_tokenization_spaces=False))

    def _find_eos_tokens(self, folder: str, config: Any) -> set[int]:
        declared = [self._inner.eos_token_id, getattr(config, "eos_token_id", None)]
        with suppress(OSError, ValueError):  # nothing else in generation_config.json is used
            declared.append(GenerationConfig.from_pretrained(folder).eos_token_id)
        return {token for ids in declared for token in as_list(ids) if token is not None}

    def _find_special_tokens(self) -> frozenset[int]:
        """Return the tokens that are never part of a sample's text. Reasoning tags are part of it."""
        tokens = set(self._inner.all_special_ids)
        for token, added in self._inner.added_tokens_decoder.items():
            if added.special and "think>" not in added.content:
                tokens.add(token)
        tokens.discard(self._inner.unk_token_id)
        return frozenset(tokens)

    def _ids(self, text: str) -> list[int]:
        return list(self._inner.encode(text, **_NO_SPECIAL_TOKENS))

    def _encode(self, prompt: Prompt) -> tuple[int, ...]:
        text = self._render_chat_prompt(prompt) if prompt.turns else _shown_text(prompt)
        return (*self._prefix_tokens(prompt, text), *self._ids(text))

    def _prefix_tokens(self, prompt: Prompt, text: str) -> list[int]:
        """Return the tokens to put before the text, such as BOS. A chat template writes its own."""
        if prompt.turns or prompt.bos is False:
            return []
        prefix = self.start() if prompt.bos else self._default_prefix
        if prefix and text.startswith(self.decode(prefix)):
            return []
        return prefix

    def _encode_continuations(
        self, context: str, continuations: list[str]
    ) -> tuple[list[int], list[list[int]]]:
        """Return the tokens of the context alone, and of the context with every continuation.

        To save time, only the context's tail is tokenized again, unless tokens merge across the boundary.
        """
        tail = context[-_BOUNDARY_CHARACTERS:]
        texts = [context, tail, *(tail + continuation for continuation in continuations)]
        encoded = self._inner(texts, **_NO_SPECIAL_TOKENS, return_attention_mask=False)["input_ids"]
        context_tokens, tail_tokens, *continued_tails = encoded
        tail_ends_like_context = tail_tokens[-_CONTEXT_TOKENS:] == context_tokens[-_CONTEXT_TOKENS:]
        full_texts = []
        for continuation, tokens in zip(continuations, continued_tails, strict=True):
            if tail_ends_like_context and tokens[: len(tail_tokens)] == tail_tokens:
                full_texts.append(context_tokens + tokens[len(tail_tokens) :])
            else:
                full_texts.append(self._ids(context + continuation))
        return context_tokens, full_texts

    def _decode_after(self, prompt: Prompt, tokens: Sequence[int]) -> str:
        """Return the text that these tokens add to the prompt."""
        context_tokens = self.encode(prompt)[-_CONTEXT_TOKENS:]
        context = self.decode(context_tokens)
        text = _remove_common_prefix(context, self.decode([*context_tokens, *tokens]))
        # A template that opens the reasoning itself leaves the reply without that tag.
        if prompt.turns and context.rstrip().endswith("<think>"):
            return "<think>" + text
        return text

    @cached_property
    def _turn_end_tokens(self) -> set[int]:
        """The special token with which the template ends the assistant's turn, if it has one."""
        after_reply = self._render_turns(("Hello", _PLACEHOLDER)).rpartition(_PLACEHOLDER)[2].strip()
        return set(self._ids(after_reply)[:1]) & self._special_tokens

    def _render_chat_prompt(self, prompt: Prompt) -> str:
        return self._render_turns(prompt.turns, prompt.system, add_generation_prompt=True)

    def _render_turns(self, turns: tuple[str, ...], system: str = "", **options: bool) -> str:
        if not self._inner.chat_template:
            raise InputError("--chat needs a chat template, and this model has none")
        messages = [{"role": "system", "content": system}] if system else []
        for role, content in zip(cycle(["user", "assistant"]), turns):
            messages.append({"role": role, "content": content})
        return str(self._inner.apply_chat_template(messages, tokenize=False, **options))

    def _render_conversation(self, turns: Turns) -> tuple[str, bytearray]:
        """Return a conversation as training text, and per character a flag that is set within a reply."""
        replies = [content for role, content in turns if role == "assistant"]
        masked_turns = [(role, _PLACEHOLDER if role == "assistant" else content) for role, content in turns]
        if self.is_chat:
            replies = [reply.strip() for reply in replies]
            messages = [{"role": role, "content": content} for role, content in masked_turns]
            skeleton = str(self._inner.apply_chat_template(messages, tokenize=False))
        else:
            reply_end = self._inner.eos_token or "\n\n"
            skeleton = ""
            for role, content in masked_turns:
                skeleton += f"{role.title()}:\n{content}"
                skeleton += reply_end if role == "assistant" else "\n\n"

        text, *texts_after_replies = skeleton.split(_PLACEHOLDER)
        is_reply = bytearray(len(text))
        for reply, following in zip(replies, texts_after_replies, strict=True):
            text += reply + following
            is_reply += b"\1" * len(reply)
            if following:  # its first character is in the token that ends the reply, which is learned too
                is_reply += b"\1" + bytes(len(following) - 1)
        return text, is_reply


def _common_prefix(first: str, second: str) -> str:
    return os.path.commonprefix([first, second])  # noqa: RUF071 - these are not paths


def _remove_common_prefix(prefix: str, text: str) -> str:
    """Return the text without as much of `prefix` as it starts with."""
    return text[len(_common_prefix(prefix, text)) :]


def _shown_text(prompt: Prompt) -> str:
    """Return a plain prompt as the model sees it, which is without trailing newlines.

    Tokenizers join a newline to the next line's indentation, so a lone one tells the model that none follows.
    """
    return prompt.text.rstrip("\r\n")
