import pandas as pd

from fera_pipeline.reporting.plots import create_subplots
from fera_pipeline.reporting.report import Report


def test_users_text_stays_text_in_every_output(tmp_path):
    names = [
        "<script>alert(1)</script>",
        "=SUM(A1)",
        "-2+cmd",
        r"\input{x}_50%",
        "-0.12 (-1 to +2)",
    ]
    report = Report("<b>study</b>", ["Synthetic data: drawn."], {})
    report.add_table("names", "100% of <i>them</i>", pd.DataFrame({"Clip": names}))
    figure, (axis,) = create_subplots(1, 1, 2)
    axis.set_title(r"$\broken$ <script>")
    report.add_figure("plot", "A plot", figure)
    report.write(tmp_path)

    page = (tmp_path / "report.html").read_text()
    assert [tag for tag in ("<script>", "<b>", "<i>") if tag in page] == []
    assert "&lt;script&gt;" in page
    table = pd.read_csv(tmp_path / "tables/names.csv")
    assert table["Clip"].tolist() == [names[0], "'=SUM(A1)", "'-2+cmd", names[3], names[4]]
    latex = (tmp_path / "tables/names.tex").read_text()
    assert r"\textbackslash input\{x\}\_50\%" in latex
    assert r"\caption{100\% of" in latex
    assert "<script>" not in (tmp_path / "figures/plot.svg").read_text()
    for part in ("tables/names.csv", "tables/names.tex", "figures/plot.svg"):
        assert "Synthetic data" in (tmp_path / part).read_text()
