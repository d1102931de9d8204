"""The kopf handlers, which only forward watch events and admission reviews to the rest of the operator."""
