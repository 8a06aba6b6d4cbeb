"""The kinds of term that a unit's log rate is the sum of. A new kind is a new file, and an entry in TERMS."""

from respona.spikes.design.terms.base import Term
from respona.spikes.design.terms.breath import Breath
from respona.spikes.design.terms.gain import Gain
from respona.spikes.design.terms.kernel import Kernel
from respona.spikes.design.terms.missing import Missing
from respona.spikes.design.terms.modulator import Modulator
from respona.spikes.design.terms.signal_filter import Filter
from respona.spikes.design.terms.tail import Tail
from respona.spikes.design.terms.trial_time import TrialTime
from respona.spikes.design.terms.tuning import Tuning

TERMS: tuple[type[Term], ...] = (Kernel, Modulator, Filter, Tuning, Tail, TrialTime, Breath, Gain, Missing)
