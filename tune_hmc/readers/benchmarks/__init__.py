"""The datasets that have a name: the public benchmarks, and the built-in ones."""
