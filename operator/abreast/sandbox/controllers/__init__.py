"""Stands in for the controllers of other projects' workloads, one file per project. None of them knows of Abreast."""

from abreast.sandbox.controllers.runner import Controllers

__all__ = ["Controllers"]
