"""segments.csv and the workbook, read back as a spreadsheet would."""

import csv
import io

import openpyxl
import pytest

from rocreport import RocreportError, report
from rocreport.report import spreadsheets
from tests.report import cases

NAMES = ["=1+1", "+a", "-a", "@a", "{=1+1}", "-5", "007", "大阪", "https://example.com/"]


def make_formula_name_result():
    return cases.evaluate_frame(cases.make_scored_frame(900, NAMES), segments=["region"])


def read_segments_csv(result):
    return list(csv.DictReader(io.StringIO(report.serialize_segments_csv(result).decode("utf-8-sig"), newline="")))


def load_workbook(result):
    return openpyxl.load_workbook(io.BytesIO(report.render_reports(result, ["xlsx"])["report.xlsx"]))


def test_the_csv_opens_in_excel_with_its_japanese_and_no_formula():
    content = report.serialize_segments_csv(make_formula_name_result())
    assert content.startswith(b"\xef\xbb\xbfdataset,")
    assert content.count(b"\r\n") == len(NAMES) + 2
    segments = {row["segment"] for row in read_segments_csv(make_formula_name_result())}
    assert segments == {"overall", "'=1+1", "'+a", "'-a", "'@a", *NAMES[4:]}


def test_the_csv_has_a_row_a_group_with_exact_values():
    (row,) = read_segments_csv(cases.make_six_row_result())
    assert [row[name] for name in ("outcome", "rows", "tp", "fp", "fn", "tn")] == ["fail", "6", "3", "1", "0", "2"]
    assert float(row["roc_auc"]) == pytest.approx(7 / 9, abs=1e-15)
    assert len(read_segments_csv(cases.make_monitoring_result())) == 4 * 7


def test_an_undefined_value_is_blank_with_its_reason():
    (row,) = read_segments_csv(cases.make_one_class_result())
    assert (row["roc_auc"], row["roc_auc_reason"]) == ("", "no positives")


def test_the_workbook_keeps_text_as_text_and_numbers_as_numbers():
    result = make_formula_name_result()
    book = load_workbook(result)
    cells = [row[4] for row in book["segments"].iter_rows(min_row=3)]
    assert {cell.value for cell in cells} == set(NAMES)
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    values = [float(row[7]) for row in book["metrics"].iter_rows(min_row=2, values_only=True) if row[7] is not None]
    assert values == pytest.approx(result.metrics["value"].drop_nulls().to_list(), rel=1e-15)
    assert book["curves"]["G2"].value == "inf"
    assert ("digest", result.digest) in book["summary"].values


def test_a_table_too_long_for_a_sheet_is_named_and_not_cut(monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_SHEET_ROWS", 20)
    book = load_workbook(cases.make_six_row_result())
    assert "metrics" not in book
    assert dict(book["summary"].values)["metrics"].endswith("rows are more than a sheet holds. See metrics.parquet.")


def test_the_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setattr(spreadsheets, "find_spec", lambda _name: None)
    with pytest.raises(RocreportError, match=r"pip install 'rocreport\[excel\]'"):
        report.check_report_requirements(cases.make_six_row_result().config, ["xlsx"])


def test_a_threshold_copied_from_the_workbook_gives_the_same_counts():
    frame = cases.make_scored_frame(200)
    policy = {"positive_class": "1", "threshold": {"choose_on": "current", "rule": "youden"}}
    result = cases.evaluate_frame(frame, policy=policy)
    workbook = load_workbook(result)

    def read_records(name):
        header, *rows = workbook[name].values
        return [dict(zip(header, row, strict=True)) for row in rows]

    def copy_from_excel(value):
        return float(value if isinstance(value, str) else f"{value:.15g}")

    for row in [*read_records("segments"), *read_records("tradeoff"), *read_records("curves")]:
        assert (frame["p"] >= copy_from_excel(row["threshold"])).sum() == row["tp"] + row["fp"]
    (row,) = (row for row in read_records("metrics") if row["metric"] == "threshold")
    assert copy_from_excel(row["value"]) == result.summary.thresholds[0].value


def test_a_long_detail_table_is_left_out_but_the_segments_stay(monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_DETAIL_ROWS", 5)
    workbook = load_workbook(make_formula_name_result())
    assert "segments" in workbook
    assert dict(workbook["summary"].values)["curves"].endswith("exceed the limit of 5. See curves.parquet.")
