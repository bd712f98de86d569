import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from maskfront.studies.report.content import Column, Spread, Table, one_line
from maskfront.studies.report.formats import as_csv, as_latex, as_markdown
from tests.commands import run
from tests.studies.conftest import HOSTILE

TEXTS = st.text("=+-@\t\n ,;\"'\\`*_[]()<>|~&$^#%{}!:/w.1é\uff1d", max_size=12)


def table_of(text):
    return Table("t", text, [Column(text, group=text), Column("n", 1)], [[text, Spread(-1.25, 0.5)]])


@given(TEXTS)
def test_no_text_becomes_a_formula_in_a_spreadsheet(text):
    head, row = csv.reader(io.StringIO(as_csv(table_of(text))), quoting=csv.QUOTE_NONNUMERIC)
    assert not re.match(r"\s*[=+\-@\uff1d]", head[0] + row[0])
    assert not re.match(r"\s*[=+\-@\uff1d]", row[0])
    assert row[0] in (one_line(text), "'" + one_line(text))
    assert (head[1:], row[1:]) == (["n", "n sd"], [-1.25, 0.5])


@given(TEXTS)
def test_markdown_renders_any_text_as_it_is(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(as_markdown(table_of(text)))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    assert ["".join(child.content for child in cell) for cell in cells[2:4]] == [one_line(text), "-1.2 ± 0.5"]


@given(TEXTS)
def test_latex_gets_no_command_or_special_character_from_a_text(text):
    row = as_latex(table_of(text)).splitlines()[-4]
    cell = row.removesuffix(r" & -1.2 $\pm$ 0.5 \\")
    unescaped = re.sub(r"\\text[a-z]+\{\}|\\[{}$&#_%]|\{[\[\]*]?\}", "x", cell)
    assert not set(unescaped) & set("\\{}$&#_%^~<>|[]*`")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_wide_table_compiles_and_fits_the_page(tmp_path):
    columns = [Column("Recipe"), *(Column("Quality (%)", 1, f"task {at}") for at in range(9))]
    table = as_latex(Table("t", HOSTILE, columns, [[HOSTILE * 3, *[Spread(-1.25, 0.5)] * 9]]))
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{head}\n{table}\\end{{document}}\n")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "t.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "Overfull" in result.stdout) == (0, False), result.stdout


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def words_in(svg):
    return " ".join(" ".join(ElementTree.parse(svg).getroot().itertext()).split())


@pytest.fixture(scope="module")
def exported(methods_study, tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    result = run("report", methods_study, "--export", out)
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == sorted(str(path) for path in out.glob("*/*"))
    return out


@pytest.mark.slow
def test_the_main_table_has_methods_by_models_by_tasks_and_the_papers_figures_apart(exported):
    rows = rows_of(exported / "tables/main.csv")
    assert [(row["Model"], row["Method"]) for row in rows] == [
        (model, method) for model in (f"'{HOSTILE}", "whole") for method in ("baseline", "threshold", "eb")
    ]
    assert [float(rows[1][f"{task}: Speed-up"]) for task in ("easy", "_hard $5 & $6")] == pytest.approx(
        [3.2, 2]
    )
    assert (rows[1]["easy: Quality (%)"], rows[1]["easy: Quality (%) sd"]) == ("100.0", "0.0")
    papers = [row["easy: Paper's quality (%)"] for row in rows]
    assert (float(papers.pop(1)), set(papers)) == (pytest.approx(71.03), {""})
    assert r"\multicolumn{3}{c}{\_hard \$5 \& \$6}" in (exported / "tables/main.tex").read_text()
    assert "They are not ours" in (exported / "tables/main.md").read_text()
    assert rows_of(exported / "tables/transfer-whole.csv")[0]["From"] == "winner of easy"


@pytest.mark.slow
def test_figures_are_vector_files_in_which_labels_stay_text(exported):
    figures = exported / "figures"
    assert {path.stem for path in figures.glob("*.pdf")} == {path.stem for path in figures.glob("*.svg")}
    assert (figures / "whole-easy.pdf").read_bytes().startswith(b"%PDF")
    assert "whole on _hard $5 & $6" in words_in(figures / "whole-hard-5-6.svg")
    assert any(HOSTILE in words_in(path) for path in figures.glob("*.svg"))
    assert "rule.threshold.tau" in words_in(figures / "whole-easy-ablation-rule-threshold-tau-quality.svg")


@pytest.mark.slow
def test_a_sweep_exports_its_finalists_trials_and_ablations(methods_study, tmp_path):
    assert run("report", methods_study / "whole_hard-5-6_seed0", "--export", tmp_path).returncode == 0
    assert [row["Method"] for row in rows_of(tmp_path / "tables/finalists.csv")] == ["threshold", "eb", ""]
    assert len(rows_of(tmp_path / "tables/trials.csv")) == 4
    curve = [
        (row["Value"], row["Quality (%) on the search items"])
        for row in rows_of(tmp_path / "tables/ablations.csv")
    ]
    assert curve == [("0.5", "0.0"), ("0.8", "100.0")]
    assert {"front", "search"} < {path.stem for path in (tmp_path / "figures").glob("*.pdf")}
