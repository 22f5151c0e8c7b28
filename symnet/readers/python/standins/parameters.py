"""What a parameter of a network's constructor or training function is for, going by its name."""

import re
from typing import Literal

from symnet.readers.python.modules.names import words

Role = Literal[
    "inputs", "targets", "pairs", "both", "held out", "result", "network",
    "layers", "hidden layers", "depth", "input size", "hidden size", "output size",
    "epochs", "batch", "rate", "penalty", "momentum", "dropout", "keep", "tolerance",
]  # fmt: skip

# Names are matched in lower case, without underscores and digits.
_COUNT = "(n|num|no|nb|numof|noof|numberof|number|size|dim)?"
_UNITS = "(layer)?(s|sizes?|dims?|dimensions?|nodes?|units?|neurons?|count|num|n|len|length)?"
_PART = "(train|training|test|val|valid|validation|dev|batch|set|true)?"
_SIZES: list[tuple[Role, str]] = [
    ("depth", "(n|num|no|numberof)(hidden)?layers|depth"),
    ("hidden layers", "hidden(layers?)?(sizes|dims)|hiddenlayers"),
    ("layers", "(layers?|net|nn|network)?(sizes|dims|dimensions|shape|structure|architecture|topology|layout)|layers"),
    ("layers", "layers?(size|list|nodes|units)|neurons|nodes|arch|size"),
    ("input size", f"{_COUNT}(in|input|feature|features){_UNITS}|n[xi]|d(in)?"),
    ("hidden size", f"{_COUNT}(hid|hidden){_UNITS}|nh|[hm]|hdim"),
    ("output size", f"{_COUNT}(out|output|class|classes|label|labels){_UNITS}|n[yo]|k|dout"),
]
_DATA: list[tuple[Role, str]] = [
    ("inputs", f"{_PART}{_PART}(x|xs|inputs?|features|images|samples){_PART}(data|list|vectors?|array)?"),
    ("targets", f"{_PART}{_PART}(y|ys|t|targets?|labels?|expected){_PART}(data|list|vectors?|array|outputs?)?"),
    ("targets", "(train|training)(set)?outputs?"),
    ("pairs", f"{_PART}(data|set|dataset|patterns|examples)"),
    ("held out", "test|val|valid|validation|dev"),
    ("result", "o|out|outputs?|y(hat|pred)|pred(ictions?)?"),
]
_SETTINGS: list[tuple[Role, str]] = [
    ("epochs", "(n|num|no|nb|max|numof|noof|numberof)?(training)?(epochs?|iters?|iterations?|passes|steps)(max)?"),
    ("batch", "(mini)?batch(size|sz)?|bs"),
    ("rate", "lr|l(earn|earning)?rate|eta|alpha|rate|step(size)?"),
    ("penalty", "l|la?mb?da?|lamb?|lambd|l(in|out|reg|lambda|penalty)|reg.*|.*reg|penalty|(weight)?decay|wd"),
    ("momentum", "momentum(factor|rate)?|mu"),
    ("dropout", "(p)?drop(out)?(rate|prob|p)?"),
    ("keep", "keepprob"),
    ("network", "n|nn|net|network|model"),
]


# Where the whole name says nothing, one of its words may, as in `p_X_training` or `layers_node_nums`.
_WORDS: list[tuple[Role, str]] = [
    ("inputs", "x"),
    ("targets", "y|targets?|labels"),
    ("epochs", "epochs?|iterations"),
    ("rate", "rate|eta|lr"),
    ("layers", "layers"),
    ("hidden layers", "hidden|neurons|nodes|units"),
    ("tolerance", "tol(erance)?|thresh(old)?"),
]


_PARTS = re.compile("train(ing)?|test(ing)?|val(id(ation)?)?(?!ue)", re.IGNORECASE)
_DATA_WORDS: list[tuple[Role, str]] = [
    ("inputs", "xs?|inputs?|features|im(age|g)s"),
    ("targets", "ys?|ts?|targets?|labels?|onehot|hot"),
]
_NO_DATA = re.compile(
    "[wbnd]|weights?|bias(es)?|grad|pred.*|hat|mean|std|min|max|num|no|nb|size|dims?|shape|count|len.*|width|height"
    "|nodes?|neurons?|units?|layers?|hidden|paths?|file.*|dir|names?|cols?|columns?|encoder|scaler|id?x|ind.*"
)


def role_of(name: str, in_constructor: bool) -> Role | None:
    """`inputs` is a size in `Network(inputs, hidden, outputs)`, and data in `train(inputs, targets)`."""
    tables = (_SIZES, _DATA, _SETTINGS) if in_constructor else (_DATA, _SETTINGS, _SIZES)
    word = re.sub(r"^nn_|[_\d]", "", name.lower())
    return next((role for table in tables for role, pattern in table if re.fullmatch(pattern, word)), None)


def is_held_out(name: str) -> bool:
    return bool(re.search("test|val|dev", name.lower()))


def data_role(name: str) -> Role | None:
    """That of a variable which holds examples, as `X_train_flat` does, and `x_mean` or `W_x` does not."""
    found = [word for word in words(_PARTS.sub("_", name)) if not word.isdigit()]
    if any(_NO_DATA.fullmatch(word) for word in found):
        return None
    roles = [role for word in found for role, pattern in _DATA_WORDS if re.fullmatch(pattern, word)]
    is_set = role_of(name, False) == "pairs" or not found and _PARTS.search(name) is not None
    return roles[-1] if roles else "pairs" if is_set else None


def role_by_words(name: str) -> Role | None:
    words = name.lower().split("_")
    return next((role for role, pattern in _WORDS if any(re.fullmatch(pattern, word) for word in words)), None)
