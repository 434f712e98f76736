"""What a diagnosis says: a fault, before it is folded with the others and its fix is chosen."""

from typing import Literal, NamedTuple

from cuspect.core.findings import Severity, Subject
from cuspect.env.model.steps import Fix

OF_THE_DRIVER = Subject("driver")
OF_THE_ENVIRONMENT = Subject("environment")
OF_THE_TOOLKIT = Subject("toolkit")


class Claim(NamedTuple):
    """That something is wrong with the package, library or variable of this `name`."""

    what: Literal[
        "loading",
        "part",
        "library",
        "gpu-library",
        "build",
        "cpu-build",
        "pin",
        "files",
        "deleted",
        "old-driver",
        "gpu-code",
        "nvcc",
        "host-compiler",
        "search",
        "seen",
        "releases",
        "variable",
    ]
    name: str | None = None


class Fault(NamedTuple):
    """`choices` are changes that might mend it. The model tries them, and `fix` stands if none works.

    A fault `claims` things, and is left out if another fault claims one that it `follows` from.
    `stops` are the packages that it is about besides its subject.
    """

    code: str
    severity: Severity
    subject: Subject
    message: str
    fix: Fix = ()
    choices: tuple[Fix, ...] = ()
    claims: tuple[Claim, ...] = ()
    follows: tuple[Claim, ...] = ()
    stops: tuple[str, ...] = ()

    @property
    def identity(self) -> object:
        """It is mended once no fault has this any more."""
        return self.claims[0] if self.claims else (self.code, self.subject)


def of_package(name: str) -> Subject:
    return Subject("package", name)
