"""Help texts, read from the comments in `penet.conf` so that each default is written once."""

import re

from penet.conf import CONF

COMMANDS = (
    *("labels", "train", "predict", "evaluate", "locate", "export"),
    *("compare-labels", "measure", "sweep", "ablation", "simulate", "demo"),
)
PASSING_ON = ("sweep", "ablation")  # they hand the settings that are not their own to the commands that they run
_SETTING = re.compile(r"^(\w+): (\S+) *(?:# (.*))?$", re.MULTILINE)
_GROUP = re.compile(r"^  - (\w+): (\w+)$", re.MULTILINE)
_INCLUDE = re.compile(r"^  - /(\w+)@_here_$", re.MULTILINE)


def overview() -> str:
    lines = [f"  {command:<16}{_text(command).splitlines()[0].removeprefix('# ')}" for command in COMMANDS]
    return "\n".join(
        ["usage: penet COMMAND [key=value ...]", "", *lines, "", "penet COMMAND --help lists its settings."]
    )


def describe(command: str) -> str:
    text = _text(command)
    network = " cpen|fpen|road" if command == "train" else ""
    lines = [f"usage: penet {command}{network} [key=value ...] [--print-config]", ""]
    lines += [text.splitlines()[0].removeprefix("# "), "", "settings (??? must be given):", *_settings(text, "")]
    for group, default in groups(command).items():
        for option in options(group):
            lines += ["", f"{group}={option}{' (the default)' if option == default else ''}:"]
            lines += _settings(_text(f"{group}/{option}"), f"{group}.")
    return "\n".join(lines)


def groups(command: str) -> dict[str, str]:
    """The command's groups, each with its default option."""
    return dict(_GROUP.findall(_text(command)))


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def _text(name: str) -> str:
    """The file, followed by those that it includes."""
    text = (CONF / f"{name}.yaml").read_text(encoding="utf-8")
    return "\n".join([text, *map(_text, _INCLUDE.findall(text))])


def _settings(text: str, prefix: str) -> list[str]:
    """A file may give a setting that it includes another default."""
    lines = _SETTING.findall(text)
    values = {key: value for key, value, _ in reversed(lines)}
    notes = {key: note for key, _, note in lines if note}
    keys = sorted(notes, key=lambda key: (values[key] != "???", key == "out"))
    return [f"  {f'{prefix}{key}={values[key]}':<34} {notes[key]}" for key in keys]
