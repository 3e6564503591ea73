"""The stage that draws the samples a run folder lacks, and passes each on to be tested."""

from collections.abc import Iterator

from ..schemas.generation import Checkpoint, Prompt, Sample, SampleRequest, Sampling, Setup
from ..schemas.keys import digest, text_key
from ..storage.run_folder import RunFolder
from .grading import Grading

_LONGEST_BACKLOG = 50_000  # untested samples at which sampling waits

Slot = tuple[int, int]  # a problem's position, and the sample's number


class Drawing:
    def __init__(
        self,
        prompts: dict[int, Prompt],
        model: tuple[Checkpoint, Setup],
        sampling: Sampling,
        n: int,
        seed: int,
    ) -> None:
        self.prompts, self.sampling, self._n, self._seed = prompts, sampling, n, seed
        self._chat = model[1].chat
        self.scope = digest(model[0].identity, model[1], sampling, seed)
        self._journal = f"samples/{self.scope}"
        self._keys = {at: digest(self.scope, prompts[at]) for at in prompts}
        # Greedy samples are all alike, so one stands for the n.
        self._draws, self._copies = (n, 1) if sampling.temperature else (1, n)
        self._have = {at: bytearray(self._draws) for at in prompts}
        self._missing = self.find_missing()
        self.missing = len(prompts) * self._draws
        self.drawn = self.truncated = 0

    def resume(self, folder: RunFolder, grading: Grading) -> None:
        self._folder, self._grading = folder, grading
        problems = {key: at for at, key in self._keys.items()}
        for key, number, _, *sample in folder.replay(self._journal):
            if key in problems and number < self._draws and not self._have[problems[key]][number]:
                self._accept(problems[key], number, Sample(*sample))

    def take(self) -> tuple[Slot, SampleRequest] | None:
        return next(self._missing, None) if len(self._grading.backlog) < _LONGEST_BACKLOG else None

    def done(self, tag: Slot, answer: Sample) -> None:
        problem, number = tag
        self._folder.append(self._journal, (self._keys[problem], number, self.prompts[problem].name, *answer))
        self._accept(problem, number, answer)
        self.drawn += 1

    def name(self, tag: Slot) -> str:
        return f"sample {tag[1]} of {self.prompts[tag[0]].name}"

    def find_missing(self) -> Iterator[tuple[Slot, SampleRequest]]:
        for at, prompt in self.prompts.items():
            for number in range(self._draws):
                if not self._have[at][number]:
                    seed = int(text_key(f"{self._seed} {number} {prompt.name}")[:15], 16)
                    yield (at, number), SampleRequest(prompt, self.sampling, seed)

    def _accept(self, at: int, number: int, sample: Sample) -> None:
        self._have[at][number] = 1
        self.missing -= 1
        self.truncated += sample.truncated * self._copies
        problem = self._grading.benchmark.problems[at]
        for copy in range(number, number + self._copies):
            fields = {
                "task_id": problem.task_id,
                "sample": copy,
                "tokens": sample.tokens,
                "truncated": sample.truncated,
            }
            if self._chat:
                fields["reply"] = sample.text
            self._grading.add(
                at * self._n + copy, at, sample.text, "reply" if self._chat else "completion", fields
            )
