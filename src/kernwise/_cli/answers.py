"""Any answer, as text, JSON or CSV."""

from typing import Any

import kernwise
from kernwise._cli.output import print_csv, print_json, print_sentences, rows_of
from kernwise._present.columns import Columns


def _text(answer: Any) -> Any:
    if isinstance(answer, Columns):
        return answer._table(whole=True).text().removeprefix("\n")
    return answer._table(whole=True) if isinstance(answer, kernwise.Estimates) else answer


def _members(answer: Any) -> dict[str, Any]:
    if isinstance(answer, kernwise.Estimates | dict):
        return {"rows": _rows(answer)}
    if isinstance(answer, kernwise.Crossing):
        names = "locations", "location", "low", "high", "pieces", "status"
        return {name: getattr(answer, name) for name in names}
    members = {
        name: getattr(answer, name) for name in ("location", "low", "high", "pieces", "status")
    }
    return members | {
        "value": _rows(answer.value)[0],
        "levels": answer.levels,
        "chance": answer.chance,
    }


def _crossing_rows(answer: Any) -> list[dict[str, Any]]:
    """One for each piece of the set, with the estimate's first crossing in it."""
    name = answer._frame.searched[0]
    places, rows = [own[name] for own in answer.locations], []
    for low, high in answer.pieces or [(None, None)]:
        inside = next((place for place in places if low <= place <= high), None)
        rows.append({"quantity": name, "estimate": inside, "low": low, "high": high})
    return [row | {"status": answer.status} for row in rows]


def _rows(answer: Any) -> list[dict[str, Any]]:
    if isinstance(answer, kernwise.Estimates):
        return rows_of(answer.to_dict())
    if isinstance(answer, dict):
        return rows_of({name: values.tolist() for name, values in answer.items()})
    if isinstance(answer, kernwise.Crossing):
        return _crossing_rows(answer)
    value = answer.value
    lines: list[tuple[Any, ...]] = [
        (name, at, answer.low[name], answer.high[name]) for name, at in answer.location.items()
    ]
    lines.append(
        (value._caption.title, *(float(v[0]) for v in (value.estimate, value.low, value.high)))
    )
    return [
        dict(
            zip(
                ("quantity", "estimate", "low", "high", "status"),
                (*line, answer.status),
                strict=True,
            )
        )
        for line in lines
    ]


def show(answer: Any, warnings: list[str], json: bool, csv: bool) -> None:
    if json:
        print_json(_members(answer) | {"warnings": warnings})
    elif csv:
        print_csv(_rows(answer))
    elif isinstance(answer, dict) and "finding" in answer:
        print_sentences(
            [
                f"{r['check']}: {'passed' if r['passed'] else 'FAILED'}. {r['finding']}"
                for r in _rows(answer)
            ]
        )
    else:
        print(_text(answer))
