"""The text metrics, with the usual tools as oracles."""

import json
import lzma
import shutil
from pathlib import Path
from random import Random

import pytest
import sacrebleu
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh
from support import read_lines

from stagewise import pair_similarity, similarity
from stagewise.evaluators.metrics.similarity import wordnet
from stagewise.evaluators.metrics.similarity.porter import stem
from stagewise.evaluators.metrics.similarity.wordnet.make_table import table
from stagewise.evaluators.metrics.similarity.words import TOKENIZERS

WORDNET = Path("/usr/share/wordnet")
PIECES = [*"ab1.,- \n(!", "the ", " cat", "&amp;", "&amp;lt;", "<skipped>", "\u00a0"]
ENGLISH = st.lists(st.sampled_from(PIECES[:-1]), max_size=40).map("".join)
MIXED = st.lists(st.sampled_from([*PIECES, *"北京是，“é😀"]), max_size=40).map("".join)
WORDS = ["the", "a", "big", "large", "car", "cars", "auto", "automobile", "ran", "run", "running", "quick"]
WORDS += ["fast", "dog", "dogs", "file_name", "filename"]
SENTENCES = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


def corpora(texts):
    pair = st.tuples(texts, st.lists(texts.filter(bool), min_size=1, max_size=3))
    return st.lists(pair, min_size=1, max_size=8)


def scored(pairs, metric, **options):
    result = similarity([{"prediction": p, "references": r} for p, r in pairs], metrics=metric, **options)
    return result.metrics[metric].value, result.to_arrow()[metric].to_pylist()


@settings(max_examples=1500)
@given(st.text("a5.,- 北", max_size=9) | MIXED | st.text(max_size=20))
@example("a..5 5..5 a...5 ..5")
def test_the_tokens_are_sacrebleus(text):
    assert TOKENIZERS["13a"](text) == Tokenizer13a()(text.rstrip()).split()
    assert TOKENIZERS["zh"](text) == TokenizerZh()(text.rstrip()).split()


@pytest.mark.parametrize(
    ("metric", "language", "oracle"),
    [
        ("bleu", "en", lambda per_sentence: sacrebleu.BLEU(effective_order=per_sentence)),
        ("bleu", "zh", lambda per_sentence: sacrebleu.BLEU(effective_order=per_sentence, tokenize="zh")),
        ("chrf", None, lambda per_sentence: sacrebleu.CHRF()),
        ("chrf++", None, lambda per_sentence: sacrebleu.CHRF(word_order=2)),
    ],
)
@given(pairs=corpora(MIXED))
def test_bleu_and_chrf_are_sacrebleus(metric, language, oracle, pairs):
    corpus_score, pair_scores = scored(pairs, metric, language=language)
    streams = [
        [references[index] if index < len(references) else None for _, references in pairs]
        for index in range(3)
    ]
    assert corpus_score == pytest.approx(
        oracle(False).corpus_score([p for p, _ in pairs], streams).score, abs=1e-9
    )
    assert pair_scores == pytest.approx(
        [oracle(True).sentence_score(*pair).score for pair in pairs], abs=1e-9
    )
    assert pair_scores == pytest.approx(
        [pair_similarity(*pair, metric, language) for pair in pairs], abs=1e-9
    )


@given(st.integers(0, 1 << 30), st.sampled_from([2, 9, 3000]), st.integers(1, 4))
def test_long_texts_of_any_alphabet_are_counted_alike(seed, alphabet_size, reference_count):
    random = Random(seed)
    alphabet = [chr(0x4E00 + offset) for offset in range(alphabet_size)]
    base = random.choices(alphabet, k=random.randrange(200, 3000))

    def variant():
        letters = base[random.randrange(3) :]
        return " ".join(random.choice(alphabet) if random.random() < 0.1 else letter for letter in letters)

    prediction = variant()
    references = [variant() for _ in range(reference_count)]
    for metric, oracle in (("bleu", sacrebleu.sentence_bleu), ("chrf", sacrebleu.sentence_chrf)):
        expected = oracle(prediction, references).score
        assert pair_similarity(prediction, references, metric) == pytest.approx(expected, abs=1e-9)


@given(corpora(ENGLISH | SENTENCES))
def test_rouge_l_is_rouge_scores_on_ascii(pairs):
    expected = [
        RougeScorer(["rougeL"]).score_multi(references, prediction)["rougeL"].fmeasure
        for prediction, references in pairs
    ]
    assert scored(pairs, "rouge_l")[1] == pytest.approx(expected, abs=1e-9)


@pytest.fixture(scope="module")
def nltk_wordnet(tmp_path_factory):
    if not WORDNET.is_dir():
        pytest.skip("Debian's wordnet-base is not installed")
    import nltk
    from nltk.corpus.reader import WordNetCorpusReader

    class Reader(WordNetCorpusReader):
        def map_wn(self, version="wordnet"):
            return None

    folder = tmp_path_factory.mktemp("nltk") / "wordnet"
    shutil.copytree(WORDNET, folder)
    (folder / "lexnames").write_text("".join(f"{index:02} name{index} 0\n" for index in range(45)))
    nltk.data.path.append(str(folder.parent))
    return Reader(str(folder), None)


@pytest.mark.filterwarnings("ignore:The multilingual")
class TestMeteor:
    @given(pairs=corpora(SENTENCES))
    def test_meteor_nltk_is_nltks(self, nltk_wordnet, pairs):
        from nltk.translate.meteor_score import meteor_score

        expected = [
            meteor_score([r.split() for r in references], prediction.split(), wordnet=nltk_wordnet)
            for prediction, references in pairs
        ]
        assert scored(pairs, "meteor_nltk", tokenizer="none")[1] == pytest.approx(expected, abs=1e-9)

    def test_stems_and_synonyms_are_nltks(self, nltk_wordnet):
        from nltk.stem import PorterStemmer

        lemmas, oracle = sorted(nltk_wordnet.all_lemma_names()), PorterStemmer()
        endings = ("", "s", "ed", "ing", "ly", "ies", "ieds", "ally")
        words = [lemma + endings[index % len(endings)] for index, lemma in enumerate(lemmas)] + lemmas[::3]
        assert [word for word in words if stem(word) != oracle.stem(word)] == []
        for word in [*words[::41], "geese", "better", "axes"]:
            names = {name for synset in nltk_wordnet.synsets(word) for name in synset.lemma_names()}
            assert wordnet.synonyms(word) == {name for name in names if "_" not in name}

    def test_the_table_is_what_its_script_makes(self, nltk_wordnet):
        assert lzma.decompress(wordnet.TABLE.read_bytes()).decode() == table()


def test_meteor_finds_the_synonym_that_nltk_misses():
    same = pair_similarity("the red car", "the red car", "meteor")
    assert pair_similarity("the red cars", "the red automobile", "meteor") == same
    assert pair_similarity("the red car", "the red automobile", "meteor_nltk") < 0.7
    assert pair_similarity("car red the", "the red car", "meteor") == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["conala", "hearthstone", "codexglue-java-cs"])
@pytest.mark.parametrize(
    ("metric", "key", "tokenizer"),
    [
        *((name, name, "auto") for name in ("bleu", "chrf", "chrf++", "rouge_l")),
        *((name, f"{name}_codetok", "code") for name in ("bleu", "rouge_l")),
        ("meteor_nltk", "meteor", "code"),
    ],
)
def test_the_shared_files(shared, name, metric, key, tokenizer):
    file = shared / "similarity" / f"{name}.jsonl"
    expected = json.loads(file.with_suffix(".expected.json").read_text())["metrics"][key]
    result = similarity(file, metrics=metric, tokenizer=tokenizer, by="system")
    is_ascii = ["".join([row["prediction"], *row["references"]]).isascii() for row in read_lines(file)]
    for ours, theirs, plain in zip(
        result.to_arrow()[metric].to_pylist(), expected["per_pair"], is_ascii, strict=True
    ):
        assert abs(ours - theirs) < 1e-9 or (key == "rouge_l" and not plain)
    if key == "rouge_l" and not all(is_ascii):  # rouge-score drops other characters
        return
    for system, scores in result.groups.items():
        assert scores.metrics[metric].value == pytest.approx(expected["corpus"][system]["score"], abs=1e-9)


@pytest.mark.parametrize(
    "text", ["今天北京的天气很好。", "Привет, мир", "नमस्ते दुनिया", "สวัสดีครับ", "안녕 하세요", "déjà vu"]
)
def test_rouge_l_reads_every_script(text):
    assert pair_similarity(text, text, "rouge_l") == 1
    assert 0 < pair_similarity(text[: len(text) // 2 + 2], text, "rouge_l") < 1


def test_chinese_needs_no_option():
    assert pair_similarity("他在3月离开了这座美丽的城市", "桌上放着3个又大又红新鲜苹果", "rouge_l") < 0.1
    pairs = [("今天北京的天气很好。", ["今天上海的天气很好。"])]
    expected = sacrebleu.corpus_bleu([pairs[0][0]], [pairs[0][1]], tokenize="zh").score
    assert scored(pairs, "bleu")[0] == pytest.approx(expected) and scored(pairs, "meteor")[0] > 0.7
    assert scored([*pairs, ("a b", ["a b"]), ("c", ["c"])], "bleu")[1] == pytest.approx([expected, 100, 100])


NEARLY_EQUAL = {
    "hiragana": ("わたしはまいあさこうえんをさんぽします", "わたしはまいばんこうえんをさんぽします"),
    "Japanese": ("私はコンピューターでゲームをしています。", "私はコンピューターでゲームをしていました。"),
    "half-width kana": ("ｺﾝﾋﾟｭｰﾀｰｹﾞｰﾑｾﾝﾀｰﾆｲｷﾏｽ", "ｺﾝﾋﾟｭｰﾀｰｹﾞｰﾑｾﾝﾀｰﾆｲｷﾏｼﾀ"),
    "Thai": ("วันนี้อากาศดีมากฉันจะไปตลาด", "วันนี้อากาศดีมากฉันจะไปทะเล"),
    "Lao": ("ມື້ນີ້ອາກາດດີຫຼາຍຂ້ອຍຈະໄປຕະຫຼາດ", "ມື້ນີ້ອາກາດດີຫຼາຍຂ້ອຍຈະມາຕະຫຼາດ"),
    "Khmer": ("ថ្ងៃនេះអាកាសធាតុល្អខ្ញុំនឹងទៅផ្សារ", "ថ្ងៃនេះអាកាសធាតុល្អខ្ញុំនឹងទៅសាលា"),
    "Burmese": ("ဒီနေ့ရာသီဥတုကောင်းလို့ဈေးကိုသွားမယ်", "ဒီနေ့ရာသီဥတုကောင်းလို့ဈေးကိုသွားတယ်"),
    "Tibetan": ("དེ་རིང་གནམ་གཤིས་ཡག་པོ་འདུག", "དེ་རིང་གནམ་གཤིས་ཡག་པོ་རེད"),
    "Yi": ("ꆈꌠꁱꂷꀋꁨꉬꑌꊿꂷ", "ꆈꌠꁱꂷꀋꁨꉬꑌꊿꀕ"),
    "rare Han": ("𠀀𠀁𠀂𠀃𠀄𠀅𠀆𠀇𠀈𠀉", "𠀀𠀁𠀂𠀃𠀄𠀅𠀆𠀇𠀈𠀊"),
}


@pytest.mark.parametrize("script", NEARLY_EQUAL)
def test_scripts_without_spaces_need_no_option(script):
    prediction, reference = NEARLY_EQUAL[script]
    pair = {"prediction": prediction, "reference": reference}
    result = similarity([pair], metrics="bleu,meteor,rouge_l")
    bleu, meteor, rouge = (metric.value for metric in result.metrics.values())
    assert 65 < bleu < 100 and 0.7 < meteor < 1 and 0.7 < rouge < 1
    assert result.settings["tokenizers"]["bleu"] == "unspaced"
    for other in ("the cat sat on the mat", "今天天气很好"):
        mixed = similarity([pair] + [{"prediction": other, "reference": other}] * 2, metrics="bleu")
        assert mixed.to_arrow()["bleu"].to_pylist() == pytest.approx([bleu, 100, 100])


def test_kana_gets_sacrebleus_score_by_characters():
    prediction, reference = NEARLY_EQUAL["Japanese"]
    expected = sacrebleu.sentence_bleu(prediction, [reference], tokenize="char").score
    assert pair_similarity(prediction, reference, "bleu") == pytest.approx(expected)
