"""`select` on fine-tuning curves that were measured elsewhere."""

import csv
from statistics import mean

import stagewise


def test_lins_best_models_are_chosen_from_a_64th_of_the_data(shared):
    with open(shared / "scaling" / "lin_finetune.csv") as file:
        rows = list(csv.DictReader(file))
    early = [row for row in rows if int(row["examples"]) <= 1638400 / 64]
    accuracies = []
    for task, group in stagewise.select(curves=early, by="task", size=1638400).groups.items():
        full_size_rows = [row for row in rows if row["task"] == task and row["examples"] == "1638400"]
        final_loss = {row["model"]: float(row["loss"]) for row in full_size_rows}
        worst, best = max(final_loss.values()), min(final_loss.values())
        accuracies.append((worst - final_loss[group.details["chosen"]]) / (worst - best))
        ranking = group.details["ranking"]
        assert mean(entry["low"] <= final_loss[entry["model"]] <= entry["high"] for entry in ranking) >= 0.85
    assert len(accuracies) == 2 and mean(accuracies) >= 0.9


def test_what_fits_the_gpus_decides_the_method_and_the_choice():
    sizes = {"small": ("1B", 2.0), "middle": ("7B", 1.8), "large": ("70B", 1.5)}
    rows = [
        {"model": name, "params": size, "tokens": n, "loss": loss / n**0.01}
        for name, (size, loss) in sizes.items()
        for n in (1e5, 1e6)
    ]
    ranking = stagewise.select(curves=rows, size="1B", gpu_memory=24).details["ranking"]
    assert [(entry["model"], entry["method"]) for entry in ranking] == [
        ("middle", "lora"),
        ("small", "full"),
        ("large", None),
    ]
    assert stagewise.select(curves=rows, size="1B", hours=24).details["chosen"] == "small"
