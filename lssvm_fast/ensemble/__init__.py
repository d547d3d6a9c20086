"""The model behind the Auto estimators: cross-fitted members, weighted on held-out rows."""
