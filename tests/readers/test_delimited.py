import csv
import io
import random
from compression import bz2, gzip, lzma, zstd
from unittest import mock

import pytest

from rocreport.errors import ConfigError, RocreportError
from rocreport.readers.base import InputFile, ReadOptions
from rocreport.readers.formats import open_file
from rocreport.readers.text_files import MAX_RECORD_BYTES
from tests.ingest.support import capture_data_error, ingest_rows, make_small_executor

CLEAN = "y,p,g\n1,0.9,a\n0,0.25,b\n0,0.5,a\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Scores, "March\np\n\n,,\n' + CLEAN,
        "y,p,g\n\n1,0.9,a\n,,\n0,0.25,b\n  , ,\n0,0.5,a\n\n\n",
        'y,p,g\n1,0.9,a\n"","",""\n0,0.25,b\n0,0.5,a\n',
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("g\n", "g,\n"),
        "y,p,g\n1,0.9,a,\n0,0.25,b,\n0,0.5,a,\n",
        " Y , P , G \n 1 , 0.9 , a\n0,\u00a00.25,b\u3000\n0 ,0.5 ,a \n",
        '"y","p","g"\n"1","0,9","a"\n"0","0,25","b"\n"0","0,5","a"\n',
        '"y", "p", "g"\n"1", "0.9", "a" \n0, 0.25, "b"\n0, 0.5, a\n',
        "y,p,g\n1.0,90%,a\n0.0,25 %,b\n0,50.0%,a\n",
        "y,p,g\nTRUE,9E-1,a\nFalse,.25,b\nfalse,+０．５,a\n",
        ",y,p,g\n0,1,0.9,a\n1,0,0.25,b\n2,0,0.5,a\n",
        "n,y,n,p,g,p\nx^,1,u,0.9,a,0.9\nv,0,w,0.25,b,0.25\nx,0,y,0.5,a,0.5\n",
        'y,"a\nnote",p,g\n1,"two\nlines, and ""more""",0.9,a\n0,"",0.25,b\n0,"1,2",0.5,a\n',
    ],
)
def test_a_file_as_saved_gives_the_clean_rows(write_file, text):
    for executor in (None, make_small_executor(100)):
        ingested = ingest_rows(write_file(text), segments="g", executor=executor)
        assert ingested.columns == {"label": [1, 0, 0], "score": [0.9, 0.25, 0.5], "g": ["a", "b", "a"]}


def test_stray_quotes_in_an_unused_column_lose_no_row(write_file):
    file = write_file('y,p,note\n1,.9,a\n0,.8,15" screen\n1,.7,b\n0,.6,17" screen\n0,.5,c\n')
    assert ingest_rows(file)["score"] == [0.9, 0.8, 0.7, 0.6, 0.5]


@pytest.mark.parametrize("notes", [('"15 screen', '17 screen"'), ('"15 screen', '"17 screen')])
def test_quotes_that_would_swallow_rows_are_refused(write_file, notes):
    file = write_file("y,p,note\n1,.9,a\n0,.8,{}\n1,.7,b\n0,.6,{}\n0,.5,c\n".format(*notes))
    assert "1 row has a quote that runs on into the next rows (line 3)" in capture_data_error(file)


def test_a_quote_that_is_never_closed_names_its_line(write_file):
    assert "a quote that is never closed (line 3)" in capture_data_error(write_file('y,p,n\n1,.9,a\n0,.8,"b\n0,.1,c\n'))


def test_types_are_never_guessed(write_file):
    ingested = ingest_rows(write_file("y,p,g\n" + "0,0,007\n0,0,07\n0,0,7\n" * 50 + "1,0.35,7\n"), segments="g")
    assert ingested.get_categories("g") == ["007", "07", "7"]
    assert (len(ingested["score"]), ingested["score"][-1]) == (151, 0.35)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,p,g\n1,0,9,a\n", "1 row has more fields than the header (line 2)"),
        ("y,p,g\n1,0.5,a\n1,0,9,\n", "1 row has more fields than the header (line 3)"),
        ("y,p,g\n1,0.5,a,b\n0,0.5\n", "fewer fields than the header (line 3)"),
        ("y,p,g\n1,0.9,a\n0,0.", "1 row has fewer fields than the header (line 3)"),
        ("y,p,p\n1,0.9,0.9\n0,0.1,0.2\n", "p: 1 row has different values in two columns of this name (line 3)"),
        ("g,y,p\na,1,0.9\nb,0,0.1\nTotal,1,1.0\n\n", "1 row has totals in place of one case (line 4)"),
        ("g,y,p\na,1,0.9\nb,0,0.1\n合計,,1.0\n", "totals in place of one case (line 4)"),
        ("y,p\n,probability\n1,0.9\n0,0.1\n", "p: 1 row has text that is not a number (line 2)"),
        ("y,p\n1,0.9\ny,p\n0,0.1\n", "p: 1 row has text that is not a number (line 3)"),
        ('Title\n\ny,p,n\n1,0.9,"a\nb"\n\n0,x,c\n', "not a number (line 7)"),
        ("y,prob,g\n1,0.9,a\n", "p: no such column. The columns are: y, prob, g."),
        ("y,p\n", "it has no rows"),
        ("", "scores.csv is empty"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(write_file, text, message):
    assert message in capture_data_error(write_file(text), {"missing": "exclude"})
    assert capture_data_error(write_file(text), executor=make_small_executor(100)) == capture_data_error(
        write_file(text)
    )


def test_a_segment_named_total_is_not_a_totals_row(write_file):
    assert ingest_rows(write_file("g,y,p\nTotal,1,0.9\nShell,0,0.2\nTotal,0,0.1\n"), segments="g")["g"] == [
        "Total",
        "Shell",
        "Total",
    ]


def test_a_file_without_a_header_does_not_show_its_first_row(write_file):
    assert "example.org" not in capture_data_error(write_file("someone@example.org,1,0.9\n"))


@pytest.mark.parametrize(
    ("encoding", "names"), [("cp1252", ["Möre", "Müre"]), ("cp932", ["大阪", "表ソ"]), ("utf-16", ["Möre", "大阪"])]
)
def test_another_encoding_must_be_named(write_file, encoding, names):
    file = write_file("y,p,g\r\n1,0.9,{}\r\n0,0.1,{}\r\n".format(*names).encode(encoding))
    assert "scores.csv is not utf-8 text. Set `encoding`" in capture_data_error(file)
    assert ingest_rows(file, {"encoding": encoding}, segments="g", executor=make_small_executor(60))["g"] == names


def test_bad_bytes_are_found_far_from_the_header_and_in_an_unused_column(write_file):
    assert "Set `encoding`" in capture_data_error(
        write_file(b"y,p,n\n" + b"1,0.9,a\n0,0.1,b\n" * 30_000 + b"0,0.1,\xf6\n")
    )


def test_composed_and_decomposed_accents_are_one_name(write_file):
    file = write_file("y,p,re\u0301gion\n1,0.9,Orle\u0301ans\n0,0.1,Orl\u00e9ans\n")
    assert ingest_rows(file, segments="r\u00e9gion").get_categories("r\u00e9gion") == ["Orl\u00e9ans"]


@pytest.mark.parametrize(("extension", "module"), [("GZ", gzip), ("zst", zstd), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file_is_read_unless_it_is_truncated(write_file, extension, module):
    content = module.compress(CLEAN[:12].encode()) + module.compress(CLEAN[12:].encode())
    name = f"s.CSV.{extension}"
    assert ingest_rows(write_file(content, name))["label"] == [1, 0, 0]
    for damaged_content in (content[:-10], CLEAN):
        assert f"{name} is damaged or cut short" in capture_data_error(write_file(damaged_content, name))


@pytest.mark.parametrize(("name", "encoding"), [("a.csv.gz", "utf-8"), ("a.csv", "cp1252")])
def test_consecutive_splits_share_one_pass_of_the_decoder(write_file, monkeypatch, name, encoding):
    content = ("y,p,g\n" + "".join(f"1,{index},é\n" for index in range(1000))).encode(encoding)
    file = InputFile(name, write_file(gzip.compress(content) if name.endswith("gz") else content, name))
    splits = open_file(file, ReadOptions(("p",), encoding=encoding)).split_rows(50)
    open_stream = mock.Mock(side_effect=lambda: file.path.open("rb"))
    monkeypatch.setattr(InputFile, "open_stream", open_stream)

    def read_scores(selected_splits):
        batches = (read() for split in selected_splits for _, read in split.iter_batch_readers(30))
        return [int(score) for batch in batches for score in batch.frame["p"]]

    assert (read_scores(splits), open_stream.call_count) == (list(range(1000)), 1)
    assert sorted(read_scores(reversed(splits))) == list(range(1000))
    assert len(splits) > 10


@pytest.mark.parametrize(
    "text",
    ["1,0.9,a\n0,0.25,b\n0,0.5,a\n", "\ufeff1;0,9;a\r\n0;0,25;b\r\n0;0,5;a", "\n1\t.9\ta\t\n0\t.25\tb\t\n0\t.5\ta\t\n"],
)
def test_a_file_without_a_header_takes_the_configured_one(write_file, text):
    ingested = ingest_rows(write_file(text), {"header": ["y", "p", "g"]}, segments="g")
    assert ingested.columns == {"label": [1, 0, 0], "score": [0.9, 0.25, 0.5], "g": ["a", "b", "a"]}


def test_a_header_that_does_not_settle_the_fields_is_refused(write_file):
    file, source = write_file("1;0,9\n0;0,25\n"), {"header": ["y", "p"]}
    assert "If there is none, set `header`." in capture_data_error(file)
    assert "2 fields with each of ';', ','. Set `separator`." in capture_data_error(file, source)
    assert ingest_rows(file, source | {"separator": ";"})["score"] == [0.9, 0.25]
    assert "`header` has 3 names, but the first row has 2" in capture_data_error(file, {"header": ["y", "p", "g"]})
    assert "no score (line 1)" in capture_data_error(write_file("1,\n0,0.5\n"), source)


@pytest.mark.parametrize(("name", "character"), [("space", " "), ("TAB", "\t"), ("^", "^"), ("\x01", "\x01")])
def test_any_separator_can_be_named(write_file, name, character):
    file = write_file(CLEAN.replace(",", character).replace("b", '"b"x'))
    assert ingest_rows(file, {"separator": name})["score"] == [0.9, 0.25, 0.5]


@pytest.mark.parametrize("separator", ["||", '"', "x", ""])
def test_an_invalid_separator_is_a_config_error(write_file, separator):
    with pytest.raises(ConfigError, match="separator"):
        ingest_rows(write_file(CLEAN), {"separator": separator})


@pytest.mark.parametrize(
    "text",
    [
        '"x"\t"y"\t"old"\t"p"\t"note"\n"1"\t0\t1\t0.1\t0.9\t\n"2"\t1\t0\t0.8\t0.25\t\n',
        '"y","p"\n"1",1,0.9\n"2",0,0.25\n',
        "y\tp\nann\t1\t0.9\nbob\t0\t0.25\n",
        "id,y,p\n1,1,0.9,\n2,0,0.25,\n",
        '"id","y","p"\n"1",1,0.9,\n"2",0,0.25,\n',
    ],
)
def test_row_names_and_trailing_separators_shift_no_column(write_file, text):
    assert ingest_rows(write_file(text)).columns == {"label": [1, 0], "score": [0.9, 0.25]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,p,note\n1,0,1,0.9,\n2,1,0,0.25,\n", "can be a row name or a separator at the end"),
        ("id,y,p\n1,1,0,9\n2,0,0,25\n", "2 rows have more fields than the header"),
    ],
)
def test_an_extra_field_that_may_not_be_a_row_name_is_refused(write_file, text, message):
    assert message in capture_data_error(write_file(text))


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (r'"the \"Plus\" plan"', 'the "Plus" plan'),
        (r'"{\"a\":1,\"b\":\"c\\d\"}"', r'{"a":1,"b":"c\d"}'),
        ('"C:\\data\\"', "C:\\data\\"),
    ],
)
def test_backslash_escapes_are_read_where_standard_quoting_fails(write_file, field, expected):
    assert ingest_rows(write_file(f"y,g,p\n1,{field},0.9\n\n0,b,0.1\n"), segments="g")["g"] == [expected, "b"]


@pytest.mark.parametrize(("prefix", "line_number"), [("", 1), ("y,p\n1,0.5\n", 3)])
def test_a_line_over_the_limit_is_refused(write_file, prefix, line_number):
    file = write_file(prefix + "1," * (MAX_RECORD_BYTES // 2 + 300_000))
    assert f"more than 16 MB of text (line {line_number})" in capture_data_error(file)


def test_free_text_never_shifts_a_row(write_file):
    rng = random.Random(1)
    for _ in range(40):
        rows = [
            [
                "".join(rng.choices('a ,;"\n\t', k=rng.randrange(5))),
                n % 2,
                rng.random(),
                "".join(rng.choices('b",', k=2)),
            ]
            for n in range(rng.randrange(2, 30))
        ]
        text = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
        csv.writer(text, delimiter=rng.choice(",;\t"), quoting=quoting).writerows([["note", "y", "p", "g"], *rows])
        ingested = ingest_rows(
            write_file(text.getvalue()), segments="g", executor=rng.choice([None, make_small_executor(500)])
        )
        assert (ingested["score"], ingested["g"]) == ([row[2] for row in rows], [row[3] for row in rows])


def test_a_mangled_file_gives_rows_or_a_clear_error(write_file):
    rng = random.Random(2)
    complete = (
        b'id,y,p,g,t,w\n1,1,0.9,"a,b",2026-01-31,1\n2,0,0.25,b,2026-02-01 10:00:00,2\n3,0,5e-1,a,25/03/2026,1.5\n'
    )
    fragments = [bytes([c]) for c in b'",;\t\n\r\0\xff .-%e019'] + [
        b'""',
        b"\xef\xbb\xbf",
        b"nan",
        b"9" * 30,
        "é٣".encode(),
    ]
    outcomes = set()
    for _ in range(120):
        data = bytearray(complete)
        for _ in range(rng.randrange(1, 4)):
            index = rng.randrange(len(data))
            data[index : index + rng.choice([0, 0, 1, 3])] = rng.choice(fragments)
        try:
            columns = {"id": "id", "time": "t", "weight": "w"}
            ingested = ingest_rows(write_file(bytes(data)), columns=columns, segments="g", windows="year")
            outcomes.add(ingested.summary.rows_read)
        except RocreportError as error:
            outcomes.add(type(error).exit_code * -1)
    assert outcomes == {3, -3}
