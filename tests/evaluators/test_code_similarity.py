"""CodeBLEU and RUBY."""

import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau
from support import cli, read_lines, write_lines

from stagewise import pair_similarity, similarity
from stagewise.evaluators.metrics.similarity.code.analysis import Analysis
from stagewise.evaluators.metrics.similarity.code.distances import tree_distance
from stagewise.evaluators.metrics.similarity.code.syntax import Node

BODY = "{{ {0} sum = 0; {0} top = 9; for ({0} i = 0; i < n; i++) {{ "
BODY += "if (i > top) {{ sum += i * m; }} }} return sum - top; }}"
PROGRAMS = {
    "python": "def f(n, m):\n    sum = 0; top = 9;\n    for i in range(n):\n        if i > top:\n"
    "            sum += i * m\n    return sum - top\n",
    "java": "public static int f(int n, int m) " + BODY.format("int"),
    "csharp": "public override int f(int n, int m) " + BODY.format("int"),
    "javascript": "f(n, m) " + BODY.format("let"),
    "cpp": "int& Thing::f(const int &n, int m) " + BODY.format("int"),
}
LANGUAGES = pytest.mark.parametrize("language", PROGRAMS)


def code_scores(prediction, references, language="python", **options):
    rows = [{"prediction": prediction, "references": references}]
    return similarity(rows, metrics="codebleu,ruby", language=language, **options).to_arrow().to_pylist()[0]


def edges(code, language="python"):
    graph = Analysis(code, language).graph
    return {(graph.labels[a].strip(), label, graph.labels[b].strip()) for a, label, b in graph.edges}


@LANGUAGES
def test_a_method_outside_a_class_parses_and_equals_itself(language):
    code = PROGRAMS[language]
    comment = "# note\n" if language == "python" else "/* note */"
    for prediction in (code, code.replace(" - ", "-").replace(" = ", "=")):
        scores = code_scores(prediction, ["x = 2", code], language)
        assert (scores["codebleu"], scores["ruby"], scores["ruby_level"]) == (pytest.approx(1), 1, "graph")
    assert code_scores(comment + code, code, language)["ruby"] == 1


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("java", "public Thing(int x) { this.x = x; }"),
        ("java", "a - b"),
        ("csharp", "public Thing(int x) : base(x) { this.x = x; }"),
        ("csharp", "public int Size { get { return size; } }"),
        ("javascript", "async load(x) { return await x; }"),
        ("cpp", "public: int size() const { return n; }"),
        ("python", "    x = 1\n    return x\n"),
    ],
)
def test_fragments_parse(language, code):
    assert code_scores(code, code + " ", language)["ruby_level"] == "graph"


@LANGUAGES
def test_renamed_variables_keep_the_data_flow(language):
    code = PROGRAMS[language]
    scores = code_scores(code.replace("sum", "total").replace("top", "a").replace(" m", " z"), code, language)
    assert (scores["codebleu_dataflow"], scores["codebleu_syntax"], scores["ruby"]) == (1, 1, 1)
    assert scores["codebleu_ngram"] < 1
    assert code_scores(code.replace("i * m", "i * n"), code, language)["codebleu_dataflow"] < 1


@LANGUAGES
def test_ruby_sees_operand_order_and_not_the_order_of_independent_statements(language):
    code = PROGRAMS[language]
    swapped = code.replace("sum = 0", "@").replace("top = 9", "sum = 0").replace("@", "top = 9")
    assert code_scores(swapped, code, language)["ruby"] == 1
    assert 0.8 < code_scores(code.replace("sum - top", "top - sum"), code, language)["ruby"] < 1
    assert code_scores("a - b", "b - a", language)["ruby"] < 1


@LANGUAGES
def test_the_graph_has_control_and_loop_carried_dependence(language):
    labelled_edges = edges(PROGRAMS[language], language)
    assert {("if", "true", "+="), ("+=", "left", "+="), ("=", "left", "+=")} <= labelled_edges


def test_dependent_statements_do_not_swap():
    for first, second in [
        ("x = 1", "y = x"),
        ("x = 1", "x = 2"),
        ("x.sort()", "print(x)"),
        ("x[0] = 1", "f(x)"),
    ]:
        assert pair_similarity(f"{first}\n{second}\nx", f"{second}\n{first}\nx", "ruby", "python") < 1
    assert pair_similarity("s.a = 1\ns.b = 2\nf(s)", "s.b = 2\ns.a = 1\nf(s)", "ruby", "python") == 1
    assert ("if", "false", "g()") in edges("def f(x):\n    if x:\n        return\n    g()")


def test_empty_and_tiny_programs():
    for language, code in PROGRAMS.items():
        assert [code_scores("", code, language)[name] for name in ("codebleu", "ruby")] == [0, 0]
    assert code_scores("x = 1", "x = 1")["codebleu"] == 1


def test_a_part_that_does_not_apply_gives_up_its_weight():
    scores = code_scores("print(1, 2)", "print(1, 3)", codebleu_weights="1,0,3,5")
    assert scores["codebleu_dataflow"] is None
    assert scores["codebleu"] == pytest.approx((scores["codebleu_ngram"] + 3 * scores["codebleu_syntax"]) / 4)


def test_junk_lowers_both_ngram_parts():
    scores = code_scores(PROGRAMS["python"] + "junk(0)\n" * 20, PROGRAMS["python"])
    assert scores["codebleu_ngram"] < 0.5 and scores["codebleu_weighted"] < 0.5


def test_each_level_of_ruby():
    assert [code_scores("f(a, b", "f(a, c)")[key] for key in ("ruby", "ruby_level")] == [
        pytest.approx(4 / 6),
        "string",
    ]
    scores = code_scores("void f() { goto a; a: g(1); }", "void f() { goto a; a: g(2); }", "cpp")
    assert scores["ruby_level"] == "tree" and 0.9 < scores["ruby"] < 1
    assert code_scores("x = 1\n" * 9000, "x = 2\n" * 9000)["ruby_level"] == "tree"
    assert code_scores("(" * 5000 + "1" + ")" * 5000, "1")["ruby_level"] == "string"


TREES = st.recursive(
    st.sampled_from("ab").map(lambda label: Node(label, None, "", ())),
    lambda inner: st.builds(
        Node, st.sampled_from("ab"), st.none(), st.just(""), st.lists(inner, max_size=3).map(tuple)
    ),
    max_leaves=6,
)


@cache
def forest_distance(first, second):
    """The recursive definition: delete the last root of either forest, or match the two last roots."""
    options = []
    for forest, other in ((first, second), (second, first)):
        if forest:
            options.append(1 + forest_distance(forest[:-1] + forest[-1].children, other))
    if first and second:
        relabelling = 0 if first[-1].kind == second[-1].kind else 2
        children = forest_distance(first[-1].children, second[-1].children)
        options.append(relabelling + children + forest_distance(first[:-1], second[:-1]))
    return min(options, default=0)


@given(TREES, TREES)
def test_the_tree_distance_is_exact(first, second):
    assert tree_distance(first, second)[0] == forest_distance((first,), (second,))


@LANGUAGES
@given(cuts=st.lists(st.integers(0, 160), min_size=4, max_size=4))
def test_any_mangled_program_gets_a_score_in_range(language, cuts):
    code = PROGRAMS[language]
    mangled = code[: cuts[0]] + code[cuts[1] : cuts[2]] + code[cuts[3] :]
    for metric in ("codebleu", "ruby"):
        assert 0 <= pair_similarity(mangled, code, metric, language) <= 1 + 1e-12


def test_the_hash_seed_changes_nothing(shared):
    write_lines("pairs.jsonl", read_lines(shared / "similarity" / "codexglue-java-cs.jsonl")[:300])
    command = ("similarity", "pairs.jsonl", "--metrics", "codebleu,ruby,meteor,rouge_l", "--json")
    first, second = (cli(*command, PYTHONHASHSEED=seed).stdout for seed in "12")
    assert first == second and json.loads(first)["settings"]["language"] == "csharp"


def test_codebleu_is_near_the_package_when_tokenized_alike(shared):
    file = shared / "similarity" / "codexglue-java-cs.jsonl"
    expected = json.loads(file.with_suffix(".expected.json").read_text())["metrics"]["codebleu"]["corpus"]
    codebleu = similarity(file, metrics="codebleu", tokenizer="none").metrics["codebleu"].value
    assert codebleu == pytest.approx(expected["roberta-code"]["codebleu"], abs=0.02)


@pytest.mark.parametrize(("name", "ruby", "codebleu"), [("conala", 0.34, 0.26), ("hearthstone", 0.67, 0.64)])
def test_agreement_with_the_published_grades(shared, name, ruby, codebleu):
    file = shared / "similarity" / f"{name}.jsonl"
    table = similarity(file, metrics="ruby,codebleu").to_arrow()
    grades = [row["human_grade"] for row in read_lines(file)]
    assert kendalltau(table["ruby"], grades).statistic >= ruby
    assert kendalltau(table["codebleu"], grades).statistic >= codebleu
