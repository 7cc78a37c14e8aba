"""Every code block of the manual, taken from the page itself."""

import pytest
from manual import PAGES, blocks
from reader import Reader


@pytest.fixture(scope="module")
def reader_of():
    readers = {}

    def reader(page):
        if page not in readers:
            readers[page] = Reader(page)
        return readers[page]

    yield reader
    for each in readers.values():
        each.close()


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page)], ids=str)
def test_example(reader_of, block):
    reader_of(block.page).read_through(block)
