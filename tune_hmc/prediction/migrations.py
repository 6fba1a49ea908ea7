"""The predictors of earlier releases, turned into today's."""

import json
from contextlib import suppress
from pathlib import Path

from tune_hmc.runs.artefacts import INDEX
from tune_hmc.runs.migrations import DAMAGE, MANIFEST, WEIGHTS, in_effect
from tune_hmc.support.storing import Json, checksum, damaged


def predictor(fields: Json, folder: Path, content: bytes) -> Json:
    """Formats 1 and 2 of `predictor.json`, whose bytes are `content`."""
    # Format 1 had its one member's fields at the top.
    members: list[Json] = fields["members"] if fields["format_version"] == 2 else [fields | {"label_frequencies": None}]
    # Only a run's index has their checksum. Users were told to edit those of their own models.
    if not any(member["model_code"] for member in members):
        saved = None
        with suppress(*DAMAGE):
            saved = json.loads((folder / INDEX).read_bytes())["sha256"][MANIFEST]
        if saved and saved != checksum(content):
            raise damaged(folder / MANIFEST)
    names = [WEIGHTS, *(f"weights-{number}.safetensors" for number in range(2, len(members) + 1))]
    sums = {name: member.get("weights_sha256") for name, member in zip(names, members, strict=True)}
    members = [member | {"hyperparameters": in_effect(member["hyperparameters"], member)} for member in members]
    decisions = fields.get("decisions", {})
    is_favouring = decisions.get("favours_rare_labels", False)
    objective = "macro_f1" if decisions.get("label_thresholds") and not is_favouring else "map"
    fields = fields | {"decisions": decisions | {"objective": objective, "may_favour_rare_labels": is_favouring}}
    return fields | {"members": members, "sha256": {name: saved for name, saved in sums.items() if saved}}
