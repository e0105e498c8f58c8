from fsodcg.tables import format_table, read_csv, write_csv


def test_names_survive_a_csv_and_are_never_formulas(tmp_path):
    rows = [{"name": name, "figure": -1.5} for name in ["=1+1", "@sum", "007", "nan", "'quoted", "浣熊", "a,b"]]
    write_csv(rows, tmp_path / "table.csv")
    assert read_csv(tmp_path / "table.csv") == rows
    assert not any(line.startswith(("=", "@")) for line in (tmp_path / "table.csv").read_text("utf-8").splitlines())


def test_columns_line_up_and_control_characters_are_shown():
    table = format_table([{"name": "浣熊", "AP": 1.0}, {"name": "\x1b[2J", "AP": None}])
    assert table.splitlines() == ["name      AP", "浣熊     1.0", "\\x1b[2J    -"]
