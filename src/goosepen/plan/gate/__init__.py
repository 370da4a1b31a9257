"""The host's side of the gate, and the gate's own start."""

from goosepen.plan.gate.gateway import Gateway

__all__ = ["Gateway"]
