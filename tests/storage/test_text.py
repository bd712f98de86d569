import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.errors import UserError
from maskfront.storage.text import decode_text

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("encoding", UNICODE)
@given(st.text("ab7é語😀 ,;|\t\n\"'\\{$\x1b", max_size=30))
def test_unicode_is_read_exactly_however_noisy_it_looks(encoding, noise):
    text = f"prompt\n{noise}"
    assert decode_text(text.encode(encoding), "a.txt") == text


@pytest.mark.parametrize(
    ("data", "sample"),
    [
        ("\né".encode("cp1252"), "é"),
        ("prompt\n“Tea” at €5\n".encode("cp1252"), "“Tea” at €5"),
        ("prompt\nМосква\n".encode("cp1251"), "Ìîñêâà"),  # noqa: RUF001
        ("prompt\nCafé\n".encode() + "é\n".encode("cp1252"), "CafÃ©"),
    ],
    ids=["short", "punctuation", "another code page", "mixed"],
)
def test_other_text_is_read_as_windows_1252_with_a_sample_to_check(data, sample):
    with pytest.warns(UserWarning, match=f"a.txt, line 2: not UTF-8.*'{sample}'"):
        assert decode_text(data, "a.txt") == data.decode("cp1252")


@pytest.mark.parametrize("data", [b"\x81\x40\x93\x8c\x8b\x9e", "prompt\n".encode("utf-16")[:-1]])
def test_bytes_that_fit_no_encoding_are_refused(data):
    with pytest.raises(UserError, match=r"a\.txt.* UTF-8"):
        decode_text(data, "a.txt")
