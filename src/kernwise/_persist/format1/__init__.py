"""Model files of format 1, frozen.

Their intervals were widened by rules that are computed when a question is asked. Those answers must
never change, so the rules are kept here. Nothing else may use them.
"""
