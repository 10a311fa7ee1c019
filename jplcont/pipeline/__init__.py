"""The stages from files to scores, each done once and found again in the workdir."""
