"""The built-in scenarios, and new files that start from them."""

from pathlib import Path

from lockprobe.api.files import create
from lockprobe.model.errors import InputError, suggest
from lockprobe.model.relations import grouped
from lockprobe.model.scenario import Scenario
from lockprobe.scenario.find import builtins
from lockprobe.scenario.load import load

_HERE = Path(__file__).parent


def list_builtins() -> dict[str, list[Scenario]]:
    """By topic."""
    return grouped((path.parent.name, load(path)) for path in builtins().values())


def new(name: str | Path, *, builtin: str | None = None) -> Path:
    """Writes a commented scenario, and returns its path."""
    if not str(name) or str(name).endswith(("/", ".")):
        raise InputError(f"'{name}' is no name for a scenario.")
    path = Path(name) if Path(name).suffix.lower() in (".yaml", ".yml") else Path(f"{name}.yaml")
    known = builtins()
    if builtin is not None and builtin not in known:
        raise InputError(f"'{builtin}' is not a built-in scenario. {suggest(builtin, known)}")
    body = known[builtin] if builtin else _HERE / "starter.yaml"
    text = "\n".join(file.read_text(encoding="utf-8") for file in (_HERE / "preface.yaml", body))
    try:
        create(path, text.encode())
    except FileExistsError:
        raise InputError(
            f"{path} exists already, and is left as it is. Choose another name."
        ) from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    return path
