"""Which plugins and policies run, by the configuration."""
