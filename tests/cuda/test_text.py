"""Raw text is encoded on the GPU, and little but its distinct words comes back."""

import tracemalloc

import numpy as np
import pytest

from gpurules import NegationRuleClassifier, RuleClassifier, evaluate
from gpurules.backends.arrays.device import HOST
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs.documents import Documents
from gpurules.encoding.options import TextOptions
from gpurules.encoding.text import scanning
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.selection import encode_texts
from tests.cuda.devices import EmulatedDevice, as_the_gpu
from tests.every_backend import real_gpu

OPTIONS = TextOptions(ngrams=(1, 2), prefixes=True)
LETTERS = "abcdefghijklmnopqrstuvwxyzé    "
SCRIPTS = {
    "Latin": "Refund refunded don’t L’ÉTÉ e\u0301te\u0301 $ unconstitutionally İzmir Straße",
    "Greek and Cyrillic": "ΟΔΟΣ οδός όμως Ещё возврат возврата ДЕНЬГИ",
    "Indic": "हिन्दी क्षमा वापसी வாழ்க தமிழ் বাংলা",
    "unspaced": "手机 很好 。 ラーメン か\u3099 ไม่ดี ที่นี่",
    "others": "한국어 \u1112\u1161 می\u200cروم שָׁלוֹם 👍🏽 ❤️ 🇫🇷",
}


def corpus(words, n_rows):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words, rng.integers(0, 7))) for _ in range(n_rows)]
    return texts, [words[0] in text and words[3] not in text for text in texts]


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    with as_the_gpu(real_gpu() if request.param == "gpu" else EmulatedDevice()) as chosen:
        yield chosen


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    "settings",
    [
        (RuleClassifier, {"max_size": 6}),
        (NegationRuleClassifier, {"analyzer": "char", "ngrams": 3}),
        (NegationRuleClassifier, {"analyzer": "alphanumeric", "stop_words": ["refunded"]}),
    ],
    ids=["words", "char", "alphanumeric"],
)
def test_the_rules_and_predictions_are_those_of_numpy(device, script, settings):
    (learner, parameters), (texts, y) = settings, corpus(SCRIPTS[script].split(), 100)
    on_gpu, on_host = (learner(backend=b, **parameters).fit(texts, y) for b in ("cupy", "numpy"))
    assert on_gpu.rules_ == on_host.rules_
    assert len(on_host.rules_)
    assert np.array_equal(on_gpu.predict_proba(texts), on_host.predict_proba(texts))


def test_an_estimator_on_numpy_leaves_the_gpu_alone_for_given_rules_and_scores(monkeypatch):
    monkeypatch.setattr("gpurules.backends.engine.hardware.GPU_FROM_BYTES", 0)
    texts, y = corpus(SCRIPTS["Latin"].split(), 100)
    model = RuleClassifier(max_size=4, initial_rules="refund => True", backend="numpy")
    with as_the_gpu(EmulatedDevice()) as device:
        evaluate(model.fit(texts, y), texts, y)
    assert not device.uploads


def test_ten_times_the_documents_download_no_more_and_none_is_split_on_the_host(monkeypatch):
    texts, _ = corpus(["Refund", "refunded", "don’t", "unconstitutionally", "手机", "हिन्दी"], 300)
    split, split_on, traffic = Corpus.split.__func__, [], []

    def noting_where(kind, device, *arguments):
        split_on.append(device)
        return split(kind, device, *arguments)

    monkeypatch.setattr(Corpus, "split", classmethod(noting_where))
    for documents in (Documents(texts), Documents(texts * 10)):
        with as_the_gpu(EmulatedDevice()) as device:
            _, matrix = encode_texts(
                documents, np.ones(documents.n_rows), OPTIONS, Hardware("cupy")
            )
        assert (matrix.device, split_on.pop(), split_on) == (device, device, [])
        traffic.append(device.downloads)
    assert traffic[0] == traffic[1]
    assert sum(traffic[0]) < 2000


@pytest.mark.parametrize(
    ("letters", "budget", "fits"),
    [
        (LETTERS, 2**22 + 2**16, False),  # A document is longer than a chunk.
        (LETTERS, 2**22 + 2**18, False),
        (LETTERS, 2**23, True),
        ("$%?!", 2**23, False),  # Every character is a word.
        ("$%?!", 2**25, True),
    ],
)
def test_the_budget_holds_and_the_host_takes_what_does_not_fit(monkeypatch, letters, budget, fits):
    """The emulator's memory is the host's, so what Python allocates bounds what a GPU would."""
    rng = np.random.default_rng(0)
    documents = Documents(["".join(rng.choice(list(letters), 100)) for _ in range(1200)])
    copies, hardware = np.ones(documents.n_rows), Hardware("cupy", 1, budget)
    monkeypatch.setattr(scanning.placement, "pay_for", lambda size: False)
    expected = encode_texts(documents, copies, OPTIONS, Hardware("numpy"))
    with as_the_gpu(EmulatedDevice()):
        tracemalloc.start()
        vocabulary, matrix = encode_texts(documents, copies, OPTIONS, hardware)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert (matrix.device is not HOST) == fits
    assert matrix.device is HOST or peak <= budget
    assert list(vocabulary) == list(expected[0])
    assert np.array_equal(matrix.device.download(matrix.items), expected[1].items)
