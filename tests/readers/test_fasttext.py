import gzip

import pytest

from gpurules.errors import InputError, RuleWarning
from gpurules.readers import ReadOptions, read, read_batches

FILE = '__label__bill my "invoice", again\n__label__007\tred__label__x\n__label__bill\n'
TEXTS = ['my "invoice", again', "red__label__x", None]


@pytest.mark.parametrize(
    "content",
    [
        FILE,
        "\n" + FILE.replace("\n", "\r\n\r\n"),
        FILE.replace("bill ", "bill\xa0"),
        gzip.compress(FILE.encode("utf-16"), mtime=0),
        FILE.replace('__label__bill my "invoice", again', 'my "invoice", again __label__bill'),
    ],
)
def test_a_line_is_a_document_with_its_label(write, content):
    dataset = read(write(content, "train.txt"), labelled=True)
    assert dataset.X[dataset.text_column].to_list() == TEXTS
    assert (dataset.target, dataset.y) == ("class", ["bill", "007", "bill"])


def test_a_second_label_on_any_line_makes_lists(write):
    assert read(write("__label__a x\n__label__a __label__a y\n", "t")).y == ["a", "a"]
    assert read(write("__label__a x\n__label__b y __label__a\n", "t")).y == [["a"], ["b", "a"]]
    assert read(write("__label__a x\n", "t"), multi_label=True).y == [["a"]]


def test_a_line_without_a_label_is_left_out_but_can_be_predicted(write, small_blocks):
    path = write(FILE + "\nplain words\n", "test.txt")
    with pytest.warns(RuleWarning, match="1 row without a label, first line 5"):
        assert read(path).unlabelled == 1
    found = [
        text for batch in read_batches(path, types={"body": "text"}) for text in batch.X["body"]
    ]
    assert found == [*TEXTS, None, "plain words"]


def test_other_files_need_the_format_to_be_named(write):
    path = write("__label__a,x\n__label__b,y\n", "train.txt")
    assert read(path, options=ReadOptions(no_header=True)).X.width == 2
    with pytest.raises(InputError, match=r"no column 'text'.*--format fasttext"):
        read(write("Who is it?\nWhere is Rome, Italy?\n", "plain.txt"), types={"text": "text"})
    with pytest.raises(InputError, match="holds documents, not the columns"):
        read(path, types={"age": "number"}, options=ReadOptions(format="fasttext"))
