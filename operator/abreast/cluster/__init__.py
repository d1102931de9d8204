"""The in-memory cache of the cluster's objects, and the accounting of the capacity that is used or reserved."""
