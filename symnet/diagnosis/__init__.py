"""Where a wrong backward pass goes wrong, why, and the smallest edit that is proved to mend it.

The trace is replayed on numbers (`samples`), its values are tied to the text (`source_map`) and compared with the true
gradients (`audit`), and edits are tried (`search`). None of this is trusted: a patch is offered only after the patched
text has been read and proved from the start, and a value is called right only if the prover says so.
"""

from symnet.diagnosis.negative_rates import negative_rate
from symnet.diagnosis.reruns import Reruns
from symnet.diagnosis.summary import Diagnosis, diagnose
from symnet.diagnosis.unapplied import applying

__all__ = ["Diagnosis", "Reruns", "applying", "diagnose", "negative_rate"]
