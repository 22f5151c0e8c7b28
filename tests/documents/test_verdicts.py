"""Plausible notes, and the verdict that each must get."""

import pytest

from symnet.checks.documents import check_text


def check(text):
    return check_text(text.replace("$. ", "$.\n").replace("∂", r"\partial ").replace("ℝ", r"\mathbb{R}"), "notes.tex")


SQUARE = r"Let $x \in ℝ^n$ and $A \in ℝ^{n \times n}$. "
LAYERS = r"$W^l \in ℝ^{n_l \times n_{l-1}}$, $z^l = W^l a^{l-1} + b^l$, $a^l = f(z^l)$, $\delta^l = ∂C / ∂z^l$. "
SOFTMAX = r"\[ p_i = \frac{e^{z_i}}{\sum_k e^{z_k}} \] "
LINEAR = r"$y_i = \sum_j W_{ij} x_j$ and $L = \frac12 \sum_i y_i^2$. "
CUBE = r"Let $f(x) = x^3$. "
BY_LABEL = r"$q = \begin{cases} p & y = 1 \\ 1 - p & \text{otherwise} \end{cases}$. "

# Each is proved with the first of its two pieces in place of `@`, and refuted with the second.
PAIRS = {
    "a square on a diagonal": (SQUARE + r"$a = \tanh x$. \[ ∂a / ∂x = \mathrm{diag}(1 - @^2) \]", "a", "x"),
    "a cross for an outer product": (SQUARE + r"$z = A x$, $L = z^T z$. \[ ∂L / ∂A = @ z \times x \]", "2", "3"),
    "a vector's square": (SQUARE + r"\[ \nabla_x (A x)^2 = @ A^T A x \]", "2", "3"),
    "a bias that goes with each row": (
        r"$X \in ℝ^{n \times d}$, $b \in ℝ^d$, $Y = X + b$. \[ ∂L / ∂b = @ \mathbf{1}^T ∂L / ∂Y \]",
        "",
        "2",
    ),
    "a letter for times": (r"$y = w^2 v$. \[ ∂y / ∂w = @ \text{ x } w \text{ x } v \]", "2", "3"),
    "a power after a bracket": (r"$a = 2 w$, $b = 3 w$. \[ \frac{d}{dw} \left[ a (b)^2 \right] = @ w^2 \]", "54", "55"),
    "a derivative at its own variable": (r"$L = w^3$. \[ \frac{∂L}{∂w}(w) = @ w^2 \]", "3", "2"),
    "a derivative at a point": (CUBE + r"\[ \frac{df}{dx}(2 a)^2 = @ a^4 \]", "144", "36"),
    "a derivative at several variables": (r"$g(x, y) = x^2 y$. \[ \frac{∂g}{∂x}(x, y) = @ x y \]", "2", "3"),
    "an error called e": (r"$e = w - t$, $E = \frac12 (e)^2$. \[ ∂E / ∂w = @ e \]", "", "2"),
    "cases by a label": (
        BY_LABEL + r"$y \in \{0, 1\}$. \[ ∂q / ∂p = @ [y = 1] - 1 \]",
        "2",
        "3",
    ),
    "a column by its number": (
        r"$X \in ℝ^{n \times 3}$, $u = X_{:,2}$, $L = w u^T u$. \[ ∂L / ∂w = u^T X_{:,@} \]",
        "2",
        "3",
    ),
    "a function in brackets": (CUBE + r"\[ (\nabla f)(x) = @ x^2 \]", "3", "2"),
    "a factor after a derivative": (
        r"$\sigma(x) = \tanh x$, $a = \sigma(z)$, $z = w x + b$. \[ ∂a / ∂@ = \frac{∂\sigma}{∂z} (x) \]",
        "w",
        "b",
    ),
    "a number after a derivative's sign": (r"\[ \frac{d}{dx} \frac12 (x - y)^2 = @ (x - y) \]", "", "2"),
    "a condition before a colon": (SOFTMAX + r"\[ i \ne j : ∂p_i / ∂z_j = @ p_i p_j \]", "-", ""),
    "a condition after for all": (SOFTMAX + r"\[ ∂p_i / ∂z_j = @ p_i p_j \quad \forall j \ne i \]", "-", ""),
    "the softmax of an entry": (
        r"$z \in ℝ^n$, $p_i = \mathrm{softmax}(z_i)$. \[ ∂p_i / ∂z_j = p_i (\delta_{ij} @ p_j) \]",
        "-",
        "+",
    ),
    "a bracket after a logarithm": (r"$a = e^z$. \[ \frac{d}{dz} \log a (1 + a) = @ + a / (1 + a) \]", "1", "2"),
    "a decimal": (r"$y = 1.6 x^2$. \[ dy/dx = @ x \]", "3.2", "3.3"),
    "a plain 1 for ones": (r"$z \in ℝ^n$. \[ \nabla_z (1^T z)^2 = @ (1^T z) 1 \]", "2", "3"),
    "the derivative of a whole sum": (r"$z = w x + b$. \[ ∂z / ∂w = \frac{∂}{∂w} w x + b = @ \]", "x", "w"),
    "a prime after a layer": (
        r"$z \in ℝ^n$, $a = g^{[1]}(z)$, $L = a^T a$. \[ ∂L / ∂z = @ a \odot g^{[1]\prime}(z) \]",
        "2",
        "3",
    ),
    "NumPy's brackets after a layer": (
        r"$Z_i[r, 0] = \sum_k W_i[r, k] Z_{i-1}[k, 0]$. \[ \frac{∂Z_i[r, 0]}{∂W_i[r, k]} = @ Z_{i-1}[k, 0] \]",
        "",
        "2",
    ),
    "a layer that no definition ties to the next": (
        r"$L = (a^{(k)})^2 a^{(k+1)}$. \[ ∂L / ∂a^{(k)} = @ a^{(k)} a^{(k+1)} \]",
        "2",
        "3",
    ),
    "a delta for each letter": (
        r"$z_j = \tanh a_j$, $y_k = \sum_j w_{kj} z_j$, $E = \sum_k y_k^2$, $\delta_k = ∂E / ∂y_k$. "
        r"$\delta_j = ∂E / ∂a_j$. \[ \delta_j = (1 @ z_j^2) \sum_k w_{kj} \delta_k \]",
        "-",
        "+",
    ),
    "a warning": (r"$L = a^2 b$. \[ ∂L / ∂a \neq b \] \[ ∂L / ∂a = @ a b \]", "2", "3"),
    "a comparison that is skipped": ("$L = a^2 b$. % symnet: skip\n" + r"\[ a < b \] \[ ∂L / ∂a = @ a b \]", "2", "3"),
    "any function at two points": (r"$F(x) = \ell(x, y)$. \[ \frac{d}{da} F(a) = \frac{d}{d@} F(@) \]", "a", "b"),
    "a sum over ℓ": (r"$u_i = \sum_\ell w_{i\ell} o_\ell$. \[ \frac{∂u_i}{∂w_{i\ell}} = @ o_\ell \]", "", "2"),
    "two names for one formula": (r"$y = a = w x$, $L = y^2$. \[ ∂L / ∂w = @ a x \]", "2", "3"),
    "a primed update": (r"$L = w^2$. \[ (w)' = w - \eta \frac{∂L}{∂w} \] \[ ∂L / ∂w = @ w \]", "2", "3"),
    "a transposition": (SQUARE + r"$y = A x$, $L = y^T y$. \[ ∂L / ∂x = 2 @ y \]", "A^T", "A"),
    "a general layer": (LAYERS + r"\[ \delta^l = ((W^{l+1})^T \delta^{l+1}) \odot f'(@) \]", "z^l", "a^l"),
    "an outer product after a name": (LAYERS + r"\[ \nabla_{W^l} C = \delta^l (@)^T \]", "a^{l-1}", "a^l"),
    "the other case": (
        SOFTMAX + r"If $i = j$, $∂p_i / ∂z_j = p_i - p_i^2$. Otherwise $∂p_i / ∂z_j = @ p_i p_j$",
        "-",
        "",
    ),
    "a case in French": (SOFTMAX + r"Si $i \neq j$ : \[ \frac{∂p_i}{∂z_j} = @ p_i p_j \]", "-", ""),
    "a full stop between factors": (r"$L = (a b)^2$. \[ ∂L / ∂a = 2 (a b).@ \]", "b", "a"),
    "MATLAB's signs": (r"$z \in ℝ^n$, $a = \tanh z$, $L = a^T a$. \[ ∂L / ∂z = 2 a .* (1 @ a.^2) \]", "-", "+"),
    "equations side by side": (r"$L = a b$. \[ ∂L / ∂a = b \hspace{1cm} ∂L / ∂b = @ \ \ (3) \]", "a", "b"),
    "an iteration": (
        r"$v_j(n) = \sum_i w_{ji}(n) x_i(n)$, $E(n) = \sum_j v_j^2(n)$. \[ ∂E(n) / ∂w_{ji}(n) = @ v_j(n) x_i(n) \]",
        "2",
        "3",
    ),
    "a row as in NumPy": (
        SQUARE + r"$L = \sum_i (A[i, :] x)^2$. \[ ∂L / ∂x = @ \sum_i A_{i,:}^T A_{i,:} x \]",
        "2",
        "3",
    ),
    "ranges as in Python": (r"$z \in ℝ^{2m}$, $a = z_{0:m}$, $b = z_{m:2m}$, $L = a^T b$. \[ ∂L / ∂a = @ \]", "b", "a"),
    "a largest entry": (r"$m = \max_j z_j$, $L = \log \sum_j e^{z_j - m} + m$. \[ \sum_i ∂L / ∂z_i = @ \]", "1", "2"),
    "numbers in names": (r"$z1 = w1 x$, $z2 = w2 z1$, $L = z2^2$. \[ ∂L / ∂x = 2 z2 \, w1 \, @ \]", "w2", "w1"),
    "another name for a value": (r"$a = w x$, $y = a$, $L = a^2$. \[ ∂L / ∂y = @ y \]", "2", "3"),
    "a value called l": (r"$l = y - t$, $L = l^2 + y$. \[ ∂L / ∂y = @ l + 1 \]", "2", "3"),
    "a gradient written out": (
        r"$x \in ℝ^n$, $f = x^T x$. \[ ∂f / ∂x = (\frac{∂f}{∂x_1}, \dots, \frac{∂f}{∂x_n}) \] \[ ∂f / ∂x = @ x \]",
        "2",
        "3",
    ),
    "a value called k": (SQUARE + r"$k = A x$, $L = x^T k$. \[ ∂L / ∂x = k + @ x \]", "A^T", "A"),
    "a matrix and its entries": (LINEAR + r"Let $w_{ij} = W_{ij}$. \[ ∂L / ∂w_{ij} = y_i @ \]", "x_j", "y_i x_j"),
    "a name for a result": (r"$y = w x$, $L = y^2$. \[ ∂L / ∂y = 2 y = \zeta \] \[ ∂L / ∂w = \zeta @ \]", "x", "w"),
    "a case": (SOFTMAX + r"If $i \neq j$: \[ \frac{∂p_i}{∂z_j} = @ p_i p_j \]", "-", ""),
    "a total derivative": (r"$u = x^2$, $f = x u$. \[ \frac{df}{dx} = @ \]", "3 u", "u"),
    "partial beside total": (r"$u = w^2$, $L = w u$. \[ dL/dw = \frac{∂L}{∂w} + @ \frac{∂L}{∂u} \]", "2 w", "w"),
    "a symmetric matrix": (SQUARE + r"As $A = A^T$, \[ \nabla_x (x^T A x) = @ A x \]", "2", "3"),
    "targets that sum to 1": (
        SOFTMAX + r"$C = -\sum_i q_i \log p_i$, $\sum_i q_i = 1$. \[ ∂C / ∂z_i = p_i @ q_i \]",
        "-",
        "+",
    ),
    "a binary target": (
        r"$y \in \{0, 1\}$, $L = (y - p)^2$. \[ ∂L / ∂p = -2 (y (1 - p) @ (1 - y) p) \]",
        "-",
        "+",
    ),
    "a function given in passing": (r"$p = s(z) = \frac{1}{1 + e^{-z}}$. \[ dp/dz = p (1 @ p) \]", "-", "+"),
    "a function with no argument": (r"$a = g(z)$, $C = a^2$. \[ ∂C / ∂z = @ a \frac{∂g}{∂z} \]", "2", "3"),
    "gradients with a d": (r"$X \in ℝ^{n \times d}$, $W \in ℝ^{d \times d}$, $Y = X W$. \[ dX = dY @ \]", "W^T", "W"),
    "gradients with a bar": (r"$y = w x$, $L = y^2$, $\bar y = ∂L / ∂y$. \[ \bar w = \bar y @ \]", "x", "w"),
    "a Hessian": (SQUARE + r"$f(x) = \|A x\|^2$. \[ \nabla^2 f = 2 @ \]", "A^T A", "A A^T"),
    "a deviation and its square": (
        r"$\ell = \log \sigma^2$. \[ ∂\ell / ∂\sigma^2 = 1 / \sigma^2 \] \[ ∂\ell / ∂\sigma = @ / \sigma \]",
        "2",
        "1",
    ),
    "a size that is a number": (
        r"$\mu = \frac{1}{10} \sum_{i=1}^{10} x_i$, $L = \sum_i (x_i - \mu)^2$. \[ ∂L / ∂x_i = 2 (x_i @ \mu) \]",
        "-",
        "+",
    ),
    "a sum over time": (
        r"$s_t = w s_{t-1} + x_t$, $L = \sum_{t=1}^T s_t^2$. \[ ∂L / ∂w = \sum_{t=1}^T \frac{∂L}{∂s_t} @ \]",
        "s_{t-1}",
        "s_t",
    ),
    "a name in the loss alone": (r"$y = w x$, $J = y^2 + \lambda w^2$. \[ ∂J / ∂y = @ y \]", "2", "3"),
    "a row that goes on": (r"$f = x^3 + x^2$. \begin{align} df/dx &= 3 x^2 \\ &{} + @ x \end{align}", "2", "3"),
    "a reason between rows": (
        r"$f = x^2$. \begin{align} df/dx &= x + x \\ &\text{from } f \text{: add up} \\ &= @ x \end{align}",
        "2",
        "3",
    ),
    "a sign between formulas": (r"$L = z^2$. So $∂L / ∂z$ = $@ z$", "2", "3"),
    "a loss and its terms": (r"$L_i = (w x_i)^2$, $L = \sum_i L_i$. \[ ∂L / ∂w = @ \sum_i w x_i^2 \]", "2", "3"),
    "a log-likelihood": (r"$\log L(p) = k \log p$. \[ \frac{d}{dp} \log L(p) = @ \]", "k / p", "k p"),
    "a size called d": (r"$r = \frac1d \sum_{k=1}^d x_k^2$. \[ ∂r / ∂x_j = \frac{@ x_j}{d \, r} r \]", "2", "3"),
    "vectors with an index": (
        r"$J = \sum_{n=1}^N \sum_{k=1}^K \|x_n - u_k\|^2$. \[ ∂J / ∂u_k = @ \sum_n (u_k - x_n) \]",
        "2",
        "3",
    ),
    "unusual indices": (r"$p_a = e^{h_a} / \sum_b e^{h_b}$. \[ ∂p_a / ∂h_c = p_a (1[a = c] - @) \]", "p_c", "p_a"),
    "both cases": (
        SOFTMAX
        + r"Two cases: \[ ∂p_i / ∂z_j = \begin{cases} p_i - p_i^2 & i = j \\ @ p_i p_j & i \ne j \end{cases} \]",
        "-",
        "",
    ),
    "a system": (r"$f = x y$. \[ \begin{cases} ∂f / ∂x = y \\ ∂f / ∂y = @ \end{cases} \]", "x", "y"),
    "a system after a brace": (
        r"$f = x y$. \[ \left\{ \begin{aligned} ∂f / ∂y &= @ \end{aligned} \right. \]",
        "x",
        "y",
    ),
    "a loss of another name": (r"$z = w a$, $dz = ∂F / ∂z$. \[ dw = dz @ \]", "a", "w"),
    "a base": (r"\[ \frac{d}{dx} \log_2 x = \frac{1}{x @} \]", r"\ln 2", ""),
    "an array that is written out": (SQUARE + r"$x = (x_1, \dots, x_n)^T$. \[ \nabla_x (x^T x) = @ x \]", "2", "3"),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_a_true_link_is_proved_and_a_false_one_is_refuted(kind):
    text, right, wrong = PAIRS[kind]
    assert [check(text.replace("@", each)).verdict for each in (right, wrong)] == ["proved", "refuted"]


# Each follows a true link. With its second piece it is false, but may be no claim.
SO_FAR = r"$z = w x$, $L = z^2$, $f(u, v) = u v$. So $∂L / ∂z = 2 z$. "
DOUBTFUL = {
    "a derivative that is zero": (r"\[ ∂(z - w x @) / ∂w = 0 \]", "", "+ w"),
    "a gradient with a d": (r"\[ dz = @ z \]", "2", "3"),
    "a delta": (r"\[ \delta = @ z \]", "2", "3"),
    "a labelled gradient": (r"\[ g_w = @ z x \]", "2", "3"),
    "primes": (r"\[ L'' = @ w^2 \]", "2", "3"),
    "a brace": (r"\[ ∂L / ∂w = \underbrace{∂L / ∂z}_{@ z} x \]", "2", "3"),
    "a subscript": (r"\[ f_u = @ \]", "v", "u"),
    "a word between formulas": (r"And $∂L / ∂w$ is $@ z x$.", "2", "3"),
    "an update that is worked out": (r"\[ w := w - \eta ∂L / ∂w \] \[ w := w @ 2 \eta z x \]", "-", "+"),
    "a matrix in lower case": (r"For a matrix $m$, let $y = m a$. \[ ∂y / ∂a = @ \]", "m", "m^T"),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_what_looks_like_a_claim_does_not_pass_unseen(kind):
    text, right, wrong = DOUBTFUL[kind]
    assert [check(SO_FAR + text.replace("@", each)).verdict for each in (right, wrong)] == ["proved", "unknown"]


# Each is refuted without the words, and with them may be what its author meant.
NARROWED = {
    "a condition in its row": (SOFTMAX + r"\[ @ ∂p_i / ∂z_j = -p_i p_j \]", r"\forall j \ne i, \quad"),
    "a condition on its sign": (SOFTMAX + r"\[ ∂p_i / ∂z_j \overset{@}{=} p_i (1 - p_j) \]", "i = j"),
    "a remark in its row": (r"$h = \max(0, z)$. \[ ∂h / ∂z = 1 @ \]", r"\quad \text{(on the right)}"),
    "a set of inputs": (r"$h = |z|$. \[ ∂h / ∂z = 1 @ \]", r"\quad \forall z \in (0, 1)"),
    "a colon": (r"$y = x^2$. \[ dy/dx = 4 x @ \]", ": 2"),
    "a property": (SQUARE + r"@ $L = \|A x\|^2$. \[ \nabla_x L = 2 x \]", "Let $A$ be orthogonal."),
    "a factor": (r"$L = (y - t)^2$. @ \[ ∂L / ∂y = y - t \]", "Dropping the factor,"),
    "a stopped gradient": (r"$y = r + w u$ @. $L = (y - w s)^2$. \[ ∂L / ∂w = 2 (w s - y) s \]", "is held fixed"),
    "another model": (r"$a = 1 / (1 + e^{-z})$. @ \[ da/dz = 1 - a^2 \]", "With tanh we get instead"),
    "another activation": (r"$a = \tanh z$. @ \[ da/dz = 1[z > 0] \]", "For ReLU,"),
    "an error on show": (r"$y = x^2$. @ \[ dy/dx = x \]", "A common mistake is"),
    "one example": (r"$L = \frac1m \sum_{i=1}^m (w + x_i)^2$. @ \[ ∂L / ∂w = 2 (w + x_i) \]", "For a single example,"),
    "one case": (SOFTMAX + r"@ \[ \frac{∂p_i}{∂z_j} = -p_i p_j \]", "Off the diagonal,"),
    "one side of a kink": (r"$a = \max(0, z)$, $L = w a$. @ \[ ∂L / ∂z = w \]", "For an active unit,"),
    "a case in the prose": (SOFTMAX + r"@ \[ \frac{∂p_i}{∂z_j} = p_i (1 - p_i) \]", "Cuando coinciden:"),
    "a sum that is split": (
        SOFTMAX + r"@ \[ \frac{∂p_i}{∂z_j} = -p_i p_j \]",
        r"\[ \sum_i p_i = p_j + \sum_{i \ne j} p_i \]",
    ),
    "particular numbers": (r"$L = w^2$. @ \[ ∂L / ∂w = 2 \cdot 3 \]", "With w = 3,"),
    "one path": (r"$u = x^2$, $L = u + x$. @ \[ ∂L / ∂x = 2 x \]", "The first term's contribution is"),
    "a linear unit": (r"$a = g(z)$, $L = a^2$. @ \[ ∂L / ∂z = 2 a \]", "The output unit is linear."),
    "a penalty": (r"$a = w x$. @ \[ ∂L / ∂w = \frac{∂L}{∂a} x + 2 w \]", "There is weight decay too."),
    "a second meaning": (r"$L = w^2 + w$. @ \[ ∂L / ∂w = 4 w + 2 \]", "Now $L = L + L$."),
    "a gradient that is stopped": (r"$y = w u$, $L = y w$. @ \[ ∂L / ∂w = y \]", "We stop the gradient there, so"),
    "centred inputs": (r"$L = \sum_i (b + x_i)^2$. @ \[ ∂L / ∂b = 2 b \]", "The inputs have zero mean, so"),
    "a reused letter": (r"$y = w x$. @ $L = (y - w)^2$. \[ ∂L / ∂w = 2 (w - y) \]", "So $dy/dx = w$."),
}


@pytest.mark.parametrize("kind", NARROWED)
def test_words_that_narrow_a_claim_keep_it_from_being_refuted(kind):
    text, words = NARROWED[kind]
    assert [check(text.replace("@", each)).verdict for each in ("", words)] == ["refuted", "unknown"]


@pytest.mark.parametrize(
    "text",
    [
        LINEAR + r"\[ ∂L / ∂x_j = y_i W_{ij} \]",
        r"$x$ is a function of $t$, and $f = x t$. \[ df/dt = x \]",
        r"$z \in ℝ^k$, $y = g(z)$, where $g$ is the softmax. $L = \|y\|^2$. \[ ∂L / ∂z = 2 y \odot g'(z) \]",
        r"$z = w x$, $L = z^2$, $\delta = 3 z$. \[ ∂L / ∂z = 2 z \]",
        r"$A \in ℝ^{n \times n}$ is symmetric, $B \in ℝ^{n \times n}$, $x \in ℝ^n$. \[ \nabla_x (x^T B x) = 2 B x \]",
        r"$L = \log p$. All logarithms are to base 2. \[ dL/dp = 1 / p \]",
        r"$J = E[w x^2]$. \[ ∂J / ∂w = x E[x] \]",
        r"$L = x^2$. \[ ∂L / ∂y = x - x \]",
        r"$L = a b$. \[ ∂L / ∂a = b \quad a \]",
        r"$L = a b$. \[ ∂L / ∂a = b, + a \]",
        r"$L = a b$. So $∂L / ∂a = b$ + $a$",
        SOFTMAX + r"If $i = j$, $∂p_i / ∂z_j = p_i - p_i^2$. In general, $∂p_i / ∂z_j = p_i (1 - p_j)$",
        r"$a = u x$, $b = v x$. \[ ∂L / ∂u = x \frac{∂L}{∂a} \] \[ ∂L / ∂x = v \frac{∂L}{∂b} \]",
        r"$L = x^2$. So $∂L / ∂x = 2 x$. \begin{mine} ∂L / ∂x = x \end{mine}",
        r"$L = x^2$. So $∂L / ∂x = 2 x$. \[ [∂L / ∂x = x] \]",
        r"$L = x^2$. So $∂L / ∂x = 2 x$. The gradient is $q = x$.",
        BY_LABEL + r"\[ ∂q / ∂p = -1 \]",
    ],
)
def test_what_holds_only_in_a_reading_that_the_text_does_not_bear_is_not_proved(text):
    assert check(text).verdict == "unknown"


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + r"$y = x + A x$. \[ ∂y / ∂x = 1 + A \]",
        SQUARE + r"$y = A x$, $L = y^T y$. \[ ∂L / ∂x = 2 y^T A \] \[ ∂L / ∂A = 2 y x^T \]",
        SQUARE + r"$Y = A A$. \[ dY = A dA + dA A = 2 A dA - A dA + dA A \] \[ \nabla_x (x^T x) = 2 x \]",
        r"$J = -Y \log \frac{\exp(Z)}{1^T \exp(Z)} = -Y Z + \log(1^T \exp(Z))$",
        SQUARE + r"$y = A x$, $L = y^T y$. \[ ∂L / ∂A = x \otimes (2 y) \]",
        SQUARE + r"$z = A x$. \[ \frac{∂z_j}{∂A_{ji}} = \frac{∂}{∂A_{ji}} (A x) \]",
        r"$y = 3 x^2$. \[ dy/dx = 3.2x \]",
        r"$y = \frac12 x^2$. \[ dy/dx = \frac12.2x \]",
        r"$f(x) = 2 x + 1$. \[ f^{-1}(y) = (y - 1) / 2 \]",
        r"$f(x) = 2 x$, $g(x) = x^3$. \[ (f \circ g)(x) = 2 x^3 \]",
        r"$y = \max(0, z)$. \[ ∂y / ∂z = H(z) \]",
        r"$F(x) = h(x, y)$. \[ F(a) = F(b) \]",
        r"$L = w^2$. \[ w^{new} = w^{old} - \eta \frac{∂L}{∂w} = w^{old} - 2 \eta w^{old} \]",
        r"$f(x) = e^x$. \[ f(x + h) = f(x) + h f'(x) + O(h^2) \]",
        r"$L = a^2 + b^2$. \[ ∂L / ∂a = 2 a + \cancel{2 b} \]",
        r"$L = w^2$. \[ ∂L / ∂w = 2 w \, (3) \]",
        r"\[ L = w^2 \quad (A) \] \[ ∂L / ∂w = 2 w \]",
        r"$L = a b$. \[ ∂L / ∂a = b. ∂L / ∂b = a \]",
        r"$k = 2$, $L = k w$. \[ ∂L / ∂w = 2 w / w \]",
        "$L = a b$. \\[ ∂L / ∂a = b \n ∂L / ∂b = a \\]",
        r"$a = \max(0, z)$. If the unit is active, \[ ∂a / ∂z = 1 \]",
        r"$a = g(z)$, $C = (a - y)^2$. \[ ∂C / ∂z = 2 (a - y) \frac{∂h}{∂z} \]",
        r"$h = \max(0, z)$. \[ \frac{∂h}{∂z}(2) = 1 \]",
        r"$h = \max(0, z)$. \[ ∂h / ∂z = 1_{(0, \infty)}(z) \]",
        r"$p = \mathrm{softmax}(z)$, $L = -\log p_y$. \[ ∂L / ∂z_i = p_i - y_i \]",
        r"$p_i = \mathrm{softmax}(z_i)$. \[ ∂p_i / ∂z_j = 0 \cdot p_i \quad (i \ne j) \]",
    ],
)
def test_another_convention_is_not_refuted(text):
    assert check(text).verdict == "unknown"


@pytest.mark.parametrize("chain", ["∂L / ∂w = 2 w = 0", "0 = ∂L / ∂w = 2 w"])
def test_a_derivative_that_is_set_to_zero_is_no_claim(chain):
    report = check(rf"$L = w^2$. At the minimum, \[ {chain} \]")
    assert [part.verdict for part in report.parts] == ["proved"]


@pytest.mark.parametrize(
    "text",
    [
        r"$x_j = \sum_i y_i w_{ji}$, $y_j = f(x_j)$, $E = \sum_j y_j^2$. \[ ∂E / ∂w_{ji} = @ y_j f'(x_j) y_i \]",
        r"$z = w x$, $a = f(z)$. \[ ∂\lambda / ∂w = \frac{@}{2} \frac{∂\lambda}{∂z} x \]",
        SQUARE + r"$L = \|A x\|^2$. \[ \nabla_x L = @ A'(A x) \]",
    ],
    ids=["layers that letters tell apart", "a loss that is only differentiated", "a prime before a bracket"],
)
def test_a_reading_that_is_only_supposed_proves_but_does_not_refute(text):
    assert [check(text.replace("@", each)).verdict for each in "23"] == ["proved", "unknown"]


def test_an_example_may_be_an_entry_of_the_vector_of_its_name():
    text = r"$y \in ℝ^n$, $w \in ℝ$, $L = \sum_{i=1}^n (w - y^{(i)})^2$. \[ ∂L / ∂y = 2 (y - w) \]"
    assert check(text).verdict == "proved"


def test_a_sum_is_implied_where_the_text_says_so():
    assert check(LINEAR + r"Repeated indices are summed. \[ ∂L / ∂x_j = y_i W_{ij} \]").verdict == "proved"


@pytest.mark.parametrize(
    "text",
    [
        r"$a = s(z)$. \[ da/dz = a (1 - a) \]",
        SOFTMAX + r"$L = -\sum_i y_i \log p_i$. \[ ∂L / ∂z_i = p_i - y_i \]",
        SQUARE + r"$y = A x$. \[ ∂y / ∂x = A^T \]",
        r"$z^l = W^l a^{l-1}$, $a^l = f(z^l)$, $\delta^l = ((W^{l+1})^T \delta^{l+1}) \odot f'(z^l)$."
        r"\[ ∂C / ∂W^l = \delta^l (a^{l-1})^T \]",
    ],
)
def test_the_declaration_that_is_offered_settles_the_link(text):
    report = check(text)
    cure = report.findings[0].message.rpartition("add `")[2].rstrip("`")
    assert (report.verdict, check(f"{cure}\n{text}").verdict) == ("unknown", "proved")


def test_one_fault_is_one_link_with_its_line_and_a_counterexample():
    rows = [r"$y = w x$, $L = y^2$, $\delta = ∂L / ∂y$.", r"\[ \delta = y \]", r"\[ ∂L / ∂w = \delta x \]"]
    report = check("\n".join(rows))
    assert [(part.line, part.verdict) for part in report.parts] == [(2, "refuted"), (3, "proved")]
    assert report.counterexample["true"] == pytest.approx(2 * report.counterexample["claimed"]) != 0


def test_a_check_that_runs_out_of_time_refutes_nothing():
    report = check_text(r"$f = x^2$, $\frac{df}{dx} = x$", "notes.tex", seconds=0)
    assert report.verdict == "unknown" and "--time-limit" in report.parts[0].message


def test_the_chain_rule_holds_for_any_function_of_several_numbers():
    text = r"$y = f(x)$, $z = g(x)$, $w = h(y, z)$. \[ \frac{dw}{dx} = \frac{∂w}{∂y} f'(x) + \frac{∂w}{∂z} @'(x) \]"
    assert [check(text.replace("@", each)).verdict for each in "gf"] == ["proved", "unknown"]


def test_a_declared_definition_overrules_the_text_for_proofs_alone():
    text = "% symnet: $L = w^2$\n" + r"$L = \int w$. \[ ∂L / ∂w = 2 w \] \[ ∂L / ∂w = 3 w \]"
    assert [part.verdict for part in check(text).parts] == ["unknown", "proved", "unknown"]


def test_an_index_too_many_spoils_only_its_own_link():
    text = SQUARE + r"$y = A x$. \[ \frac{∂y_i}{∂x_{jk}} = A_{ij} \] \[ \frac{∂y_i}{∂x_j} = A_{ij} \]"
    assert [part.verdict for part in check(text).parts] == ["unknown", "proved"]


def test_a_value_at_some_numbers_is_no_second_meaning():
    assert check(r"$y = e^{w x}$. \[ y = e^{0.5 \cdot 4} \] \[ ∂y / ∂w = x y \]").verdict == "proved"


def test_a_derivative_by_a_matrix_may_be_short_for_its_factor_in_the_chain_rule():
    text = SQUARE + r"$z = A x$. \[ ∂z / ∂A = @ x^T \]"
    assert [check(text.replace("@", each)).verdict for each in ("", "2")] == ["proved", "unknown"]


def test_any_loss_is_one_value_before_and_after_a_sum_names_its_size():
    sides = r"\frac{∂\ell(z, y)}{∂x_i} = \sum_{j=1}^K \frac{∂\ell(z, y)}{∂z_j} W_{ji}"
    assert check(rf"$z = W x$. \[ {sides} \]").verdict == "proved"


def test_a_variable_with_no_layer_is_at_the_layer_of_its_formula():
    text = LAYERS + r"\[ \delta^L = \nabla_a C \odot f'(@^L) \]"
    assert [check(text.replace("@", each)).verdict for each in "za"] == ["proved", "unknown"]


CONVOLUTION = r"$y_{ij} = \sum_{a=0}^{k-1} \sum_{b=0}^{k-1} w_{ab} x_{i+a, j+b}$. "


@pytest.mark.parametrize(
    ("link", "verdict"),
    [
        (r"∂L / ∂w_{ab} = \sum_{i,j} \frac{∂L}{∂y_{ij}} x_{i+a, j+b}", "proved"),
        (r"∂L / ∂w_{ab} = \sum_{i,j} \frac{∂L}{∂y_{ij}} x_{i+b, j+a}", "unknown"),
        (r"∂L / ∂w_{ab} = \sum_{i,j} \frac{∂L}{∂y_{ij}} x_{i+a-1, j+b}", "unknown"),
        (r"∂L / ∂x_{ij} = \sum_{a,b} \frac{∂L}{∂y_{i-a, j-b}} w_{ab}", "proved"),
        (r"∂L / ∂x_{ij} = \sum_{a,b} \frac{∂L}{∂y_{i+a, j+b}} w_{ab}", "unknown"),
        (r"∂L / ∂x_{ij} = \sum_{a=1}^{k} \sum_b \frac{∂L}{∂y_{i-a, j-b}} w_{ab}", "unknown"),
    ],
)
def test_the_gradients_of_a_convolution(link, verdict):
    assert check(CONVOLUTION + rf"\[ {link} \]").verdict == verdict


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + r"$z = A x$, $L = z^T z$. \[ ∂L / ∂A = 2 z \cdot x \]",
        SQUARE + r"$a \in ℝ^n$. \[ \frac{∂(A x)_i}{∂x_j} = a_{ij} \]",
        r"$J(w) = w^3$. \[ \nabla_w J(2 w) = 12 w^2 \]",
        CUBE + r"\[ \frac{d}{dx} f^2(x) = 9 x^8 \]",
        r"$s = \tanh u$. \[ ds / du = 1 - \tanh u^2 \]",
        r"$s = e^{2 u}$. \[ ds / du = 2 e^2u \]",
        r"$s = 1.5 u$. \[ ds / du = 1\frac{1}{2} \]",
    ],
)
def test_a_link_that_holds_only_in_an_unlikely_reading_is_undecided(text):
    assert check(text).verdict == "unknown"


def test_a_distance_of_zero_is_not_taken_for_a_positive_one():
    text = SQUARE + r"$r_{ij} = \sqrt{(x_i - x_j)^2}$, $L = \sum_{i,j} r_{ij}$. "
    link = r"\[ ∂L / ∂x_k = 2 \sum_j (x_k - x_j) / r_{kj} @ \]"
    verdicts = [check(text + link.replace("@", each)).verdict for each in ("", "+ [r_{kk} > 0] - 1")]
    assert verdicts == ["proved", "unknown"]


@pytest.mark.parametrize(
    "jump", [r"[r_{kk} \max(0, x_k - 9) > 0]", "[r_{kk} [x_k > 9] > 0]", r"\mathrm{sign}(r_{kk} [x_k > 9])"]
)
def test_a_jump_at_a_distance_of_zero_is_not_passed_over_where_samples_miss_it(jump):
    text = SQUARE + r"$r_{ij} = \sqrt{(x_i - x_j)^2}$, $L = \sum_{i,j} r_{ij}$. "
    link = rf"\[ ∂L / ∂x_k = 2 \sum_j (x_k - x_j) / r_{{kj}} + {jump} - [x_k > 9] \]"
    assert check(text + link).verdict == "unknown"


def test_a_gradient_may_be_taken_at_another_point():
    text = r"$J(w) = w^3$. \[ \nabla_w J(w_t) = @ w_t^2 \]"
    assert [check(text.replace("@", each)).verdict for each in "32"] == ["proved", "unknown"]


def test_a_list_of_numbers_is_no_definition():
    assert check(r"$x = [1.0, 2.0]$, $L = w^T x$. \[ \nabla_w L = x \]").verdict == "proved"
