"""Bytes become text by the codec that is named, or as Unicode."""

from pathlib import Path

import pytest

import ruleroute
from ruleroute.files import decoded
from ruleroute.sources.files.snapshots import Spool, take_snapshot

FORMS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]

pytestmark = pytest.mark.usefixtures("work")


def text_of(data, named=None):
    Path("data").write_bytes(data)
    return "".join(take_snapshot(Path("data"), named, Spool()))


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["unmarked", "marked"])
@pytest.mark.parametrize("form", FORMS)
def test_unicode_is_read_and_saved_as_it_came(form, mark):
    for text in ("n\nŁódź\n1,Łódź\n", "名前\n山田\n", "n\n0,\\.\n1,\\.\n", "-- x\n@#$%^&*\n", "é\U0001f600,\n" * 9001):
        assert text_of((mark + text).encode(form)) == text
        for newline in ("\r\n", "\r"):
            data = (mark + text).replace("\n", newline).encode(form)
            file = decoded("rules", data, 1 << 20)
            assert (file.text, file.saved()) == (text, data)


@pytest.mark.parametrize(
    ("name", "code_page"),
    [("Doğan", "cp1254"), ("Müller", "cp1252"), ("Łódź", "cp1250"), ("Иван", "cp1251"), ("太郎さん", "cp932")],
)
@pytest.mark.parametrize("lines_before", [0, 20_000])
def test_a_code_page_is_asked_for(name, code_page, lines_before):
    for rest in ("", "x"):  # an even number of bytes can be taken for UTF-16
        text = "id,name\r\n" + "1,ab\r\n" * lines_before + f"2,{name}{rest}\r\n"
        with pytest.raises(ruleroute.InputError, match=rf"(?s)data:{lines_before + 2}:.* \| 2,.*--encoding.*cp1254"):
            text_of(text.encode(code_page))
        assert text_of(text.encode(code_page), code_page) == text


def test_a_byte_that_the_named_code_page_lacks_is_refused_with_its_place(wording):
    with wording.raises(ruleroute.InputError, at="data:2:4"):
        text_of(b"id,name\n1,\xe9\x81\n", "cp1252")


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["unmarked", "marked"])
@pytest.mark.parametrize("form", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("lines_before", [0, 20_000])
def test_a_file_that_is_cut_off_in_a_character_is_said_to_be(form, mark, lines_before):
    data = (mark + "id,name\n" + "1,ab\n" * lines_before + "2,é\U0001f600").encode(form)
    said = rf"data:{lines_before + 2}:.* ends in the middle of a {form.upper()} character"
    for lost in (1, 2, 3, 5):
        with pytest.raises(ruleroute.InputError, match=said):
            text_of(data[:-lost])


def test_a_last_letter_in_a_code_page_is_not_taken_for_a_cut():
    with pytest.raises(ruleroute.InputError, match="--encoding"):
        text_of("id,name\n1,José".encode("cp1252"))


def test_a_byte_order_mark_outranks_the_name():
    assert text_of("é\n".encode("utf-8-sig"), "cp1252") == text_of("é\n".encode("utf-16"), "cp1252") == "é\n"


@pytest.mark.parametrize("name", ["hex", "klingon", ""])
def test_an_unknown_encoding_is_refused(wording, name):
    with wording.raises(ruleroute.InputError):
        text_of(b"id\n", name)


@pytest.mark.parametrize(("declared", "codec"), [("WIN1254", "cp1254"), ("LATIN5", "iso8859-9"), ("utf-8", "utf-8")])
def test_a_dump_names_its_encoding(declared, codec):
    table = "CREATE TABLE t (a text CHECK (a <> 'Doğan'));"
    Path("s.sql").write_bytes(f"SET client_encoding = '{declared}';\n{table}".encode(codec))
    assert "Doğan" in ruleroute.derive(ddl="s.sql").text


@pytest.mark.parametrize("dialect", ["postgres", "sqlserver"])
def test_ddl_in_a_code_page_is_asked_about(dialect):
    Path("s.sql").write_bytes("CREATE TABLE t (a varchar(9) CHECK (a <> 'Doğan'));".encode("cp1254"))
    with pytest.raises(ruleroute.InputError, match=r"(?s)s\.sql:1:45: .*--encoding"):
        ruleroute.derive(ddl="s.sql", dialect=dialect)
    assert "Doğan" in ruleroute.derive(ddl="s.sql", dialect=dialect, encoding="cp1254").text
