"""The objects that Abreast reads and writes: CRD models, slim records, quantities and names."""
