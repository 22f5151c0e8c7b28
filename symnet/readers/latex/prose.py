"""What the words around the formulas say of them. Words never refute a link, and any that help a proof are listed."""

import re
from collections.abc import Iterable, Iterator, Sequence

from symnet.readers.latex.passages import Passage
from symnet.readers.latex.section import Doubt

_KINDS = {
    "sigmoid": r"sigmoid|logistic (function|activation|unit|neuron|non-?linearity)",
    "tanh": r"tanh|hyperbolic tangent",
    "relu": r"(?<!leaky )relu|rectifie",
    "softmax": r"soft-?max",
    "one-hot": r"one[- ]hot|1-of-|one-of-",
    "simplex": r"(sums?|adds?)( up)? to (1|one|unity)|probability (vector|distribution)",
    "positive definite": r"positive[- ]definite",
    "symmetric": r"(?<![a-z-])symmetric",
    "restricted": r"orthogonal|orthonormal|diagonal|triangular|idempotent|(skew|anti)-?symmetric"
    r"|unit (vector|norm|length)"
    r"|(projection|rotation|permutation|stochastic|identity) matri|zero[- ]mean|mean (is )?zero|cent(re|ere)d",
}
_TOPICS = _KINDS | {
    "symmetric": r"(?<![a-z-])symmetric|covariance|positive[- ](semi-?)?definite|hessian",
    "identity": r"(?<![a-z-])linear (unit|output|activation|neuron)|is linear|identity (function|activation)",
    "rows": r"row[- ]vectors?|(are|as) rows",
    "implicit sums": r"einstein|summation convention|repeated ind|implicit(ly)? sum|sums? (is|are) impli",
    "one example": r"(single|one|per)[- ](training )?(example|sample|pattern|instance|point)|stochastic|online",
    "cases": r"diagonal|(two|both) cases|(same|different) ind",
    "condition": r"^\W*(if|when|whenever|unless|otherwise)\b|\bcase\b",
    "some inputs": r"\b(for|at|on|near|with(?! respect)|where|if|when|otherwise|else|case|only)\b|[=<>]",
    "penalty": r"penalt|regulari[sz]|weight decay",
    "cross-entropy": r"cross[- ]entropy|log[- ]loss",
    "squared error": r"squared?[- ](error|loss)|\bmse\b|quadratic (cost|loss)",
    "convolution": r"convol|cross[- ]correlat",
    "adjoints": r"adjoint|error signal",
    "differentials": r"differentials?\b",
    "another base": r"base[- ](2|two|10|ten)\b",
}
_HEDGE = re.compile(r"\b(any|such as|e\.g|example|not|non|arbitrary|if|when|or|like|often|usually|typically|may|can)\b")
_CAVEATS = {
    "something is left out": r"\b(drop|ignor|neglect|omit|discard|absorb)\w*|\bup to\b",
    "it is an approximation": r"\bapproximat|first[- ]order|\bfor (small|large)\b|\bin the limit\b|\broughly\b",
    "it is not the true derivative": r"straight[- ]through|surrogate|pseudo-|truncat|\bpretend"
    r"|\bstop\w* (the )?gradient|semi-?gradient",
    "its inputs are restricted": r"zero[- ]mean|mean (is )?zero|\bcent(re|er|red|ered) the|standardi[sz]ed|whitened",
    "it is about one point": r"\bat (the|a|this) (point|minimum|maximum|optimum|solution|start)|\bevaluat\w+ at\b",
    "it is shown as an error": r"\b(mistake\w*|wrong\w*|incorrect\w*|erroneous\w*|tempt\w+|na[iï]ve\w*|not true)\b",
    "it is one path's share": r"\bcontribution\b|\b(path|branch|route) (through|via)\b|\bdirect (path|effect|term)",
    "it is about another model": r"\binstead\b(?! of)",
}
_FIXED = re.compile(r"\b(as|is|held|kept|remains?) (an? )?(constant|fixed)\b|stop[- ]gradient|detach")
_OPTIMUM = re.compile(
    r"\b(set|setting|equat(e|ing)|requir\w+|want|need|solv\w+|solution|minim\w+|maxim\w+|optim\w+|extrem\w+|stationar\w+"
    r"|critical|conditions?|normal equations?|when(ever)?|if|converge\w*)\b"
)
_GRADIENT_IS = re.compile(r"\b(gradient|derivative|hessian|jacobian)s?\b[^,;]*\b(is|are)( given by)?\W*$")
_DENIAL = re.compile(r"\?|[, ]*((which|this|that) )?is (wrong|false|incorrect|not (true|right|correct))")
_GOES_ON = re.compile(r"\s*(times|plus|minus|multiplied by|divided by)\b")
_ENGLISH = re.compile(r"\b(the|of|and|is|are|we|to|with|for|that|then|so|let|where|if)\b")
_LETTERS_PER_ENGLISH_WORD = 100  # English has one of these in about 20 letters.
_OTHERWISE = re.compile(r"^\W*(and |but )?(otherwise|else)\W*$")
_DEPENDS = re.compile(r"\s*((is|are) (itself |themselves |both )?(a )?functions? of|depends? on)\s*")


def mentioned(passages: Iterable[Passage]) -> set[str]:
    """The topics that the prose mentions anywhere. Prose that is not English has the topic "another language"."""
    prose = " ".join(f"{each.before} {each.after}" for each in passages).lower()
    is_foreign = sum(map(str.isalpha, prose)) > _LETTERS_PER_ENGLISH_WORD * len(_ENGLISH.findall(prose))
    return topics_of(prose) | ({"another language"} if is_foreign else set())


def topics_of(prose: str) -> set[str]:
    return {topic for topic, pattern in _TOPICS.items() if re.search(pattern, prose)}


def said_of(passage: Passage, kinds: Sequence[str]) -> str | None:
    """The one of these kinds that the words beside an inline formula give it, if they do so plainly."""
    after = re.split(r",? (?:and|while|whereas) (?:the |let |an? )?[\w ]*$", passage.follow_up)[0]
    before = re.split(r"\b(?:and|while|whereas)\b", passage.lead_in)[-1]
    if re.match(r"\s*(is|are|be|denotes?|sums?|has|have)\b", before):  # That is about the formula before this one.
        before = ""
    describes = re.match(r"\s*,?\s*(is|are|be|denotes?|as|being|the|an?|which|sums?|has|have|symmetric)\b", after)
    for words in (after if describes else "", before):
        found = [kind for kind in kinds if kind in _KINDS and re.search(_KINDS[kind], words)]
        is_hedged = _HEDGE.search(words) or re.search(r"\b(if|when|any)\b", before)
        is_one = len(found) == 1 or found in (["one-hot", "simplex"], ["positive definite", "symmetric"])
        if is_one and (not is_hedged or found == ["restricted"]):
            return found[0]
    return None


def caveats(passage: Passage) -> Iterator[Doubt]:
    """Why the sentence that leads to an equation may not mean it to be exact."""
    for meaning, pattern in _CAVEATS.items():
        if found := re.search(pattern, passage.sentence):
            yield Doubt(f'the words "{found[0]}" before it may say that {meaning}', "skip")
    if found := _DENIAL.match(passage.after):
        yield Doubt(f'the "{found[0].strip(", ")}" after it may say that it is not claimed', "skip")
    if found := _GOES_ON.match(passage.after):
        yield Doubt(f'the "{found[1]}" after it may be part of the formula')


def is_other_case(passage: Passage) -> bool:
    return bool(_OTHERWISE.match(passage.lead_in))


def is_about_optimum(passage: Passage) -> bool:
    return bool(_OPTIMUM.search(f"{passage.before[-200:].lower()} {passage.sentence} {passage.follow_up}"))


def introduces_gradient(passage: Passage) -> bool:
    return bool(_GRADIENT_IS.search(passage.sentence))


def called(passage: Passage) -> str | None:
    """The noun in "the matrix $w$", or in "$a$ is a column vector"."""
    after = re.match(r"\s*(?:is|be) (?:an?|the) (\w+ )?(matrix|vector)\b", passage.follow_up)
    words = after or re.search(r"(\w+ )?\b(matrix|vector)\s*$", passage.lead_in)
    return words[2] if words and words[1] != "row " else None


def is_held_fixed(passage: Passage) -> bool:
    return bool(_FIXED.search(passage.follow_up))


def depends_on_next(passage: Passage) -> bool:
    return bool(_DEPENDS.fullmatch(passage.after))
