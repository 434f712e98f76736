"""Removes from a report what its author would not want in a public issue."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from shlex import quote
from typing import Any, TypeVar, cast

from cuspect.env.report import Device

T = TypeVar("T")

HIDDEN = "<hidden>"

_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE"
    r"|(?<![A-Z])(AUTH(ORIZATION)?|PASS|PWD?|PAT|CREDS?|DSN)(?![A-Z])",
    re.IGNORECASE,
)
_IDENTIFYING_NAME = re.compile(
    r"(^|_)(HOST(NAME)?S?|ADDR(ESS)?|IPS?|USER(NAME)?|E?MAIL|SERIAL(_?NUMBER)?|COMM_ID|HOSTID)($|_)",
    re.IGNORECASE,
)
_SETTING = r"""["']?\s{0,3}[=:]\s{0,3}["']?|(?<=[-_]key)\s|(?<=[-_]token)\s|(?<=-secret)\s|(?<=-password)\s"""
_SECRETS = (
    (r"://[^\s/:@]{0,100}:(?!\d+/)[^\s,;]{1,500}@|://[^\s/]{0,500}@", f"://{HIDDEN}@"),
    (r"(?<![^\s=,;'\"])[\w.%+-]{1,100}:(?![/~])[^\s@,]{1,500}@(?!sha256:)(?=\w)", f"{HIDDEN}@"),
    (r"(?i)\b(bearer|basic|authorization: \w{1,20}) [\w.~+/=-]{8,}", rf"\1 {HIDDEN}"),
    (r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*", HIDDEN),
    (
        rf"(?i)((?:key|token|secret|passw(?:or)?d|\bpass|\bpwd|credentials?|signature|[?&]sig|\bauth)(?:{_SETTING}))"
        r"""(?![/<])[^\s"'&;,]+""",
        rf"\1{HIDDEN}",
    ),
    (
        r"(?<![A-Za-z0-9])(?:(?:hf|gh[pousr]|npm)_[A-Za-z0-9]{16,}"
        r"|(?:github_pat_|glpat-|nvapi-|xox[a-z]-|AIza)[\w-]{12,}"
        r"|(?:sk|pypi)-(?=[a-z-]{0,20}[A-Z0-9]|[a-z]{20})[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,999}\.[\w-]+\.[\w-]*)",
        HIDDEN,
    ),
    (r"\b(GPU|MIG)-(?:GPU-)?[0-9a-fA-F]{4}[0-9a-fA-F-]*", rf"\1-{HIDDEN}"),
    (r"(?i)(?:(?<![\w/.-])|(?<=gpu-)|(?<=mig-))[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", HIDDEN),
    (r"(?<!~)(/home/|/Users/)(?!linuxbrew/)[^/\s:'\"]+|(/mnt/[a-z]/Users/)[^/:]+", r"\1\2<someone>"),
)
# Long enough to be a token, and not an absolute path.
_WORD = r"""(?<![^\s,;="':])[\w+-][\w+/.-]{19,}=*"""
_URL_PART = r"[\w+-]{20,}"

# These name nobody, and hiding them would garble the paths and words that they are part of.
_COMMON_NAME = re.compile(
    "admin|app|bin|build|conda|cuda|debian|default|dev|docker|gpu|home|host|jax|lib|linux|local|localhost"
    "|nobody|nvidia|opt|python|root|runner|sglang|test|tmp|torch|triton|ubuntu|user|usr|venv|vllm|work"
)
_HOMES = ("HOME", "REAL_HOME", "USERPROFILE")
# Programs read these fields, and no private text can reach them.
_FIXED_FIELD = re.compile("code|severity|soname|kind|loaded|manager|source|gpu_order|driver_kind|home_from")


class Redactor:
    def __init__(self, *environments: Mapping[str, str]) -> None:
        """Takes every variable of this process and of the examined one, reported or not."""
        pairs = [pair for variables in environments for pair in variables.items()]
        homes = {value.rstrip("/") for name, value in pairs if name in _HOMES and os.path.isabs(value)}
        users = {value for name, value in pairs if name in ("USER", "LOGNAME", "USERNAME", "SUDO_USER")}
        hosts = {
            platform.node(),
            *(value for name, value in pairs if name in ("HOSTNAME", "SLURMD_NODENAME")),
        }
        secrets = {
            v for name, v in pairs if _SECRET_NAME.search(name) and len(v) >= 8 and not os.path.isabs(v)
        }
        home = rf"(?:{_any_of(homes)})(?![\w.-])"
        inside_quotes = (quote(f" {path}")[2:-1] for path in homes)
        self._quoted_home = rf"(?<![^\s=:])'(?:{_any_of(inside_quotes)})(?![\w.-])/?"
        rules = [
            (_any_of(secrets), HIDDEN),
            (rf"(?<![\w.~/-]){home}|(?<=-[IL]){home}|(?<=file://){home}", "~"),
            *_SECRETS,
            (_words({*hosts, *(host.partition(".")[0] for host in hosts)}), "<host>"),
            ("(?i)" + _words(users), "<user>"),
        ]
        self._rules = [(re.compile(pattern), replacement) for pattern, replacement in rules]
        self._done: dict[str, str] = {}

    def text(self, text: str) -> str:
        if text not in self._done:
            clean = text
            for pattern, replacement in self._rules:
                clean = pattern.sub(replacement, clean)
            self._done[text] = clean
        return self._done[text]

    def command(self, text: str) -> str:
        """Still fit to type: the shell puts back the home and the user, though no tilde inside quotes."""
        clean = self.text(re.sub(self._quoted_home, "~/'", text))
        clean = re.sub(r""""[^"]*"|'[^']*'|<user>""", _expand_user, clean)
        if re.search("<(hidden|someone|host)>", clean):
            return f"cuspect env --show-private  # prints this fix in full: {'; '.join(clean.splitlines())}"
        return clean

    def variable(self, name: str, value: str) -> str:
        is_setting = re.fullmatch(r"\d{0,2}|/.*", value)
        if (value and _SECRET_NAME.search(name)) or (_IDENTIFYING_NAME.search(name) and not is_setting):
            return HIDDEN
        clean = re.sub(r"://\S+", lambda url: re.sub(_URL_PART, _hide_if_random, url[0]), self.text(value))
        return re.sub(_WORD, _hide_if_random, clean)

    def __call__(self, value: T) -> T:
        """A copy of a report, or of any part of one, with every string cleaned."""
        return cast(T, self._clean(value, ""))

    def _clean(self, value: Any, field: str) -> Any:
        if isinstance(value, str):
            if _FIXED_FIELD.fullmatch(field):
                return value
            return self.command(value) if field == "fix" else self.text(value)
        if isinstance(value, dict):
            return {self.text(name): self.variable(name, item) for name, item in value.items()}
        if isinstance(value, Device):  # Hosts get named after their GPUs.
            return value
        if hasattr(value, "_fields"):
            return type(value)(*map(self._clean, value, value._fields))
        return tuple(self._clean(item, field) for item in value) if isinstance(value, tuple) else value


def _expand_user(part: re.Match[str]) -> str:
    return part[0].replace("<user>", "'${USER}'" if part[0].startswith("'") else "${USER}")


def _hide_if_random(word: re.Match[str]) -> str:
    """Names break into short runs of letters or digits. Tokens run on, or keep changing case."""
    runs = re.findall(r"[A-Za-z0-9+]{20,}", word[0])
    unbroken = any(re.search(r"\d", run) and re.search("[A-Za-z]", run) for run in runs)
    changes = len(re.findall(r"[a-z][A-Z]|[A-Z]\d[A-Za-z]|[a-z]\d[A-Z]", word[0]))
    return HIDDEN if unbroken or changes >= max(4, len(word[0]) // 10) else word[0]


def look_up_account() -> dict[str, str]:
    """What the variables may not say of the user, in the form of more variables."""
    home = os.path.expanduser("~")
    account = {"HOME": home, "REAL_HOME": os.path.realpath(home)}
    with suppress(ImportError, KeyError):
        import pwd

        account["USER"] = pwd.getpwuid(os.getuid()).pw_name
    return account


def _any_of(texts: Iterable[str]) -> str:
    """Longest first, so that none is left half hidden. With no texts, it never matches."""
    return (
        "|".join(map(re.escape, sorted(filter(None, texts), key=lambda text: (-len(text), text)))) or "(?!)"
    )


def _words(names: Iterable[str]) -> str:
    """A short or numeric name is too like other text to be hidden, except as a whole directory or address."""
    telling = {name for name in names if not _COMMON_NAME.fullmatch(name.lower())}
    long = {name for name in telling if len(name) > 2 and not name.replace(".", "").isdigit()}
    anywhere = rf"(?<![A-Za-z0-9<])(?:{_any_of(long)})(?![A-Za-z]|(?<=\d)\d)"
    return rf"{anywhere}|(?<=[/@])(?i:{_any_of(telling)})(?![^/\s:'])"
