"""The first release's names, which policies may import."""

from abreast.placement.queues.usage import AdmittedGang, QueueUsage

Holder = AdmittedGang
Tenancy = QueueUsage
