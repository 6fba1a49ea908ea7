"""`extends`: a space file's keys, laid over those of a preset."""

from typing import Any

from tune_hmc.formatting import split_names

Content = dict[str, Any]
_SHARED = ("parameters", "for_text", "for_much_text")
_SET_ASIDE_BY = {"trials": "max_work", "folds": "folds_suit"}  # as by the flags of these names


def extended(preset: Content, own: Content) -> Content:
    """Sections are merged by hyperparameter. What the file says of one also replaces the preset's narrower sections."""
    inherited = {key: value for key, value in preset.items() if key not in map(_SET_ASIDE_BY.get, own)}
    merged = inherited | own
    for key in "variants", "suits":
        merged[key] = preset.get(key, {}) | own.get(key, {})
    for_all = own.get("parameters", {})
    for key in _SHARED:
        merged[key] = _without(preset.get(key, {}), for_all) | own.get(key, {})

    own_by_model = _by_model(own.get("per_model", {}))
    by_model = {name: _without(section, for_all) for name, section in _by_model(preset.get("per_model", {})).items()}
    merged["per_model"] = _merged(by_model, own_by_model)
    by_dataset = {
        dataset: {name: _without(section, for_all | own_by_model.get(name, {})) for name, section in sections.items()}
        for dataset, sections in preset.get("per_setting", {}).items()
    }
    for dataset, sections in own.get("per_setting", {}).items():
        by_dataset[dataset] = _merged(by_dataset.get(dataset, {}), sections)
    return merged | {"per_setting": by_dataset}


def _without(section: Content, names: Content) -> Content:
    return {name: domain for name, domain in section.items() if name not in names}


def _merged(first: Content, second: Content) -> Content:
    return {name: first.get(name, {}) | second.get(name, {}) for name in first | second}


def _by_model(per_model: Content) -> Content:
    """With one model to a key."""
    sections: Content = {}
    for key, section in per_model.items():
        sections = _merged(sections, dict.fromkeys(split_names(key), section))
    return sections
