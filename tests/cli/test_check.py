import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from symnet.checks import files
from symnet.cli import main

RIGHT = """\
import numpy as np
X, T, W = np.random.randn(6, 3), np.random.rand(6, 2), np.random.randn(3, 2)
for epoch in range(1000):
    Y = np.tanh(X @ W)
    print("loss", np.sum((Y - T) ** 2))
    W -= 0.1 * X.T @ ((Y - T) * (1 - Y * Y))
"""
WRONG = RIGHT.replace("1 - Y", "1 + Y")
COMMAND = [sys.executable, "-m", "symnet"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    (tmp_path / "right.py").write_text(RIGHT)
    (tmp_path / "wrong.py").write_text(WRONG)
    return tmp_path


def reports(capfd):
    return [json.loads(line) for line in capfd.readouterr().out.splitlines()]


def test_help_warns_that_python_is_run_and_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "check", "-h"], capture_output=True)
    assert b"runs it" in done.stdout and b"symnet.cli" in done.stderr
    assert b" sympy\n" not in done.stderr and b" numpy\n" not in done.stderr


def test_many_files_come_in_order_with_the_most_serious_status(folder, capfd):
    (folder / "dies.py").write_text("import os\nos.write(1, b'noise')\nos._exit(0)")
    names = ["wrong.py", "dies.py", "absent.py", "right.py"]
    assert main(["check", *names, "--json"]) == 2
    verdicts = ["refuted", "refused", "refused", "proved"]
    assert [(each["file"], each["verdict"]) for each in reports(capfd)] == list(zip(names, verdicts))
    assert main(["check", "right.py", "wrong.py"]) == 1
    assert capfd.readouterr().out.splitlines()[-2:] == ["wrong.py  refuted  line 6", "2 files: 1 proved, 1 refuted"]


def test_fix_changes_one_byte_and_hints_withhold_it(folder, capfd):
    def saved(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    (folder / "wrong.py").write_bytes(saved(WRONG))
    assert main(["check", "wrong.py", "--hints", "--json"]) == 1
    [report] = reports(capfd)
    assert report["findings"][0]["line"] == 6 and not report["patch"]
    assert main(["check", "wrong.py", "--fix"]) == 1
    assert (folder / "wrong.py").read_bytes() == saved(RIGHT)


def test_a_correct_program_must_also_match_the_reference(folder, capfd):
    (folder / "other.py").write_text(RIGHT.replace("np.tanh(X @ W)", "X @ W").replace(" * (1 - Y * Y)", ""))
    assert main(["check", "right.py", "other.py", "--reference", "right.py", "--json"]) == 1
    assert [each["verdict"] for each in reports(capfd)] == ["proved", "refuted"]
    assert main(["check", "right.py", "other.py", "--reference", "right.py"]) == 1
    assert "other.py  refuted  does not match the reference" in capfd.readouterr().out
    assert main(["check", "right.py", "--reference", "absent.py"]) == 2
    assert "the reference solution absent.py cannot be used" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.py", b" \n", "is empty"),
        ("a.py", b"\x89PNG\0", "binary"),
        ("a.py", b"x = 1\n\n\n# caf\xe9", "not UTF-8"),
        ("a.py", b"#" * 2**21, "limit of 1 MB"),
        ("a.csv", b"1,2", "must end in one of .py"),
        ("a.ipynb", b'{"cells": [', "not a notebook"),
        (".", None, "is a folder"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_program_gets_one_message(folder, capfd, monkeypatch, name, content, words):
    monkeypatch.setattr(files, "LARGEST_FILE_MB", 1)
    if content:
        (folder / name).write_bytes(content)
    assert main(["check", name, "--json"]) == 2
    assert words in reports(capfd)[0]["message"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", -15), ("SIGHUP", -1), ("SIGKILL", -9)])
def test_a_signal_ends_quietly_and_leaves_nothing_behind(folder, name, status):
    (folder / "waits.py").write_text("import os, threading\nopen(f'{os.getpid()}.pid', 'w')\nthreading.Event().wait()")
    (scratch := folder / "scratch").mkdir()
    process = subprocess.Popen(
        [*COMMAND, "check", "waits.py"],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        # A background job would ignore them.
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
    )
    while process.poll() is None and not (marks := list(scratch.rglob("*.pid"))):
        time.sleep(0.02)
    process.send_signal(getattr(signal, name))
    assert (process.communicate(timeout=10)[1], process.returncode) == (b"", status)
    patience = time.monotonic() + (10 if name == "SIGKILL" else 0)
    while list(scratch.iterdir()) and time.monotonic() < patience:
        time.sleep(0.02)
    state = subprocess.run(["ps", "-o", "stat=", "-p", marks[0].stem], capture_output=True).stdout.strip()
    assert not list(scratch.iterdir()) and state[:1] in (b"", b"Z")


@pytest.mark.parametrize(
    "words", ["check a@.py right.py", "check raises.py", "derive a@.py", "train no@.py", "check a@.py --no@"]
)
def test_no_control_character_of_the_users_is_printed(folder, capfd, words):
    controls = "\x1b[2J\x9b\r\u202e"
    (folder / f"a{controls}.py").write_text(RIGHT)
    (folder / "raises.py").write_text(f"print({controls!r})\nraise ValueError({controls!r})  # \x1b[2J")
    with suppress(SystemExit):
        main([word.replace("@", controls) for word in words.split()])
    printed = "".join(capfd.readouterr())
    assert "[2J" in printed and set(printed).isdisjoint("\x1b\x9b\r\u202e")


@pytest.mark.parametrize("columns", [30, 47, 80])
def test_text_fits_the_terminal(folder, capfd, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    main(["check", "wrong.py", "right.py", "absent/" * 15 + "a.py"])
    rows = capfd.readouterr().out.splitlines()
    assert max(map(len, rows)) <= columns
    [(source, marks)] = [(above, row) for above, row in zip(rows, rows[1:]) if "| " in row and "^" in row]
    assert "+" in source[marks.index("^") : len(marks)]


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check", "absent.py"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.stderr, done.returncode) == (b"", 141)


def test_an_exercise_called_numpy_in_the_working_folder_is_not_taken_for_numpy(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit(9)")
    done = subprocess.run([*COMMAND, "derive", "--sizes", "d,k"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
