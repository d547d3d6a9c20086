"""The examples, and the script for the papers, run from another directory."""

import re
import runpy
import sys
from pathlib import Path

from matplotlib import pyplot

ROOT = Path(__file__).parents[1]


def run_script(script, monkeypatch, tmp_path, capsys):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script])
    monkeypatch.syspath_prepend((ROOT / script).parent)
    runpy.run_path(str(ROOT / script), run_name="__main__")
    pyplot.close("all")
    return capsys.readouterr().out


def test_ranking_names_every_feature_and_its_accuracy(monkeypatch, tmp_path, capsys):
    output = run_script("examples/rank_and_classify.py", monkeypatch, tmp_path, capsys)
    rows = re.findall(r"^ +(\d+)  ([a-z ]+?) +\S+ +([\d.]+)%$", output, re.MULTILINE)
    ranks, names, accuracies = zip(*rows, strict=True)
    assert list(map(int, ranks)) == list(range(1, 31))
    assert len(set(names)) == 30
    assert 85 < float(accuracies[0]) < 94 < float(accuracies[-1])


def test_error_bars_cover_about_nine_in_ten(monkeypatch, tmp_path, capsys):
    output = run_script("examples/regression_with_error_bars.py", monkeypatch, tmp_path, capsys)
    assert 83 < float(re.search(r"cover ([\d.]+)%", output)[1]) < 97


def test_the_calibration_rejects_faulty_spectra(monkeypatch, tmp_path, capsys):
    output = run_script("examples/calibrate_spectra.py", monkeypatch, tmp_path, capsys)
    assert 83 < float(re.search(r"cover ([\d.]+)%", output)[1]) < 97
    assert re.findall("accepted|rejected", output) == ["accepted", "rejected", "rejected"]
    assert (tmp_path / "calibration.png").exists()


def test_the_forecast_beats_repeating_the_last_day(monkeypatch, tmp_path, capsys):
    output = run_script("examples/forecast_load.py", monkeypatch, tmp_path, capsys)
    error, naive_error = map(float, re.findall(r"([\d.]+) MW", output))
    assert error < naive_error
    assert (tmp_path / "forecast.png").exists()


def test_the_papers_script_runs_offline_and_names_what_it_skips(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("paper_a.RUN_COUNT", 4)
    output = run_script("benchmarks/papers.py", monkeypatch, tmp_path, capsys)
    assert re.findall(r"Skipped ([A-Z]\w+)", output) == ["Heart", "Australian", "Breast", "Oil"]
    assert "| Iris | 3000 | **iteration limit** |" in output
    file_names = {path.name for path in (tmp_path / "build/papers").iterdir()}
    assert file_names == {"paper-a-curves.png", "paper-b-objective.png"}
