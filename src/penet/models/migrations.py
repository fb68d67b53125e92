"""From each older version of the checkpoint format to the next. tests/releases/ has files of each."""

import math
from typing import Any

from penet.core.settings import defaults


def _from_1(content: dict[str, Any]) -> None:
    scale = content["penet"]["spec"]["scale"]
    scale["crop"] = 32 * math.ceil(scale["chip"] / 48)
    if keeper := content.get("callbacks", {}).get("Keeper"):
        # The settings that version 1 lacked, with the values that it stood for.
        implied = {"optimizer": "adamw", "freeze_stage": False, "cluster": None, "mrm": False}
        keeper["identity"] |= {f"recipe.{name}": value for name, value in implied.items()}


def _from_2(content: dict[str, Any]) -> None:
    content["penet"]["head"] = "CenterHead"
    for key in {"state_dict", "current_model_state"} & content.keys():
        content[key] = {name.replace("network.head.", "network.head.output."): t for name, t in content[key].items()}
    if keeper := content.get("callbacks", {}).get("Keeper"):
        identity = keeper["identity"]
        recipe = {key.removeprefix("recipe."): identity[key] for key in identity if key.startswith("recipe.")}
        if identity.get("masks") and content["penet"]["spec"]["network"] == "fpen":
            recipe["mrm"] = True
        content["penet"]["recipe"] = {**defaults("recipe/fast"), **recipe}
        run = {"run": identity["run"], "best": keeper["best"], "starts": 1, "outdated": True}
        run["inputs"] = {key: identity.get(key) for key in ("seed", "labels", "init", "masks")}
        seconds = content["callbacks"]["Budget"]["seconds"]
        content["callbacks"] = {"RunFiles": run, "Timer": {"time_elapsed": {"train": seconds}}}


def _from_3(content: dict[str, Any]) -> None:
    content["penet"].setdefault("thresholds", {})


STEPS = (_from_1, _from_2, _from_3)
