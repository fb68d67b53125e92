"""Find small objects in drone imagery."""

import os

# Both libraries read these on import, and would otherwise contact the network unasked.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
