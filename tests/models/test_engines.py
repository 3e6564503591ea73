"""The contract of an engine. Each runs in a replica on Ray, and must write what plain transformers writes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import LARGER
from transformers import AutoModelForCausalLM, AutoTokenizer

import stagewise
from stagewise.cluster.startup import connected
from stagewise.evaluators.tasks.code.benchmark import read_benchmark
from stagewise.evaluators.tasks.code.prompts import prompt_for
from stagewise.runner.replica_model import open_model
from stagewise.schemas.generation import Prompt, SampleRequest, Sampling
from stagewise.schemas.requests import Question
from stagewise.schemas.settings.shared import ModelSettings
from stagewise.storage import checkpoints

pytestmark = [pytest.mark.ray, pytest.mark.model]

SOLVED = [23, 27, 29, 30, 35, 42, 45, 53, 55, 60]
PROBLEMS = read_benchmark("humaneval", "utf-8").problems
GREEDY = Sampling(0.0, 1.0, 96)
WARM = Sampling(1.0, 1.0, 8)
STORY = Prompt("story", "Once upon a time, there was a")


@pytest.fixture(scope="module")
def published():
    return Path(checkpoints.fetch(checkpoints.find(LARGER), weights=True))


@pytest.fixture(scope="module")
def model_with_generation_config(published, tmp_path_factory):
    """The model with a generation_config that would change every sample, were it followed."""
    folder = tmp_path_factory.mktemp("model_with_generation_config")
    for file in published.iterdir():
        if file.name != "generation_config.json":
            (folder / file.name).symlink_to(file.resolve())
    settings = {"do_sample": True, "top_k": 1, "repetition_penalty": 9.0, "max_new_tokens": 2, "min_p": 0.9}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="module")
def plain_generate(published):
    tokenizer = AutoTokenizer.from_pretrained(published)
    model = AutoModelForCausalLM.from_pretrained(published, dtype=torch.float32)

    def continuation(text, tokens):
        inputs = tokenizer(text, return_tensors="pt")
        output = model.generate(**inputs, do_sample=False, max_new_tokens=tokens, pad_token_id=0)
        return tokenizer.decode(output[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    return continuation


@pytest.fixture(scope="module")
def engine(engine):
    with connected(None):
        yield engine


@pytest.fixture(scope="class")
def sample(engine, model_with_generation_config, tmp_path_factory):
    settings = ModelSettings(
        model=model_with_generation_config,
        replicas=1,
        engine=engine,
        dtype="float32",
        out=tmp_path_factory.mktemp("run"),
        quiet=True,
    )
    with open_model(settings.model_options(chat=False), settings.run_options) as replica_model:
        replicas = replica_model.load([SampleRequest(STORY, Sampling(0, 1, 256), 0)], 1000)

        def send(*requests):
            futures = [replicas.submit(request) for request in requests]
            return [future.result(300) for future in futures]

        yield send


class TestSamples:
    def test_greedy_text_is_the_models_own(self, sample, plain_generate):
        [response] = sample(SampleRequest(STORY, replace(GREEDY, max_new_tokens=24), 0))
        assert response == (plain_generate(STORY.text, 24), 24, True)

    def test_a_stop_string_ends_the_sample_and_is_left_out(self, sample, plain_generate):
        [response] = sample(SampleRequest(replace(STORY, stop=(".",)), GREEDY, 0))
        assert response.text == plain_generate(STORY.text, response.tokens).partition(".")[0]
        assert not response.truncated and response.tokens < 40

    def test_a_function_goes_on_past_unindented_lines_of_a_string(self, sample, plain_generate):
        text = 'def header():\n    return """\nimport os\nimport re\nimport sys\nimport'
        [response] = sample(
            SampleRequest(Prompt("string", text, stop_at_dedent=True), Sampling(0.0, 1.0, 12), 0)
        )
        assert "\nimport" in response.text
        assert response.text == plain_generate(text, 12)

    def test_the_end_token_ends_the_sample_and_is_left_out(self, sample):
        text = 'def main():\n    print("Hello")\n\n\nif __name__ == "__main__":\n    main()\n'
        [response] = sample(SampleRequest(Prompt("script", text), GREEDY, 0))
        assert (response.text.strip(), response.truncated) == ("", False)

    def test_seeds_give_different_samples_that_do_not_depend_on_the_batch(self, sample):
        requests = [SampleRequest(STORY, WARM, 1000 * seed) for seed in range(8)]
        together = sample(SampleRequest(prompt_for(PROBLEMS[23], [], False), GREEDY, 0), *requests)[1:]
        assert len(set(together)) == 8
        assert sample(requests[5]) == [together[5]]

    @pytest.mark.parametrize("narrow", [replace(WARM, top_p=1e-4), replace(WARM, temperature=0.01)])
    def test_a_narrow_nucleus_or_a_low_temperature_is_greedy(self, sample, plain_generate, narrow):
        counting = Prompt("counting", "1, 2, 3, 4, 5,")
        responses = sample(*(SampleRequest(counting, narrow, seed) for seed in range(4)))
        assert {text for text, *_ in responses} == {plain_generate(counting.text, 8)}

    def test_a_short_and_a_long_item_get_the_same_alone_and_in_one_batch(self, sample):
        long = "It was late, and the rain had not stopped for days. " * 14
        questions = [
            Question("item", text + "The capital of France is", **kind)
            for text in ("", long)
            for kind in ({"continuations": (" Paris", " Rome.", " not known to me")}, {"max_new_tokens": 6})
        ]
        for together, question in zip(sample(*questions), questions, strict=True):
            [alone] = sample(question)
            assert together.loglikelihoods == pytest.approx(alone.loglikelihoods, abs=1e-4)
            assert (together.text, together.greedy) == (alone.text, alone.greedy)
            assert together.text or len(set(together.loglikelihoods)) == 3

    def test_a_continuation_is_greedy_only_if_all_its_tokens_are(self, sample):
        [response] = sample(Question("counting", "1, 2, 3, 4, 5,", (" 6, 7,", " 6, 9,", " 9, 10,")))
        assert response.greedy == [True, False, False]


def test_real_problems_are_solved_with_the_text_of_plain_generate(
    engine, model_with_generation_config, plain_generate
):
    result = stagewise.code(
        model_with_generation_config,
        engine=engine,
        dtype="float32",
        temperature=0,
        tasks=SOLVED,
        max_new_tokens=128,
        quiet=True,
    )
    assert (result.metrics["pass@1"].value, result.settings["engine"]) == (1.0, engine)
    for number, row in zip(SOLVED, result.to_arrow().to_pylist(), strict=True):
        prompt, completion = PROBLEMS[number].prompt, row["completion"]
        whole = prompt.rstrip("\n") + plain_generate(prompt.rstrip("\n"), json.loads(row["fields"])["tokens"])
        assert completion.startswith("    ")
        assert whole.startswith(prompt + completion)
        assert not whole.removeprefix(prompt + completion).startswith((" ", "\n"))
