"""The kopf handlers. They only pass things on."""
