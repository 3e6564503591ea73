"""Results as text for a terminal."""

from ..schemas.results import Diagnosis, Result


def printable(text: str) -> str:
    """Text from users and models must not act on the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def result_lines(result: Result) -> list[str]:
    width = max(map(len, result.metrics))
    lines = [f"{'':{width}}   value   95% interval"]
    lines += [
        f"{name:{width}}  {m.value:.4f}   {m.low:.4f} - {m.high:.4f}" for name, m in result.metrics.items()
    ]
    kinds = ", ".join(f"{count} {kind}" for kind, count in result.verdicts.items())
    lines += [
        "",
        f"{result.count} problems, {sum(result.verdicts.values())} samples: {kinds}.",
        *result.notes,
    ]
    settings = result.settings
    if "model" in settings:
        how = (
            f"{settings['engine']} in {settings['dtype']} as a {'chat' if settings['chat'] else 'base'} model"
        )
        lines.append(
            f"Sampled with {how}, at temperature {settings['temperature']:g}; {result.sampled} are new."
        )
    elif settings["samples"] is None:
        lines += [f"{task_id}: {outcome}" for task_id, outcome in result.failures()]
    return [*lines, f"Isolation: {', '.join(settings['isolation'])}.", f"Run folder: {result.folder}"]


def diagnosis_lines(diagnosis: Diagnosis) -> list[str]:
    rows = [(layer, "holds") for layer in diagnosis.isolation]
    rows += [(layer, f"not offered here ({cause})") for layer, cause in diagnosis.unavailable.items()]
    rows += [("sandbox", diagnosis.problem or "ready"), ("GPUs", "; ".join(diagnosis.gpus) or "none")]
    return [f"{name:14}{value}" for name, value in (*rows, *diagnosis.versions.items())]
