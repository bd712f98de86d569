"""Moves a sampler's proposal to the nearest recipe that a table holds."""

from collections import defaultdict

from benchmarks.racing.table import Table
from maskfront.methods import Range
from maskfront.search.parameters import lookup


class Index:
    def __init__(self, table: Table) -> None:
        self._plan = table.plan
        self._places = [self._place(recipe.as_dict()) for recipe in table.recipes]
        self._by_rule = defaultdict(list)
        for row, recipe in enumerate(table.recipes):
            self._by_rule[recipe.rule.name].append(row)

    def proposed(self, study, done) -> int:
        """The table's nearest recipe of the same rule that has not yet run."""
        recipe = study.ask(lambda one: any(row not in done for row in self._by_rule[one.rule.name]))
        wanted = self._place(recipe.as_dict())

        def distance(row):
            place = self._places[row]
            return sum(_gap(place.get(name), wanted.get(name)) for name in sorted(place | wanted))

        return min((row for row in self._by_rule[recipe.rule.name] if row not in done), key=distance)

    def _place(self, recipe):
        """By parameter, a fraction of its range or else its choice as text."""
        place = {}

        def note(parameter):
            value = parameter.nearest(lookup(recipe, parameter))
            is_range = isinstance(parameter.domain, Range)
            place[parameter.name] = (
                parameter.fraction_of(value, parameter.domain) if is_range else repr(value)
            )
            return value

        self._plan.space.draw(note, self._plan.model.info)
        return place


def _gap(one, other):
    return (one - other) ** 2 if isinstance(one, float) and isinstance(other, float) else float(one != other)
