"""Everything that a report says, in English and in Chinese."""

from typing import Any

_TEXTS = {
    "title": ("Did each stage help?", "每个阶段有效吗？"),
    "data": ("Data", "数据"),
    "base": ("Base model", "基座模型"),
    "pretrained": ("Pretraining", "继续预训练"),
    "finetuned": ("Fine-tuning", "微调"),
    "first_to_last": ("From the first model to the last", "从第一个模型到最后一个"),
    "improved": ("improved", "有提升"),
    "regressed": ("regressed", "有退步"),
    "no measurable change": ("no measurable change", "无可测变化"),
    "average": ("the average of {count} capabilities", "{count} 项能力的平均分"),
    "but": ("but {count} got worse", "但 {count} 项退步"),
    "against": ("{after} is compared with {before}.", "将 {after} 与 {before} 比较。"),
    "moved improved": ("Better: {what}, from {before} to {after}.", "提升：{what}，从 {before} 到 {after}。"),
    "moved regressed": ("Worse: {what}, from {before} to {after}.", "退步：{what}，从 {before} 到 {after}。"),
    "level": (
        "No measurable change: {what}, from {before} to {after}.",
        "无可测变化：{what}，从 {before} 到 {after}。",
    ),
    "detects": (
        "Its {count:,} items can detect a change of {detectable}.",
        "现有 {count:,} 题可测出 {detectable} 的变化。",
    ),
    "detects_none": ("Its {count:,} items can detect no change.", "现有 {count:,} 题测不出任何变化。"),
    "settle": ("About {needed:,} would settle one of {size}.", "要确认 {size} 的变化，约需 {needed:,} 题。"),
    "clean": (
        "Without the {leaked} leaked item(s), it goes from {before} to {after}.",
        "去掉泄漏的 {leaked} 题后，从 {before} 到 {after}。",
    ),
    "all_leaked": ("All of its items leaked into the training data.", "全部题目都已泄漏到训练数据中。"),
    "differs": (
        "{evaluation} also differs in {setting}: {before}, then {after}.",
        "{evaluation} 的 {setting} 设置也不同：先是 {before}，后是 {after}。",
    ),
    "incomplete": ("incomplete", "未完成"),
    "missing": ("{name} has no score: {cause}", "{name} 没有分数：{cause}"),
    "unfinished": ("it has not finished.", "尚未完成。"),
    "more_data_helps": (
        "More data helps: twice as much should lower the loss by {value:.1%} ({low:.1%} to {high:.1%}).",
        "增加数据有用：数据翻倍预计使损失降低 {value:.1%}（{low:.1%} 至 {high:.1%}）。",
    ),
    "saturated": (
        "The curve has levelled off: twice the data should lower the loss by at most {high:.1%}.",
        "曲线已趋平：数据翻倍最多使损失降低 {high:.1%}。",
    ),
    "too_early": (
        "It is too early to tell whether more data helps. Add larger runs.",
        "现在还无法判断增加数据是否有用，请补充更大规模的训练。",
    ),
    "redundant": (
        "{share:.0%} of the documents can go, with held-out loss at most {margin:.1%} higher.",
        "可删去 {share:.0%} 的文档，留出集损失最多上升 {margin:.1%}。",
    ),
    "not_redundant": ("No share of the documents was shown to be redundant.", "未发现可删去的冗余文档。"),
    "leaks": (
        "{leaked} of the {count} items of {name} occur in the training data.",
        "{name} 的 {count} 题中有 {leaked} 题出现在训练数据里。",
    ),
    "no_leaks": ("No test item was found in the training data.", "训练数据中未发现测试题。"),
    "chosen": (
        "Of {count} candidates, {model} is predicted to end best, at a loss of {value:.3f}.",
        "{count} 个候选中，预计 {model} 最终最好，损失为 {value:.3f}。",
    ),
    "none_fits": ("No candidate fits the compute.", "没有候选模型符合算力限制。"),
    "nothing": (
        "This run has one model, so there is nothing to compare. Its scores are below.",
        "本次运行只有一个模型，无可比较。分数见下。",
    ),
    "method": (
        "Verdicts come from paired tests over the same items, corrected for all {count} "
        "comparisons. Ranges are 95% intervals. A change is called detectable if the "
        "test finds it four times in five. For bits per byte, lower is better.",
        "结论来自同一批题目上的配对检验，并对全部 {count} 项比较做了校正。区间为 95% 置信区间。"
        "“可测出”指检验有八成把握发现该变化。每字节比特数越低越好。",
    ),
    "flipped": ("{count:,} item(s) changed, the worst first:", "{count:,} 题有变化，退步最大的在前："),
    "list_all": ("Pass --items FILE to list them all.", "加上 --items FILE 可列出全部。"),
    "wrote": ("Wrote {file}.", "已写入 {file}。"),
    "scaling": ("Would more data help?", "增加数据有用吗？"),
    "pruning": ("How much data is redundant?", "有多少数据是冗余的？"),
    "capabilities": ("Capabilities by stage", "各阶段的能力"),
    "pass_at_k": ("pass@k against k", "pass@k 随 k 的变化"),
    "checkpoints": ("Scores over checkpoints", "各检查点的分数"),
    "failures": ("Kinds of failure", "失败类型"),
    "charts": ("Charts", "图表"),
    "comparisons": ("All comparisons", "全部比较"),
    "scores": ("All scores", "全部分数"),
    "items": ("Items", "题目"),
    "shown": (
        "{shown:,} of {total:,} are on this page; the run folder has them all.",
        "本页收录 {total:,} 条中的 {shown:,} 条，完整内容见运行目录。",
    ),
    "matching": ("match", "条符合"),
    "more": ("Show more", "显示更多"),
    "search": ("Search", "搜索"),
    "all": ("all", "全部"),
    "stage": ("Stage", "阶段"),
    "model": ("Model", "模型"),
    "evaluation": ("Evaluation", "评测"),
    "capability": ("Capability", "能力"),
    "metric": ("Metric", "指标"),
    "value": ("Score", "分数"),
    "count": ("Items", "题数"),
    "before": ("Before", "之前"),
    "after": ("After", "之后"),
    "difference": ("Change", "变化"),
    "detectable": ("Detectable", "可测出"),
    "without_leaked": ("Without leaked items", "去掉泄漏题"),
    "verdict": ("Verdict", "结论"),
    "prompt": ("Prompt", "提示"),
    "output": ("Output", "输出"),
    "passed": ("passed", "通过"),
    "wrong answer": ("wrong answer", "答案错误"),
    "syntax error": ("syntax error", "语法错误"),
    "runtime error": ("runtime error", "运行错误"),
    "timeout": ("timeout", "超时"),
    "out of memory": ("out of memory", "内存不足"),
    "early exit": ("early exit", "提前退出"),
    "scored": ("scored", "已评分"),
    "bits_per_byte": ("bits per byte", "每字节比特数"),
    "accuracy": ("accuracy", "准确率"),
    "loss": ("loss", "损失"),
    "tokens": ("tokens", "词元数"),
    "examples": ("examples", "样本数"),
    "parameters": ("parameters", "参数量"),
    "fit": ("fit, with its 95% band", "拟合曲线及 95% 区间"),
    "pruned": ("pruned", "按分数删减"),
    "random": ("random", "随机删减"),
    "margin": ("margin", "容许值"),
    "dropped": ("documents dropped, %", "删去的文档（%）"),
    "rise": ("rise in held-out loss, %", "留出集损失的上升（%）"),
    "share": ("share of the samples", "样本占比"),
}


class Translator:
    """Looks up a report's texts in one language: `words("wrote", file=path)`."""

    def __init__(self, language: str = "en") -> None:
        self.language = language
        self.space = "" if language == "zh" else " "  # between sentences

    def __call__(self, key: str, /, **values: Any) -> str:
        """Return the text for `key`, filled with `values`. An unknown key (a user's stage) is returned."""
        if key not in _TEXTS:
            return key
        english, chinese = _TEXTS[key]
        template = chinese if self.language == "zh" else english
        return template.format(**values)
