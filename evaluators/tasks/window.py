"""What questions lost to fit the model's window, for a task's result and its item lines."""

from collections.abc import Sequence

from ...schemas.evaluation import Output, WorkDone


def loss_fields(output: Output) -> dict[str, int]:
    losses = {"dropped_shots": output.dropped_shots, "lost_bytes": output.lost_bytes}
    return {name: amount for name, amount in losses.items() if amount}


def model_report(outputs: Sequence[Output], work: WorkDone) -> tuple[dict[str, int], list[str]]:
    """Return the result's details and notes on how the model answered."""
    lost_shots = sum(output.dropped_shots > 0 for output in outputs)
    lost_text = sum(output.lost_bytes > 0 for output in outputs)
    notes = [f"{len(outputs)} items, {work.generated} of them new; {work.model}."]
    if lost_shots:
        notes.append(f"{lost_shots} prompts lost shots to fit the model's window.")
    if lost_text:
        notes.append(f"{lost_text} prompts lost the start of their text to fit the model's window.")
    return {"answered": work.generated, "lost_shots": lost_shots, "lost_text": lost_text}, notes
