"""The check of a whole training program, in whichever language it is written. Each training in it is a part."""

from functools import partial

from symnet.checks.conclusion import seldom_collecting
from symnet.checks.patches import verdict_after_patch
from symnet.checks.trainings import report_on
from symnet.errors import Undecided
from symnet.kernel.trace.record import Trace
from symnet.readers.interface import Reader, Start
from symnet.report import Finding, Report
from symnet.report.data import Sources
from symnet.steps.propose import Examination, Program, Wishes
from symnet.steps.training import Training

_NO_WISHES = Wishes()


def program_of(reader: Reader[Trace], wishes: Wishes) -> Program:
    return Program(reader.trace(Start()), lambda nudge: reader.trace(Start(nudge=nudge)), wishes)


@seldom_collecting()
def check_program(
    reader: Reader[Trace],
    file: str,
    wishes: Wishes = _NO_WISHES,
    reference: Training | None = None,
    examined: list[Examination] | None = None,
) -> Report:
    """Raises `InputError` for a program that is refused. `examined` is what this reader's trace has shown already."""
    sources: Sources | None = None
    try:
        program = program_of(reader, wishes)
        sources = program.trace.sources
        examinations = examined or program.examine()
    except Undecided as obstacle:
        return Report.stopped(obstacle, file, sources)
    parts: dict[tuple[object, ...], tuple[str, int | None, Report]] = {}
    rechecks = _Rechecks(examinations, wishes)
    for examination in examinations:
        # Cross-validation runs one training many times, and one search for its fault is enough.
        if (key := examination.key) not in parts:
            recheck = None if key in rechecks.mended else partial(rechecks.verdict, examination)
            report = report_on(examination, file, reader, recheck)
            if reference and examination.cases:
                _compare(report, examination.phases[0].training(), reference)
            line = examination.site.line if examination.site else None
            parts[key] = f"training {len(parts) + 1}", line, report
    whole = Report.of_parts(list(parts.values()))
    whole.notes += program.trace.notes
    return whole


class _Rechecks:
    """`mended` are the trainings that a patch has proved. They need no other, which might not go with that one."""

    def __init__(self, before: list[Examination], wishes: Wishes) -> None:
        self.before, self.wishes, self.mended = before, wishes, set[tuple[object, ...]]()

    def verdict(self, faulty: Examination, patched: Reader[Trace]) -> str:
        after = program_of(patched, self.wishes).examine()
        if (verdict := verdict_after_patch(self.before, faulty, after)) == "proved":
            self.mended.update(old.key for old, new in zip(self.before, after) if new.verdict == "proved")
        return verdict


def _compare(report: Report, training: Training, reference: Training) -> None:
    from symnet.checks.reference import compare

    try:
        mismatch = compare(training, reference)
    except Undecided as obstacle:
        report.findings.append(Finding(obstacle.message, cause="reference"))
        report.patch = []
        if report.verdict == "proved":
            report.verdict, report.message = "unknown", obstacle.message
        return
    if mismatch is None:
        report.notes.append("the forward pass and the loss are proved to be the reference solution's")
        return
    report.findings.append(Finding(mismatch.reason, cause="reference"))
    report.patch = []
    if report.verdict != "refuted":
        report.verdict, report.counterexample = "refuted", mismatch.counterexample
        report.message = f"the program does not match the reference solution: {mismatch.reason}"


def find_training(reader: Reader[Trace], loss: str | None = None) -> Training:
    """Raises `InputError` for a program that is refused, and `Undecided` for one whose step or loss is not found."""
    return program_of(reader, Wishes(loss)).trainings[0][0].training()
