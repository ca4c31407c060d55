"""Orchestration: puts the stages in order, and hands each what the last one made."""
