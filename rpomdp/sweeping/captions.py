"""The coordinates of a sweep's grid in words, for its table and its plot."""

from rpomdp.sweeping.parameters import is_parameter, name_in


def caption(axis: str, value: object) -> str:
    """One coordinate of the grid, in words."""
    if axis == "horizon":
        return "no horizon" if value is None else f"horizon {value}"
    if axis == "order":
        return str(value).replace("-", " ")
    if is_parameter(axis):
        return f"{name_in(axis)} = {coordinate_text(value)}"
    forms = {"stickiness": "{} stickiness", "nature_sees": "nature sees {}", "width": "width {}"}
    return forms.get(axis, "{}").format(value)


def coordinate_text(value: object) -> str:
    """As it is typed, but for a range, which gets brackets."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return f"[{text.replace(':', ', ')}]" if ":" in text else text
