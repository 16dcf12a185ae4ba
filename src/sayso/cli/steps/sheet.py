"""The rows of a table become steps: one for each row, with further rows for its line items."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from sayso.cli import arguments
from sayso.cli.steps import cells, columns, table
from sayso.cli.steps.columns import Column, folded
from sayso.cli.steps.table import Row
from sayso.values import currencies, documents
from sayso.values.documents import Document
from sayso.values.errors import InvalidInput, blaming, did_you_mean
from sayso.values.text import typed

# Columns about the step itself. A tool's argument of the same name comes first.
_OWN = {"tool": "tool", "step": "step", "repeatof": "repeat_of", "currency": "currency"}
_A_TOTAL = re.compile(
    r"(.{0,80} )?((sub-?)?total(s|e)?|totaal|sum|summe|somme|suma|gesamt\w*)( .{0,40})?:?",
    re.IGNORECASE,
)
_REST_OF_A_NUMBER = re.compile(r"[0-9]{2}|[0-9]{3}(\.[0-9]+)?")


@dataclass
class Found:
    """A step, and where in the file each part of it is."""

    step: Document
    place: str
    places: dict[str, str] = field(default_factory=dict)  # by a path such as `arguments.amount`


class _Cell(NamedTuple):
    row: int
    heading: str
    text: str
    column: Column

    @property
    def place(self) -> str:
        return f"row {self.row}, column {self.heading}"


class _Line(NamedTuple):
    """The filled cells of one row."""

    number: int
    tool: str
    own: dict[str, str]
    cells: list[_Cell]

    @property
    def of_the_step(self) -> list[tuple[str, str]]:
        return [(it.heading, it.text) for it in self.cells if it.column.within_item is None]


class Sheet:
    def __init__(
        self,
        tools: Mapping[str, Document],
        tool: str | None,
        ignored: Sequence[str],
        notation: cells.Notation,
    ) -> None:
        self._tools, self._tool, self._notation = tools, tool, notation
        self._ignored = {folded(each) for each in ignored}
        self._columns: dict[tuple[str, str], Column | None] = {}
        self.notes: list[str] = []  # about rows that are no steps

    def read(self, text: str) -> list[Found]:
        found = table.read(text, self._is_heading)
        if found is None:
            names = ", ".join(self._tools[self._tool].get("properties", ())) if self._tool else ""
            wanted = f"such as {names}" if names else "of which one is tool"
            raise InvalidInput(f"has no row of headings, {wanted}.")
        lines = self._lines(found)
        for line in lines:
            numbers = [it.text for it in line.cells if it.column.is_numeric]
            dates = [it.text for it in line.cells if it.column.kind == "date"]
            self._notation.learn(line.number, numbers, dates)
        lines = self._without_totals(lines)
        _require_zeros(lines)
        return [self._step(each) for each in _grouped(lines)]

    def _is_heading(self, cell: str) -> bool:
        tools = [self._tool] if self._tool else self._tools
        return folded(cell) == "tool" or any(self._column(each, cell) for each in tools)

    def _column(self, tool: str, heading: str) -> Column | None:
        if (tool, heading) not in self._columns:
            self._columns[tool, heading] = columns.match(heading, self._tools[tool])
        return self._columns[tool, heading]

    def _lines(self, found: table.Table) -> list[_Line]:
        headings = found.headings.cells
        names = [folded(each) for each in headings]
        for index, name in enumerate(names):
            is_ignored = {name, folded(table.letter(index))} & self._ignored
            if name and name in names[:index] and not is_ignored:
                message = f"has the heading {headings[index]} twice."
                raise InvalidInput(message, field=f"row {found.headings.number}")
        is_an_argument = self._tool and self._column(self._tool, "tool")
        tool_at = names.index("tool") if "tool" in names and not is_an_argument else None
        if tool_at is None and not self._tool:
            raise InvalidInput("has no column named tool. Add one, or pass --tool.")
        shortest = min(len(row.cells) for row in (found.headings, *found.rows))
        lines: list[_Line] = []
        for row in found.rows:
            named = "".join(row.cells[tool_at : tool_at + 1]) if tool_at is not None else ""
            line = self._line(row, headings, named, tool_at, lines[-1].tool if lines else None)
            if found.separator == "," and len(row.cells) > shortest:
                _require_whole_numbers(line, row, headings)
            if line.cells or named:
                lines.append(line)
        return lines

    def _line(
        self, row: Row, headings: list[str], named: str, tool_at: int | None, above: str | None
    ) -> _Line:
        """A row that names no tool is read as one of the tool above: it may be a line item."""
        known = [each for each in self._tools if folded(each) == folded(named)]
        tool = named if named in self._tools else known[0] if len(known) == 1 else None
        if named and not tool and not _A_TOTAL.fullmatch(named):
            raise InvalidInput(unknown_tool(named, self._tools), field=f"row {row.number}")
        if tool and self._tool and tool != self._tool:
            message = f"is for {tool}, but --tool is {self._tool}."
            raise InvalidInput(message, field=f"row {row.number}")
        if not (tool := tool or self._tool or above):
            raise InvalidInput("names no tool.", field=f"row {row.number}")
        line = _Line(row.number, tool, {"tool": named} if named else {}, [])
        for index, text in enumerate(row.cells):
            heading, letter = "".join(headings[index : index + 1]), table.letter(index)
            if not text or index == tool_at or {folded(heading), folded(letter)} & self._ignored:
                continue
            if column := heading and self._column(tool, heading):
                line.cells.append(_Cell(row.number, heading, text, column))
            elif folded(heading) in _OWN:
                line.own[_OWN[folded(heading)]] = text
            else:
                place = f"row {row.number}, column {heading or letter}"
                raise InvalidInput(self._unknown(tool, heading, letter), field=place)
        return line

    def _unknown(self, tool: str, heading: str, letter: str) -> str:
        if not heading:
            return (
                "has a value and no heading. Put quotation marks round a value that holds the"
                f" separator, such as 1,040.50. To leave the column out, pass --ignore {letter}."
            )
        names = list(self._tools[tool].get("properties", ()))
        hint = did_you_mean(heading.lower(), names) or f" It takes: {', '.join(names)}."
        return f'is no argument of {tool}.{hint} To leave it out, pass --ignore "{heading}".'

    def _without_totals(self, lines: list[_Line]) -> list[_Line]:
        """A row of totals is no payment. It must add up, or a row may be missing."""
        kept: list[_Line] = []
        whole: dict[str, Decimal] = defaultdict(Decimal)  # by heading
        part: dict[str, Decimal] = defaultdict(Decimal)  # the same since the last total
        for line in lines:
            money = {it: self._number(it) for it in line.cells if _is_summed(it)}
            wrong = [it for it in money if money[it] not in (whole[it.heading], part[it.heading])]
            is_labelled = bool(money) and _is_labelled_a_total(line)
            if is_labelled and len(wrong) < len(money):  # another number may be a rate or a mean
                wrong = [it for it in wrong if it.column.kind == "amount"]
            if is_labelled and wrong:
                raise InvalidInput(
                    f"reads as a total of {money[wrong[0]]}, but the rows above it come to"
                    f" {whole[wrong[0].heading]}. Correct it, or delete the row.",
                    field=wrong[0].place,
                )
            if is_labelled or (line is lines[-1] and not wrong and _is_a_bare_total(line, kept)):
                self.notes.append(f"Row {line.number} is a total, and no step.")
                part.clear()
                continue
            kept.append(line)
            for cell, value in money.items():
                whole[cell.heading] += value
                part[cell.heading] += value
        return kept

    def _step(self, lines: list[_Line]) -> Found:
        first = lines[0]
        if not (self._tool or _names_its_tool(first)):
            raise InvalidInput("names no tool.", field=f"row {first.number}")
        given: Document = {}
        found = Found({"tool": first.tool, "arguments": given}, f"row {first.number}")
        for line in lines:
            self._fill(found, line, is_first=line is first)
        if "repeat_of" in first.own:
            found.step["repeat_of"] = first.own["repeat_of"]
        if currency := _currency(lines):
            found.step["currency"] = currency
        return found

    def _fill(self, found: Found, line: _Line, *, is_first: bool) -> None:
        begun: set[tuple[str, ...]] = set()  # the lists to which this row has added an item
        for cell in line.cells:
            column = cell.column
            path: tuple[Any, ...] = ("arguments", *column.path)
            with blaming(cell.place):
                if column.within_item is None:
                    if is_first:
                        _put(found.step, path, self._value(cell))
                elif not column.within_item and cell.text.startswith("["):
                    _put(found.step, path, self._json(cell))
                else:
                    items = _holder(found.step, path).setdefault(path[-1], [])
                    if column.path not in begun:
                        begun.add(column.path)
                        items.append({})
                    path = (*path, len(items) - 1)
                    found.places[documents.place(path)] = f"row {line.number}"
                    if column.within_item:
                        _put(items[-1], column.within_item, self._value(cell))
                    else:
                        items[-1] = self._value(cell)
                    path += column.within_item
            found.places.setdefault(documents.place(path), cell.place)

    def _value(self, cell: _Cell) -> Any:
        match cell.column.kind:
            case "amount":
                return self._number(cell)
            case "number" | "integer":
                return _json_number(self._number(cell), cell)
            case "boolean":
                return cells.truth(cell.text)
            case "date":
                return self._notation.date(cell.text)
            case "json":
                return self._json(cell)
        text = cells.text(cell.text)
        alike = [it for it in cell.column.allowed if str(it).casefold() == text.casefold()]
        return alike[0] if len(alike) == 1 else text

    def _number(self, cell: _Cell) -> Decimal:
        with blaming(cell.place):
            return self._notation.number(cell.text, is_money=cell.column.kind == "amount")

    def _json(self, cell: _Cell) -> Any:
        try:
            return arguments.parse(cell.text, cell.place)
        except InvalidInput:
            raise ValueError(
                f"must be JSON. Or give each field a column, headed {cell.heading}.NAME"
            ) from None


def unknown_tool(name: str, tools: Mapping[str, Document]) -> str:
    hint = did_you_mean(name, tools) or f" You may call: {', '.join(tools) or 'none'}."
    return f"{cells.shown(name)} is no write that you may call.{hint}"


def _names_its_tool(line: _Line) -> bool:
    return folded(line.own.get("tool", "")) == folded(line.tool)


def _is_a_number(cell: _Cell) -> bool:
    return cell.column.is_numeric and bool(typed.number(cell.text).readings)


def _is_summed(cell: _Cell) -> bool:
    return cell.column.kind != "integer" and _is_a_number(cell)


def _is_labelled_a_total(line: _Line) -> bool:
    words = [it.text for it in line.cells if not _is_a_number(it)]
    words = [each for each in words if not currencies.is_sign(each)]
    words += [line.own[name] for name in ("tool", "step") if name in line.own]
    return len(words) == 1 and bool(_A_TOTAL.fullmatch(words[0]))


def _is_a_bare_total(line: _Line, above: list[_Line]) -> bool:
    """For a last row that adds up: it has only sums, under rows that all have more than that."""
    if line.own.keys() - {"currency"} or not (above and all(map(_is_summed, line.cells))):
        return False
    if all(all(map(_is_summed, each.cells)) for each in above):
        return False
    if not line.of_the_step and any(all(map(_is_summed, _items(each))) for each in above):
        message = "could be a line item or the total. Label it Total, or give steps a step column."
        raise InvalidInput(message, field=f"row {line.number}")
    return True


def _items(line: _Line) -> list[_Cell]:
    return [each for each in line.cells if each.column.within_item is not None]


def _require_whole_numbers(line: _Line, row: Row, headings: list[str]) -> None:
    """In a row that is longer than others, 1,200.00 without quotation marks fills two cells."""
    for cell in line.cells:
        rest = "".join(row.cells[headings.index(cell.heading) + 1 :][:1])
        is_short = cell.column.kind == "amount" and re.fullmatch(r"\D*[0-9.]+", cell.text)
        if (
            is_short
            and not re.search(r"\.[0-9]{2}$", cell.text)
            and _REST_OF_A_NUMBER.fullmatch(rest)
        ):
            raise InvalidInput(
                f"may be {cell.text},{rest}, split at its comma. Put quotation marks round it, or"
                " give every row the same number of cells.",
                field=cell.place,
            )


def _require_zeros(lines: list[_Line]) -> None:
    """Beside 00412, the id 977 has probably lost its zeros, and may now be someone else's."""
    ids = [it for line in lines for it in line.cells if it.column.kind == "text"]
    ids = [each for each in ids if each.text.isdecimal()]
    padded = {each.heading: each for each in ids if each.text[0] == "0" and len(each.text) > 1}
    for cell in ids:
        other = padded.get(cell.heading)
        if other and cell.text[0] != "0" and len(cell.text) < len(other.text):
            raise InvalidInput(
                f"{cells.shown(cell.text)} may have lost its leading zeros, since row {other.row}"
                f' has {cells.shown(other.text)}. If it is right, write it as ="{cell.text}".',
                field=cell.place,
            )


def _grouped(lines: list[_Line]) -> list[list[_Line]]:
    """A row goes on with the step above if it has the same `step`, or has only line items."""
    groups: list[list[_Line]] = []
    labels: set[str] = set()
    for line in lines:
        first, label = groups[-1][0] if groups else None, line.own.get("step")
        place = f"row {line.number}"
        if first and label and label == first.own.get("step"):
            if line.tool != first.tool or not set(line.of_the_step) <= set(first.of_the_step):
                message = f"has the step of row {first.number}, and differs outside its line items."
                raise InvalidInput(message, field=place)
            if not _items(line):
                raise InvalidInput(f"has the step of row {first.number} again.", field=place)
            groups[-1].append(line)
        elif label in labels:
            raise InvalidInput(f"is apart from the other rows of step {label}.", field=place)
        elif first and not label and _goes_on(line, first):
            groups[-1].append(line)
        else:
            groups.append([line])
            labels |= {label} if label else set()
    return groups


def _goes_on(line: _Line, first: _Line) -> bool:
    if not (_items(line) and line.tool == first.tool):
        return False
    if line.of_the_step == first.of_the_step:
        raise InvalidInput(
            f"could be a step of its own, or a line item of row {first.number}. Add a column named"
            " step, with the same value in all the rows of one step.",
            field=f"row {line.number}",
        )
    return not line.of_the_step


def _currency(lines: list[_Line]) -> str | None:
    """What the file says that a step's money is in. The gate refuses a step that is in another."""
    signs = [line.own.get("currency") for line in lines]
    for cell in (it for line in lines for it in line.cells if it.column.is_numeric):
        signs += [cell.column.currency, typed.number(cell.text).currency]
    said = sorted(set(filter(None, signs)), key=lambda sign: (len(currencies.meanings(sign)), sign))
    for other in said[1:]:
        if not set(currencies.meanings(said[0])) <= set(currencies.meanings(other)):
            message = f"has amounts in both {said[0]} and {other}."
            raise InvalidInput(message, field=f"row {lines[0].number}")
    return said[0] if said else None


def _json_number(number: Decimal, cell: _Cell) -> Decimal | int:
    if number == number.to_integral_value():
        return int(number)
    if cell.column.kind == "integer":
        raise ValueError(f"{cells.shown(cell.text)} is not a whole number")
    return number


def _holder(root: Document, path: Sequence[str]) -> Document:
    for name in path[:-1]:
        root = root.setdefault(name, {})
        if not isinstance(root, dict):
            raise ValueError("is given twice")
    return root


def _put(root: Document, path: Sequence[str], value: Any) -> None:
    holder = _holder(root, path)
    if path[-1] in holder:
        raise ValueError("is given twice")
    holder[path[-1]] = value
