"""`balun check`, on small self-checking files."""

import json
import subprocess

import pytest

CASE = """func.func @main() {{
  %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = {op} -> tensor<f32>
  %z = stablehlo.constant dense<{expected}> : tensor<f32>
  stablehlo.custom_call @check.expect_close(%y, %z) : (tensor<f32>, tensor<f32>) -> ()
  return
}}
"""
SUM = "stablehlo.dot %x, %x : (tensor<2xf32>, tensor<2xf32>)"
COSINE = "stablehlo.cosine %zero : (tensor<f32>)"


@pytest.fixture
def check(tmp_path):
    folder = tmp_path / "good" / "deeper"
    folder.mkdir(parents=True)
    (folder / "notes.txt").write_text("not a test")
    (folder / "two.mlir").write_text(
        CASE.format(op=SUM, expected=5.0) + "// -----\n" + CASE.format(op=SUM, expected=5.000004)
    )
    (tmp_path / "cosine.mlir").write_text(CASE.format(op=COSINE, expected=1.000001))
    (tmp_path / "plain.mlir").write_text("func.func @main() { return }")

    def run(line):
        command = ["balun", "check", *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_sum_has_slack_unless_strict(check, device):
    done = check(f"good -d {device}")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "2 passed, 0 failed")
    done = check(f"good -d {device} --strict")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "1 passed, 1 failed")
    assert "FAIL good/deeper/two.mlir (case 2): line 7" in done.stdout


def test_other_functions_have_none(check):
    report = json.loads(check(". --json --jobs 2").stdout)
    assert [f["file"] for f in report.pop("failures")] == ["./cosine.mlir"]
    assert report == {"passed": 2, "failed": 1, "strictly": 1, "skipped": 1}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "needs a FILE"),
        ("good --jobs 0", 2, "--jobs needs"),
        ("absent", 1, "absent: No such file"),
        ("good -d abacus", 1, "abacus"),
        ("plain.mlir", 1, "nothing to check"),
    ],
)
def test_complaints(check, line, status, words):
    done = check(line)
    assert done.returncode == status
    assert words in done.stderr


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_every_case_is_found_with_any_line_ending(check, tmp_path, ending):
    file = tmp_path / "good" / "deeper" / "two.mlir"
    file.write_bytes(file.read_bytes().replace(b"\n", ending))
    assert check("good").stdout.splitlines()[-1] == "2 passed, 0 failed"
