"""Tokens a second of a vLLM replica on Ray against bare `LLM.generate`, with the same engine arguments.

Loading is left out of both, and each side runs in a fresh process. Run it in an environment with vLLM.
"""

import argparse
import statistics
import sys
import time
from tempfile import mkdtemp

from common import timed

from stagewise.evaluators.tasks.code.benchmark import read_benchmark
from stagewise.evaluators.tasks.code.prompts import prompt_for
from stagewise.models.local import stopping
from stagewise.models.local.engines.vllm_settings import engine_arguments
from stagewise.runner.replica_model import open_model
from stagewise.schemas.generation import EngineRequirements, Placement, Prompt, SampleRequest, Sampling, Setup
from stagewise.schemas.settings.shared import ModelSettings
from stagewise.storage import checkpoints

SAMPLING = Sampling(temperature=0.8, top_p=0.95, max_new_tokens=128)
SETUP = Setup("vllm", "float32", chat=False)


def replica(model: str, prompts: list[Prompt], seeds: list[int], n: int) -> float:
    settings = ModelSettings(
        model=model, replicas=1, engine="vllm", dtype="float32", out=mkdtemp(), quiet=True
    )
    with open_model(settings.model_options(chat=False), settings.run_options) as replica_model:
        requests = [
            SampleRequest(prompt, SAMPLING, seed + i)
            for prompt, seed in zip(prompts, seeds, strict=True)
            for i in range(n)
        ]
        replicas = replica_model.load(requests, len(requests))
        started = time.perf_counter()
        futures = [replicas.submit(request) for request in requests]
        tokens = sum(future.result().tokens for future in futures)
        return tokens / (time.perf_counter() - started)


def bare(model: str, prompts: list[Prompt], seeds: list[int], n: int) -> float:
    from transformers import AutoTokenizer

    folder = checkpoints.fetch(checkpoints.find(model), weights=True)
    inputs = AutoTokenizer.from_pretrained(folder)([prompt.text.rstrip("\n") for prompt in prompts]).input_ids
    arguments = engine_arguments(
        folder, SETUP, Placement(1, 1), EngineRequirements(max(map(len, inputs)) + SAMPLING.max_new_tokens)
    )
    from vllm import LLM, SamplingParams

    engine = LLM(**arguments)
    settings = {
        "temperature": SAMPLING.temperature,
        "top_p": SAMPLING.top_p,
        "max_tokens": SAMPLING.max_new_tokens,
    }
    parameters = [
        SamplingParams(n=n, seed=seed, stop=list(stopping.hints(prompts[0])), **settings) for seed in seeds
    ]
    started = time.perf_counter()
    replies = engine.generate([{"prompt_token_ids": ids} for ids in inputs], parameters, use_tqdm=False)
    tokens = sum(len(output.token_ids) for reply in replies for output in reply.outputs)
    return tokens / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--problems", type=int, default=8)
    parser.add_argument("-n", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--side", choices=("replica", "bare"), help="Run one side once.")
    options = parser.parse_args()
    if options.side:
        problems = read_benchmark("humaneval", "utf-8").problems[: options.problems]
        prompts = [prompt_for(problem, [], chat=False) for problem in problems]
        # vLLM seeds sample i with seed + i, so both sides draw the same samples.
        seeds = [options.n * index for index in range(len(prompts))]
        measure = replica if options.side == "replica" else bare
        print("tokens/s:", measure(options.model, prompts, seeds, options.n))
        return
    rates: dict[str, list[float]] = {"replica": [], "bare": []}
    for side in [*rates] * options.rounds:
        output = timed([sys.executable, *sys.argv, "--side", side]).output
        rates[side].append(float(output.partition("tokens/s:")[2].split()[0]))
        print(f"{side}: {rates[side][-1]:.1f} tokens/s", flush=True)
    print(f"The replica reaches {statistics.median(rates['replica']) / statistics.median(rates['bare']):.1%}")


if __name__ == "__main__":
    main()
