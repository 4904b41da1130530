"""What users can turn on beyond a plain mention. No feature imports another."""
