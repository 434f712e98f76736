"""Issue forms, triage and pull-request comments."""
