"""Metrics under the keys that loggers show, and that sweeps and callbacks name."""

from typing import Any


def figures(metrics: dict[str, Any], split: str = "val") -> dict[str, float]:
    overall = {f"{split}/{name}": value for name, value in metrics.items() if isinstance(value, float)}
    group = "class_AP" if split == "val" else f"{split}_class_AP"
    classes = metrics.get("classes", {})
    return overall | {f"{group}/{name}": own["AP"] for name, own in classes.items() if own["AP"] is not None}
