"""A count of the work that this process has done, by which a search tells a slow job from a stuck one."""

beats = 0


def beat() -> None:
    global beats
    beats += 1
