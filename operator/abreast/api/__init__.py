"""The objects that Abreast reads and writes: CRD models, records of built-in kinds, quantities and public names."""
