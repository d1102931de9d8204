"""A cluster with one real node, in a virtual machine, and Abreast installed by its chart."""
