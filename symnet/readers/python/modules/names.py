"""What the names of functions and arguments say about their roles."""

import re
from collections.abc import Collection, Sequence

FORWARD = frozenset("forward forwards forw fwd fprop feedforward forwardprop".split())
BACKWARD = frozenset("backward backwards back bwd bprop backprop backpropagate backpropagation backwardprop".split())
GRADIENT = frozenset("grad grads gradient gradients prime derivative derivatives deriv".split())
LOSS = frozenset("loss cost objective entropy mse mae bce nll hinge huber".split())
SWITCH = re.compile(r"der(iv(e|ative)?)?|prime|grad(ient)?", re.IGNORECASE)  # As in `sigmoid(x, derivative=True)`.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_RUN_TOGETHER = re.compile("^(forward|backward|back(?=pass))(pass|step|propagat.*)$")
_UPSTREAM = re.compile(r"d(?!ata$|im$).+|[dg]|.*(grad|delta|upstream|error|diff).*|err.*|g[yz]")
_WEIGHT = re.compile(r"[wu]_?[a-z]{0,2}\d*|theta\d*|(weight|kernel|filter|embedding)s?\d*|.*_(weights?|w)")
_BIAS = re.compile(r"b_?[a-z]?\d*|bias(es)?\d*|gamma|beta|gain|.*_bias")
_TARGETS = (
    re.compile(r".*(true|truth|targ|label|actual|expected|one_?hot).*|gt"),
    re.compile("ts?"),
    re.compile("ys?"),
)
_OUTPUT = re.compile(r"[yahs]|out(put)?s?|act(ivat(ion|ed))?s?|sig(moid)?|probs?")
_PROBABILITY = re.compile(r"[pqa]|al|y|.*(prob|pred|hat|out).*")
_COUNT = re.compile(r"(n|num|n_?in|n_?out)(_.*)?|.*(size|dims?|features|units|neurons|channels|heads)")
_ACTIVATION = re.compile(r"(act(ivation)?)?_?(f|fn|func(tion)?)?")
_RATE = re.compile(r"lr|eta|alpha|.*rate|step_?size")
_PENALTY = re.compile(r"(.*_)?(l[12]|reg.*|lam(b|bd|bda)?_?|decay|wd|penalty)(_.*)?")


def words(name: str) -> list[str]:
    return [part for word in _WORD.findall(name) for part in _RUN_TOGETHER.sub(r"\1 \2", word.lower()).split()]


def is_upstream(name: str) -> bool:
    return bool(_UPSTREAM.fullmatch(name.lower()))


def is_weight(name: str) -> bool:
    return bool(_WEIGHT.fullmatch(name.lower()))


def is_bias(name: str) -> bool:
    """Or a gain: one number for each feature."""
    return bool(_BIAS.fullmatch(name.lower()))


def is_weight_gradient(name: str) -> bool:
    stem = re.sub(r"^(gradient|grad|dl_?d|d)_?|_?grad(ient)?$", "", name.lower())
    return is_weight(stem) or is_bias(stem)


def is_output(name: str) -> bool:
    return bool(_OUTPUT.fullmatch(name.lower()))


def may_be_probabilities(name: str) -> bool:
    return bool(_PROBABILITY.fullmatch(name.lower()))


def is_count(name: str) -> bool:
    return bool(_COUNT.fullmatch(name.lower()))


def is_activation(name: str) -> bool:
    return bool(_ACTIVATION.fullmatch(name.lower()))


def is_rate(name: str) -> bool:
    return bool(_RATE.fullmatch(name.lower()))


def is_derivative_of(name: str, function: str) -> bool:
    return name in (f"d{function}", f"d_{function}") or not GRADIENT.isdisjoint(words(name))


def is_penalty(name: str) -> bool:
    return bool(_PENALTY.fullmatch(name.lower()))


def is_training_flag(name: str) -> bool:
    return not {"train", "training"}.isdisjoint(words(name)) or name == "save_cache"


def is_mode_flag(name: str) -> bool:
    """One that can turn off the backward pass, or what it needs."""
    return is_training_flag(name) or not {"test", "inference", "eval", "predict", "frozen"}.isdisjoint(words(name))


def is_clearly_target(name: str) -> bool:
    return bool(_TARGETS[0].fullmatch(name.lower()))


def is_like_target(name: str) -> bool:
    return any(pattern.fullmatch(name.lower()) for pattern in _TARGETS)


def target_among(names: Sequence[str]) -> str | None:
    """`y` is the target beside `p`, and the prediction beside `t`."""
    return next((name for pattern in _TARGETS for name in names if pattern.fullmatch(name.lower())), None)


def differentiated(gradient: str, inputs: Collection[str]) -> str | None:
    """The input that a name such as `dW`, `grad_w` or `w_grad` is the gradient for. Case counts first."""
    for fold in (str, str.lower):
        for name in inputs:
            spellings = [prefix + name for prefix in ("d", "grad", "g", "dLd", "gradient")] + [name + "grad"]
            if fold(gradient.replace("_", "")) in (fold(each.replace("_", "")) for each in spellings):
                return name
    return None
