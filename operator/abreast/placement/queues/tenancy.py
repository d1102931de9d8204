"""Keeps the older names of `AdmittedGang` and `QueueUsage`, which third-party policies may import."""

from abreast.placement.queues.usage import AdmittedGang, QueueUsage

Holder = AdmittedGang
Tenancy = QueueUsage
