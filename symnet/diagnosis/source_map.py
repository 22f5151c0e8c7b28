"""Which values of the run each piece of source text gave, and which names held what at that moment."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from symnet.diagnosis.names import NameHistory
from symnet.diagnosis.samples import Samples
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.nodes import Node
from symnet.kernel.graph.operations import Apply, Broadcast, Concatenate, Constant, Reshape
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.record import Binding, Call, Value
from symnet.readers.dialect import Dialect
from symnet.readers.terms import SourceTerm

# An operand's position in the value that takes it. With no value, the position is that of a rule, and it is returned.
Edge = tuple[Value | None, int]
_STACKING = (Reshape, Concatenate, Broadcast)


@dataclass(eq=False)
class Use:
    """One evaluation of a term. Changing a term that `made` its value changes the value; else only its `edges`."""

    term: SourceTerm
    value: Value
    time: int
    made: bool = False
    edges: list[Edge] = field(default_factory=list)
    operands: dict[SourceTerm, "Use"] = field(default_factory=dict)
    stored_by: Binding | None = None  # If the term is a name that is only handed on to another.
    order: int = field(default_factory=count().__next__)

    @property
    def is_returned(self) -> bool:
        return any(taker is None for taker, _ in self.edges)

    @property
    def affected(self) -> list[Value]:
        return [self.value] if self.made else [taker or self.value for taker, _ in self.edges]


class SourceMap:
    def __init__(self, samples: Samples, dialect: Dialect) -> None:
        self.samples, self.faulty, self.trace = samples, samples.faulty, samples.faulty.trace
        self.dialect, self.trees, self.terms = dialect, dialect.trees, dialect.terms
        self.term_at = dialect.term_at
        backward = set(self.faulty.backward)
        self.end = max((call.result.serial for call in self.trace.calls if call.result in backward), default=0)
        end, nodes = self.end + 1 if self.faulty.is_step else len(self.trace.values), self.faulty.nodes
        self.names = NameHistory(
            (each for each in self.trace.bindings if each.time <= end or each.value in nodes), dialect
        )
        self.uses: dict[SourceTerm, list[Use]] = defaultdict(list)
        self._read_calls()
        self._read_returns()
        self._read_assignments()
        self._read_signs()
        self._read_handovers(self._returned_names())
        self._follow_aliases()
        self._read_handovers(self._stored_names())
        self._read_strays()

    def lookup(self, name: str, use: Use) -> Value | None:
        if use.stored_by:
            binding = self.names.before(name, use.term, use.stored_by)
        else:
            binding = self.names.binding(name, use.term, use.time)
        return binding.value if binding else None

    def _read_calls(self) -> None:
        """A call of a Python function is not recorded itself: it is the run of calls that have it as a caller."""
        faulty = self.faulty
        step = [value for value in walk(faulty.roots, faulty.inputs) if value not in faulty.inputs]
        first = min((v.serial for v in step if not faulty.weights.isdisjoint(map(faulty.nodes.get, v.args))), default=0)
        last = self.end if faulty.is_step else len(self.trace.values)
        running: list[list[Call]] = []

        def leave(depth: int) -> None:
            while len(running) > depth:
                calls = running.pop()
                site, result = calls[0].callers[len(running)], calls[-1].result
                self._record(Call("", (), result, site, calls[0].start))

        for call in self.trace.calls:
            if not first <= call.result.serial <= last and not (running or call.result in self.faulty.nodes):
                continue
            depth = 0
            for calls, site in zip(running, call.callers):
                if calls[0].callers[depth] != site or (calls[0].site, calls[0].callers) == (call.site, call.callers):
                    break
                depth += 1
            leave(depth)
            running.extend([] for _ in call.callers[depth:])
            for calls in running:
                calls[1:] = [call]
            self._record(call)
        leave(0)

    def _record(self, call: Call) -> None:
        term = self.term_at(call.site)
        if term and call.operator == "setitem":
            term, call = self._stored(term, call)
        if not term or not self.samples.reach(call.result):
            return
        made, earlier = call.result.serial >= call.start, self.uses.get(term)
        is_repeat = made and earlier and earlier[-1].value is call.result
        if is_repeat or not (made or call.operator):
            return
        use = Use(term, call.result, call.start, made)
        edges = self._record_operands(use, call)
        self.uses[term].append(use)
        for child in term.children:
            if child.label in self.dialect.vocabulary.lists:
                self._record_items(child, use, edges)

    def _record_operands(self, use: Use, call: Call) -> list[tuple[Value, int]]:
        """The result is the edges by which older values enter the call, but for those that a repeated operand took."""
        inside = self.trace.values[call.start : call.result.serial + 1]
        edges = [
            (value, position) for value in inside for position, arg in enumerate(value.args) if arg.serial < call.start
        ]
        for child, operand in self._operands(use, call, [value.args[position] for value, position in edges]):
            use.operands[child] = taken = self._operand_use(child, operand, call.start)
            if taken.made:
                continue
            taken.edges = [edge for edge in edges if edge[0].args[edge[1]] is operand]
            if call.operands.count(operand) > 1:
                del taken.edges[1:]
                edges = [edge for edge in edges if edge not in taken.edges]
        return edges

    def _operand_use(self, child: SourceTerm, operand: Value, time: int) -> Use:
        """The child's last use, if that made the operand or has not been taken yet; or else a new one."""
        if child.kind == "call" and operand.site == child.site and operand.args:
            self._record_unseen(child, operand)
        known = self.uses[child]
        is_last = known and known[-1].value is operand
        if not (is_last and (known[-1].made or known[-1].operands and not known[-1].edges)):
            known.append(Use(child, operand, time))
        return known[-1]

    def _record_unseen(self, term: SourceTerm, result: Value) -> None:
        """A call on lists, such as `Transpose[{x}]`, is in the trace only as the values that it made."""
        start = result.serial
        while start and self.trace.values[start - 1].site == result.site:
            start -= 1
        if not any(use.value is result for use in self.uses.get(term, ())):
            self._record(Call("", (), result, term.site, start))

    def _record_items(self, listed: SourceTerm, use: Use, edges: list[tuple[Value, int]]) -> None:
        """No call makes `{x}` or `[a, b]`: its items are stacked beforehand, or else go into the call as they are."""
        items = {value: item for item in listed.children if (value := self._argument(item, use))}
        stack, edges = [taker.args[position] for taker, position in edges], list(edges)
        for value in stack:
            if isinstance(value.op, _STACKING) and value not in items and value not in self.faulty.forward:
                stack += value.args
                edges += [(value, position) for position in range(len(value.args))]
        for value, item in items.items():
            taken: list[Edge] = [(taker, position) for taker, position in edges if taker.args[position] is value]
            if taken and item.kind in ("name", "index"):
                self.uses[item].append(Use(item, value, use.time, edges=taken))

    def _stored(self, target: SourceTerm, call: Call) -> tuple[SourceTerm | None, Call]:
        """`a[i] += b` is read, added and stored. If the store is built from `b` and not from the sum, it is the use."""
        statement, stored = target.assignment, call.operands[-1]
        if not statement or statement.label == "=" or stored in self.faulty.nodes:
            return statement if statement and statement.label == "=" else None, call._replace(operands=(None, stored))
        added = self.uses[statement].pop().operands.get(statement.children[1]) if self.uses[statement] else None
        return statement, call._replace(operands=(None, added.value if added else None))

    def _operands(self, use: Use, call: Call, taken: Sequence[Value]) -> Iterator[tuple[SourceTerm, Value]]:
        """The value of each child of a term. `taken` are the older values that the call used."""
        children: list[SourceTerm] = use.term.children
        operands: Sequence[Value | None] = call.operands
        if len(children) != len(operands):
            children = [child for child in children if child.kind not in ("other", "function") or child.label == "List"]
            children = [child for child in children if child.text != "self"]
            operands = [operand for operand in operands if operand]
        if not call.operator:
            operands = [self._argument(child, use) for child in children]
            arrays = {value for value in taken if not isinstance(value.op, Constant)}
            if len(children) == len(arrays) == 1:
                operands = list(arrays)
        return ((child, value) for child, value in zip(children, operands) if value and self.samples.reach(value))

    def _argument(self, child: SourceTerm, use: Use) -> Value | None:
        known = self.uses.get(child)
        return known[-1].value if known and known[-1].made else self.lookup(child.text, use)

    def _read_returns(self) -> None:
        """A name that a function returns as a gradient is used by no call."""
        if self.faulty.is_step:
            return
        for statement in (term for term in self.terms if term.kind == "return"):
            items = [
                item for each in statement.children for item in (each.children if each.kind == "other" else [each])
            ]
            keys = [item.text.strip("'\"") for item in items if item.label == "Constant"]
            # A framework's rule also returns None for each input that has no gradient, or one that is not asked for.
            has_gaps = "None" in keys or not keys and len(items) > len(self.faulty.roots)
            keys = [] if has_gaps else keys
            for position, item in enumerate(items[len(keys) :]):
                for index, rule in enumerate(self.faulty.problem.rules):
                    is_meant = keys[position : position + 1] == [rule.name] if keys else index == position or has_gaps
                    if is_meant:
                        self._record_return(item, index)

    def _record_return(self, item: SourceTerm, index: int) -> None:
        root = self.faulty.roots[index]
        use = Use(item, root, len(self.trace.values), edges=[(None, index)])
        known = [each for each in self.uses.get(item, ()) if each.value is root and not each.made]
        if known:
            use.operands = known[0].operands
        if known or item.kind == "name" and self.lookup(item.text, use) is root:
            self.uses[item] = [use]

    @cached_property
    def returned(self) -> list[SourceTerm]:
        """Each item of each `return`."""
        results = [each for term in self.terms if term.kind == "return" for each in term.children]
        return [item for each in results for item in (each.children if each.kind == "other" else [each])]

    def values_of(self, item: SourceTerm) -> list[Value]:
        """What a returned item was, in each call."""
        if item.kind != "name":
            return [use.value for use in self.uses.get(item, ())]
        return [binding.value for binding in self._last_bindings(item)]

    def _last_bindings(self, name: SourceTerm) -> list[Binding]:
        history = [(each.site.line, each) for each in self.names.history(name.text, name) if each.site]
        last = max((line for line, _ in history if line <= name.site.line), default=None)
        return [binding for line, binding in history if line == last]

    def _returned_names(self) -> Iterator[tuple[SourceTerm, list[Binding]]]:
        for item in (each for each in self.returned if each.kind == "name"):
            if function := item.function:
                given = (each for each in self._last_bindings(item) if not function.holds(each.value.site))
                yield item, [each for each in given if each.value not in self.faulty.forward]

    def _stored_names(self) -> Iterator[tuple[SourceTerm, list[Binding]]]:
        stores = [each for each in self.trace.bindings if each.value in self.faulty.nodes and each.value.shape]
        for term in (each for each in self.terms if each.label == "=" and each.children[1].kind == "name"):
            if term.children[0].kind != "other":  # In `x, w = cache`, the name holds neither array.
                yield term.children[1], [each for each in stores if term.holds(each.site)]

    def _read_handovers(self, handed: Iterator[tuple[SourceTerm, list[Binding]]]) -> None:
        """`return dout` and `deltas[k] = delta` record no call. Such a name is used by what later takes its value."""
        for name, bindings in (pair for pair in handed if pair[1] and not self.uses.get(pair[0])):
            twins = (each for each in (name.function or name.statement).walk() if each.text == name.text)
            direct = {edge for each in twins for use in self.uses.get(each, ()) for edge in use.edges}
            for (value, time), binding in {(each.value, each.time): each for each in bindings}.items():
                if edges := [edge for edge in self._edges_after(value, time) if edge not in direct]:
                    is_stored = name.assignment and time <= self.end
                    self.uses[name].append(
                        Use(name, value, time, edges=edges, stored_by=binding if is_stored else None)
                    )

    def _edges_after(self, value: Value, time: int) -> list[Edge]:
        """Where a value is taken from this time on. Nowhere, if the forward pass takes it too."""
        if any(each.serial >= time and value in each.args for each in self.faulty.forward):
            return []
        takers = (each for each in self.faulty.backward if each.serial >= time and value in each.args)
        return [(each, each.args.index(value)) for each in takers]

    def _read_strays(self) -> None:
        """Text that makes a stray input can be exchanged for other text, as a name can."""
        for use in (use for uses in self.uses.values() for use in uses if use.made and use.value in self.faulty.strays):
            use.made, use.edges = False, self._edges_after(use.value, use.time)

    def _read_assignments(self) -> None:
        """A right side such as a `Table` is no call. Its value is the one that was made within it and then named."""
        pairs = [term.children for term in self.terms if term.label == "=" and not self.uses.get(term.children[1])]
        for target, side in pairs:
            for value in (binding.value for binding in self.names.history(target.text, target)):
                if value.args and value in self.faulty.nodes and side.holds(value.site):
                    self.uses[side].append(Use(side, value, value.serial, made=True))

    def _read_signs(self) -> None:
        """Of an adaptive optimiser's update, only the sign is part of the rule."""
        for root in self.faulty.roots:
            term = self.term_at(root.site) if root.site and root.op == Apply(f.NEGATE) else None
            if term and term.label in ("+", "-", "+=", "-="):
                self.uses[term] = [
                    *(use for use in self.uses[term] if not use.operands),
                    Use(term, root, root.serial, True),
                ]

    def _follow_aliases(self) -> None:
        """In `db = dout` or `n = x.shape[0]` nothing is computed: the right side is used wherever the name is."""
        assigned: dict[tuple[SourceTerm | None, str], list[SourceTerm]] = defaultdict(list)
        for term in self.terms:
            if term.kind == "assign" and (target := term.children[0]).kind in ("name", "other"):
                for name in target.children or [target]:
                    is_alias = term.label == "=" and name is target
                    assigned[self.names.owner(term, name.text), name.text].append(
                        term.children[1] if is_alias else term
                    )
        for term, uses in list(self.uses.items()):
            sides = assigned[self.names.owner(term, term.text), term.text] if term.kind == "name" else []
            if len(sides) != 1 or (side := sides[0]).function is not term.function:
                continue
            known = self.uses[side]
            is_setting = side.kind == "number" and self.faulty.is_step
            is_plain = side.kind in ("name", "index", "number") or side.label in self.dialect.vocabulary.lookups
            if is_plain and not is_setting and not any(use.made for use in known):
                for use in (use for use in uses if use.edges):
                    binding = self.names.binding(term.text, term, use.time)
                    operands = known[-1].operands if known else {}
                    known.append(Use(side, use.value, (binding or use).time, False, use.edges, operands, binding))

    def name_of(self, value: Value) -> str | None:
        """The last name that a value had outside any helper that it was merely passed to."""
        names = [name for name in self.names.of.get(value, ()) if not re.match(r"[_#]", name) and value.name]
        targets = {use.term.parent.children[0].text for use in self.made.get(value, ()) if use.term.parent}
        return next((name for name in reversed(names) if name in targets), names[0] if names else None)

    def name_for(self, node: Node) -> str | None:
        names = (self.name_of(value) for value in self.names.of if self.faulty.nodes.get(value) is node)
        return next(filter(None, names), None) or self.faulty.model.names.get(node)

    @cached_property
    def made(self) -> dict[Value, list[Use]]:
        """The uses that made each value, the innermost first."""
        found = defaultdict(list)
        for use in sorted((use for uses in self.uses.values() for use in uses if use.made), key=lambda use: use.order):
            found[use.value].append(use)
        return dict(found)

    @cached_property
    def evaluated(self) -> dict[SourceTerm | None, list[SourceTerm]]:
        """The terms of each function that have a use."""
        found = defaultdict(list)
        for term in filter(self.uses.get, self.terms):
            found[term.function].append(term)
        return found

    @cached_property
    def constants(self) -> dict[str, float]:
        """Names that are given a number at the top level."""
        pairs = [term.children for tree in self.trees.values() for term in tree.children if term.label == "="]
        is_plain = re.compile(r"[\d.]+(e-?\d+)?").fullmatch
        return {name.text: float(value.text) for name, value in pairs if name.kind == "name" and is_plain(value.text)}

    @cached_property
    def numbers(self) -> dict[str, float]:
        """Names that were seen to hold a plain number."""
        held = ((term.text, use.value.op) for term, uses in self.uses.items() for use in uses if term.kind == "name")
        return {name: float(op.value) for name, op in held if isinstance(op, Constant) and op.value.is_number}

    @cached_property
    def decimals(self) -> list[float]:
        """The numbers with a decimal point that the step uses inline, such as a learning rate."""
        numbers = (term.text for term, uses in self.uses.items() if uses and term.kind == "number")
        return list(dict.fromkeys(float(text) for text in numbers if re.fullmatch(r"\d*\.\d+", text)))
