"""Whole programs in many styles, each right, and each refuted when one token is changed."""

import pytest
from wolfram_programs import DATA, NOTEBOOK, STYLES
from wolfram_runs import last_bound, traced

from symnet import InputError, check_file
from symnet.errors import LocatedError

STEP = "Do[h = Tanh[v.xs[[p]]]; d = w.h - ts[[p]];\nv -= 0.1 Outer[Times, (1 - h^2) d.w, xs[[p]]];\n"
PLAIN = DATA + STEP + "w -= 0.1 Outer[Times, d, h], {50}, {p, 5}];\n"


@pytest.fixture
def check(tmp_path):
    def run(text, name="net.wl", **options):
        (tmp_path / name).write_bytes(text.encode())
        return check_file(tmp_path / name, **options)

    return run


@pytest.mark.parametrize("style", STYLES)
def test_a_right_program_is_proved_for_all_sizes_and_a_wrong_one_refuted(style, check, no_diagnosis):
    text, (right, wrong) = STYLES[style]
    report = check(DATA + text)
    assert (report.verdict, report.scope) == ("proved", "all-sizes"), str(report)
    assert check(DATA + text.replace(right, wrong)).verdict == "refuted"


@pytest.mark.parametrize(
    "ending",
    [
        "Plot[Tanh[v.{a, 1}], {a, 0, 1}]; Histogram[Flatten[w]]; v.undefined",
        "score = 0; Do[score += NIntegrate[u, {u, 0, w[[1, 1]]}], {3}]; If[score > 1, good = True]; v.v",
        'Run["touch marker"]; Export["marker", w]; DeleteFile["net.wl"]; w >> "marker"',
    ],
)
def test_what_no_weight_depends_on_is_harmless(ending, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert check(PLAIN + ending).verdict == "proved"
    assert [path.name for path in tmp_path.iterdir()] == ["net.wl"]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("Tanh[", "BesselJ[0, ", "line 4: symnet has no rule for `BesselJ`"),
        ("w -= 0.1", "w -= rate", "line 6: `rate` has no value"),
        ("d.w", "w.d", "line 5: the shapes do not fit"),
        ("{50}", "{epochs}", "`epochs` has no value"),
        ("{p, 5}];", "{p, 5}]; If[PrimeQ[7], w = 2 w]", "no rule for `PrimeQ`"),
        ("{p, 5}];", "{p, 5}]; BlockMap[(w += #) &, ts, 1]", "no rule for `BlockMap`"),
        ("v = RandomReal[{-1, 1}, {3, 2}]", "v = RandomVariate[BetaDistribution[1, 2], {3, 2}]", "`BetaDistribution`"),
        ("Do[h", "f[_?PrimeQ] := w = 2 w; Do[f[2]; h", "no rule for `PrimeQ`"),
        ("(1 - h^2)", "Abs'[h]", "line 5: Wolfram leaves `Abs'` as it is"),
        ("Do[h", "Button[1, v = 2 v]; Do[h", "does not run what is inside `Button`"),
        ("Do[h", 'ToExpression["v = 2 v"]; Do[h', "no rule for `ToExpression`"),
        ("xs = {", "N = 5; xs = N {", "protects `N`"),
    ],
)
def test_what_a_weight_depends_on_is_named(right, wrong, words):
    with pytest.raises(LocatedError, match=words):
        traced(PLAIN.replace(right, wrong))


def test_a_branch_on_sizes_gives_a_verdict_only_for_those_sizes(check):
    text = (
        "x = RandomReal[1, {3, 3}]; t = {0.1, 0.5, 0.2}; w = {0.3, 0.2, 0.4}; Do[w -= (x.w - t).x If[%s, 1, -1], {9}]"
    )
    assert check(text % "Length[w] > 2").scope == "fixed-sizes"
    assert check(text % "Length[w] == Length[t]").scope == "fixed-sizes"
    assert check(text % "Length[x] == Length[t]").scope == "all-sizes"


@pytest.mark.parametrize(
    "gradient",
    [
        "Sum[d[[k]] x[[k]], {k, %s}]",
        "Table[Sum[d[[k]] x[[k, j]], {k, %s}], {j, Length[w]}]",
        "Table[d[[k]], {k, %s}].x",
        "(g = 0 w; For[k = 1, k <= %s, k++, g += d[[k]] x[[k]]]; g)",
    ],
)
def test_a_loop_over_the_wrong_length_narrows_the_verdict(gradient, check):
    text = "x = RandomReal[1, {3, 3}]; t = RandomReal[1, 3]; w = RandomReal[1, 3];\n"
    text += f"Do[d = x.w - t;\nw -= 0.1 {gradient}, {{9}}]"
    for bound in ("Length[t]", "3"):
        report = check(text % bound)
        assert (report.verdict, report.scope) == ("proved", "all-sizes")
    report = check(text % "Length[w]")
    (finding,) = report.findings
    assert (report.verdict, report.scope, finding.site.line) == ("proved", "fixed-sizes", 3)
    assert finding.message.count(" is 3") == 2


def test_a_loop_to_the_wrong_variable_narrows_the_verdict(check):
    text = """n = 3; m = 3; x = RandomReal[1, {n, m}]; t = RandomReal[1, n]; w = Table[RandomReal[], {m}];
        Do[d = x.w - t; w -= 0.1 Table[Sum[d[[k]] x[[k, j]], {k, %s}], {j, m}], {9}]"""
    assert (check(text % "n").scope, check(text % "m").scope) == ("all-sizes", "fixed-sizes")


def test_a_package_beside_the_program_is_loaded_once(check, tmp_path):
    (tmp_path / "Signs.wl").write_text("sign = -sign")
    assert check('sign = -1; Needs["Signs`"]; Needs["Signs`"];' + PLAIN.replace("0.1 Outer", "sign 0.1 Outer"))


def test_a_file_saved_on_windows_reads_the_same(check):
    assert check("\ufeff// réseau à deux couches\n" + PLAIN.replace("\n", "\r\n").replace(" = ", "\u00a0=\t"))


def test_a_driver_can_train_a_file_that_reads_its_data(check, tmp_path):
    (tmp_path / "data.csv").write_text("a,b,t\n0.1,0.7,1\n0.9,0.3,0\n0.5,0.4,1\n")
    (tmp_path / "go.wl").write_text("Do[learn[], {99}]")
    text = """rows = Rest[Import["data.csv"]]; x = rows[[All, ;; 2]]; t = rows[[All, 3]]; w = {0.1, 0.2};
    learn[] := w += 0.1 (t - LogisticSigmoid[x.w]).x"""
    assert check(text, driver=tmp_path / "go.wl").loss == "binary-cross-entropy"
    with pytest.raises(InputError, match="no training step"):
        check(text)


def test_a_table_of_draws_is_one_input_but_layers_stay_apart():
    trace = traced("w = Table[RandomReal[], {2}, {3}]; ws = Table[RandomReal[1, {2, 2}], {3}]")
    assert last_bound(trace, "w").dimensions == (2, 3) and len(set(last_bound(trace, "w").number().flat)) == 6
    assert list(trace.origins) == [last_bound(trace, name) for name in ("w", "ws[[1]]", "ws[[2]]", "ws[[3]]")]


def test_a_notebook_is_checked_and_findings_name_the_cell(check):
    assert check(NOTEBOOK, "net.nb").verdict == "proved"
    site = check(NOTEBOOK.replace('"[", "z", "]"}]', '"[", "2", "z", "]"}]'), "net.nb").findings[0].site
    assert (site.cell, site.line) == (3, 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (NOTEBOOK[:-30], "truncated"),
        (NOTEBOOK.replace("{99}", "{99"), "cell 3"),
    ],
    ids=["truncated", "broken cell"],
)
def test_a_damaged_notebook_is_refused(text, words, check):
    with pytest.raises(InputError, match=words):
        check(text, "net.nb")
