"""What users pass, checked and turned into arrays."""
