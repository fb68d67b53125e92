"""The `penet` command: picks a sub-command, composes its settings, and turns a `UserError` into exit status 2."""

import gc
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from penet import usage
from penet.core.errors import Terminated, UserError


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end a run
    try:
        dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (UserError, OSError) as error:
        print(f"penet: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("penet: interrupted", file=sys.stderr)
        return 130
    except Terminated:
        print("penet: terminated. Run the command again to resume.", file=sys.stderr)
        return Terminated.STATUS
    return 0


def script() -> NoReturn:
    """The installed command. Importing makes many objects and no garbage, and at exit there is no need to seek any."""
    gc.set_threshold(20_000)
    if sys.argv[1:2] in (["labels"], ["compare-labels"]):  # pyogrio would import it unasked, for half the start-up
        sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    try:
        status = main()
    except Exception:
        traceback.print_exc()
        status = 1
    if status and "torch.distributed" in sys.modules and sys.modules["torch.distributed"].is_initialized():
        sys.stdout.flush()
        os._exit(status)  # a tidy exit would wait for the other ranks, which are waiting for this one
    if "torch" not in sys.modules:  # some of its extensions would report leaks
        gc.freeze()
    sys.exit(status)


def run(*words: str, **settings: object) -> Path:
    """A command from Python, as in `run("train", "fpen", "data.root=VisDrone", minutes=5)`. Returns its folder.

    A setting that holds several things takes a list, and `show_score` a dictionary by class.
    """
    from penet.core.settings import as_text

    given = [f"{key}={as_text(value)}" for key, value in settings.items()]
    return dispatch([*map(str, words), *given], from_python=True) or Path()


def dispatch(arguments: list[str], from_python: bool = False) -> Path | None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(usage.overview())
        return None
    command, *rest = arguments
    if command not in usage.COMMANDS:
        raise UserError(f"{command!r} is not a command. Choose from {', '.join(usage.COMMANDS)}.")
    if {"-h", "--help"} & set(rest):
        print(usage.describe(command))
        return None

    from penet import config  # not before: --help needs none of its libraries
    from penet.core.launch import Launch
    from penet.core.settings import IN_COMMAND, validate

    overrides = [word for word in rest if word != "--print-config"]
    if command == "train":
        overrides = [word if "=" in word or word.startswith("-") else f"network={word}" for word in overrides]
    if command in usage.PASSING_ON:
        own = config.compose(command, [])
        others = [word for word in overrides if "=" in word and word.partition("=")[0] not in own]
        values = config.compose(command, [word for word in overrides if word not in others], from_python)
        values |= {"others": others} if others else {}
    else:
        values = config.compose(command, overrides, from_python)
    if "--print-config" in rest:
        print(config.to_yaml(config.typed(values)), end="")
        return None
    module = importlib.import_module(f"penet.commands.{command.replace('-', '_')}")
    with IN_COMMAND.set(True):
        settings = validate(module.Settings, values)
        name = f"train {settings.network}" if command == "train" else command
        with Launch.detect(command).claim(settings.out, name) as out:
            module.run(settings, out)
    return out.path if out.path.exists() else None
