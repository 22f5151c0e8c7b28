"""Giving one piece of a module's check its share of the time."""

from collections.abc import Callable
from typing import TypeVar

from symnet.errors import LocatedError, Undecided
from symnet.kernel.deadline import allowance
from symnet.readers.python.scripts.running import OutOfTime, alarm
from symnet.sandbox import defect

Result = TypeVar("Result")


def within(seconds: float, work: Callable[[], Result]) -> Result:
    """Whatever one part does, the others are judged."""
    try:
        if seconds <= 0:
            raise OutOfTime
        with alarm(seconds), allowance(seconds):
            return work()
    except OutOfTime:
        raise Undecided("its share of the time ran out; raise --time-limit") from None
    except LocatedError:
        raise
    except SystemExit:
        raise Undecided("it ends the process, by `exit`") from None
    except Exception as error:
        raise defect(error) from None
