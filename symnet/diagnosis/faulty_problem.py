"""A faulty problem, with the values of its trace sorted into the forward and the backward pass."""

import operator
from collections import defaultdict
from functools import cached_property, reduce
from itertools import combinations

from symnet.kernel.claims import compared_part
from symnet.kernel.graph import functions as f
from symnet.kernel.graph.derivatives import adjoints
from symnet.kernel.graph.nodes import Node, node
from symnet.kernel.graph.operations import Apply, Broadcast, Constant, Leaf
from symnet.kernel.graph.tensor import walk
from symnet.kernel.trace.lift import Lifted
from symnet.kernel.trace.record import Value
from symnet.problem import Problem, WrittenGradient
from symnet.search import Judgement

MOVES = (Apply(f.ADD), Apply(f.SUBTRACT))
_MOST_SHARES = 4


class FaultyProblem:
    """`roots` are the written rules. `forward` holds what the loss or an output is computed from, and the `inputs`."""

    def __init__(self, problem: Problem, judgement: Judgement, lifted: Lifted) -> None:
        self.problem, self.judgement, self.model = problem, judgement, problem.model
        self.nodes, self.solution = dict(lifted.nodes), lifted.solution
        self.is_step = problem.kind == "step"
        self.weights = {rule.parameter for rule in problem.rules}
        self.inputs = set(filter(self._is_input, self.nodes))
        # A slope such as s(z) (1 - s(z)) computes the output again, and that is no part of the forward pass.
        used = walk([rule.value for rule in problem.rules if rule.value], self.inputs)
        firsts = {self.nodes[value]: value for value in sorted(used, key=lambda value: -value.serial)}
        again = {value for value in used if firsts[self.nodes[value]] is not value}
        again.update(rule.value for rule in problem.rules if rule.value)  # A rule may be a copy of the forward formula.
        # Nor is a part of a penalty that a rule computes again.
        if self.is_step and self.model.outputs:
            in_loss = {self.nodes[each] for each in self.nodes.keys() - used}.difference(walk(self.model.outputs))
            again.update(value for value in used if self.nodes[value] in in_loss)
        layers = (each for each in walk([self.model.loss]) if not self.weights.isdisjoint(each.args))
        results = {self.model.loss, *self.model.outputs, *layers}
        ends = [value for value, each in self.nodes.items() if each in results and value not in again]
        self.forward = {*walk(ends, self.inputs), *self.inputs}
        self.roots = [self._root(rule, rule.value) for rule in problem.rules if rule.value]
        self.trace = self.roots[0].trace
        self.adjoints = adjoints(self.model.loss, self.weights)
        self.true = [compared_part(self.adjoints[rule.parameter], rule.parameter) for rule in problem.rules]
        self.graph = walk(
            [self.model.loss, *self.adjoints.values(), *self.true, *self.nodes.values(), *problem.decay.values()]
        )
        self.backward = [value for value in walk(self.roots, self.forward) if value not in self.forward]
        self.backward.sort(key=lambda value: value.serial)

    @cached_property
    def feeds(self) -> dict[Value, set[int]]:
        """The rules that depend on each value."""
        feeds = defaultdict(set)
        for index, root in enumerate(self.roots):
            feeds[root].add(index)
        for value in reversed(self.backward):
            # A factor that the verdict leaves out, such as the norm of all gradients, passes nothing on.
            kept = [arg for arg in value.args if self.nodes[arg] is self.nodes[value]]
            for arg in kept or value.args:
                feeds[arg] |= feeds[value]
        return feeds

    @cached_property
    def partial_sums(self) -> list[Node]:
        """The gradient at a value that is read several times is a sum, which a program may add up in any order."""
        found = []
        for adjoint in dict.fromkeys(self.adjoints.values()):
            shares = [adjoint]
            while shares[0].op == Apply(f.ADD):
                shares[:1] = shares[0].args
            for count in range(2, len(shares)) if len(shares) <= _MOST_SHARES else ():
                found += [reduce(operator.add, some) for some in combinations(shares, count)]
        return found

    @cached_property
    def functions(self) -> set[str]:
        """Those that the loss or its gradients apply. Any other, such as `sign` for a ReLU's slope, is a trick."""
        return {"sqrt", *(each.function.name for each in walk([self.model.loss, *self.true]) if each.function)}

    @cached_property
    def thresholds(self) -> list[float]:
        """The numbers at which the forward pass has kinks."""
        kinks = [each for each in walk([self.model.loss]) if each.op in (Apply(f.MAXIMUM), Apply(f.MINIMUM))]
        bounds = [arg.op.value for each in kinks for arg in each.args if isinstance(arg.op, Constant)]
        return sorted({float(bound) for bound in bounds if bound.is_Rational})

    @cached_property
    def strays(self) -> set[Value]:
        """Arrays made anew for each step, which a wrong rule reads and the loss does not: a mask drawn again."""
        outcomes = zip(self.problem.rules, self.judgement.outcomes)
        read = set(walk(rule.written for rule, each in outcomes if each.verdict == "refuted"))
        unshared = read.difference(walk([self.model.loss]), self.weights)
        made = (each for each in self.inputs if self.is_step and each.shape and self.nodes[each] in unshared)
        fresh = (each for each in made if each.op not in MOVES and each.function is not f.WHERE)  # No running sum.
        return {each for each in fresh if sum(call.site == each.site for call in self.trace.calls) > 1}

    def _is_input(self, value: Value) -> bool:
        held, args = self.nodes[value], [self.nodes.get(arg) for arg in value.args]
        return None in args or isinstance(value.op, Leaf) or isinstance(held.op, Leaf) and held not in args

    def _root(self, rule: WrittenGradient, move: Value) -> Value:
        """A step as old minus new, even if the rule holds only the change: the update's sign may be the fault."""
        if not self.is_step:
            return move
        change = move.args[0] if isinstance(move.op, Broadcast) else move
        changes = [change, *change.args] if change.op == Apply(f.NEGATE) else [change]
        changes = [each for each in changes if each in self.nodes] or [move]
        for new in move.trace.values[changes[-1].serial :]:
            if new.op in MOVES and new.args[1] in changes and self.nodes.get(old := new.args[0]) is rule.parameter:
                self.nodes[new] = node(new.op, rule.parameter, self.nodes[new.args[1]])
                self.nodes[root := old - new] = rule.written
                self.inputs.discard(new)  # It is one if the program's loss is computed after the step.
                self.forward.discard(new)
                return root
        return move
