"""A metric of one's own: `tune-hmc search --metrics examples/my_metric.py:top_level_accuracy`."""


def top_level_accuracy(scores, truth, taxonomy):
    """For each row, in percent: whether its likeliest label of the first level is a true one."""
    is_top = taxonomy.levels == 0
    likeliest = scores[:, is_top].argmax(axis=1)
    return 100 * truth[:, is_top][range(len(truth)), likeliest]
