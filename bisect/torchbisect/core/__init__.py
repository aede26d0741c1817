"""What every other part uses: errors, values, probes, stopping and the masking of secrets."""
