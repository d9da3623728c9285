"""Open a saved result: read its document, and make the model that it is about."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from posg.documents import sequence, table
from posg.errors import InputError, at
from posg.model import Model
from posg.reading import slips_allowed
from posg.result import Result
from rpomdp.formats.files import PathLike, check_path, read_document
from rpomdp.formats.models import ModelLike, load_model, misread_by_0_2_0, options_left_out
from rpomdp.formats.policies import check_format
from rpomdp.formats.results import model_of, read_result
from rpomdp.keywords import Shaping
from rpomdp.widening.rows import with_former_l1_balls

OTHER_MODEL = "it is a certificate for another model: the hashes differ"
MISREAD = "version 0.2.0 misread this model; compute the result again"


def load_result(model: ModelLike, path: PathLike) -> Result:
    """A saved result as it was written. Only `verify` checks its bounds.

    Args:
        model: The model that was solved, before any shaping: the file remembers its options.
        path: A file that `save` or `--out` wrote.

    Returns:
        The result, with `verified` false.

    Raises:
        InputError: If the file is no result, or one for another model.

    Examples:
        >>> import rpomdp
        >>> rpomdp.save(rpomdp.solve("tiger", 2), "result.json")
        >>> result = rpomdp.load_result("tiger", "result.json")
        >>> result.question.horizon, result.verified
        (2, False)
    """
    document = result_document(path)
    solved, is_misread = find_model(model, document, {})
    with at(path):
        if solved is None:
            raise InputError(OTHER_MODEL)
        return replace(read_result(solved, document), remarks=(f"Note: {MISREAD}.",) if is_misread else ())


def result_document(path: PathLike) -> Mapping[str, Any]:
    """The document in a file that holds a result."""
    check_path(path)
    with at(path):
        document = table(read_document(path, exact=False))
        if "kind" not in document:
            raise InputError("it is not a saved result; name the model first, and then a file that --out wrote")
        check_format(document, "result")
        remembered_options(document)
    return document


def remembered_options(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """The options that shaped a saved result's model."""
    with at("model"):
        options = table(table(document.get("model")).get("options", {}))
        with at("scenarios"):
            for scenario in sequence(options.get("scenarios", ())):
                table(scenario)  # never a path: a result must not make us read other files
    return options


def find_model(model: ModelLike, document: Mapping[str, Any], given: Shaping) -> tuple[Model | None, bool]:
    """The model that has the document's hash, if any, and whether it takes a mistake of version 0.2.0 to make it."""
    try:
        if solved := solved_model(model, document, given):
            return solved, False
    except InputError:  # that version may have taken a file that is now refused
        if misread := _misread_model(model, document, given):
            return misread, True
        raise
    misread = _misread_model(model, document, given)
    return misread, misread is not None


def _misread_model(model: ModelLike, document: Mapping[str, Any], given: Shaping) -> Model | None:
    with slips_allowed():
        misread = misread_by_0_2_0(model, **_options(model, remembered_options(document), given))
    return misread and (model_of(misread, document) or _former_model_of(misread, document))


def solved_model(model: ModelLike, document: Mapping[str, Any], given: Shaping) -> Model | None:
    """The model that has the document's hash, as the options make it of `model`. None if they make another."""
    shaped = shaped_as(model, remembered_options(document), **given)
    if solved := model_of(shaped, document):
        return solved
    return _former_model_of(shaped, document)


def _former_model_of(shaped: Model, document: Mapping[str, Any]) -> Model | None:
    with slips_allowed():
        former = with_former_l1_balls(shaped)
    return former and model_of(former, document)


def shaped_as(model: ModelLike, remembered: Mapping[str, Any], /, **given: Unpack[Shaping]) -> Model:
    """The model with the options that a result remembers. Those that are given, or that it has already, come first."""
    with slips_allowed():  # earlier versions took them, and the hash says that the model is the same
        return load_model(model, **_options(model, remembered, given))


def _options(model: ModelLike, remembered: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(model, Model) and model.shaping:
        return given
    return options_left_out(remembered, given) | given
