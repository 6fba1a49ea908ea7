"""The search: its plan, a study per setting, and their scheduling on Ray Tune."""
