"""Support for each kind of workload that creates pods. Code outside this package treats all kinds alike."""
