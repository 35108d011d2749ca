"""The default rule's joiners, replacements and dictionary cuts."""

import random
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster.errors import ClusterError, Unreadable
from cluster.hashtable.kernels import NameSet
from cluster.options import Rule
from cluster.text import kernels as k
from cluster.text import segmenter, words_of
from tests.support import reference
from tests.unit.text.test_counting import Counting


def on_a_new_thread(function, *arguments):
    """A new thread has no segmenter yet."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("他们在北京工作", "他们 在 北京 工作"),
        ("Linuxのファイルを2つ", "linux の ファイル を 2 つ"),
        ("ありか\u3099とう ありがとう", "ありがとう ありがとう"),
        ("แมวกินปลา", "แมว กิน ปลา"),
        ("Ph.D. i.e. x.yz a.b.cd 1.a", "ph d i.e x yz a.b cd 1 a"),
        ('עו"ד עו\u05f4ד "עו" a"b', 'עו"ד עו"ד עו a b'),
        ("COL·LEGI l·a", "col·legi l a"),
        ("Hawai\u02bbi \u02bbokina ma\u02bc", "hawai'i \u02bbokina ma\u02bc"),
        ("a\u200c\u200f\u200db", "a\u200cb"),
        ("oﬃce Ｔ２ ｶﾞｽ ﷺ", "office t2 ガス ﷺ"),
    ],
)
def test_examples(text, words):
    assert words_of(text, Rule()) == words.split()


@pytest.mark.parametrize(
    "atoms",
    [
        [*"aB1....,' 山é\u0301\xad", "\x1b[m"],
        [*'אב\ufb2a""\u05f4\u05f3\u05b7lL·· \u200f'],
        [*"a山\u200c\u200d\u200c\u200e\u02bc‘ \x1b[m"],
        [*"我们中文学ありがとうかーｰｶﾞ\u3099𠀀々กินข้าว๑ລາວខ្មែរမြန်\u1025\u102e\u0301a。"],
    ],
    ids=["points", "quotes", "zero width", "runs"],
)
def test_dense_text_equals_the_reference_at_every_cut(atoms):
    text = "".join(random.Random(1).choices(atoms, k=6000))
    for rule in Rule(window=2), Rule(window=2, bag=True):
        expected = reference.count([text], rule)
        assert Counting(rule).add_texts([text]).result() == expected
        assert Counting(rule).add_cut(text, range(0, 6000, 500), 1).result() == expected


def test_the_first_run_of_a_process_is_cut_like_later_ones():
    script = "from cluster import options, text; print(*text.words_of('ージョン', options.Rule()))"
    first = subprocess.check_output([sys.executable, "-X", "utf8", "-c", script], encoding="utf-8")
    assert first.split() == reference.cut("ージョン")


def test_runs_that_are_cut_in_parts_get_the_words_that_icu_gives_them_whole():
    chance = random.Random(5)
    listed = "我们 喜欢 学习 北京 大学生 的 ありがとう ござい ます は か 食べる ファイル 々 ー ﾞ \u3099 ㌀ 𠮷 龥 กิน"
    listed += (
        " \U00016ff0 \U00016ff1 \ufa1e"  # the last makes ICU normalise the run, which changes its cuts at the marks
    )
    text = " ".join("".join(chance.choices(listed.split(), k=chance.randint(1, 30))) for _ in range(1000))
    assert words_of(text, Rule()) == reference.tokens(text, Rule())


def test_the_table_of_pairs_is_that_of_the_dictionary():
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "cjk_pairs.py"))
    assert segmenter.PAIRS.read_bytes() == script["table"]()


def test_a_run_is_cut_once_until_the_cache_is_full():
    def cache_sizes():
        short, long = "我们喜欢学习", "๑" * (k.LONGEST_RUN // 3 - 99)
        for text in [short, f"{short} {short}", *(long + "๒" * size for size in range(15)), short]:
            assert words_of(text, Rule())[:3] in (["我们", "喜欢", "学习"], [text])
            yield NameSet.from_address(segmenter.current().runs).end

    first, second, *later = on_a_new_thread(list, cache_sizes())
    assert first == second
    assert later[-2] < later[-1] < max(later) <= k.CACHE_WORDS


def test_a_run_over_the_limit_is_refused_and_the_advice_works():
    repeats = k.LONGEST_RUN // 12
    assert Counting(Rule()).add_texts(["我们喜欢" * repeats]).result() == {"我们": repeats, "喜欢": repeats}
    with pytest.raises(Unreadable, match=r"over 1 MiB .* break it into lines"):
        Counting(Rule()).add_texts(["我们喜欢" * (repeats + 1)])
    assert Counting(Rule()).add_texts(["我们喜欢\n" * (repeats + 1)]).result()["我们"] == repeats + 1


def test_another_icu_is_refused_but_only_for_text_that_needs_it(monkeypatch):
    monkeypatch.setattr(segmenter, "ICU_VERSION", "1.0")
    assert on_a_new_thread(words_of, "Owl сова", Rule()) == ["owl", "сова"]
    with pytest.raises(ClusterError, match=r"ICU 1\.0, but icu4py has"):
        on_a_new_thread(words_of, "中文", Rule())


def test_the_pattern_in_the_docs_counts_chinese_by_character():
    rule = Rule(pattern=r"\p{Han}|[^\W\p{Han}]+")
    assert words_of("我们用Linux 6。", rule) == ["我", "们", "用", "linux", "6"]
