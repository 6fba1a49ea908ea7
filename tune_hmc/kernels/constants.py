"""The constants of the Gumbel box model, and the polynomials that stand in for exp and log in kernels.

The polynomials are minimax fits on t ≥ 0, highest power first. `tests/kernels` checks each bound.
"""

EULER_GAMMA = 0.5772156649015329
BETA = 1e-4  # temperature of the intersection
DELTA = 1e-5  # half-width of an input's box
GUMBEL_SHRINKAGE = 2 * EULER_GAMMA * BETA  # by which a Gumbel box's expected side is shorter

# MBM's kernels take the hard ramp max(x, 0), and mend a score where the soft one would change it.
NEAR = 12 * BETA  # to a face; softplus(−12) is below 1e-5
MOST_GAP = 1.4 * BETA  # that two soft ramps add to the hard one: 2 β log 2
NEGLIGIBLE = 3e-5  # of a score

# Three functions that decay like exp(−t), each as 1 / polynomial(t)⁴. That form needs no range
# check: a huge t overflows the denominator and gives the right answer, 0.
SOFTPLUS_TAIL = (4.6875523e-05, -0.000249438, 0.0033360629, 0.040019671, 0.197561, 1.0959573)
"""softplus(−t), to 2e-5."""
SIGMOID_TAIL = (0.0028049205, 0.048218559, 0.14846654, 1.1892071)
"""sigmoid(−t), to 2e-4."""
SLOPE_TAIL = (0.0035948729, 0.053311109, 0.19726688, 1.3763671)
"""1 − loss′(t), to 1e-4, where loss(t) = log softplus(0) − log softplus(−t)."""

# loss(t) = t − t · numerator(t) / denominator(t), to a relative 1e-5.
LOSS_NUMERATOR = (0.001986886, 0.013304742, 0.046948068, 0.27864873)
LOSS_DENOMINATOR = (0.0054406507, 0.034838529, 0.16153668, 0.45463625, 1.0)

# softplus(t) / softplus(0) = 1 + t · numerator(t) / denominator(t), to a relative 2e-5.
GAIN_NUMERATOR = (0.0056529852, 0.039603599, 0.17471554, 0.46391144, 0.72134996)
GAIN_DENOMINATOR = (0.0039184695, 0.030138432, 0.14345472, 0.39321947, 1.0)
